"""The rows of `cookbook bench runtimes`, for a terminal."""

from typing import Any

from cookbook.cli.output import say, say_table

_COLUMNS = ("runtime", "threads", "cosine_min", "size_mb", "load_ms", "p50_ms", "p95_ms", "peak_mb")


def print_runtimes(rows: list[dict[str, Any]], extras: dict[str, Any]) -> None:
    for choice in extras["recommended"]:
        own = [row for row in rows if row["model"] == choice["model"]]
        say()
        say(choice["model"])
        cells = [
            (*(row[key] for key in _COLUMNS), f"{1 / row['speedup'] - 1:+.1%}", row["runs"])
            for row in own
        ]
        say_table([(*_COLUMNS, "over bare", "runs"), *cells])
        for wrong in dict.fromkeys(row["runtime"] for row in own if not row["parity_ok"]):
            say(f"{wrong} does not reproduce its probes on this machine.")
        verdict = "Recommended" if choice["fits"] else "Nothing fits. The nearest"
        say(
            "{}: {runtime}, threads {threads}, p95 {p95_ms} ms, {peak_mb} MB.".format(
                verdict, **choice
            )
        )
    for failure in extras["failed"]:
        say("{model} on {runtime}: {reason}".format(**failure))
