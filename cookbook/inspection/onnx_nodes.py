"""Small questions about an ONNX graph."""

from typing import Any

import onnx
from onnx import helper


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def opset_of(model: onnx.ModelProto) -> int:
    return int(next(entry.version for entry in model.opset_import if entry.domain == ""))


def has_subgraphs(graph: onnx.GraphProto) -> bool:
    """A subgraph may read any outer tensor, by name."""
    return any(attribute.HasField("g") for node in graph.node for attribute in node.attribute)
