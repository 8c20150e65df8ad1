"""Row patterns. Start reading at `recognize.py`."""
