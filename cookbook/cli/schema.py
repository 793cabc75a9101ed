import argparse
import json

HELP = "Print the JSON Schema of a snapshot."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> None:
    from cookbook.core.snapshot_schema import snapshot_schema

    print(json.dumps(snapshot_schema(), indent=2, sort_keys=True))
