import argparse

from cookbook.cli.options import add_record, positive, user_path
from cookbook.cli.output import say, say_json, say_table

HELP = "Embed a sample of photos with two bundles, and measure how far their vectors differ."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="A", help="a bundle, a library, or a snapshot to build")
    parser.add_argument("new", metavar="B", help="the same")
    parser.add_argument("--photos", type=user_path, required=True, metavar="DIR")
    parser.add_argument(
        "--sample", type=positive, default=500, metavar="N", help="photos (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    add_record(parser)


def run(arguments: argparse.Namespace) -> int:
    from cookbook.core.digests import files_digest
    from cookbook.core.snapshot_file import check_replaceable_snapshot
    from cookbook.library.walk import require_photos
    from cookbook.measure.drift import VERDICTS
    from cookbook.recipes.bundles import resolve_bundle
    from cookbook.recipes.drift import drift_between
    from cookbook.recipes.snapshots import record_measurement

    require_photos(arguments.photos)
    if arguments.out:
        check_replaceable_snapshot(arguments.out)
    old, new = resolve_bundle(arguments.old), resolve_bundle(arguments.new)
    report = drift_between(old, new, arguments.photos, arguments.sample, arguments.seed)
    drift, figures = report.drift, report.as_json()
    figures["same_space"] = old.snapshot.space_id == new.snapshot.space_id
    figures["feature_versions"] = [bundle.snapshot.feature_version for bundle in (old, new)]
    if arguments.out:
        results = {"drift": {k: value for k, value in figures.items() if k != "worst_photo"}}
        data, seeds = {"photos": files_digest(report.sample)}, {"sample": arguments.seed}
        record_measurement(new.snapshot, arguments.out, results, data, seeds)
    if arguments.json:
        say_json(figures)
        return int(drift.verdict != "compatible")

    rows = [("photos", f"{drift.photos:,}")]
    if drift.cosine_mean is not None:
        rows += [
            ("mean cosine", f"{drift.cosine_mean:.4f} +- {drift.cosine_mean_margin:.4f}"),
            ("worst cosine", f"{drift.cosine_min:.4f}  {figures['worst_photo']}"),
        ]
    overlap = f"{drift.neighbour_overlap:.1%} +- {drift.neighbour_overlap_margin:.1%}"
    chance = f"{drift.neighbour_overlap_by_chance:.1%} by chance"
    say_table([*rows, (f"nearest {drift.neighbours} shared", f"{overlap}  ({chance})")])
    say(VERDICTS[drift.verdict])
    if not figures["same_space"]:
        say("These are different models, so only the shared neighbours say how alike they see.")
    return int(drift.verdict != "compatible")
