"""Sources, reading their positions in order, and writing files."""
