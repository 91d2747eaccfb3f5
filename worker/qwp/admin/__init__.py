"""What the commands and the dashboard share: reading the state of the queues, and mending it."""
