"""Settings: their declarations, and reading them from flags and variables."""
