"""Detection without a worker: on files, on frames and in tests. Start reading at `runner.py`."""
