"""The stream's first part: from files to the survivors of the skip rules."""
