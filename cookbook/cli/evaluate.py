import argparse

from cookbook.cli.options import add_record, user_path
from cookbook.cli.output import say, say_json, say_table

HELP = "Measure Recall@1, 5 and 10 of a bundle on captioned photos."
_LABELS = {
    "recall": "this bundle",
    "reference_recall": "transformers, float32",
    "recall_change": "difference",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or a snapshot")
    parser.add_argument(
        "--captions",
        type=user_path,
        required=True,
        metavar="CSV",
        help="columns file and caption, with files relative to the CSV",
    )
    parser.add_argument(
        "--reference", action="store_true", help="also run transformers in float32, and compare"
    )
    add_record(parser)


def run(arguments: argparse.Namespace) -> None:
    from cookbook.core.snapshot_file import check_replaceable_snapshot
    from cookbook.inputs.captions import read_captions
    from cookbook.measure.recall import DEPTHS
    from cookbook.recipes.bundles import resolve_bundle
    from cookbook.recipes.evaluation import evaluate_bundle
    from cookbook.recipes.snapshots import record_measurement

    if arguments.out:
        check_replaceable_snapshot(arguments.out)
    data = read_captions(arguments.captions)
    bundle = resolve_bundle(arguments.bundle)
    result = evaluate_bundle(bundle, data, reference=arguments.reference)
    if arguments.out:
        record_measurement(bundle.snapshot, arguments.out, result.as_json(), data.digests(), {})
    if arguments.json:
        say_json(bundle.snapshot.identities() | result.as_json())
        return
    say(f"{result.captions:,} captions among {result.photos:,} photos, in % with 95% intervals")
    rows = [(_LABELS[name], *table.values()) for name, table in result.tables.items()]
    say_table([("", *(f"Recall@{depth}" for depth in DEPTHS)), *rows])
    for side, parity in result.parity.items():
        say(f"{side} cosine to transformers: mean {parity.cosine_mean}, worst {parity.cosine_min}")
