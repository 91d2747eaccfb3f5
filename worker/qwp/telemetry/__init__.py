"""What a worker tells about itself: logs, Prometheus metrics and the MySQL table."""
