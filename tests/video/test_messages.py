from dataclasses import replace

import lz4.block
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cookbook.video import server as assembling
from cookbook.video.device import window_messages
from cookbook.video.server import Assembler
from cookbook.video.wire import Encoding, Features, Reply, decode, encode, proto_text, unpack

from helpers import ROOT


def test_format_1_still_reads():
    folder = ROOT / "tests" / "formats"
    features = decode(Features, (folder / "split-features-1.bin").read_bytes())
    assert unpack(features, 4).tolist() == [0, 0.5, -1, 63.5]
    assert replace(features, values=b"") == Features(
        1, "abcd", 7, 1_400_000, "f00d", (4,), "int8", "l2", "lz4", 0.5, b"", True, "8 at 5 fps"
    )
    reply = decode(Reply, (folder / "split-reply-1.bin").read_bytes())
    assert reply == Reply(1, "abcd", 7, "answered", "why", (0.25, 0.75), "beef")


def test_the_manual_has_the_schema():
    assert proto_text() in (ROOT / "docs" / "video.md").read_text()


@pytest.mark.parametrize("compression", ["lz4", "none"])
@pytest.mark.parametrize(("dtype", "error"), [("float32", 0), ("int8", 1 / 250)])
def test_features_survive(split, vectors, dtype, error, compression):
    (raw,) = window_messages(split.video, vectors[:1], Encoding(dtype, compression))
    found = unpack(decode(Features, raw), len(vectors[0]))
    assert np.abs(found - vectors[0]).max() <= error * vectors[0].max()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": 2}, "format is 2"),
        ({"stream": ""}, "needs a name"),
        ({"feature_version": "other"}, "feature version is 'other'"),
        ({"normalisation": "none"}, "normalisation is 'none'"),
        ({"sampling": "8 at 9 fps"}, "sampling is"),
        ({"shape": (2**40,)}, "shape"),
        ({"dtype": "object"}, "type"),
        ({"compression": "none", "values": b"1234"}, "4 bytes"),
        ({"values": lz4.block.compress(bytes(10**7), store_size=False)}, "LZ4"),
        ({"values": bytes(70_000)}, "limit"),
        ({"scale": float("nan")}, "NaN"),
    ],
)
def test_a_refusal_says_why_and_leaves_nothing(split, vectors, change, reason):
    server, message = Assembler(split), decode(Features, window_messages(split.video, vectors)[0])
    reply = server.handle("a", encode(replace(message, **change)))
    assert reply.status == "refused" and reason in reply.reason and not server.streams


@settings(deadline=None)
@given(data=st.data())
def test_no_damage_stops_the_server(split, data):
    server, width = Assembler(split), split.runner.inputs["window"].shape[-1]
    *start, last = window_messages(split.video, np.full((8, width), 0.1, np.float32))
    at = data.draw(st.integers(0, len(last)))
    for raw in [*start, last[:at] + data.draw(st.binary(max_size=4)) + last[at + 1 :]]:
        reply = server.handle("a", raw)
    assert not reply or reply.status != "answered" or sum(reply.probabilities) == pytest.approx(1)


def test_duplicates_run_the_model_once_and_a_gap_never(split, vectors):
    server, messages = Assembler(split), window_messages(split.video, vectors)
    first, again = ([server.handle("a", raw) for raw in messages][-1] for _ in range(2))
    assert first == again and first.probabilities == tuple(split.probabilities(vectors))
    assert [server.handle("b", raw) for raw in messages[1:]][-1].status == "lost"
    assert server.counts == {"answered": 1, "duplicates": 8, "lost": 1}


def test_the_server_forgets(split, vectors):
    server, messages = Assembler(split), window_messages(split.video, vectors * 40)
    for at in range(300):
        server.handle(str(at), messages[0])
    assert [server.handle("long", raw) for raw in messages][-1].status == "answered"
    assert len(server.streams) == assembling.STREAMS
    assert max(len(stream.frames) for stream in server.streams.values()) == assembling.HISTORY
