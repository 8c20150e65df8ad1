"""Mistakes in CDL, shown with their place in the text."""


class CdlError(ValueError):
    """A mistake in a rule."""
