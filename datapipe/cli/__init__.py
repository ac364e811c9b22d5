"""The `datapipe` command: one module for each subcommand."""
