"""Searching for a stronger recipe."""
