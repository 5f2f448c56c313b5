"""`nightmill tune`: finding the fastest settings for a model on this host, and keeping them."""
