"""A transformers checkpoint that takes a picture or a text, as one network."""

from dataclasses import replace
from typing import Any

import torch
import transformers

from cookbook.core.errors import InputError
from cookbook.models.source import Source, image_source, picture_of

_TOKENS = 64
_SENTENCE = "A red house, with two windows, stands under the evening sun."


class ByName(torch.nn.Module):
    """transformers wants its inputs by keyword, and returns caches beside its tensors."""

    def __init__(self, tower: torch.nn.Module, names: tuple[str, ...]) -> None:
        super().__init__()
        self.tower, self._names = tower, names

    def forward(self, *inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs = self.tower(**dict(zip(self._names, inputs, strict=True)))
        return {name: value for name, value in outputs.items() if torch.is_tensor(value)}


def from_transformers(reference: str, pretrained: bool) -> Source:
    config = transformers.AutoConfig.from_pretrained(reference, trust_remote_code=False)
    config.use_cache = False
    saved_as = getattr(transformers, (config.architectures or [""])[0] or "-", None)
    kind: Any = saved_as or transformers.MODEL_MAPPING[type(config)]
    # Eager attention exports as plain MatMul and Softmax, which every runtime has.
    options = {"attn_implementation": "eager", "dtype": torch.float32}
    if pretrained:
        model, report = kind.from_pretrained(
            reference, config=config, output_loading_info=True, **options
        )
        if missing := sorted(report["missing_keys"]):  # transformers would fill them at random
            raise InputError(f"{reference} lacks the weights {missing[0]}. Save it whole.")
    else:
        model = kind._from_config(config, **options)
    classifies = "Classification" in kind.__name__ and pretrained
    labels = [config.id2label[at] for at in range(config.num_labels)] if classifies else []

    two_towers = hasattr(config, "text_config") and hasattr(config, "vision_config")
    if model.main_input_name == "pixel_values" and not two_towers:
        processor = transformers.AutoImageProcessor.from_pretrained(reference)
        source = image_source(ByName(model, ("pixel_values",)), labels, **picture_of(processor))
        return replace(source, input_names=("pixel_values",))
    if model.main_input_name == "input_ids" and not (two_towers or config.is_encoder_decoder):
        tokenizer = transformers.AutoTokenizer.from_pretrained(reference)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        length = min(_TOKENS, getattr(config, "max_position_embeddings", _TOKENS))
        encoded = tokenizer(
            _SENTENCE, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        names = ("input_ids", "attention_mask")
        examples = tuple(encoded[name] for name in names)
        return Source(ByName(model, names), examples, None, tuple(labels), names)
    raise InputError(
        f"{reference} does not take one picture or one text, so its inputs cannot be guessed. "
        "Write a function that returns the module and examples, and name it as file.py:function."
    )
