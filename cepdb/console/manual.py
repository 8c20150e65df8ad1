"""The manual as web pages, so that the editor's link to the language needs no network."""

import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_IN_WHEEL = Path(__file__).with_name("_manual")
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "docs"
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Manual · cepdb</title>
<link rel="icon" href="../static/icon.svg">
<link rel="stylesheet" href="../shared/base.css">
<link rel="stylesheet" href="../static/manual.css">
"""


class Pages(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=_FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        found = await super().get_response(path, scope)
        if isinstance(found, FileResponse) and path.endswith(".md"):
            return HTMLResponse(_HEAD + _as_html(Path(found.path).read_text(encoding="utf-8")))
        return found


def _as_html(text: str) -> str:
    markdown = MarkdownIt("js-default")
    tokens = markdown.parse(text)
    for opening, title in pairwise(tokens):
        if opening.type == "heading_open":
            opening.attrSet("id", re.sub(r"[^\w -]", "", title.content).lower().replace(" ", "-"))
    return str(markdown.renderer.render(tokens, markdown.options, {}))
