"""Read the manual's examples and tables."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def section(text, heading):
    """From `## heading` to the next heading of that level."""
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def tables(text, heading):
    """Each table whose first line ends in `heading`: the text before it, and its rows. A cell is a list of its code."""
    for table in re.finditer(rf"^.*{heading}\n\|---.*\n((?:\|.*\n)+)", text, re.MULTILINE):
        rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table[1].splitlines())
        yield text[: table.start()], [[_code(cell) for cell in row] for row in rows]


def with_attributes(code):
    """`TEMP box=1` as its plain words and its attributes."""
    words = code.split()
    pairs = (word.split("=") for word in words if "=" in word)
    return [word for word in words if "=" not in word], {name: json.loads(value) for name, value in pairs}


def _code(cell):
    return re.findall(r"`(.*?)`", cell.replace(r"\|", "|")) or re.findall(r"^ (\d\d:\d\d) $", cell)
