"""ncnn's text format: after two header lines, one layer a line."""

from dataclasses import dataclass
from pathlib import Path

MAGIC = "7767517"


@dataclass
class Line:
    operator: str
    name: str
    reads: list[str]
    writes: list[str]
    settings: list[str]  # each as NUMBER=VALUE

    def number(self, key: int, default: int = 0) -> int:
        values = dict(setting.split("=", 1) for setting in self.settings)
        return int(values.get(str(key), default))

    def __str__(self) -> str:
        counts = f"{len(self.reads)} {len(self.writes)}"
        return " ".join(
            [self.operator, self.name, counts, *self.reads, *self.writes, *self.settings]
        )


def read_param(path: Path) -> list[Line]:
    lines = []
    for text in filter(None, path.read_text("utf-8").splitlines()[2:]):
        operator, name, reading, writing, *rest = text.split()
        reads, blobs = int(reading), int(reading) + int(writing)
        lines.append(Line(operator, name, rest[:reads], rest[reads:blobs], rest[blobs:]))
    return lines


def write_param(path: Path, lines: list[Line]) -> None:
    counts = f"{len(lines)} {sum(len(line.writes) for line in lines)}"
    path.write_text("\n".join([MAGIC, counts, *map(str, lines)]) + "\n", encoding="utf-8")
