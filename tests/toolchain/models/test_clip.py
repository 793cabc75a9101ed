"""CLIP from a folder, beside transformers. Its weights are random, so only agreement is tested."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import example, given
from hypothesis import strategies as st
from safetensors.torch import load_file

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_image_encoder, load_text_encoder
from cookbook.core.errors import InputError
from cookbook.inputs.tokens import MAX_CHARACTERS
from cookbook.toolchain.models.reference import open_upright
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.towers import Towers

from helpers import picture

SENTENCES = ["a cat", "Two DOGS, who've run 42 km!", "über 北京 🐈", "far too long " * 30]


@pytest.fixture(scope="module")
def tokenizers(tiny_clip):
    ours = Towers(resolve_model(str(tiny_clip)).search_snapshot()).tokenizer
    return ours, transformers.AutoTokenizer.from_pretrained(tiny_clip)


@pytest.fixture
def copy(tiny_clip, tmp_path):
    return shutil.copytree(tiny_clip, tmp_path / "copy")


words = st.sampled_from(["the", "sitting", "It's", "we'll", "''s", "<|", "</w>", "e\u0301", "x²"])
letters = st.text("aeinst '-.,1٣Ⅷéß北あ🐈\u0301\u200d\t\n\xa0", max_size=8)


@given(st.lists(words | letters, max_size=6).map("".join))
@example("aaaaa " * 40)
def test_the_tokenizer_is_that_of_transformers(tokenizers, text):
    ours, theirs = tokenizers
    expected = theirs(text, padding="max_length", max_length=24, truncation=True).input_ids
    assert ours.encode(text).ids[0].tolist() == expected


def test_markup_is_text_and_any_length_is_cut(tokenizers):
    ours, theirs = tokenizers
    tokens = ours.encode("<|endoftext|> a")
    assert theirs.eos_token_id not in tokens.ids[0, : tokens.kept + 1]
    assert ours.encode("t" * MAX_CHARACTERS).kept == 22
    assert ours.unknown_letters("a 猫") == "猫" and not ours.reads_chinese


@pytest.mark.parametrize("to", ["onnx", "ncnn", "mnn", "tflite"])
def test_a_bundle_gives_the_vectors_of_transformers(cli, tiny_clip, tmp_path, to):
    cli("export", tiny_clip, "--to", to, "--out", tmp_path / "bundle")
    bundle = Bundle.open(tmp_path / "bundle")
    # With 32 pixels kept of 35, 37 and 39, the crop's margin is odd.
    paths = [tmp_path / f"{width}.png" for width in (70, 74, 78, 30)]
    for path in paths:
        picture(int(path.stem), (int(path.stem), 64)).save(path)

    processor = transformers.AutoProcessor.from_pretrained(tiny_clip)
    processor.image_processor = transformers.CLIPImageProcessorPil.from_pretrained(tiny_clip)
    options = {"padding": True, "truncation": True, "max_length": 24, "return_tensors": "pt"}
    inputs = processor(text=SENTENCES, images=list(map(open_upright, paths)), **options)
    with torch.no_grad():
        expected = transformers.CLIPModel.from_pretrained(tiny_clip)(**inputs)

    photos = load_image_encoder(bundle).embed_photos(paths)
    texts = load_text_encoder(bundle).embed_texts(SENTENCES)
    assert np.allclose(photos.vectors, expected.image_embeds, atol=1e-4)
    assert np.allclose(texts.vectors, expected.text_embeds, atol=1e-4)
    logits = bundle.snapshot.model.logit_scale * texts.similarities(photos)
    assert np.allclose(
        logits + bundle.snapshot.model.logit_bias, expected.logits_per_text, atol=1e-2
    )


def test_it_is_quantized_and_searched(cli, tiny_clip, photos, tmp_path):
    cli("export", tiny_clip, "--to", "onnx", "--out", tmp_path / "float")
    cli("quantize", tmp_path / "float", "--calibration", photos, "--out", tmp_path / "int8")
    cli("compare", tmp_path / "float", tmp_path / "int8")
    assert cli.json("index", photos, "--bundle", tmp_path / "int8")["embedded"] == 4
    assert len(cli.json("search", "a cat")["hits"]) == 4
    row, _ = cli.json("bench", "query", "--small", "--bundle", tmp_path / "float")["rows"]
    assert row["top_10_shared"] >= 9


def test_the_files_of_older_releases_give_the_same_recipe(tiny_clip, copy):
    stored = json.loads((copy / "tokenizer.json").read_text())["model"]
    (copy / "vocab.json").write_text(json.dumps(stored["vocab"]))
    (copy / "merges.txt").write_text(
        "\r\n".join(["#version: 0.2", *map(" ".join, stored["merges"])])
    )
    torch.save(load_file(copy / "model.safetensors"), copy / "pytorch_model.bin")
    transformers.CLIPImageProcessorPil.from_pretrained(copy).save_pretrained(copy)
    for name in ("tokenizer.json", "model.safetensors", "processor_config.json"):
        (copy / name).unlink()

    old, new = (
        resolve_model(str(copy)).search_snapshot(),
        resolve_model(str(tiny_clip)).search_snapshot(),
    )
    assert (old.tokenizer, old.preprocessing) == (new.tokenizer, new.preprocessing)
    assert old.model.logit_scale == new.model.logit_scale
    assert Towers(old).graph("image").path.exists()


def test_what_it_cannot_take_is_named(cli, copy, tmp_path):
    snapshot = resolve_model(str(copy)).search_snapshot()
    with pytest.raises(InputError, match="Only SigLIP"):
        Towers(snapshot.changed(image_tower=snapshot.image_tower.changed(merges=(1, 1))))

    export = ["export", copy, "--to", "onnx", "--out", tmp_path / "bundle"]
    config = json.loads((copy / "config.json").read_text())
    config["text_config"]["eos_token_id"] = 5
    (copy / "config.json").write_text(json.dumps(config))
    assert "eos_token_id" in cli.refuses(*export)
    (copy / "tokenizer.json").unlink()
    assert "tokenizer.json or vocab.json with merges.txt" in cli.refuses(*export)
