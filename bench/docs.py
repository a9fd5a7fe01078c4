"""Writes generated tables into the documentation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from bench.places import ROOT


def markdown(rows: Iterable[list[str]]) -> str:
    head, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def fill(page: str, blocks: Mapping[str, str]) -> None:
    """Replaces what stands between <!-- NAME --> and <!-- /NAME -->, and prints it."""
    path = ROOT / "docs" / page
    text = path.read_text()
    for name, block in blocks.items():
        found = re.search(f"<!-- {name} -->(.*)<!-- /{name} -->", text, re.DOTALL)
        if not found:
            raise SystemExit(f"docs/{page} has no block named {name}")
        text = f"{text[: found.start(1)]}\n\n{block}\n\n{text[found.end(1) :]}"
        print(block, end="\n\n")
    path.write_text(text)
    print(f"Written to docs/{page}.")
