"""What an operator sees of running workers: logs and metrics."""
