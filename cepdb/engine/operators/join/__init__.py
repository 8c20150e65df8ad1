"""The transition that finds the candidates of one branch. Start reading at `join.py`."""
