"""The snapshot's JSON Schema, for editors and for other programs."""

from typing import Any

from cookbook.core.effects import COSTS
from cookbook.core.snapshot import FORMAT, IDENTITIES, Snapshot


def snapshot_schema() -> dict[str, Any]:
    schema = Snapshot.model_json_schema()
    properties = schema["properties"]
    properties["format"] = {"type": "integer", "minimum": 1, "maximum": FORMAT}
    properties["$schema"] = {"type": "string"}
    for name in IDENTITIES:
        properties[name] = {"type": "string", "description": "Computed. An edit is ignored."}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "Edge Cookbook snapshot",
        "x-effects": {key: list(cost.effects) for key, cost in COSTS.items()},
    }
