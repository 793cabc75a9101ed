"""The jobs behind `calibrate`, `verify`, `identify`, `monitor` and `health`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import Extractor, FeatureExtractor, load_extractor
from cookbook.bundle.face_settings import Matching
from cookbook.bundle.snapshot import FaceSnapshot, for_faces
from cookbook.bundle.writing import check_replaceable, copy_with
from cookbook.core.display import Blocks, PlainReport, Report, Table
from cookbook.core.errors import InputError, check_choice, needs_extra, too_large
from cookbook.core.files import atomic_file, to_path
from cookbook.core.progress import warn
from cookbook.inputs.folders import decodable_photos
from cookbook.inputs.photos import photo_pixels
from cookbook.photos.faces.upkeep import matching_of
from cookbook.resolve import find_snapshot, load
from cookbook.verification.calibration import Calibration, calibrate
from cookbook.verification.curves import percent
from cookbook.verification.health import check_health
from cookbook.verification.identities import Matcher, all_pairs, enrol, identity_photos
from cookbook.verification.scores import Pairs, read_log, read_pairs
from cookbook.verification.threshold import (
    DISTANCES,
    Rule,
    Threshold,
    check_replaceable_threshold,
    load_threshold,
    monitor,
    save_threshold,
)

_PLOTS = (".png", ".svg", ".pdf")
_BINS, _BAR = 16, 24
_DEFAULT_BUNDLE = "features"
_NOTABLE_RISK = 0.05
_LEAST_WIDTH = 40
_WIDE_LIMIT = 0.3
_HEALTH_PHOTOS, _ARRAY_LIMIT_MB = 32, 256


def calibrate_threshold(
    source: Path,
    *,
    far: float | None,
    metric: Any,
    closer: str | None,
    bundle: str | None,
    feature_version: str | None,
    seed: int,
    out: Path | None,
    plot: Path | None,
    save_bundle: Path | None,
) -> Report:
    """Find a threshold from a CSV of scored pairs, or from a folder for each identity."""
    if out:
        check_replaceable_threshold(out)
    if plot:
        if plot.suffix.lower() not in _PLOTS:
            raise InputError(f"Cannot draw {plot}.", f"End its name with {' or '.join(_PLOTS)}.")
        with needs_extra("plots", "Drawing"):
            from cookbook.verification.plots import calibration_figure
    is_folder = source.is_dir()
    snapshot = find_snapshot(bundle) if bundle else None
    own = snapshot.matching if isinstance(snapshot, FaceSnapshot) else None
    metric = metric or ((own.metric if own else "cosine") if is_folder else None)
    if save_bundle:
        for_faces(snapshot or find_snapshot(_DEFAULT_BUNDLE), bundle or _DEFAULT_BUNDLE)
        check_choice("metric for faces", metric, ("cosine", "euclidean"))
        check_replaceable(save_bundle)
    lower = _lower_is_closer(metric, closer, is_folder=is_folder)
    if is_folder:
        if feature_version:
            raise InputError("Folders are embedded here.", "Give --bundle, not --feature-version.")
        photos = identity_photos(source)
        extractor = load_extractor(load(bundle or _DEFAULT_BUNDLE))
        if not bundle:
            warn("The default is a general image network, no face recogniser. Try --bundle faces")
        pairs = all_pairs(enrol(photos, extractor, "Embedding"), metric)
        feature_version = extractor.feature_version
    else:
        pairs, feature_version = read_pairs(source), _stated_version(bundle, feature_version)
        if out and not feature_version:
            raise InputError(
                "A threshold is stored with its feature version.",
                "Say what made these scores, with --bundle or --feature-version.",
            )
    found = calibrate(pairs, far, lower_is_closer=lower, seed=seed)
    for warning in found.warnings:
        warn(warning)
    if out and feature_version:
        save_threshold(Threshold.of(found, feature_version, metric), out)
    if save_bundle and bundle:
        _save_calibrated(load(bundle), found, metric, save_bundle)
    if plot:
        with atomic_file(plot) as stream:
            calibration_figure(found).savefig(stream, format=plot.suffix[1:].lower(), dpi=130)
    origin = {"feature_version": feature_version, "metric": metric}
    return PlainReport(_as_json(found) | origin, list(_describe(found)))


def verify_photos(photos: Sequence[Path], *, threshold: Path | None, bundle: str) -> Report:
    matcher, extractor = _open_matcher(threshold, bundle)
    same, score = matcher.verify(*extractor.of_photos(photos))
    limit, version = matcher.threshold.threshold, extractor.feature_version
    report = {"same": same, "score": score, "threshold": limit, "feature_version": version}
    line = f"{'same' if same else 'different'}: {score:.4g}, and the threshold is {limit:.4g}"
    return PlainReport(report, [line], failed=not same)


def identify_photos(
    photos: Sequence[Path], *, gallery: Path, threshold: Path | None, bundle: str
) -> Report:
    known = identity_photos(gallery)
    matcher, extractor = _open_matcher(threshold, bundle)
    vectors, enrolled = extractor.of_photos(photos), enrol(known, extractor, "Enrolling")
    answers = list(zip(photos, matcher.identify(vectors, enrolled), strict=True))
    if (risk := matcher.stranger_risk(enrolled)) > _NOTABLE_RISK:
        warn(
            f"Against {len(enrolled.photos):,} photos, up to {risk:.0%} of strangers get a name. "
            "Calibrate with --far set to the rate that you want, divided by that number."
        )
    report = {
        "answers": [{"path": str(path), **vars(answer)} for path, answer in answers],
        "threshold": matcher.threshold.threshold,
        "stranger_risk": risk,
        "feature_version": extractor.feature_version,
    }
    rows = [(path, a.identity or "unknown", a.nearest, f"{a.score:.4g}") for path, a in answers]
    return PlainReport(report, [Table(rows, ("photo", "identity", "nearest", "score"))])


def monitor_log(
    log: Path, *, threshold: Path, bundle: str | None, feature_version: str | None
) -> Report:
    stored, logged = load_threshold(threshold), read_log(log)
    stated = _stated_version(bundle, feature_version)
    for version in sorted(logged.feature_versions | ({stated} if stated else set())):
        stored.require(version)
    shifts = monitor(stored, logged.scores, logged.same)
    if shifted := any(shift.shifted for shift in shifts.values()):
        warn("The scores have shifted, so the error rates no longer hold. Calibrate again.")
    elif any(shift.limit > _WIDE_LIMIT for shift in shifts.values()):
        warn("Only a large shift would show. Calibrate on more identities, or log more scores.")
    shares = ("accepted", "expected_accepted", "genuine_share", "gap", "limit")
    rows = [
        (name, s.scores, *(f"{getattr(s, key):.1%}" for key in shares))
        for name, s in shifts.items()
    ]
    table = Table(rows, ("pairs", "scores", "accepted", "expected", "genuine", "gap", "limit"))
    report = {"shifted": shifted, "groups": {name: vars(shift) for name, shift in shifts.items()}}
    verdict = "They have shifted." if shifted else "No shift is seen."
    return PlainReport(report, [table, verdict], shifted)


def feature_health(features: str, *, reference: str | None, photos: Path | None) -> Report:
    """Check a .npy file or a bundle, alone or beside a reference."""
    health = check_health(*(_features(name, photos) for name in (features, reference) if name))
    norms = "norms from {min:.4g} to {max:.4g}, with a spread of {spread:.1%}"
    lines = [f"{health.rows:,} rows, {norms.format_map(health.norms)}."]
    if health.layout:
        mean, least = health.cosine_mean, health.cosine_min
        lines.append(f"Cosine to the reference: {mean:.5f}, least {least:.5f}.")
    lines += [f"note: {note}" for note in health.notes] + [f"fault: {f}" for f in health.faults]
    lines += ["They are not fit for use." if health.faults else "No fault is found."]
    return PlainReport({"ok": not health.faults, **vars(health)}, lines, bool(health.faults))


def _features(name: str, photos: Path | None) -> Any:
    if name.lower().endswith((".npy", ".npz")):
        path = to_path(name)
        if path.stat().st_size > _ARRAY_LIMIT_MB * 2**20:
            raise too_large(path, _ARRAY_LIMIT_MB, "Save a sample of its rows.")
        try:
            return np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise InputError(f"{path} is no whole array of numbers.", "Use numpy.save.") from error
    if not photos:
        raise InputError(f"{name} is no .npy file.", "If it is a bundle, add --photos DIR.")
    extractor = FeatureExtractor(load(name), checked=False)  # a fault is to be shown
    paths = decodable_photos(photos, _HEALTH_PHOTOS, extractor.preprocessing)
    return [extractor.of_pixels(photo_pixels(path, extractor.preprocessing)) for path in paths]


def _stated_version(bundle: str | None, feature_version: str | None) -> str | None:
    return find_snapshot(bundle).feature_version if bundle else feature_version


def _open_matcher(threshold: Path | None, bundle: str) -> tuple[Matcher, Extractor]:
    stored = load_threshold(threshold) if threshold else None
    if not stored and not isinstance(find_snapshot(bundle), FaceSnapshot):
        fix = "Give --threshold, from 'cookbook calibrate', or for people --bundle faces."
        raise InputError(f"The bundle {bundle} has no threshold of its own.", fix)
    opened = load(bundle)
    rule = stored or Rule.of_faces(opened.face_snapshot, matching_of(opened))
    return Matcher(rule, opened.snapshot.feature_version), load_extractor(opened)


def _save_calibrated(bundle: Bundle, found: Calibration, metric: Any, out: Path) -> None:
    limit, own = found.threshold, bundle.face_snapshot.matching
    if metric == "cosine":
        limit = math.sqrt(2 * max(limit if found.lower_is_closer else 1 - limit, 0))
    if limit <= 0:
        raise InputError("At this rate, no pair is accepted.", "Raise --far, or check the folders.")
    matching = Matching(
        metric=metric,
        same_person=limit,
        same_group=limit,
        false_accept_rate=max(found.far.value, found.target_far or 0),
        least_width=own.least_width if own else _LEAST_WIDTH,
    )
    copy_with(bundle, bundle.snapshot.changed(matching=matching), out)


def _lower_is_closer(metric: str | None, closer: str | None, *, is_folder: bool) -> bool | None:
    stated = None if closer is None else closer == "lower"
    if metric is None or (metric == "cosine" and not is_folder):  # a similarity or a distance
        return stated
    if stated not in (None, metric in DISTANCES):
        raise InputError(f"Here {closer} is not closer for {metric}.", "Leave --closer out.")
    return metric in DISTANCES


def _histogram(pairs: Pairs, bins: int) -> dict[str, list[Any]]:
    edges = np.histogram_bin_edges(pairs.scores, bins)
    return {"edges": edges.tolist()} | {
        name: np.histogram(pairs.scores[kept], edges)[0].tolist()
        for name, kept in (("genuine", pairs.same), ("impostor", ~pairs.same))
    }


def _as_json(found: Calibration) -> dict[str, Any]:
    halves = dict(zip(("fitted", "reported"), found.identities or (), strict=False))
    return {
        "eer": found.eer,
        "eer_threshold": found.eer_threshold,
        "threshold": found.threshold,
        "far": found.far.value,
        "frr": found.frr.value,
        "target_far": found.target_far,
        "lower_is_closer": found.lower_is_closer,
        "intervals": {
            "eer": found.bootstrap_intervals.eer,
            "far": found.far.interval,
            "frr": found.frr.interval,
        },
        "reported_pairs": {"genuine": found.frr.pairs, "impostor": found.far.pairs},
        "identities": halves or None,
        "histogram": _histogram(found.pairs, 50),
        "curve": {name: values.tolist() for name, values in vars(found.curve.thinned()).items()},
        "warnings": found.warnings,
    }


def _describe(found: Calibration) -> Blocks:
    edges, *classes = _histogram(found.pairs, _BINS).values()
    bars = [["#" * -(-_BAR * count // max(counts)) for count in counts] for counts in classes]
    heading = ("from", f"{sum(classes[0]):,} genuine", f"{sum(classes[1]):,} impostor")
    yield Table(list(zip((f"{edge:.4g}" for edge in edges), *bars, strict=False)), heading)
    yield ""
    aim = f"false accepts of {100 * found.target_far:g}%" if found.target_far else "equal errors"
    side = "below" if found.lower_is_closer else "above"
    eer = percent(found.eer, found.bootstrap_intervals.eer)
    rows = [
        ("Equal error rate", f"{eer}, at {found.eer_threshold:.6g}"),
        ("Threshold", f"accept {found.threshold} and {side}, for {aim}"),
        ("False accepts", found.far),
        ("False rejects", found.frr),
    ]
    yield Table(rows)
    if found.identities:
        yield "Fitted on {} identities, and measured on {} others.".format(*found.identities)
    by_identity = found.pairs.identities is not None
    yield f"Intervals are 95%, {'by identity' if by_identity else 'if the pairs are independent'}."
