"""The chart in docs/performance.md."""

from xml.sax.saxutils import escape

ROW, LEFT, BAR, PANEL = 24, 110, 230, 410


def bars(panels: dict[str, dict[str, float]]) -> str:
    """One panel for each workload, with each tool's time as a multiple of the limit."""
    shapes = []
    for place, (title, ratios) in enumerate(panels.items()):
        left = 16 + place * PANEL
        shapes.append(f'<text x="{left}" y="24" font-weight="bold">{escape(title)}: time ÷ the limit</text>')
        for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda it: it[1])):
            top, width = 40 + row * ROW, BAR * ratio / max(ratios.values())
            colour = "#17697a" if name == "blobsluice" else "#b3bbc3"
            shapes.append(f'<text x="{left}" y="{top + 13}">{escape(name)}</text>')
            shapes.append(f'<rect x="{left + LEFT}" y="{top}" width="{width:.0f}" height="17" fill="{colour}"/>')
            shapes.append(f'<text x="{left + LEFT + width + 6:.0f}" y="{top + 13}">{ratio:.2f}</text>')
    size = f'width="{PANEL * len(panels) + 16}" height="{52 + ROW * max(map(len, panels.values()))}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1c2329">'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
