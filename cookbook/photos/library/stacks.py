"""Photos that are one hit: a RAW or a Live Photo's film with its still, and a burst."""

import json

import numpy as np

from cookbook.photos.library.database import Ids
from cookbook.photos.library.likeness import cosines_of, leaders_of, patterns
from cookbook.photos.library.store import HAS_VECTOR, Store
from cookbook.vectors.codes import CHUNK_ROWS

_LONGEST_LIVE_PHOTO = 5  # seconds
_BURST_SECONDS = 2  # between neighbours
_BURST_CORRELATION, _BURST_COSINE = 0.8, 0.88


def refresh_stacks(store: Store) -> None:
    active = store.active()
    if not active or store.setting("stacked") == active.revision:
        return
    with store.transaction(write=True) as db:
        companions = _companions(store)
        bursts = leaders_of(_burst_pairs(store, active.feature_version, companions))
        rows = {(*pair, "companion") for pair in companions.items()}
        rows |= {(*pair, "burst") for pair in bursts.items() if pair[0] != pair[1]}
        stored = set(db.execute("SELECT * FROM stacks"))
        db.executemany("DELETE FROM stacks WHERE photo_id = ?", (row[:1] for row in stored - rows))
        db.executemany("INSERT INTO stacks VALUES (?, ?, ?)", rows - stored)
        store.put_setting("stacked", active.revision)


def _companions(store: Store) -> dict[int, int]:
    """Return each RAW file and short video, with the still of the same name beside it."""
    query = """SELECT path, photo_id FROM files JOIN photos ON id = photo_id
        WHERE kind != 'photo' AND NOT missing AND (kind = 'raw' OR duration <= ?)"""
    beside = """SELECT path, photo_id FROM files
        WHERE path > ? AND path < ? AND kind = 'photo' AND photo_id AND NOT (missing OR waiting)"""
    found = {}
    for path, photo_id in store.rows(query, _LONGEST_LIVE_PHOTO):
        stem = path.rpartition(b".")[0]
        for other, still in store.rows(beside, stem + b".", stem + b"/"):
            if other.rpartition(b".")[0] == stem and still != photo_id:
                found[photo_id] = still
    return {photo_id: still for photo_id, still in found.items() if still not in found}


def _burst_pairs(store: Store, version: str, companions: dict[int, int]) -> Ids:
    """Return the photos that one camera took just after each other, and that look alike."""
    query = f"""SELECT earlier, photo_id FROM (
        SELECT photo_id, lag(photo_id) OVER shots AS earlier,
            strftime('%s', taken_at) - strftime('%s', lag(taken_at) OVER shots) AS gap
        FROM files WHERE taken_at_source = 'exif' AND taken_until IS NULL AND NOT missing
            AND kind IN ('photo', 'raw') AND {HAS_VECTOR}
            AND photo_id NOT IN (SELECT value FROM json_each(?))
        WINDOW shots AS (PARTITION BY camera ORDER BY taken_at, path)
    ) WHERE gap <= ? AND earlier != photo_id"""
    rows = store.rows(query, version, json.dumps(list(companions)), _BURST_SECONDS)
    alike = []
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = rows[start : start + CHUNK_ROWS]
        prints = store.fingerprints([photo_id for pair in chunk for photo_id in pair])
        looks = dict(zip(prints, patterns(list(prints.values())), strict=True))
        known = (pair for pair in chunk if pair[0] in looks and pair[1] in looks)
        alike += [pair for pair in known if looks[pair[0]] @ looks[pair[1]] >= _BURST_CORRELATION]
    pairs = np.array(alike, np.int64).reshape(-1, 2)
    return pairs[cosines_of(store, pairs, version) >= _BURST_COSINE]
