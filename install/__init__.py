"""What `make` runs to set Nightmill up. It is not part of the installed package."""
