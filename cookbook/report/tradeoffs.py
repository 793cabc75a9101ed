"""Plots of what a way of searching gives, and what it costs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib.pyplot as plt
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter


class Trial(NamedTuple):
    setting: str
    recall: float  # percent
    ms: float
    mb: float
    build_s: float


def plot_tradeoffs(methods: Mapping[str, Sequence[Trial]], chosen: Mapping[str, Trial]) -> None:
    """Every setting against time. Against memory and build time, each method's chosen one."""
    figure, panels = plt.subplot_mosaic(
        [["ms", "ms"], ["mb", "build_s"]],
        figsize=(9, 7),
        height_ratios=(3, 2),
        layout="constrained",
    )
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
