"""One function for each command. The command line only parses, calls one of these, and prints."""
