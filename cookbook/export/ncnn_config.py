"""The INI file from which the C++ class learns all that it needs."""

import zlib

from cookbook.core.bundle import LABELS
from cookbook.core.network_snapshot import NetworkSnapshot
from cookbook.runtimes.graphs import Graph


def ncnn_config(snapshot: NetworkSnapshot, graph: Graph, *, has_labels: bool) -> str:
    param, weights, _ = graph.files
    settings, recipe = snapshot.graph, snapshot.preprocessing
    sections: dict[str, dict[str, object]] = {
        "model": {
            "feature_version": snapshot.feature_version,
            "param": param.name,
            "bin": weights.name,
            # ncnn runs a .param with another model's .bin, and answers wrongly.
            "param_crc32": f"{zlib.crc32(param.read_bytes()):08x}",
            "bin_crc32": f"{zlib.crc32(weights.read_bytes()):08x}",
            "input_blob": "in0",
            "output_blob": "out0",
            **({"labels": LABELS} if has_labels else {}),
        },
        "input": dict(zip(("width", "height"), reversed(snapshot.inputs[0].shape), strict=False)),
        "runtime": {
            "threads": snapshot.threads,
            "use_vulkan": settings.backend == "vulkan",
            "use_fp16": settings.precision == "float16",
            "use_bf16": settings.precision == "bfloat16",
        },
    }
    if recipe:
        # ncnn computes (pixel - mean) * norm on values from 0 to 255.
        sections["input"] |= {
            "shorter_side": recipe.shorter_side or 0,
            **({"crop_floor": True} if recipe.resize == "crop-floor" else {}),
            "filter": recipe.filter,
            "mean": ", ".join(f"{mean / recipe.rescale:.9g}" for mean in recipe.mean),
            "norm": ", ".join(f"{recipe.rescale / std:.9g}" for std in recipe.std),
        }
    blocks = (
        f"[{name}]\n" + "".join(f"{key} = {_spelled(value)}\n" for key, value in keys.items())
        for name, keys in sections.items()
    )
    return "; Paths count from this file's folder. Pixels are RGB.\n" + "\n".join(blocks)


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
