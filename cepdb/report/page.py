"""A scene as one HTML file that needs no network."""

import base64
import hashlib
import html
import json
import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

_MODULES = ("shared/colours.js", "shared/dom.js", "shared/map.js", "shared/shapes.js", "page.js")
"""Each after those that it imports."""


def write(path: Path, scene: dict[str, Any], title: str, credit: str = "") -> None:
    path.write_text(render(scene, title, credit), encoding="utf-8", errors="replace", newline="")


def render(scene: dict[str, Any], title: str, credit: str = "") -> str:
    """The page. `credit` names the source of the data."""
    world = None if scene["plane"] else json.loads(_static("world.json"))
    data = json.dumps({**scene, "world": world, "credit": credit}, separators=(",", ":"))
    # A file cannot import another from inside itself, so the modules become one.
    script = re.sub(r"^import .*\n", "", "".join(map(_static, _MODULES)), flags=re.MULTILINE)
    leaflet = _leaflet("leaflet.js")
    return Template(_static("page.html")).substitute(
        title=html.escape(title),
        style=_leaflet("leaflet.css") + _static("shared/base.css") + _static("page.css"),
        data=data.replace("<", "\\u003c"),  # So that no text can close the element that holds it.
        leaflet=leaflet,
        script=script,
        script_hashes=f"{_hash_source(leaflet)} {_hash_source(script)}",
    )


def _hash_source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _leaflet(name: str) -> str:
    return (files("xstatic.pkg.leaflet") / "data" / name).read_text(encoding="utf-8")
