"""A scene as one HTML file that needs no network."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template
from typing import Any


def render(scene: dict[str, Any], title: str, credit: str = "") -> str:
    """The page. `credit` names the source of the data."""
    world = None if scene["plane"] else json.loads(_static("world.json"))
    data = json.dumps({**scene, "world": world, "credit": credit}, separators=(",", ":"))
    script = _static("map.js") + _static("page.js")
    return Template(_static("page.html")).substitute(
        title=html.escape(title),
        style=_static("page.css"),
        data=data.replace("<", "\\u003c"),  # So that no text can close the element that holds it.
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")
