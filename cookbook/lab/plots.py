"""Plots for notebooks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from cookbook.core.statistics import Estimate
from cookbook.inputs.photos import Pixels
from cookbook.toolchain.quantization.quantize import draw_sensitivity
from cookbook.vectors.embeddings import Floats

_INT8, _FLOAT = "tab:blue", "tab:red"


def plot_token_peaks(activation: Floats, layer: str) -> None:
    peaks = np.abs(activation).max(axis=-1).ravel()
    axes = _axes(f"What enters {layer}", "token", "largest absolute value")
    axes.bar(range(len(peaks)), peaks, color=_INT8, log=True)
    plt.show()


def plot_sensitivity(
    title: str, losses: Mapping[str, float], float_layers: Collection[str]
) -> None:
    draw_sensitivity(_axes("", "", ""), title, losses, float_layers)
    plt.show()


def plot_recalls(recalls: Mapping[str, Mapping[str, Estimate]]) -> None:
    """Draw a group of bars for each kind of query, with a bar for each method."""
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
    """Draw a row of bars for each group, with a bar for each name in it."""
    series = list(dict.fromkeys(name for group in groups.values() for name in group))
    axes, height = _axes(title, unit, ""), 0.8 / len(series)
    for at, name in enumerate(series):
        values = [group.get(name, np.nan) for group in groups.values()]
        rows = np.arange(len(groups)) + (at + 0.5) * height - 0.4
        bars = axes.barh(rows, values, height, label=name)
        axes.bar_label(bars, fmt="%.3g", padding=2, fontsize=8)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    if len(series) > 1:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    plt.show()


def plot_schemes(title: str, rows: Mapping[str, Mapping[str, float]], cosine: str) -> None:
    """Plot each scheme's loss against its time. A circle's area is the file's size."""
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


class Trial(NamedTuple):
    setting: str
    recall: float  # percent
    ms: float
    mb: float
    build_s: float


def plot_tradeoffs(methods: Mapping[str, Sequence[Trial]], chosen: Mapping[str, Trial]) -> None:
    """Plot every setting against time, and each chosen one against memory and build time."""
    figure = plt.figure(figsize=(9, 7), layout="constrained")
    panels = figure.subplot_mosaic([["ms", "ms"], ["mb", "build_s"]], height_ratios=(3, 2))
    for at, (name, trials) in enumerate(methods.items()):
        marker, color = "os^vDP<>X*"[at % 10], f"C{at}"
        times, recalls = [trial.ms for trial in trials], [trial.recall for trial in trials]
        panels["ms"].plot(times, recalls, marker=marker, color=color, label=name)
        for cost in ("mb", "build_s"):
            panels[cost].plot(getattr(chosen[name], cost), chosen[name].recall, marker, color=color)
    labels = {"ms": "ms a query", "mb": "MB searched", "build_s": "seconds to build"}
    for cost, axes in panels.items():
        axes.set(xscale="log", xlabel=labels[cost], ylabel="recall@10, %")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.axhline(95, color="gray", linewidth=0.6, linestyle="--")
        axes.spines[["top", "right"]].set_visible(False)
    panels["ms"].set_ylim(45, 102)
    figure.legend(loc="outside right upper", frameon=False)
    plt.show()


def frames_figure(frames: Mapping[str, Pixels]) -> Figure:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    row = figure.subplots(1, len(frames), squeeze=False)[0]
    for axes, (title, pixels) in zip(row, frames.items(), strict=True):
        axes.imshow(pixels)
        axes.set_title(title, parse_math=False)
        axes.axis("off")
    return figure
