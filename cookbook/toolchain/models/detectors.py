"""Detectors, cut before the steps whose output size depends on the picture."""

import io
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from cookbook.bundle.bundle import ANCHORS
from cookbook.bundle.snapshot import Task
from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.toolchain.models.modules import LoadedModel, image_source

_TORCHVISION = "torchvision.models.detection"
DETR_TYPES = ("detr", "table-transformer", "yolos")  # whose last class is "no object"


class DetrHeads(torch.nn.Module):
    def __init__(self, tower: torch.nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, pixel_values: torch.Tensor) -> dict[str, torch.Tensor]:
        found = self.tower(pixel_values=pixel_values)
        return {"logits": found.logits, "boxes": found.pred_boxes}


class SsdHeads(torch.nn.Module):
    def __init__(self, tower: Any) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        found = self.tower.head(list(self.tower.backbone(pixels).values()))
        return {"logits": found["cls_logits"], "boxes": found["bbox_regression"]}


def detr_source(model: Any, processor: Any, labels: Iterable[str]) -> LoadedModel:
    """Cut it at its logits and boxes. Its processor would keep a photo's proportions."""
    side = processor.size.get("shortest_edge") or processor.size["height"]
    warn(f"A graph has one shape, so photos are squashed to a square, of {side} or of --size.")
    source = image_source(
        DetrHeads(model),
        labels,
        width=side,
        height=side,
        filter=Image.Resampling(int(processor.resample)).name.lower(),
        rescale=processor.rescale_factor,
        mean=processor.image_mean,
        std=processor.image_std,
    )

    def square(picture: Any) -> Any:
        size = {"height": side, "width": side}
        return processor(picture, size=size, return_tensors="pt")["pixel_values"]

    return replace(source, task=Task(kind="detection", decoder="detr"), processor=square)


def is_torchvision_detector(module: torch.nn.Module) -> bool:
    origins = (kind.__module__ for kind in type(module).mro())
    return hasattr(module, "transform") and any(name.startswith(_TORCHVISION) for name in origins)


def torchvision_source(model: Any, labels: Iterable[str] = ()) -> LoadedModel:
    """Cut an SSD before its boxes are decoded. Its anchors go into the bundle."""
    from torchvision.models.detection.image_list import ImageList
    from torchvision.models.detection.ssd import SSD

    if not isinstance(model, SSD):
        raise InputError(
            f"{type(model).__name__} ends in NMS, whose output has no fixed shape, and of "
            "torchvision's detectors only the SSDs are cut before it for you.",
            "Export its backbone and head as a file.py:function, and run NMS in the app.",
        )
    (width, height), steps = model.transform.fixed_size, model.transform
    picture = {"width": width, "height": height, "mean": steps.image_mean, "std": steps.image_std}
    source = image_source(SsdHeads(model.eval()), labels, filter="bilinear", **picture)
    with torch.no_grad():
        maps = list(model.backbone(source.examples[0]).values())
        (anchors,) = model.anchor_generator(ImageList(source.examples[0], [(height, width)]), maps)
    np.save(stream := io.BytesIO(), anchors.numpy() / np.array([width, height] * 2, np.float32))
    task = Task(kind="detection", decoder="ssd", nms_iou=model.nms_thresh)
    warn("It is exported up to NMS. 'predict' decodes and suppresses the boxes.")
    return replace(source, task=task, files={ANCHORS: stream.getvalue()})
