"""Sieves hold back the events of a batch that surely give no match. Start reading at `sieve.py`."""
