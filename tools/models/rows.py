"""One architecture on every runtime, in float and in int8."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import cookbook
from cookbook.backends import RUNTIMES, export_targets
from cookbook.backends.agreement import LIMITS, measure_agreement
from cookbook.backends.graph import Arrays
from cookbook.bundle.bundle import TEXT_TOKENIZER
from cookbook.core.cache import fresh_log
from cookbook.inputs.sentences import SentenceEncoder
from cookbook.toolchain.checked import ExportError, run_isolated
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.models.exportable import ExportableModel
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.networks import export_network
from cookbook.toolchain.targets import Target

CHECKED, CALIBRATING, HELD_OUT = 8, 16, 48
Cell = dict[str, Any]
_OWN = "tools/models/networks.py"
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@dataclass(frozen=True)
class Architecture:
    kind: str
    model: str
    weights: str = "pretrained"
    options: dict[str, Any] = field(default_factory=dict)


ARCHITECTURES = {
    "ResNet-18": Architecture("CNN", "timm:resnet18.a1_in1k"),
    "MobileNetV2": Architecture("CNN", "timm:mobilenetv2_100.ra_in1k"),
    "MobileNetV3-Small": Architecture("CNN", "timm:mobilenetv3_small_100.lamb_in1k"),
    "EfficientNet-B0": Architecture("CNN", "timm:efficientnet_b0.ra_in1k"),
    "ConvNeXt-Atto": Architecture("CNN", "timm:convnext_atto.d2_in1k"),
    "SqueezeNet": Architecture("CNN", "torchvision:squeezenet1_1 (random)", "random"),
    "ViT-Tiny": Architecture("ViT", "timm:vit_tiny_patch16_224.augreg_in21k_ft_in1k"),
    "MiniLM": Architecture("Text", "sentence-transformers/all-MiniLM-L6-v2"),
    "DistilBERT": Architecture(
        "Text", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", options={"length": 32}
    ),
    "DETR": Architecture(
        "Detector", "facebook/detr-resnet-50", options={"width": 320, "height": 320}
    ),
    "SSDLite": Architecture(
        "Detector", "torchvision:ssdlite320_mobilenet_v3_large (random)", "random"
    ),
    "LR-ASPP": Architecture("Segmenter", f"{_OWN}:lraspp", "pretrained backbone", _IMAGENET),
    "CRNN": Architecture("RNN", f"{_OWN}:crnn", "random"),
    "Keyword GRU": Architecture("RNN", f"{_OWN}:keyword_gru", "random"),
    "Whisper-tiny's encoder": Architecture("Audio", f"{_OWN}:whisper_encoder"),
}


def measure(name: str) -> dict[str, dict[str, Cell]]:
    """Return each target's `float` and `int8` cell."""
    chosen, log = ARCHITECTURES[name], fresh_log(name)
    network = resolve_model(chosen.model).network(log, **chosen.options)
    samples = _samples(network, CHECKED + CALIBRATING + HELD_OUT)
    fresh, others = samples[:CHECKED], samples[CHECKED:]
    expected = network.run(fresh)
    row: dict[str, dict[str, Cell]] = {}
    # Random weights have no class or box worth keeping.
    metric = "cosine" if chosen.weights == "random" else None
    for target, runtime in export_targets().items():
        with tempfile.TemporaryDirectory() as scratch:
            try:
                bundle = export_network(network, Target(target).attempts(), Path(scratch, "f"), log)
            except ExportError as error:
                row[target] = {"float": {"refused": error.reason}}
                continue
            found = measure_agreement(expected, run_isolated(bundle.part().graph, fresh, log))
            is_right = found.within(LIMITS["float32"].outputs)
            row[target] = {"float": {"cosine": round(found.cosine_min, 6), "right": is_right}}
            if "int8" in RUNTIMES[runtime].precisions:
                try:
                    row[target]["int8"] = _int8(bundle.folder, others, metric)
                except (cookbook.CheckError, cookbook.InputError) as error:
                    row[target]["int8"] = {"refused": error.cause}
    return row


def _int8(folder: Path, samples: list[Arrays], metric: str | None) -> Cell:
    out = folder.with_name("int8")
    report = cookbook.quantize(folder, calibration=samples, metric=metric, out=out).report
    assert report
    return {key: report.as_json()[key] for key in ("metric", "score", "drop_interval")}


def _samples(network: ExportableModel, count: int) -> list[Arrays]:
    """Return inputs that the export's own check has not seen."""
    known = demo_captions(held_out=True)
    if network.preprocessing:
        return network.photo_inputs(known.photos[-count:])
    if network.text:
        encoder = SentenceEncoder(network.files[TEXT_TOKENIZER], network.text, warns=False)
        return [encoder.encode(caption) for caption in known.captions[-count:]]
    random, ((key, example),) = np.random.default_rng(1), network.probes[0].items()
    return [
        {key: random.normal(0, example.std(), example.shape).astype(np.float32)}
        for _ in range(count)
    ]
