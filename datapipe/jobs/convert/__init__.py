"""Making files from files: converting, filtering, interleaving, shuffling and splitting."""
