"""Training on several workers: with a parameter server, or as a federation."""
