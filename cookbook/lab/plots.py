"""Plots for notebooks. Each is returned as a picture, which a cell or a control can show."""

import io
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from IPython.display import Image
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cookbook.core.statistics import Estimate
from cookbook.toolchain.quantization.quantize import draw_sensitivity

_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def plot_bars(title: str, unit: str, groups: Mapping[str, Any], *, log: bool = False) -> Image:
    """Draw a bar for each name's value. A value that is a dict gives a group of bars.

    What `share` and `difference` return is drawn with its interval.
    """
    rows = {name: row if isinstance(row, Mapping) else {"": row} for name, row in groups.items()}
    series = list(dict.fromkeys(name for row in rows.values() for name in row))
    axes = _axes(title, unit, "", height=max(1.2 + 0.26 * len(rows) * (len(series) + 0.5), 2))
    height = 0.8 / len(series)
    for at, name in enumerate(series):
        cells = [row.get(name, np.nan) for row in rows.values()]
        ends = [(c.value, c.low, c.high) if isinstance(c, Estimate) else (c, c, c) for c in cells]
        value, low, high = np.array(ends, float).T
        places = np.arange(len(rows)) + (at + 0.5) * height - 0.4
        errors = np.abs([value - low, high - value])
        lines = errors if (errors > 0).any() else None
        bars = axes.barh(places, value, height, label=name, log=log, xerr=lines, ecolor="0.3")
        labels = [f"{v:,.0f}" if abs(v) >= 100 else f"{v:.3g}" for v in value]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.margins(x=0.12)
    if len(series) > 1:
        axes.legend(**_BESIDE)
    return _picture(axes, title)


def plot_curves(
    across: str, up: str, curves: Mapping[str, tuple[ArrayLike, ArrayLike]], *, log: str = ""
) -> Image:
    """Draw each name's pair of x and y values as a line. `log` is `x`, `y` or `xy`."""
    axes = _axes("", across, up, height=max(3.4, 0.45 * len(curves)))
    for at, (name, (x, y)) in enumerate(curves.items()):
        marker = "os^vDP<>X*"[at % 10] if np.size(x) < 20 else None
        axes.plot(x, y, marker=marker, linewidth=1.2, label=name)
    axes.set(xscale="log" if "x" in log else "linear", yscale="log" if "y" in log else "linear")
    axes.legend(**_BESIDE)
    return _picture(axes, f"{up} against {across}")


def plot_histograms(
    across: str, groups: Mapping[str, ArrayLike], lines: Mapping[str, float] | None = None
) -> Image:
    """Draw the distribution of each group's values, with a named line for each of `lines`."""
    values = {name: np.asarray(group, float) for name, group in groups.items()}
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())), 40).tolist()
    axes = _axes("", across, "share of the group")
    for name, group in values.items():
        shares = np.full(len(group), 1 / max(len(group), 1))
        axes.hist(group, edges, weights=shares, alpha=0.6, label=name)
    for name, place in (lines or {}).items():
        axes.axvline(place, color="black", linewidth=0.8)
        axes.annotate(name, (place, 1.02), xycoords=("data", "axes fraction"), ha="center")
    axes.legend(**_BESIDE)
    return _picture(axes, f"Histograms of {across}")


def plot_scan(title: str, losses: Mapping[str, float], float_layers: Collection[str]) -> Image:
    """Draw each layer's loss when it alone is int8, worst first, and mark those that stay float."""
    draw_sensitivity(axes := _axes("", "", ""), title, losses, float_layers)
    return _picture(axes, title)


def show_pictures(pictures: Mapping[str, ArrayLike]) -> Image:
    """Show arrays of pixels side by side, each under its name."""
    figure = Figure(figsize=(min(3.2 * len(pictures), 9), 3), layout="constrained")
    row: Sequence[Axes] = figure.subplots(1, len(pictures), squeeze=False)[0]
    for axes, (title, pixels) in zip(row, pictures.items(), strict=True):
        axes.imshow(np.asarray(pixels))
        axes.set_title(title, parse_math=False, fontsize=10)
        axes.axis("off")
    return _picture(row[0], ", ".join(pictures))


def _axes(title: str, across: str, up: str, height: float = 3.4) -> Axes:
    axes = Figure(figsize=(9, height), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _picture(axes: Axes, description: str) -> Image:
    figure, stream = axes.get_figure(root=True), io.BytesIO()
    assert figure
    figure.savefig(stream, format="png", dpi=96)
    return Image(stream.getvalue(), alt=description)
