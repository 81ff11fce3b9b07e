"""What one run of the benchmarks reads, and where its tables and charts go."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.accuracy.common import tables
from benchmarks.scenarios import campaigns, wandering
from benchmarks.tables import print_table, write_table

ROOT = Path(__file__).parents[2]
DOC = ROOT / "docs" / "benchmarks" / "speed.md"
GENERATED = "generated"


@dataclass(frozen=True)
class Session:
    data: Path | None = None
    scale: float = 1.0
    """The share of each input that is used."""
    drafts: Path = ROOT / ".cache" / "bench"
    """Where charts go if they are not published."""

    @property
    def publishes(self) -> bool:
        return self.data is not None and self.scale == 1

    def size(self, full: int, least: int = 1_500) -> int:
        return max(min(least, full), round(full * self.scale))

    def public(self, folder: str) -> dict[str, pd.DataFrame]:
        found = tables(self.data / folder) if self.data else {}
        return {name: table[: self.size(len(table))] for name, table in found.items()}

    def streams(self) -> dict[str, pd.DataFrame]:
        return self.public("streams") | {
            f"{GENERATED}, small": wandering(self.size(3_000), columns=6, seed=1),
            f"{GENERATED}, large": wandering(self.size(120_000), columns=20, classes=4, seed=2),
        }

    def texts(self) -> dict[str, pd.DataFrame]:
        return self.public("text") | {
            f"{GENERATED}, small": campaigns(101, self.size(2_000), 300),
            f"{GENERATED}, large": campaigns(102, self.size(40_000), 1_000),
        }

    def table(self, name: str, header: list[str], rows: list[list[object]]) -> None:
        if self.publishes:
            write_table(DOC, name, header, rows)
        else:
            print_table(header, rows)

    def chart(self, name: str, figure: Figure) -> None:
        path = (DOC.parent if self.publishes else self.drafts) / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, pil_kwargs={"optimize": True})
        print(f"wrote {path}", end="\n\n", flush=True)
