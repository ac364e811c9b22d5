"""`train`: from its options to a run of `datapipe.training`."""
