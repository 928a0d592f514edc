"""The chart in docs/performance.md."""

from xml.sax.saxutils import escape

ROW, LEFT, BAR, PANEL, COLUMNS = 24, 135, 230, 440, 2


def bars(panels: dict[str, dict[str, float]]) -> str:
    """One panel for each workload, with each tool's time as a multiple of the limit."""
    shapes, above, height = [], 0, 0
    for place, (title, ratios) in enumerate(panels.items()):
        left, above = 16 + place % COLUMNS * PANEL, above if place % COLUMNS else height
        height = max(height, above + 52 + ROW * len(ratios))
        shapes.append(f'<text x="{left}" y="{above + 24}" font-weight="bold">{escape(title)}: time ÷ the limit</text>')
        for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda it: it[1])):
            top, width = above + 40 + row * ROW, BAR * ratio / max(ratios.values())
            colour = "#17697a" if name == "blobsluice" else "#b3bbc3"
            shapes.append(f'<text x="{left}" y="{top + 13}">{escape(name)}</text>')
            shapes.append(f'<rect x="{left + LEFT}" y="{top}" width="{width:.0f}" height="17" fill="{colour}"/>')
            shapes.append(f'<text x="{left + LEFT + width + 6:.0f}" y="{top + 13}">{ratio:.2f}</text>')
    size = f'width="{PANEL * min(COLUMNS, len(panels)) + 16}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1c2329">'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
