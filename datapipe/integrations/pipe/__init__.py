"""A stream as bytes, for programs in other languages."""
