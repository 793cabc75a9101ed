"""The snapshot's JSON Schema, for editors and for other programs."""

from typing import Any

from pydantic import TypeAdapter

from cookbook.core.effects import COSTS
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.core.snapshot import FORMAT, IDENTITIES


def snapshot_schema() -> dict[str, Any]:
    schema = TypeAdapter(AnySnapshot).json_schema()
    schema["$defs"]["NetworkSnapshot"]["required"].append("kind")
    for kind in ("Snapshot", "NetworkSnapshot"):
        properties = schema["$defs"][kind]["properties"]
        properties["format"] = {"type": "integer", "minimum": 1, "maximum": FORMAT}
        properties["$schema"] = {"type": "string"}
        for name in IDENTITIES:
            properties[name] = {"type": "string", "description": "Computed. An edit is ignored."}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Edge Cookbook snapshot",
        **schema,
        "x-effects": {key: list(cost.effects) for key, cost in COSTS.items()},
    }
