"""The worker's main process. It never imports users' code."""
