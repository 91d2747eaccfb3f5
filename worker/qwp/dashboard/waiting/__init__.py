"""The search and the pages of waiting jobs, whose long reads and changes run as tasks."""
