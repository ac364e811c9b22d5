"""The audit of labels."""
