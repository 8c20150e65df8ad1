"""The transition behind every fence. Start reading at `track.py`."""
