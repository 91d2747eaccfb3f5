"""A process that runs handlers."""
