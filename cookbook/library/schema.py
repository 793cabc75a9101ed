"""The library's tables, as the scripts that lead from each format to the next."""

APPLICATION_ID = int.from_bytes(b"CKBK")

_FORMAT_1 = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE photos (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    taken_at TEXT,
    taken_at_source TEXT,
    lat REAL,
    lon REAL
);
CREATE TABLE vectors (
    photo_id INTEGER NOT NULL REFERENCES photos,
    feature_version TEXT NOT NULL,
    vector BLOB NOT NULL,
    written_at REAL NOT NULL,
    PRIMARY KEY (feature_version, photo_id)
);
CREATE TABLE files (
    path BLOB PRIMARY KEY,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    ctime_ns INTEGER NOT NULL,
    photo_id INTEGER REFERENCES photos,
    skip_reason TEXT,
    missing INTEGER NOT NULL DEFAULT 0,
    CHECK ((photo_id IS NULL) != (skip_reason IS NULL))
) WITHOUT ROWID;
CREATE INDEX files_by_photo ON files (photo_id, missing);
PRAGMA application_id = {APPLICATION_ID};
"""
# A date may come from a file's name or sidecar, so it moves from the content to the file.
# With `sidecars` null, the next `index` reads the file's metadata again.
_FORMAT_2 = """
ALTER TABLE files ADD sidecars TEXT;
ALTER TABLE files ADD taken_at TEXT;
ALTER TABLE files ADD taken_at_source TEXT;
ALTER TABLE files ADD lat REAL;
ALTER TABLE files ADD lon REAL;
ALTER TABLE files ADD spot INTEGER;
UPDATE files SET (taken_at, taken_at_source, lat, lon) =
    (SELECT taken_at, taken_at_source, lat, lon FROM photos WHERE id = photo_id);
CREATE TABLE contents (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL
);
INSERT INTO contents SELECT id, digest, width, height FROM photos;
DROP TABLE photos;
ALTER TABLE contents RENAME TO photos;
CREATE INDEX files_by_date ON files (taken_at);
CREATE INDEX files_by_spot ON files (spot);
CREATE TABLE faces (name TEXT, path BLOB, PRIMARY KEY (name, path)) WITHOUT ROWID;
CREATE INDEX faces_by_file ON faces (path);
CREATE TABLE spots (spot INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE places (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, parent INTEGER
);
CREATE TABLE place_names (
    key TEXT, place_id INTEGER, doubt INTEGER NOT NULL, PRIMARY KEY (key, place_id)
) WITHOUT ROWID;
CREATE TABLE place_spots (
    place_id INTEGER, spot INTEGER, closeness REAL NOT NULL, PRIMARY KEY (place_id, spot)
) WITHOUT ROWID;
CREATE TABLE personal_days (name TEXT PRIMARY KEY, month INTEGER NOT NULL, day INTEGER NOT NULL);
"""

# A new library runs them all, so old and new libraries cannot differ.
MIGRATIONS = (_FORMAT_1, _FORMAT_2)
FORMAT = len(MIGRATIONS)
