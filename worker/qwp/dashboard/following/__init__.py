"""The pages of followed jobs and batches."""
