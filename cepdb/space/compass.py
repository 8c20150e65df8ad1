"""The eight directions."""

from typing import Any

DIRECTIONS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")


def sector(bearing: Any) -> Any:
    """The position in DIRECTIONS of a bearing in degrees, or of each in an array."""
    return (bearing + 22.5) // 45 % 8
