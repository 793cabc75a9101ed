"""A bundle's encoders, handed out only once they have reproduced its probes."""

from cookbook.core.bundle import Bundle
from cookbook.runtimes.encoders import ImageEncoder, TextEncoder
from cookbook.runtimes.graphs import tower_graph
from cookbook.runtimes.probes import check_image_probes, check_text_probes


def load_image_encoder(bundle: Bundle, *, threads: int = 1, callers: int = 1) -> ImageEncoder:
    """`threads` share each run. For throughput keep it at 1, and call from `callers` threads."""
    runner = tower_graph(bundle.snapshot, "image", bundle.folder).open(threads, callers)
    encoder = ImageEncoder(runner, bundle.snapshot)
    check_image_probes(bundle, encoder, callers)
    return encoder


def load_text_encoder(bundle: Bundle, *, threads: int = 1, brief: bool = False) -> TextEncoder:
    """`brief` loads sooner and runs slower, which pays for a sentence or two."""
    runner = tower_graph(bundle.snapshot, "text", bundle.folder).open(threads, brief=brief)
    encoder = TextEncoder(runner, bundle.snapshot, bundle.vocabulary)
    check_text_probes(bundle, encoder)
    return encoder
