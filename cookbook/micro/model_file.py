"""Reading, changing and writing .tflite files."""

from collections import Counter
from typing import Any

import numpy as np

from cookbook.core.errors import InputError
from cookbook.micro.wheel import OPERATOR, schema

IDENTIFIER = b"TFL3"
BUILTIN = "HARD_SWISH"
_ALIGNMENT = 16
_TENSOR_LISTS = ("inputs", "outputs", "intermediates")
_TO_NHWC = [0, 2, 3, 1]


def unpack(data: bytes) -> Any:
    """Parse a model, inlining weights past the flatbuffer, which TFLite Micro reads as zeros."""
    tables = schema()
    if data[4:8] != IDENTIFIER:
        raise InputError("This is not a .tflite model.", "Name one, or copy it again.")
    try:
        model = tables.ModelT.InitFromObj(tables.Model.GetRootAs(data, 0))
    except Exception as error:  # a wrong offset raises almost anything
        raise InputError("The model is damaged or cut short.", "Copy it again.") from error
    for buffer in model.buffers or ():
        if buffer.offset > 1:
            buffer.data = data[buffer.offset : buffer.offset + buffer.size]
            buffer.offset = buffer.size = 0
    return model


def pack(model: Any) -> bytes:
    import flatbuffers

    tables = schema()

    class Aligned(tables.BufferT):  # type: ignore[misc, name-defined]
        """Kernels read weights as words, which a Cortex-M may not do at any address."""

        def Pack(self, builder: Any) -> Any:
            data = None
            if self.data is not None and len(raw := bytes(self.data)):
                builder.Prep(_ALIGNMENT, len(raw))
                data = builder.CreateByteVector(raw)
            tables.BufferStart(builder)
            if data:
                tables.BufferAddData(builder, data)
            return tables.BufferEnd(builder)

    for buffer in model.buffers:
        buffer.__class__ = Aligned
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), file_identifier=IDENTIFIER)
    return bytes(builder.Output())


def operator_code(name: str) -> Any:
    """Return the code for a builtin's name, or else for a custom operator's."""
    tables = schema()
    code = tables.OperatorCodeT()
    code.builtinCode = getattr(tables.BuiltinOperator, name, tables.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.customCode = name if code.builtinCode == tables.BuiltinOperator.CUSTOM else None
    return code


def operator_name(code: Any) -> str:
    if custom := code.customCode:
        return custom if isinstance(custom, str) else str(custom.decode(errors="replace"))
    builtins = vars(schema().BuiltinOperator)
    names = {number: name for name, number in builtins.items() if name.isupper()}
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return str(names.get(number, f"number {number}"))


def count_operators(model: Any) -> dict[str, int]:
    names = [operator_name(code) for code in model.operatorCodes or ()]
    used = (names[node.opcodeIndex] for graph in model.subgraphs for node in graph.operators or ())
    return dict(sorted(Counter(used).items()))


def in_signature_order(data: bytes) -> bytes:
    """TFLite Micro numbers inputs and outputs as the graph lists them, which may be any way."""
    model = unpack(data)
    (signature,), graph = model.signatureDefs, model.subgraphs[0]
    graph.inputs, graph.outputs = (
        [end.tensorIndex for end in sorted(ends, key=lambda end: (len(end.name), end.name))]
        for ends in (signature.inputs, signature.outputs)
    )
    return pack(model)


def drop_unused(model: Any) -> None:
    """Drop what the first graph no longer touches. TFLite Micro gives even such a tensor memory."""
    graph = model.subgraphs[0]
    holders = [(each, field) for each in (graph, *graph.operators) for field in _TENSOR_LISTS]
    lists = [(each, field) for each, field in holders if getattr(each, field, None) is not None]
    used = sorted({int(at) for each, field in lists for at in getattr(each, field)} - {-1})
    moved = {old: new for new, old in enumerate(used)} | {-1: -1}  # -1 is an absent input
    graph.tensors = [graph.tensors[at] for at in used]
    for each, field in lists:
        setattr(each, field, [moved[at] for at in getattr(each, field)])
    for signature in (each for each in model.signatureDefs or () if not each.subgraphIndex):
        for end in (*signature.inputs, *signature.outputs):
            end.tensorIndex = moved[end.tensorIndex]
    kept = {tensor.buffer for each in model.subgraphs for tensor in each.tensors}
    kept |= {entry.buffer for entry in model.metadata or ()}
    for at, buffer in enumerate(model.buffers):
        buffer.data = buffer.data if at in kept else None


def channels_last(data: bytes) -> bytes:
    """Make each input of four dimensions NHWC, by dropping the transpose that it starts with."""
    model = unpack(data)
    graph, found = model.subgraphs[0], False
    for source in (at for at in graph.inputs if np.size(graph.tensors[at].shape) == 4):
        readers = [node for node in graph.operators if source in node.inputs]
        if not all(_is_to_nhwc(model, node) for node in readers):
            raise InputError(
                "An input is used as NCHW before its first convolution, so it cannot be NHWC.",
                "Move that step, such as normalising, out of the model, or drop --channels-last.",
            )
        turned, found = {int(node.outputs[0]) for node in readers}, True
        graph.operators = [node for node in graph.operators if node not in readers]
        for node in graph.operators:
            node.inputs = [source if at in turned else at for at in node.inputs]
        tensor = graph.tensors[source]
        tensor.shape, tensor.shapeSignature = np.asarray(tensor.shape)[_TO_NHWC], None
    if not found:
        raise InputError("No input has four dimensions.", "Leave --channels-last out.")
    drop_unused(model)
    return pack(model)


def _is_to_nhwc(model: Any, node: Any) -> bool:
    if operator_name(model.operatorCodes[node.opcodeIndex]) != "TRANSPOSE":
        return False
    graph = model.subgraphs[0]
    order = model.buffers[graph.tensors[node.inputs[1]].buffer].data
    is_inner = node.outputs[0] not in graph.outputs
    return is_inner and order is not None and bytes(order) == np.int32(_TO_NHWC).tobytes()  # type: ignore[arg-type]


def swap_hard_swish(data: bytes) -> bytes:
    """Put our operator wherever the builtin works on int8."""
    model = unpack(data)
    codes = model.operatorCodes or []
    for graph in model.subgraphs:
        for node in graph.operators or ():
            is_int8 = graph.tensors[node.outputs[0]].type == schema().TensorType.INT8
            if is_int8 and operator_name(codes[node.opcodeIndex]) == BUILTIN:
                if OPERATOR not in map(operator_name, codes):
                    codes.append(operator_code(OPERATOR))
                node.opcodeIndex = list(map(operator_name, codes)).index(OPERATOR)
                node.builtinOptionsType, node.builtinOptions = 0, None
    return pack(model)


def with_builtin(data: bytes) -> bytes:
    """Put the builtin back, for a runtime that lacks our operator."""
    model = unpack(data)
    codes, builtin = model.operatorCodes, operator_code(BUILTIN)
    model.operatorCodes = [builtin if operator_name(code) == OPERATOR else code for code in codes]
    return pack(model)
