"""The stream: a pure function of files, recipe and seed, worked out on threads."""
