"""What conditions and values mean."""
