"""Draws speed.svg from the first table of docs/performance.md."""

import re
from html import escape
from math import log10
from pathlib import Path

HERE = Path(__file__).parent
LEFT, DECADE, ROW = 290, 190, 28

page = (HERE.parent / "performance.md").read_text(encoding="utf-8")
table = page[page.index("| Case") :].partition("\n\n")[0]
bars = [(name, float(ratio)) for name, ratio in re.findall(r"(?m)^\| (.+?) \| .+? \| \**([\d.]+)x", table)]
bottom = 40 + ROW * len(bars)
parts = [
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {bottom + 28}" font-family="sans-serif" font-size="13">',
    '<rect width="100%" height="100%" fill="white"/>',
    '<text x="12" y="22" font-weight="bold">Speed over plain pyopencl, NVIDIA H200</text>',
]
for power in range(3):
    x = LEFT + power * DECADE
    parts.append(f'<path d="M{x} 36V{bottom}" stroke="#ccc"/>')
    parts.append(f'<text x="{x}" y="{bottom + 18}" text-anchor="middle" fill="#555">{10**power}x</text>')
for number, (name, ratio) in enumerate(sorted(bars, key=lambda bar: -bar[1])):
    y, width = 44 + ROW * number, DECADE * log10(ratio)
    parts.append(f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(name.replace("`", ""))}</text>')
    parts.append(f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="19" fill="#2a6fb0"/>')
    parts.append(f'<text x="{LEFT + width + 6:.0f}" y="{y + 14}">{ratio:g}x</text>')
(HERE / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")
