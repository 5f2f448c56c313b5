"""Model files and their memory: the catalogue, downloads, conversion, sizing and tuned settings."""
