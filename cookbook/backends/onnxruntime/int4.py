"""4-bit weights in an ONNX graph. They make the file small; the arithmetic stays float."""

from collections.abc import Collection

import numpy as np
import onnx
from numpy.typing import NDArray

from cookbook.backends.onnxruntime.graphs import GraphWriter, attributes_of
from cookbook.backends.quantizer import round_weights

_BLOCK = 32  # weights to a scale: sixteen levels cannot span a whole channel
_ZERO = 8
_CONTRIB = "com.microsoft"


def int4_weights(graph: onnx.ModelProto, chosen: Collection[str]) -> onnx.ModelProto:
    writer = GraphWriter(graph)
    for node in graph.graph.node:
        if node.name not in chosen:
            writer.nodes.append(node)
        else:
            (_add_linear if node.op_type == "MatMul" else _add_conv)(writer, node)
    packed = writer.finished()
    packed.opset_import.add(domain=_CONTRIB, version=1)
    return packed


def _pack(rows: NDArray[np.float32]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Pack two values to a byte, the first in its low half, as (rows, blocks, bytes)."""
    blocks = np.pad(rows, ((0, 0), (0, -rows.shape[1] % _BLOCK))).reshape(len(rows), -1, _BLOCK)
    quantized, scales = round_weights(blocks, 4, axis=2)
    nibbles = (quantized + _ZERO).astype(np.uint8)
    return np.asarray(nibbles[..., ::2] | nibbles[..., 1::2] << 4, np.uint8), scales


def _add_linear(writer: GraphWriter, node: onnx.NodeProto) -> None:
    weights, name = writer.values(node.input[1]), node.name
    quantized, scales = _pack(weights.T)
    stored = [
        writer.constant(f"{name}/codes", quantized),
        writer.constant(f"{name}/scales", scales[..., 0]),
    ]
    sizes = dict(zip("KN", weights.shape, strict=True), bits=4, block_size=_BLOCK)
    writer.op("MatMulNBits", [node.input[0], *stored], node.output[0], domain=_CONTRIB, **sizes)


def _add_conv(writer: GraphWriter, node: onnx.NodeProto) -> None:
    """There is no 4-bit convolution. These operators on constants run once, when it loads."""
    source, kernel, *bias = node.input
    weights, name = writer.values(kernel), node.name
    quantized, scales = _pack(weights.reshape(1, -1))

    def step(kind: str, first: str, *constants: object, **attributes: object) -> str:
        output = f"{name}/{len(writer.nodes)}"
        others = [writer.constant(f"{output}/{at}", each) for at, each in enumerate(constants)]
        return writer.op(kind, [first, *others], output, **attributes)

    both = writer.constant(f"{name}/codes", quantized[..., None])
    both = step("BitShift", both, np.array([0, 4], np.uint8), direction="RIGHT")
    floats = step("Cast", step("BitwiseAnd", both, np.uint8(15)), to=onnx.TensorProto.FLOAT)
    scaled = step("Mul", step("Sub", floats, np.float32(_ZERO)), scales[..., None])
    flat = step("Slice", step("Reshape", scaled, [-1]), [0], [weights.size])
    unpacked = step("Reshape", flat, weights.shape)
    writer.op("Conv", [source, unpacked, *bias], node.output[0], **attributes_of(node))
