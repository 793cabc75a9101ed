"""The places at a position: its country by the borders, and that country's towns around it."""

import math
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path

from cookbook.photos.places.gazetteer import INSIDE, OUTSKIRTS, Gazetteer, Place, Town

_WIDEST_REACH_KM = 30
_FARTHEST_KM = 150  # with no town this near, a photo is at sea or in a wilderness
_WILDERNESS_KM = 1000
# The countryside belongs to its nearest town of each size: (least population, farthest km).
_NEAREST = ((0, 50), (15_000, 30), (100_000, 20))

Located = tuple[str | None, dict[Place, float]]


def locate_all(file: Path, positions: Iterable[tuple[float, float]]) -> list[Located]:
    with closing(Gazetteer(file)) as gazetteer:
        return [places_at(gazetteer, *position) for position in positions]


def places_at(gazetteer: Gazetteer, lat: float, lon: float) -> Located:
    """Return a label such as `Arezzo, Italy`, and the position's closeness to each place."""
    country = _country_at(lat, lon)

    def towns(km: float) -> list[tuple[float, Town]]:
        found = gazetteer.towns_near(lat, lon, km)
        return [p for p in found if not country or _country_at(p[1].lat, p[1].lon) == country]

    near = towns(2 * _WIDEST_REACH_KM) or towns(_FARTHEST_KM)
    if not (reference := near or (towns(_WILDERNESS_KM) if country else [])):
        return None, {}
    areas = list(gazetteer.areas_around(reference[0][1].place))
    if not near:
        areas = [area for area in areas if area.kind != "region"]
    places = {
        town.place: INSIDE if km <= _reach_km(town) else OUTSKIRTS
        for km, town in near
        if km <= _reach_km(town) * (2 if town.population >= _NEAREST[1][0] else 1)
    }
    for least, farthest in _NEAREST:
        sized = (town for km, town in near if town.population >= least and km <= farthest)
        if nearest := next(sized, None):
            places[nearest.place] = INSIDE
    # A city pulls harder than the suburb next door, as it does on what people would say.
    _, best_known = max(reference, key=lambda p: (p[1].population + 500) / (p[0] + 1) ** 3)
    label = [best_known.place.name] if best_known.place in places else []
    label += [area.name for area in areas if area.kind == "country"]
    return ", ".join(dict.fromkeys(label)), places | dict.fromkeys(areas, INSIDE)


def _reach_km(town: Town) -> float:
    """Return a town's radius, which grows with the root of its population."""
    return min(4 + math.sqrt(town.population) / 100, _WIDEST_REACH_KM)


def _country_at(lat: float, lon: float) -> str | None:
    """Return the country of the time zone there, as time zones end at borders. None at sea."""
    from tzfpy import get_tz

    return _zone_countries().get(get_tz(lon, lat))


@cache
def _zone_countries() -> dict[str, str]:
    lines = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {row[2]: row[0] for row in rows}
