"""Judging recipes by the networks that they train."""
