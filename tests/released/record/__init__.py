"""Writes the folder of a release. No test imports this, so changing it leaves the older folders as they are."""
