import argparse
from dataclasses import asdict
from typing import Any

from cookbook.cli.options import add_library
from cookbook.cli.output import say, say_json, say_table

HELP = "Report what a library holds, and which files were skipped."
_SKIPPED_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_library(parser)
    parser.add_argument("--files", action="store_true", help="list every file")


def run(arguments: argparse.Namespace) -> None:
    from cookbook.library.exclusions import Exclusions
    from cookbook.library.folder import reading_library
    from cookbook.library.galleries import structure_in_use
    from cookbook.library.versions import list_versions

    with reading_library(arguments.library) as library, library.store.transaction():
        store, active = library.store, library.active()
        snapshot = library.open_bundle(active.bundle_id).snapshot
        skipped = store.skipped()
        report: dict[str, Any] = {
            "library": str(library.folder),
            "snapshot": snapshot.name,
            "model": snapshot.model.source,
            **snapshot.identities(),
            "structure": structure_in_use(library, snapshot),
            "excluded": Exclusions.stored_in(store).patterns,
            "counts": {
                "photos": store.count_searchable(active.feature_version),
                "files": store.count_files(missing=False),
                "skipped": len(skipped),
                "missing": store.count_files(missing=True),
            },
            "versions": [asdict(version) for version in list_versions(library)],
            "skipped": [file._asdict() for file in skipped],
        }
        if arguments.files:
            report["photos"] = [
                {"path": p.path, "width": p.width, "height": p.height, "place": p.place}
                | asdict(p.capture)
                for p in store.photos()
            ]
    if arguments.json:
        say_json(report)
    else:
        _describe(report, everything=arguments.files)


def _describe(report: dict[str, Any], *, everything: bool) -> None:
    from cookbook.library.versions import index_command

    facts = [(key, value) for key, value in report.items() if isinstance(value, str)]
    facts += [("excluded", pattern) for pattern in report["excluded"]]
    say_table([*facts, *((key, f"{count:,}") for key, count in report["counts"].items())])
    others = [version for version in report["versions"] if version["state"] != "active"]
    if others:
        say()
    for version in others:
        say("{state} version {feature_version}: {vectors:,} vectors".format(**version))
        for bundle in version["bundles"]:
            verb = "Go back" if version["state"] == "old" else "Finish"
            say(f"  {verb} with: {index_command(report['library'], bundle)}")
    if report.get("photos"):
        say()
        say_table([_row(photo) for photo in report["photos"]])
    skipped = report["skipped"]
    shown = skipped if everything else skipped[:_SKIPPED_SHOWN]
    if shown:
        say()
    for file in shown:
        say(f"Skipped {file['path']}: {file['reason']}.")
    if len(shown) < len(skipped):
        say(f"--files lists the other {len(skipped) - len(shown):,}.")


def _row(photo: dict[str, Any]) -> list[str]:
    known = [photo["taken_at"], photo["taken_at_source"], f"{photo['width']}x{photo['height']}"]
    known += [photo["place"], ", ".join(photo["people"])]
    return [*(cell or "-" for cell in known), photo["path"]]
