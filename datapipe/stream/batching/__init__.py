"""The stream's third part: from windows of picked rows to shuffled batches."""
