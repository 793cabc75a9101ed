import json
import shutil
import weakref

import pytest

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_text_encoder
from cookbook.bundle.writing import writing_bundle
from cookbook.core.errors import InputError
from cookbook.core.files import write_manifest

from helpers import flip_byte

FILES = [
    *("image.onnx", "image.onnx.data", "text.onnx", "text.onnx.data"),
    *("probes.npz", "snapshot.json", "tokenizer.model"),
]


@pytest.fixture
def folder(tiny_bundle, tmp_path):
    return tiny_bundle.copy_to(tmp_path / "bundles" / "copy").folder


@pytest.mark.parametrize("name", FILES)
def test_one_changed_bit_is_refused_by_name(folder, name):
    flip_byte(folder / name)
    with pytest.raises(InputError, match=f"{name} does not match.*cookbook build"):
        Bundle.open(folder)


@pytest.mark.parametrize("name", [*FILES, "manifest.json"])
def test_a_missing_file_is_refused_by_name(folder, name):
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"{name} is missing"):
        Bundle.open(folder)


@pytest.mark.parametrize("text", ["", "[]", '{"format": "1"}', '{"format": 1, "sha256": {}}'])
def test_a_broken_manifest_is_refused(folder, text):
    (folder / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=r"manifest\.json"):
        Bundle.open(folder)


def test_a_swapped_tokenizer_is_refused_even_with_fresh_checksums(folder):
    flip_byte(folder / "tokenizer.model")
    (folder / "manifest.json").unlink()
    write_manifest(folder)
    with pytest.raises(InputError, match=r"tokenizer\.model is not the tokenizer"):
        Bundle.open(folder)


def test_a_newer_format_is_neither_read_nor_replaced(folder, tiny_snapshot):
    (folder / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        Bundle.open(folder)
    with pytest.raises(InputError, match="Upgrade"), writing_bundle(folder, tiny_snapshot):
        pass


def test_a_failed_write_leaves_the_old_bundle(folder, tiny_bundle):
    with pytest.raises(ZeroDivisionError), writing_bundle(folder, tiny_bundle.snapshot) as draft:
        (draft / "image.onnx").write_text(str(1 / 0))
    assert Bundle.open(folder).id == tiny_bundle.id
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("beside_a_bundle", [True, False])
def test_a_users_file_is_never_replaced(folder, tiny_snapshot, beside_a_bundle):
    if not beside_a_bundle:
        shutil.rmtree(folder)
        folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"), writing_bundle(folder, tiny_snapshot):
        pass
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_bundle_does_not_keep_a_dropped_encoders_tokenizer(folder):
    bundle = Bundle.open(folder)
    tokenizer = weakref.ref(load_text_encoder(bundle).tokenizer)
    assert tokenizer() is None
