"""CDL text to a checked, simplified rule."""
