"""The C library's bundle beside Python's: natively, under the sanitizers, and on Arm."""

import json
import random
import shutil
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

import cookbook
from cookbook.bundle.writing import copy_with
from cookbook.core.files import write_manifest
from cookbook.inputs.captions import read_captions
from cookbook.toolchain.demo import demo_captions

from helpers import ROOT, flip_byte, picture

BAD_ARGUMENT, FILE_ERROR, DAMAGED, NEWER, UNSUPPORTED, PROBE_FAILED = range(1, 7)
RUNTIME_ERROR = 10
AWKWARD = [
    *("", " \t ", "...", "Crème BRÛLÉE, s'il vous plaît!", "Cafe\u0301", "İI\u0131i ǅ ẞ"),
    *("ΩΔΣ. Σ 'Σ ΔΣ'Δ", "海边的狗，在跑步。", "a\u00a0b\u3000c\x1fd\u2581e \u200bf"),
    *("</s> <unk>", "\U0001f415\u200d\U0001f9ba", "dog " * 200),
]


def assert_tokens_agree(driver, bundle, texts):
    tokenizer = bundle.load_tokenizer()
    for text in texts:
        found = driver("tokens", text.encode().hex(), kind=int)
        assert found.tolist() == tokenizer.encode(text).ids[0].tolist(), text


def embed(driver, pixels, tmp_path, padding=0):
    height, width, _ = pixels.shape
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (0, padding))).tobytes()
    (tmp_path / "rgb").write_bytes(rows)
    stride = 3 * width + padding if padding else 0
    return driver("pixels", tmp_path / "rgb", len(rows) - padding, stride, width, height)


def changed(bundle, folder, edit):
    """A copy with another snapshot, and true checksums."""
    shutil.copytree(bundle.folder, folder, dirs_exist_ok=True)
    edit(fields := json.loads((folder / "snapshot.json").read_text()))
    (folder / "snapshot.json").write_text(json.dumps(fields))
    return sealed(folder)


def sealed(folder):
    (folder / "manifest.json").unlink()
    write_manifest(folder)
    return folder


def test_token_ids_are_pythons(start, tiny_bundle):
    captions = [*demo_captions().captions, *demo_captions(chinese=True).captions]
    assert_tokens_agree(start(), tiny_bundle, [*AWKWARD, *captions])


@pytest.mark.release
def test_the_real_bundle_agrees_on_all_captions_letters_and_photos(
    start, build, default_bundle, test_data, tmp_path
):
    files = sorted((test_data / "photos-captioned").glob("captions*.csv"))
    captions = [caption for file in files for caption in read_captions(file).captions]
    known = (chr(code) for code in range(1, sys.maxunicode + 1))
    letters = [
        c for c in known if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Co", "Cs", "Lo")
    ]
    words = ["".join(f"{c}Σ " for c in letters[at : at + 6]) for at in range(0, len(letters), 6)]
    assert len(captions) >= 10_000
    assert_tokens_agree(driver := start(default_bundle), default_bundle, AWKWARD + captions + words)
    if build.variant == "aarch64":  # Python runs on another CPU, and that is what probes are for
        driver("check")
        return
    demo, cosines = demo_captions(), []
    for photo, caption in zip(demo.photos[:24], demo.captions, strict=False):
        pixels = np.asarray(Image.open(photo).convert("RGB"))
        cosines.append(embed(driver, pixels, tmp_path) @ default_bundle.predict(pixels))
        cosines.append(driver("text", caption.encode().hex()) @ default_bundle.predict(caption))
    print("The least cosine to Python:", min(cosines))
    assert min(cosines) >= 0.999


@pytest.mark.parametrize(
    "settings",
    [{}, {"filter": "lanczos"}, {"filter": "bicubic", "resize": "crop", "shorter_side": 37}],
)
def test_vectors_are_pythons(start, tiny_bundle, tmp_path, settings):
    snapshot = tiny_bundle.snapshot
    other = snapshot.changed(preprocessing=snapshot.preprocessing.changed(**settings))
    copy_with(tiny_bundle, other, tmp_path / "bundle")
    driver = start(bundle := cookbook.load(tmp_path / "bundle"))
    for seed, shape in enumerate([(1, 1), (20, 31), (301, 200), (40, 900)]):
        pixels = np.random.default_rng(seed).integers(256, size=(*shape, 3), dtype=np.uint8)
        found = embed(driver, pixels, tmp_path, padding=seed % 2 * 5)
        assert found == pytest.approx(bundle.predict(pixels), abs=1e-5)
    assert driver("text", b"A cat".hex()) == pytest.approx(bundle.predict("A cat"), abs=1e-5)


