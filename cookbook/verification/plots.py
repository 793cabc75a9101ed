"""Plots of scores and error rates. They need no display, so commands can save them."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cookbook.vectors.distances import Doubles
from cookbook.verification.calibration import Calibration
from cookbook.verification.scores import Pairs

_DET_TICKS = np.array([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8])


def calibration_figure(found: Calibration) -> Figure:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    histogram, roc, det = figure.subplots(1, 3)
    _histogram(histogram, found.pairs, found.threshold)
    curve, rarest = found.curve.thinned(2000), 1 / (~found.pairs.same).sum()
    point = max(found.far.value, rarest), found.frr.value
    label = "the threshold" + ", on others" * bool(found.identities)

    roc.semilogx(np.maximum(curve.far, rarest / 2), 1 - curve.frr, label="all pairs")
    roc.plot(point[0], 1 - point[1], "ko", label=label)
    roc.set(title="ROC", xlabel="false-accept rate", ylabel="true-accept rate")
    roc.set(xlim=(0.8 * rarest, 1), ylim=(-0.02, 1.02))
    roc.legend(frameon=False, loc="lower right", fontsize=8)

    ticks, names = _probit(_DET_TICKS), [f"{100 * tick:g}" for tick in _DET_TICKS]
    det.plot(_probit(curve.far), _probit(curve.frr))
    det.plot(ticks, ticks, ":", color="gray")
    det.plot(*_probit(np.array(point)).clip(*ticks[[0, -1]]), "ko", clip_on=False)
    det.set_xticks(ticks, names)
    det.set_yticks(ticks, names)
    det.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]], title=f"DET, equal errors at {found.eer:.1%}")
    det.set(xlabel="false accepts, %", ylabel="false rejects, %")
    for axes in (roc, det):
        axes.grid(alpha=0.3)
    return figure


def histograms_figure(scored: Mapping[str, Pairs], threshold: float) -> Figure:
    figure = Figure(figsize=(10, 1.9 * len(scored)), layout="constrained")
    column = figure.subplots(len(scored), sharex=True, squeeze=False)[:, 0]
    for axes, (title, pairs) in zip(column, scored.items(), strict=True):
        _histogram(axes, pairs, threshold)
        axes.set_title(title, parse_math=False)
        axes.label_outer()
    return figure


def _histogram(axes: Axes, pairs: Pairs, threshold: float) -> None:
    edges: Any = np.histogram_bin_edges(pairs.scores, 50)
    for name, kept in (("impostor", ~pairs.same), ("genuine", pairs.same)):
        label = f"{kept.sum():,} {name}"
        axes.hist(pairs.scores[kept], edges, density=True, alpha=0.6, label=label)
    axes.axvline(threshold, color="black", linewidth=0.8, label="threshold")
    axes.set(title="Scores", xlabel="score", yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8)


def _probit(rates: Doubles) -> Doubles:
    """Map rates to the scale on which two normal distributions give a straight line."""
    return np.array([NormalDist().inv_cdf(rate) for rate in rates.clip(1e-9, 1 - 1e-9)])
