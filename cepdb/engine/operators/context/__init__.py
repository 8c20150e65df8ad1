"""What an event is told before it is selected: its past in `recall.py`, and its neighbours in `gather.py`."""
