"""The README's chart: one panel of bars for each headline figure, each on its own scale."""

from xml.sax.saxutils import escape

from benchmark import files, pillar, updates
from benchmark.results import NULL, OURS, STOCK, number

PANELS = {
    (files.WARM, "fleet"): "A highstate's file calls, 20 remotes",
    (updates.PUSH, "fleet, HTTP"): "From a push to served, 20 remotes",
    (pillar.TABLE, pillar.HEADLINE): "A pillar compile, 300 files",
}
WIDTH, LEFT, LONGEST, LINE = 640, 150, 400, 22
STYLE = "text{font:13px sans-serif;fill:#24292f}.title{font-weight:bold}"


def draw(rows):
    parts, y = [], 4
    for row in sorted(
        filter(_title, rows), key=lambda row: list(PANELS.values()).index(_title(row))
    ):
        medians = {name: row.median(name) for name in row.samples if name not in (NULL, *STOCK)}
        fastest = min((name for name in STOCK if name in row.samples), key=row.median)
        medians[f"stock ({fastest})"] = row.median(fastest)
        y += LINE
        parts.append(f'<text class="title" x="12" y="{y}">{escape(_title(row))}</text>')
        for name, median in medians.items():
            y += LINE
            length = max(1, round(LONGEST * median / max(medians.values())))
            colour = "#1f6feb" if name == OURS else "#afb8c1"
            parts += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="{LEFT}" y="{y - 13}" width="{length}" height="17" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6}" y="{y}">{number(median, 2)} ms</text>',
            ]
        y += LINE // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 8}">',
            f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _title(row):
    return PANELS.get((row.table, row.case))
