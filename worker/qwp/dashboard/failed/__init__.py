"""The pages of failed and exhausted jobs."""
