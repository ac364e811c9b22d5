"""Finding the damage in files, and sealing those that have none."""
