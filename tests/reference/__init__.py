"""What CDL rules mean, by brute force: every way to bind events is tried, with the whole feed in hand.

It shares only the parser with the product, and is meant for feeds of a few dozen events. Start at `rules.py`.
`generate.py` makes random rules and feeds, and `runs.py` gives the product the same input.
"""
