"""The table's speed ratios as bars, each with a mark at its target."""

from collections.abc import Iterable, Sequence
from html import escape

_WIDTH, _LEFT, _LONGEST_BAR, _TOP, _PITCH = 920, 460, 360, 44, 26
_COLOURS = {"met": "#2b7a9e", "missed": "#d9822b"}


def draw(table: Iterable[Sequence[str]]) -> str:
    """An SVG picture of the rows whose target is a ratio to reach. Each row is a list of cells."""
    bars = [
        (measure.replace("`", ""), float(ratio.strip("×")), float(target.strip("≥ ×")), result)
        for measure, _, _, ratio, target, result in table
        if ratio and target.startswith("≥") and target.endswith("×")
    ]
    unit = _LONGEST_BAR / max((max(ratio, target) for _, ratio, target, _ in bars), default=1)
    height = _TOP + _PITCH * len(bars) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        "<title>Speed ratios and their targets</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_LEFT}" y="24" font-weight="bold">Speed, ours over theirs. The black mark is the target.</text>',
    ]
    for n, (measure, ratio, target, result) in enumerate(bars):
        y, label = _TOP + _PITCH * n, f"{ratio:.2f}×" + ", missed" * (result == "missed")
        parts += [
            f'<text x="{_LEFT - 10}" y="{y + 13}" text-anchor="end">{escape(measure)}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{ratio * unit:.1f}" height="17" fill="{_COLOURS[result]}"/>',
            f'<rect x="{_LEFT + target * unit - 1:.1f}" y="{y - 3}" width="2" height="23"/>',
            f'<text x="{_LEFT + max(ratio, target) * unit + 8:.1f}" y="{y + 13}">{label}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
