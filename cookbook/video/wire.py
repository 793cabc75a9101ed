"""The split's two messages: protobuf, with the features optionally in int8 and under LZ4."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, TypeVar

import numpy as np

from cookbook.core.errors import needs_extra
from cookbook.vectors.embeddings import Floats

with needs_extra("split", "Sending features to a server"):
    import lz4.block
    from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

FORMAT = 1
LIMIT_BYTES = 65_536
_TYPES: dict[str, np.dtype[Any]] = {"float32": np.dtype("<f4"), "int8": np.dtype("i1")}
_PROTO: dict[object, tuple[str, str]] = {
    int: ("OPTIONAL", "UINT64"),
    str: ("OPTIONAL", "STRING"),
    bool: ("OPTIONAL", "BOOL"),
    float: ("OPTIONAL", "FLOAT"),
    bytes: ("OPTIONAL", "BYTES"),
    tuple[int, ...]: ("REPEATED", "UINT64"),
    tuple[float, ...]: ("REPEATED", "FLOAT"),
}


class RefusedError(ValueError):
    """A message that cannot be used. The text goes back to its sender."""


# A field's place is its number on the wire, so a new one goes last.
@dataclass(frozen=True)
class Features:
    format: int
    stream: str
    sequence: int
    timestamp_us: int
    feature_version: str
    shape: tuple[int, ...]
    dtype: str
    normalisation: str
    compression: str
    scale: float
    values: bytes
    ends_window: bool
    sampling: str


@dataclass(frozen=True)
class Reply:
    format: int
    stream: str
    sequence: int
    status: str  # answered, lost or refused
    reason: str = ""
    probabilities: tuple[float, ...] = ()
    labels_digest: str = ""


Message = TypeVar("Message", Features, Reply)


@dataclass(frozen=True)
class Encoding:
    dtype: Literal["float32", "int8"] = "float32"
    compression: Literal["lz4", "none"] = "lz4"

    def pack(self, vector: Floats) -> tuple[bytes, float]:
        """Return a vector's bytes, and the scale to multiply their numbers by."""
        scale = 1.0
        if self.dtype == "int8":
            scale = float(np.abs(vector).max()) / 127 or 1.0
            vector = np.round(vector / scale)
        raw = vector.astype(_TYPES[self.dtype]).tobytes()
        squeezed = self.compression == "lz4"
        return lz4.block.compress(raw, store_size=False) if squeezed else raw, scale


def unpack(features: Features, width: int) -> Floats:
    """Decode features. The receiver's `width` bounds decompression, whatever a message claims."""
    if features.shape != (width,):
        raise RefusedError(f"the shape is {features.shape[:4]}, and the server takes ({width},)")
    if features.dtype not in _TYPES or features.compression not in ("lz4", "none"):
        raise RefusedError("the type must be float32 or int8, and the compression lz4 or none")
    raw, dtype = features.values, _TYPES[features.dtype]
    if features.compression == "lz4":
        try:
            raw = lz4.block.decompress(raw, uncompressed_size=width * dtype.itemsize)
        except lz4.block.LZ4BlockError as error:
            raise RefusedError("the values are no LZ4 block of that shape") from error
    if len(raw) != width * dtype.itemsize:
        raise RefusedError(f"{len(raw)} bytes are not {width} values of {features.dtype}")
    with np.errstate(all="ignore"):
        vector = np.frombuffer(raw, dtype).astype(np.float32) * np.float32(features.scale)
    if not np.isfinite(vector).all():
        raise RefusedError("the values hold NaN or infinity")
    return np.asarray(vector)


def encode(content: Features | Reply) -> bytes:
    return bytes(_CLASSES[type(content)](**asdict(content)).SerializeToString())


def decode(kind: type[Message], raw: bytes) -> Message:
    if len(raw) > LIMIT_BYTES:
        raise RefusedError(f"the message is over the limit of {LIMIT_BYTES} bytes")
    try:
        parsed = _CLASSES[kind].FromString(raw)
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise RefusedError(f"the message is no protobuf of {kind.__name__}") from error
    values = {field.name: getattr(parsed, field.name) for field in fields(kind)}
    lists = (field.name for field in fields(kind) if _PROTO[field.type][0] == "REPEATED")
    values.update({name: tuple(values[name]) for name in lists})
    return kind(**values)


def proto_text() -> str:
    """Return the schema, for a device in another language."""
    lines = ['syntax = "proto3";']
    for kind in (Features, Reply):
        lines.append(f"message {kind.__name__} {{")
        for number, field in enumerate(fields(kind), start=1):
            label, scalar = _PROTO[field.type]
            repeated = "repeated " * (label == "REPEATED")
            lines.append(f"  {repeated}{scalar.lower()} {field.name} = {number};")
        lines.append("}")
    return "\n".join(lines)


def _message_class(kind: type[Message]) -> Any:
    """Built here, as protoc's output is tied to one version of the library."""
    file = descriptor_pb2.FileDescriptorProto(name="split.proto", syntax="proto3")
    described = file.message_type.add(name=kind.__name__)
    for number, field in enumerate(fields(kind), start=1):
        label, scalar = _PROTO[field.type]
        described.field.add(
            name=field.name, number=number, label=f"LABEL_{label}", type=f"TYPE_{scalar}"
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(kind.__name__))


_CLASSES = {Features: _message_class(Features), Reply: _message_class(Reply)}
