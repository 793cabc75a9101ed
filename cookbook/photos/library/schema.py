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

# Format 3 only adds, so a reader can lay temporary tables and views over format 2.
_NEW_COLUMNS = {
    "files": {
        "waiting": "0",
        "taken_until": "NULL",
        "rating": "NULL",
        "favourite": "0",
        "camera": "NULL",
        "kind": "'photo'",
    },
    "photos": {"picture": "NULL", "fingerprint": "NULL", "duration": "NULL"},
}
_NEW_TABLES = """
CREATE TABLE roots (path BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE frames (photo_id INTEGER PRIMARY KEY, video_id INTEGER NOT NULL, second REAL NOT NULL);
CREATE TABLE stacks (photo_id INTEGER PRIMARY KEY, leader INTEGER NOT NULL, kind TEXT NOT NULL);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, text TEXT NOT NULL, folder BLOB NOT NULL,
    key TEXT NOT NULL, UNIQUE (folder, kind, text)
);
CREATE TABLE file_labels (
    path BLOB, label_id INTEGER, photo_id INTEGER NOT NULL, PRIMARY KEY (path, label_id)
) WITHOUT ROWID;
CREATE TABLE cameras (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE vector_checksums (
    feature_version TEXT, photo_id INTEGER, checksum INTEGER NOT NULL,
    PRIMARY KEY (feature_version, photo_id)
) WITHOUT ROWID;
CREATE TABLE checksums (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL) WITHOUT ROWID;
CREATE VIRTUAL TABLE words USING fts5(
    key, content=labels, content_rowid=id, columnsize=0, tokenize='porter unicode61'
);
"""
_ADDING_COLUMNS = "".join(
    f"ALTER TABLE {table} ADD {column} DEFAULT {default};"
    for table, columns in _NEW_COLUMNS.items()
    for column, default in columns.items()
)
# The indexes hold all that a search reads of a file. The next `index` reads the metadata again.
_FORMAT_3 = f"""
{_ADDING_COLUMNS}
{_NEW_TABLES}
DROP INDEX files_by_date;
DROP INDEX files_by_spot;
CREATE INDEX files_by_date ON files (taken_at, missing, taken_at_source, taken_until, photo_id);
CREATE INDEX files_by_spot ON files (spot, missing, photo_id);
CREATE INDEX files_by_camera ON files (camera, missing, photo_id) WHERE camera IS NOT NULL;
CREATE INDEX files_by_rating ON files (rating, missing, photo_id) WHERE rating IS NOT NULL;
CREATE INDEX files_by_kind ON files (kind, missing, photo_id) WHERE kind != 'photo';
CREATE INDEX files_favourite ON files (missing, photo_id) WHERE favourite;
CREATE INDEX files_waiting ON files (missing, photo_id) WHERE waiting;
CREATE INDEX places_by_spot ON place_spots (spot);
CREATE INDEX labels_by_photo ON file_labels (label_id, photo_id);
UPDATE files SET sidecars = NULL;
DELETE FROM settings WHERE key = 'gazetteer';
"""

# A new library runs them all, so old and new libraries cannot differ.
MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
FORMAT = len(MIGRATIONS)


def overlay_for_format_2() -> str:
    """Return a script that makes format 2 read as this one, and writes nothing to it."""
    views = (
        f"CREATE TEMP VIEW {table} AS SELECT *, "
        f"{', '.join(f'{default} AS {name}' for name, default in columns.items())} "
        f"FROM main.{table};"
        for table, columns in _NEW_COLUMNS.items()
    )
    return _NEW_TABLES.replace("TABLE ", "TABLE temp.") + "".join(views)
