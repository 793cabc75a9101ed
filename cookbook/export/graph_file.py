"""ONNX graphs on disk."""

from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

# Shapes and axes must stay in the graph, where shape inference can read them.
_INLINE_BYTES = 1024
_ALIGNMENT = 64


def in_float16(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Half the file. A CPU without float16 kernels computes in float32 all the same."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    halved: onnx.ModelProto = convert_float_to_float16(graph, keep_io_types=True)
    return halved


def save_graph(graph: onnx.ModelProto, path: Path) -> None:
    """Write the weights beside the graph, aligned, so that a runtime can map them."""
    weights = path.with_name(f"{path.name}.data")
    bare = onnx.ModelProto()
    bare.CopyFrom(graph)
    with weights.open("wb") as stream:
        for tensor in bare.graph.initializer:
            data = tensor.raw_data
            if len(data) >= _INLINE_BYTES:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                set_external_data(tensor, weights.name, stream.tell(), len(data))
                stream.write(data)
                tensor.ClearField("raw_data")
    path.write_bytes(bare.SerializeToString())
