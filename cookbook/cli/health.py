import argparse
from pathlib import Path
from typing import Any

from cookbook.cli.options import user_path
from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError

HELP = "Check a batch of features: their norms, and their layout and precision beside a reference."
_PHOTOS = 32
_LIMIT_MB = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("features", metavar="FEATURES", help="a .npy file, or a bundle")
    parser.add_argument(
        "--reference", metavar="FEATURES", help="the same in float32, in the source's layout"
    )
    parser.add_argument(
        "--photos", type=user_path, metavar="DIR", help=f"bundles run on {_PHOTOS} of these"
    )


def run(arguments: argparse.Namespace) -> int:
    from cookbook.matching.health import check_health

    names = filter(None, (arguments.features, arguments.reference))
    health = check_health(*(_features(name, arguments.photos) for name in names))
    if arguments.json:
        say_json({"ok": not health.faults, **vars(health)})
    else:
        norms = "norms from {min:.4g} to {max:.4g}, with a spread of {spread:.1%}"
        say(f"{health.rows:,} rows, {norms.format_map(health.norms)}.")
        if health.layout:
            say(
                f"Cosine to the reference: {health.cosine_mean:.5f}, least {health.cosine_min:.5f}."
            )
        for line in (
            *(f"note: {n}" for n in health.notes),
            *(f"fault: {f}" for f in health.faults),
        ):
            say(line)
        say("They are not fit for use." if health.faults else "No fault is found.")
    return int(bool(health.faults))


def _features(name: str, photos: Path | None) -> Any:
    from cookbook.inputs.photos import load_photo
    from cookbook.library.sampling import decodable_photos
    from cookbook.matching.features import FeatureExtractor
    from cookbook.recipes.feature_bundles import feature_bundle

    if name.lower().endswith((".npy", ".npz")):
        return _array(user_path(name))
    if not photos:
        raise InputError(f"{name} is no .npy file. If it is a bundle, add --photos DIR.")
    extractor = FeatureExtractor(feature_bundle(name), checked=False)  # a fault is to be shown
    paths = decodable_photos(photos, _PHOTOS, extractor.recipe)
    return [extractor.of_pixels(load_photo(path, extractor.recipe).pixels) for path in paths]


def _array(path: Path) -> Any:
    from numpy.lib.format import open_memmap

    if path.stat().st_size > _LIMIT_MB * 2**20:
        raise InputError(f"{path} is over the limit of {_LIMIT_MB} MB. Save a sample of its rows.")
    try:
        return open_memmap(path, "r")
    except ValueError as error:
        raise InputError(
            f"{path} is no whole array of numbers. Save it with numpy.save."
        ) from error
