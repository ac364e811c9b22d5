"""Targets, quotas and selection. Keys are integers here, and nothing knows chess."""
