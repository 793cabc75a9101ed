from contextlib import closing
from datetime import date

import numpy as np
import pytest

from cookbook.inputs.capture import Capture, FoundFile, Stamp
from cookbook.lab.stamping import CITIES
from cookbook.photos.library.places import put_spot
from cookbook.photos.library.store import Looks, Store
from cookbook.photos.places.gazetteer import Gazetteer, spot_of
from cookbook.photos.places.locating import places_at
from cookbook.photos.search.parsing.query import read_query
from cookbook.toolchain.build import gazetteer_file

TEMPTING_PLACES = {
    **CITIES,
    "Paris": (48.857, 2.352),
    "Paris, Texas": (33.661, -95.555),
    "Florence": (43.77, 11.256),
    "Bath": (51.381, -2.359),
    "Orange": (33.788, -117.853),
    "Sunset": (25.706, -80.352),
    "Long Beach": (33.77, -118.194),
    "March": (52.551, 0.088),
    "Man": (7.412, -7.554),
    "Boston": (42.36, -71.059),
    "Shanghai": (31.23, 121.474),
    "Rizhao": (35.416, 119.527),
    "São Paulo": (-23.551, -46.633),
    "Köln": (50.938, 6.96),
    "Split": (43.508, 16.44),
    "Rome": (41.9, 12.49),
    "Amalfi": (40.634, 14.603),
    "Bristol": (51.454, -2.588),
    "Independence, Missouri": (39.091, -94.415),
}
TEMPTING_NAMES = (
    "Alice Brown",
    "Alice Wu",
    "Rose",
    "Mark Wood",
    "June",
    "Florence",
    "José",
    "王小明",
)


@pytest.fixture(scope="session")
def tempting_library(tmp_path_factory):
    """Rows for places and people whose names are everyday words too. It has no photos."""
    path = tmp_path_factory.mktemp("tempting") / "library.sqlite"
    with closing(Store(path, write=True)) as store, closing(Gazetteer(gazetteer_file())) as towns:
        store.add_vector("digest", Looks(1, 1), "version", np.ones(1))
        capture = Capture(
            "2023-01-01T00:00:00", "exif", people=TEMPTING_NAMES, camera="Apple iPhone 13 Pro"
        )
        store.put_photo_file(FoundFile("/a.jpg", Stamp(1, 1, 1)), "digest", capture)
        for position in TEMPTING_PLACES.values():
            put_spot(store, spot_of(*position), *places_at(towns, *position))
        yield store


@pytest.fixture(scope="session")
def read(tempting_library):
    """Today is Wednesday, 15 October 2025."""
    saved = {"birthday": (6, 7), "alice's birthday": (3, 2)}

    def read(text, today=date(2025, 10, 15), personal=saved):
        return read_query(text, tempting_library, today, personal)

    return read
