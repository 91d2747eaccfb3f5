"""Who may see the pages, and who may change things."""
