import argparse

from cookbook.cli.options import user_path
from cookbook.cli.output import say_json, say_table
from cookbook.core.errors import needs_extra

HELP = "Build a snapshot into a bundle, the folder that a device runs."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "snapshot", metavar="SNAPSHOT", help="a file, a bundle, or a name such as photo-search"
    )
    parser.add_argument("--out", type=user_path, required=True, metavar="BUNDLE")


def run(arguments: argparse.Namespace) -> None:
    from cookbook.core.bundle import AnyBundle
    from cookbook.core.network_snapshot import NetworkSnapshot
    from cookbook.core.snapshot_file import load_any_snapshot

    snapshot = load_any_snapshot(arguments.snapshot)
    out = arguments.out.resolve()
    with needs_extra("host", "Building a bundle"):
        if isinstance(snapshot, NetworkSnapshot):
            from cookbook.recipes.exporting import rebuild_network

            bundle: AnyBundle = rebuild_network(snapshot, out)
        else:
            from cookbook.recipes.build import build_bundle

            bundle = build_bundle(snapshot, out)
    report = {
        "bundle": str(bundle.folder),
        **bundle.snapshot.identities(),
        "size_mb": round(bundle.size_mb(), 1),
    }
    if arguments.json:
        say_json(report)
    else:
        say_table(list(report.items()))
