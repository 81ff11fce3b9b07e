"""Prints a benchmark's table and keeps the copy in the docs the same."""

from collections.abc import Iterable, Sequence
from pathlib import Path


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Print a Markdown table, and return it."""
    table = "\n".join(map(_line, [header, ["---"] * len(header), *rows]))
    print(table, end="\n\n", flush=True)
    return table


def write_table(
    doc_path: str | Path, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Print a Markdown table and put it between `<!-- name -->` and `<!-- /name -->` in a doc."""
    # Printed first, so that a doc without the markers does not cost a long run its result.
    table = print_table(header, rows)
    path, opening, closing = Path(doc_path), f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(opening)
    _, closed, after = rest.partition(closing)
    if not closed:
        raise ValueError(f"{path} needs the lines {opening} and {closing}")
    path.write_text(f"{before}{opening}\n{table}\n{closing}{after}", encoding="utf-8")


def _line(cells: Sequence[object]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"
