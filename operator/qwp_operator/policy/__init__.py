"""Decisions about a pool. All are pure: no client, clock or logger."""
