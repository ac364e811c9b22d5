"""Roles, where they live, and the engines that run them: in this process, or on Ray."""
