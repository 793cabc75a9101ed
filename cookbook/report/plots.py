"""Plots for notebooks."""

from collections.abc import Collection, Mapping

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from cookbook.vectors.embeddings import Floats

_INT8, _FLOAT = "tab:blue", "tab:red"
_SMALLEST_LOSS = 1e-8


def plot_token_peaks(activation: Floats, layer: str) -> None:
    peaks = np.abs(activation).max(axis=-1).ravel()
    axes = _axes(f"What enters {layer}", "token", "largest absolute value")
    axes.bar(range(len(peaks)), peaks, color=_INT8, log=True)
    plt.show()


def plot_sensitivity(
    title: str, losses: Mapping[str, float], float_layers: Collection[str]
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
    plt.show()


def _axes(title: str, across: str, up: str) -> Axes:
    _, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
