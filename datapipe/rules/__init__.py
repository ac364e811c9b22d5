"""Skip rules and keys: positions in, a mask or a bin out."""
