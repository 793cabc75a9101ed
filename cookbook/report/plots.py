"""Plots for notebooks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from cookbook.core.atomic import atomic_file
from cookbook.measure.estimates import Estimate
from cookbook.vectors.embeddings import Floats

_INT8, _FLOAT = "tab:blue", "tab:red"
_SMALLEST_LOSS = 1e-8


def plot_token_peaks(activation: Floats, layer: str) -> None:
    peaks = np.abs(activation).max(axis=-1).ravel()
    axes = _axes(f"What enters {layer}", "token", "largest absolute value")
    axes.bar(range(len(peaks)), peaks, color=_INT8, log=True)
    plt.show()


def plot_sensitivity(
    title: str, losses: Mapping[str, float], float_layers: Collection[str], file: Path | None = None
) -> None:
    """One bar a layer, most sensitive first, with the worst three named."""
    ranked = sorted(losses, key=lambda name: -losses[name])
    heights = [max(losses[name], _SMALLEST_LOSS) for name in ranked]
    axes = _axes(title, "layers, most sensitive first", "1 - cosine, with this layer alone in int8")
    colors = [_FLOAT if name in float_layers else _INT8 for name in ranked]
    axes.bar(range(len(ranked)), heights, color=colors, log=True)
    axes.set_ylim(top=heights[0] * 4)
    for place, name in enumerate(ranked[:3]):
        axes.annotate(
            name,
            (place, heights[place]),
            xytext=(0.2, 0.94 - 0.08 * place),
            textcoords="axes fraction",
            fontsize=9,
            arrowprops={"arrowstyle": "-", "color": "gray", "linewidth": 0.6, "relpos": (0, 0.5)},
        )
    axes.legend(
        handles=[Patch(color=_FLOAT, label="stays float"), Patch(color=_INT8, label="int8")]
    )
    if file:
        with atomic_file(file) as stream:
            plt.savefig(stream, format="png", dpi=120)
        plt.close()
    else:
        plt.show()


def plot_recalls(recalls: Mapping[str, Mapping[str, Estimate]]) -> None:
    """A group of bars for each kind of question, and in it a bar for each method."""
    axes = _axes("", "", "Recall@1, % with 95% interval")
    width = 0.8 / len(recalls)
    for at, (method, row) in enumerate(recalls.items()):
        value, low, high = np.array([astuple(estimate) for estimate in row.values()]).T
        across = np.arange(len(row)) + (at + 0.5) * width - 0.4
        errors = [value - low, high - value]
        axes.bar(across, value, width, label=method, yerr=errors, error_kw={"linewidth": 0.8})
        axes.set_xticks(range(len(row)), list(row))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    plt.show()


def plot_losses(losses: Mapping[str, Estimate]) -> None:
    value, low, high = np.array([astuple(loss) for loss in losses.values()]).T
    axes = _axes("", "change in Recall@1, points, with 95% interval", "")
    axes.barh(list(losses), value, 0.6, xerr=[value - low, high - value], color=_FLOAT)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.invert_yaxis()
    plt.show()


def plot_bars(title: str, unit: str, groups: Mapping[str, Mapping[str, float]]) -> None:
    """A row of bars for each group, with a bar for each name in it."""
    series = list(dict.fromkeys(name for group in groups.values() for name in group))
    axes, height = _axes(title, unit, ""), 0.8 / len(series)
    for at, name in enumerate(series):
        values = [group.get(name, np.nan) for group in groups.values()]
        bars = axes.barh(
            np.arange(len(groups)) + (at + 0.5) * height - 0.4, values, height, label=name
        )
        axes.bar_label(bars, fmt="%.3g", padding=2, fontsize=8)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    if len(series) > 1:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    plt.show()


def plot_schemes(title: str, rows: Mapping[str, Mapping[str, float]], cosine: str) -> None:
    """Each scheme's loss against its time. A circle's area is the file's size."""
    lossy = {name: row for name, row in rows.items() if name != "float32"}
    axes = _axes(title, "ms on one thread", "1 - cosine to float32")
    axes.figure.set_figheight(4.4)  # type: ignore[union-attr]
    largest = max(row["file MB"] for row in rows.values())
    for at, (name, row) in enumerate(lossy.items()):
        place, color = (row["ms"], max(1 - row[cosine], 5e-5)), plt.get_cmap("tab20")(2 * at % 19)
        size = 700 * row["file MB"] / largest
        axes.scatter(*place, size, color=color, alpha=0.7, label=f"{at + 1}  {name}")
        axes.annotate(str(at + 1), place, ha="center", va="center", fontsize=8)
    axes.axvline(rows["float32"]["ms"], color="black", linewidth=0.8, label="float32's time")
    axes.set(yscale="log", xlim=0, ylim=(2e-5, 2))
    axes.set_xlim(right=1.08 * max(row["ms"] for row in rows.values()))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=0.5, fontsize=9)
    plt.show()


def plot_curves(across: str, up: str, curves: Mapping[str, Mapping[float, float]]) -> None:
    axes = _axes("", across, up)
    for name, points in curves.items():
        axes.loglog(list(points), list(points.values()), marker="o", label=name)
    axes.legend(frameon=False)
    plt.show()


def plot_best_logits(groups: Mapping[str, Sequence[float]], lines: Mapping[str, float]) -> None:
    axes = _axes("", "logit of a query's best photo", "queries")
    edges = np.arange(min(map(min, groups.values())) // 1, max(map(max, groups.values())) + 1, 0.5)
    for label, logits in groups.items():
        axes.hist(logits, edges.tolist(), alpha=0.6, label=label)
    for label, logit in lines.items():
        axes.axvline(logit, color="black", linewidth=0.8)
        axes.annotate(f" {label}", (logit, 0.95), xycoords=("data", "axes fraction"))
    axes.legend(frameon=False)
    plt.show()


def _axes(title: str, across: str, up: str) -> Axes:
    _, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
