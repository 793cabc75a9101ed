"""Checksums of the database's rows. SQLite checks its structure, and never a value.

A table's checksum is the XOR of its rows' hashes, so a change updates it without reading the rest.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import xor

import numpy as np
from xxhash import xxh3_64_intdigest

SCHEMA = "sqlite_master"
# What the owner decided, and no file can tell again.
OWN = ("settings", "roots", "personal_days", SCHEMA)
PLACES = ("spots", "places", "place_names", "place_spots")
METADATA = ("photos", "files", "faces", "labels", "file_labels", "cameras")
TABLES = (*OWN, *PLACES, *METADATA, "frames", "stacks")


def vector_checksum(feature_version: object, photo_id: object, vector: object) -> int | None:
    """Return None for a blob that is no vector."""
    if not isinstance(vector, bytes):
        return None
    return _row_hash((feature_version, photo_id, xxh3_64_intdigest(vector)))


def table_checksum(connection: sqlite3.Connection, table: str) -> int:
    columns = "type, name, tbl_name, sql" if table == SCHEMA else "*"
    return reduce(xor, map(_row_hash, connection.execute(f"SELECT {columns} FROM main.{table}")), 0)


def _row_hash(row: Iterable[object]) -> int:
    return xxh3_64_intdigest(ascii(row).encode()) >> 1  # SQLite's integers have a sign


def seal_tables(connection: sqlite3.Connection, tables: Iterable[str] = TABLES) -> None:
    """Record every table as it stands."""
    sums = [(table, table_checksum(connection, table)) for table in tables]
    connection.execute("DELETE FROM checksums")
    connection.executemany("INSERT INTO checksums VALUES (?, ?)", sums)


def seal_vectors(connection: sqlite3.Connection) -> None:
    """Record the vectors of an older format. One that is not of length 1 then counts as damaged."""
    rows = connection.execute("SELECT feature_version, photo_id, vector FROM vectors")
    sums = ((*row[:2], vector_checksum(*row)) for row in rows if is_unit_vector(row[2]))
    connection.executemany("INSERT INTO vector_checksums VALUES (?, ?, ?)", sums)


def is_unit_vector(blob: object) -> bool:
    if not isinstance(blob, bytes) or len(blob) % 4:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.square(np.frombuffer(blob, "<f4")).sum() - 1) < 0.01)


class Tally:
    """Follows a writer's changes through temporary triggers."""

    def __init__(self, connection: sqlite3.Connection, tables: Iterable[str]) -> None:
        self._connection, self._tables = connection, set(tables) - {SCHEMA}
        self.changes: defaultdict[str, int] = defaultdict(int)
        connection.create_function("tally", -1, self._note)
        connection.execute("PRAGMA recursive_triggers = ON")  # for the row that a REPLACE deletes

    def start(self) -> None:
        events = {"INSERT": ["NEW"], "DELETE": ["OLD"], "UPDATE": ["OLD", "NEW"]}
        for table in self._tables:
            columns = [row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")]
            for event, rows in events.items():
                values = (", ".join(f'{row}."{column}"' for column in columns) for row in rows)
                calls = "".join(f"SELECT tally('{table}', {each});" for each in values)
                self._connection.execute(
                    f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table} "
                    f"BEGIN {calls} END"
                )

    def stop(self) -> None:
        query = "SELECT name FROM sqlite_temp_master WHERE type = 'trigger'"
        for (name,) in self._connection.execute(query).fetchall():
            self._connection.execute(f"DROP TRIGGER temp.{name}")

    def record(self) -> None:
        """Write what has changed, as the last step of its transaction."""
        query = "UPDATE checksums SET checksum = (checksum | ?2) - (checksum & ?2) WHERE name = ?1"
        self._connection.executemany(query, list(self.changes.items()))

    def _note(self, table: str, *row: object) -> None:
        self.changes[table] ^= _row_hash(row)
