"""Draws rows as an SVG bar chart of their ratios."""
from html import escape

from harness import Row

WIDTH, MARGIN, TOP, STEP = 780, 24, 92, 34
BARS_LEFT, BARS_RIGHT = 262, 540

# The chart has a background of its own, since a page's theme need not be the browser's.
STYLE = """
svg { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif;
  --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d1d9e0; --less: #1a8f7a;
  --more: #6b8cc7 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --rule: #30363d; --less: #35b8a0 }
}
text { fill: var(--ink) }
.paper { fill: var(--paper); stroke: var(--rule) }
.title { font-size: 17px; font-weight: 600 }
.ratio { font-weight: 600; text-anchor: end }
.note { font-size: 12px; fill: var(--faint) }
.less { fill: var(--less) }
.more { fill: var(--more) }
.peer { stroke: var(--faint); stroke-dasharray: 3 3 }
"""


def text(kind: str, x: float, y: float, words: str) -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y:.0f}">{escape(words, quote=False)}</text>'


def duration(ms: float) -> str:
    return f"{ms / 1000:.1f} s" if ms >= 1000 else f"{ms:.0f} ms" if ms >= 20 else f"{ms:.1f} ms"


def bar(row: Row, middle: float, scale: float) -> list[str]:
    ratio = row.ours / row.theirs
    return [text("what", MARGIN, middle + 4, row.what[0].upper() + row.what[1:]),
            f'<rect class="{"less" if ratio <= 1 else "more"}" x="{BARS_LEFT}" y="{middle - 9}" '
            f'width="{ratio * scale:.1f}" height="18" rx="3"/>',
            text("ratio", BARS_RIGHT + 52, middle + 4, f"{ratio:.2f}×"),
            text("what", BARS_RIGHT + 66, middle - 3, row.peer),
            text("note", BARS_RIGHT + 66, middle + 11,
                 f"{duration(row.ours)} against {duration(row.theirs)}")]


def draw(rows: list[Row]) -> str:
    scale = (BARS_RIGHT - BARS_LEFT) / max(1, *(row.ours / row.theirs for row in rows))
    bottom, even = TOP + STEP * len(rows), BARS_LEFT + scale
    height = bottom + MARGIN - 6
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}">',
        f"<style>{STYLE}</style>",
        f'<rect class="paper" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="8"/>',
        text("title", MARGIN, 36, "What a box costs, with every layer on"),
        text("note", MARGIN, 56, "motte's median time, divided by that of the comparison on the "
             "right in the same run. Shorter is faster."),
        *(shape for i, row in enumerate(rows) for shape in bar(row, TOP + STEP * (i + 0.5), scale)),
        f'<path class="peer" d="M{even:.0f} {TOP - 4}V{bottom}"/>',
        text("note", even - 8, TOP - 10, "1×"),
        "</svg>\n"])
