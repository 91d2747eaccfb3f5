"""The loops that observe each pool, ask `policy` for a plan, and apply it."""
