"""Figures, their targets, and the tables that show them."""

import dataclasses
import statistics

OURS, NULL = "gitsnap", "do-nothing"
STOCK = ["pygit2", "GitPython", "gitcli"]
#: As a Target's peer, whichever of STOCK has the lowest figure.
BEST_STOCK = "best stock"


@dataclasses.dataclass
class Target:
    """A bound on the ratio to another column, or with no peer on the figure itself."""

    peer: str | None
    most: float | None = None
    least: float | None = None


@dataclasses.dataclass
class Row:
    table: str
    case: str
    samples: dict[str, list[float]]
    targets: list[Target] = dataclasses.field(default_factory=list)
    #: The column that the targets are for.
    subject: str = OURS

    def median(self, name):
        if name == BEST_STOCK:
            return min(self.median(name) for name in STOCK if name in self.samples)
        return statistics.median(self.samples[name])

    def value(self, target):
        return self.median(self.subject) / (self.median(target.peer) if target.peer else 1)

    def misses(self, target):
        value = self.value(target)
        return not (target.least or 0) <= value <= (target.most or value)

    def verdict(self, target):
        text = number(self.value(target), 2) + (f" of {target.peer}" if target.peer else "")
        if target.most or target.least:
            bound = f"≤ {target.most}" if target.most else f"≥ {target.least}"
            text += f" ({bound}{', **missed**' if self.misses(target) else ''})"
        return text

    def cell(self, name):
        """The median, and half the distance between the quartiles."""
        samples = self.samples.get(name)
        if not samples:
            return ""
        if len(samples) < 3:
            return number(self.median(name))
        low, median, high = statistics.quantiles(samples, method="inclusive")
        return f"{number(median)} ±{(high - low) / 2 / median:.0%}"


def number(value, digits=3):
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:#.{digits}g}"


def table(rows):
    names = list(dict.fromkeys(name for row in rows for name in row.samples))
    lines = [[rows[0].table, *names, "Ratio (target)"], ["---"] * (len(names) + 2)]
    for row in rows:
        lines.append([row.case, *map(row.cell, names), "; ".join(map(row.verdict, row.targets))])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
