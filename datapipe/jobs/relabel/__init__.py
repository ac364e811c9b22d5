"""Giving positions new labels."""
