"""The examples in the docs, so that tests run what users read."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def example(page, having):
    """Return the one code block of a page that has this text."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    (block,) = (block for block in blocks if having in block)
    return block
