"""The measured rows as the tables of docs/models.md."""

import json
import re
from collections.abc import Mapping
from typing import Any

from cookbook.core.statistics import wilson
from tools import ROOT
from tools.figures.pages import table
from tools.models.rows import ARCHITECTURES, HELD_OUT, Cell

RECORD, PAGE = ROOT / "docs/models.json", ROOT / "docs/models.md"
Rows = Mapping[str, Mapping[str, Mapping[str, Cell]]]
_MARKED = re.compile(r"(?<=<!-- models -->\n).*(?=<!-- end -->)", re.DOTALL)
_RUNTIMES = {
    "onnx": "ONNX Runtime",
    "ncnn": "ncnn",
    "mnn": "MNN",
    "tflite": "TFLite",
    "executorch": "ExecuTorch",
}


def recorded() -> dict[str, Any]:
    return dict(json.loads(RECORD.read_bytes())) if RECORD.exists() else {}


def record(rows: Rows) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(rows[name])}" for name in _in_order(rows))
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    PAGE.write_text(page_for(rows), "utf-8")


def page_for(rows: Rows) -> str:
    refusals: list[str] = []

    def text(name: str, target: str, precision: str) -> str:
        cell = rows[name][target].get(precision)
        if not cell:
            return "no export" if "refused" in rows[name][target]["float"] else "not offered"
        if "refused" in cell:
            said = " ".join(cell["refused"].replace("`", "'").split())
            refusals.append(f"{name} on {_RUNTIMES[target]}, in {precision}: `{said}`")
            return f"refused ({len(refusals)})"
        if precision == "int8":
            low, high = (100 - drop for drop in reversed(cell["drop_interval"]))
            if cell["metric"] == "agreement":  # a bootstrap has no width where all agree
                low, high = (100 * end for end in wilson(cell["score"] / 100 * HELD_OUT, HELD_OUT))
            return f"{cell['score']:.1f} [{low:.1f}, {high:.1f}]"
        return f"{cell['cosine']:.6f}" + ("" if cell["right"] else ", **outside the tolerance**")

    def metric(name: str) -> str:
        cells = (each.get("int8", {}) for each in rows[name].values())
        return next((str(cell["metric"]) for cell in cells if "metric" in cell), "")

    names, columns = _in_order(rows), "|".join(_RUNTIMES.values())
    floats = [
        (n, each.kind, each.weights, *(text(n, t, "float") for t in _RUNTIMES))
        for n, each in ARCHITECTURES.items()
        if n in rows
    ]
    int8s = [(n, metric(n), *(text(n, t, "int8") for t in _RUNTIMES)) for n in names]
    cells = [each["float"] for row in rows.values() for each in row.values()]
    parts = [
        f"{sum(bool(cell.get('right')) for cell in cells)} of the {len(cells)} float cells work.",
        table(f"Float32|Kind|Weights|{columns}", floats),
        table(f"Int8|Metric|{columns}", int8s),
        "\n".join(f"{at}. {refusal}" for at, refusal in enumerate(refusals, 1)),
    ]
    body = "\n" + "".join(f"{part}\n\n" for part in parts if part)
    return _MARKED.sub(lambda _: body, PAGE.read_text("utf-8"))


def _in_order(rows: Rows) -> list[str]:
    return [name for name in ARCHITECTURES if name in rows]
