"""Reaching a pool's Redis."""
