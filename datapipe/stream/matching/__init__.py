"""The stream's second part: from buffers of survivors to the rows that are picked."""
