"""What the worker reads and writes, in the private tables."""
