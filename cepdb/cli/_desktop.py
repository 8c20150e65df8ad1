"""Whether a page can be opened for the user."""

import os
import sys


def has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser and wait for it."""
    named = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return named or sys.platform in ("darwin", "win32")
