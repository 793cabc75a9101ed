import argparse
from contextlib import ExitStack
from dataclasses import asdict

from cookbook.cli.options import add_library, positive, user_path
from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError
from cookbook.core.progress import warn

HELP = "Add folders of photos to a library, embedding only what is new or changed."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="*",
        type=user_path,
        metavar="DIR",
        help="may be left out with --bundle or --structure, which then apply to the indexed photos",
    )
    add_library(parser)
    parser.add_argument(
        "--bundle",
        help="a bundle's folder, or a snapshot to build "
        "(default: the library's own, and photo-search for a new library)",
    )
    parser.add_argument(
        "--threads", type=positive, metavar="N", help="photos at a time (default: one a core)"
    )
    parser.add_argument(
        "--backend", choices=("cpu", "vulkan"), help="of an ncnn bundle (default: the bundle's)"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="keep a name, such as Screenshots or '*.gif', or a path out from now on; repeatable",
    )
    parser.add_argument(
        "--include", action="append", default=[], metavar="PATTERN", help="lift an --exclude"
    )
    parser.add_argument(
        "--structure",
        choices=("auto", "exact", "approximate"),
        help="how the library is searched from now on (default: as its snapshot says)",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="decode and embed on this Dask scheduler's workers"
    )


def run(arguments: argparse.Namespace) -> None:
    from cookbook.core.allocator import release_large_blocks_at_once
    from cookbook.core.snapshot_file import DEFAULT_SNAPSHOT
    from cookbook.library.folder import has_bundle
    from cookbook.library.indexing import check_folders, index_folders
    from cookbook.recipes.bundles import resolve_bundle

    release_large_blocks_at_once()
    changing = arguments.bundle or arguments.backend or arguments.structure
    walking = arguments.exclude or arguments.include
    if not arguments.folders and (walking or not (changing and has_bundle(arguments.library))):
        raise InputError("Name a folder of photos, as in: cookbook index ~/Pictures")
    check_folders(arguments.folders, arguments.library)
    reference = arguments.bundle or (None if has_bundle(arguments.library) else DEFAULT_SNAPSHOT)
    bundle = resolve_bundle(reference) if reference else None
    with ExitStack() as stack:
        if arguments.backend:
            from cookbook.recipes.retargeting import with_backend

            own = bundle or resolve_bundle(str(arguments.library))
            bundle = stack.enter_context(with_backend(own, arguments.backend))
        counts = index_folders(
            arguments.folders,
            arguments.library,
            bundle,
            threads=arguments.threads,
            scheduler=arguments.scheduler,
            exclude=arguments.exclude,
            include=arguments.include,
            structure=arguments.structure,
            warn=warn,
        )
    if arguments.json:
        say_json(asdict(counts))
    else:
        say(", ".join(f"{count:,} {name}" for name, count in asdict(counts).items()))