def test_int8_vectors_are_pythons(start, tiny_int8_bundle, tmp_path):
    driver, pixels = start(tiny_int8_bundle), np.asarray(picture(0))
    assert embed(driver, pixels, tmp_path) @ tiny_int8_bundle.predict(pixels) >= 0.999
    assert driver("text", b"A cat".hex()) @ tiny_int8_bundle.predict("A cat") >= 0.999


@pytest.mark.parametrize("release", [1, 2])
def test_the_bundles_of_earlier_releases_open(start, release, tmp_path):
    (folder,) = (ROOT / f"tests/formats/{release}/library/bundles").iterdir()
    (driver := start(folder))("check")
    pixels = np.asarray(picture(0))
    assert embed(driver, pixels, tmp_path) @ cookbook.load(folder).predict(pixels) >= 0.999


def test_bad_arguments_get_a_code_and_a_message(start, tmp_path):
    (driver := start())("store", tmp_path / "store")
    assert set(driver("nulls")) == {BAD_ARGUMENT}
    for text in (b"\xff", b"\xc3", b"\xe2\x82", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"):
        assert "not UTF-8" in driver.ask("tokens", text.hex())[1]
    assert "100,000" in driver.ask("tokens", "61" * 100_001)[1]
    assert "no words" in driver.ask("text", b"?!".hex())[1]
    (tmp_path / "rgb").write_bytes(bytes(300))
    for layout in ((299, 0, 10, 10), (300, 29, 10, 10), (300, 2**62, 10, 10), (300, 0, -1, 10)):
        assert driver.ask("pixels", tmp_path / "rgb", *layout)[0] == BAD_ARGUMENT
    assert driver.ask("open", tmp_path / "absent")[0] == FILE_ERROR


def test_what_it_cannot_run_is_named(start, tiny_bundle, tmp_path):
    driver = start()
    for edit, status, said in (
        (lambda all: all.update(format=4), NEWER, "newer format"),
        (lambda all: all.update(kind="network"), UNSUPPORTED, "not for photo search"),
        (lambda all: all["tokenizer"].update(kind="clip-bpe"), UNSUPPORTED, "clip-bpe"),
        (lambda all: all["image_tower"].update(runtime="ncnn"), UNSUPPORTED, "ncnn"),
        (lambda all: all["preprocessing"].update(width=1e99), DAMAGED, "width"),
        (lambda all: all["preprocessing"].update(mean=[1]), DAMAGED, "JSON"),
        (lambda all: all["tokenizer"].update(lowercase=False), PROBE_FAILED, "tokenizer"),
        (lambda all: all["preprocessing"].update(mean=[1, 0, 1]), PROBE_FAILED, "image tower"),
        (lambda all: all["model"].update(dimension=31), RUNTIME_ERROR, "ONNX Runtime"),
    ):
        opened = driver.ask("open", changed(tiny_bundle, tmp_path / "bundle", edit))
        found = opened if opened[0] else driver.ask("check")
        assert found[0] == status and said in found[1], found


def test_probes_run_at_first_use_and_then_once_for_a_cache(start, tiny_bundle, tmp_path):
    (cache := tmp_path / "cache").mkdir()
    wrong = changed(tiny_bundle, tmp_path / "b", lambda all: all["preprocessing"].update(rescale=1))
    embed(start(tiny_bundle, cache), np.asarray(picture(0)), tmp_path)
    assert len(list(cache.iterdir())) == 1
    assert start(wrong, cache).ask("pixels", tmp_path / "rgb", 3, 0, 1, 1)[0] == PROBE_FAILED
    assert len(list(cache.iterdir())) == 1


def test_a_cut_or_damaged_file_is_refused(start, tiny_bundle, tmp_path):
    driver, folder, chance = start(), tmp_path / "bundle", random.Random(0)
    shutil.copytree(tiny_bundle.folder, folder)
    for file in (folder / name for name in tiny_bundle.digests if name != "places.sqlite"):
        whole = file.read_bytes()
        for size in (0, len(whole) // 2, None):
            file.write_bytes(whole[:size]) if size is not None else flip_byte(file)
            assert (driver.ask("open", folder)[0] or driver.ask("check")[0]) == DAMAGED
            file.write_bytes(whole)
    (folder / "places.sqlite").unlink()
    refused = 0
    for name in ("manifest.json", "snapshot.json", "probes.npz") * 25:  # past the checksums
        whole = (file := sealed(folder) / name).read_bytes()
        at = chance.randrange(len(whole))
        file.write_bytes(whole[:at] + chance.choice([b"", chance.randbytes(1) + whole[at + 1 :]]))
        if name != "manifest.json":
            sealed(folder)
        refused += bool(driver.ask("open", folder)[0] or driver.ask("text", "61")[0])
        file.write_bytes(whole)
    assert refused > 37
