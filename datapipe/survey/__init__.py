"""What `bench` and `stats` measure and draw."""
