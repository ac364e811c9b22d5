"""The `where` filters: their language, and running them."""
