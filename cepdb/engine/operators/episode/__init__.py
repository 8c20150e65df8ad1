"""The final transition of a rule with EPISODE. Start reading at `episodes.py`."""
