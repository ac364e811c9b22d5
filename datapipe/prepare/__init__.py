"""Making files from files: checking, converting, interleaving, shuffling and splitting."""
