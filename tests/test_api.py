"""The public API, as someone uses it who has a model in a variable."""

import argparse
import copy
import hashlib
import inspect
import itertools
import json
import operator
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn.utils import prune
from torch.utils.data import DataLoader, TensorDataset

import cookbook
from cookbook import CheckError, InputError
from cookbook.cli import _verbs
from cookbook.inputs.preprocessing import METHODS
from cookbook.lab.stamping import TODAY
from tools import api_reference

from helpers import NETWORKS, ROOT, picture, run, write_faces, write_photos
from networks import TwoSensors, cumprod

MEAN, STD, LABELS = (0.5, 0.5, 0.5), (0.25, 0.25, 0.25), ["cat", "dog"]
EXAMPLE = torch.zeros(1, 3, 16, 16)


def pet(seed):
    """Made up: a cat is a reddish picture, and a dog a bluish one."""
    pixels = np.array(picture(seed, (16, 16))) // 2
    pixels[..., 2 * (seed % 2)] += 120
    return Image.fromarray(pixels)


def pets(count):
    pixels = np.stack([np.asarray(pet(seed)) for seed in range(count)]) / 255
    inputs = torch.tensor((pixels - MEAN) / STD, dtype=torch.float32).permute(0, 3, 1, 2)
    return TensorDataset(inputs, torch.arange(count) % 2)


@pytest.fixture(scope="module")
def module():
    """Trained a moment ago, and so still in training mode."""
    torch.manual_seed(0)
    stem = nn.Conv2d(3, 8, 3, stride=2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU()
    net = nn.Sequential(*stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 2))
    optimizer, (inputs, labels) = torch.optim.Adam(net.parameters(), 0.02), pets(64).tensors
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(inputs), labels).backward()
        optimizer.step()
    return net


@pytest.fixture(scope="module")
def classifier(module, tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier") / "float"
    return cookbook.export(
        module, (EXAMPLE,), to="ncnn", out=out, mean=MEAN, std=STD, labels=LABELS
    )


def test_importing_loads_no_other_package():
    code = (
        "import sys; before = set(sys.modules); import cookbook; print(*set(sys.modules) - before)"
    )
    loaded = {name.split(".")[0] for name in run([sys.executable, "-c", code]).stdout.split()}
    assert loaded - set(sys.stdlib_module_names) == {"cookbook"}
    assert set(cookbook.__all__) <= set(dir(cookbook)) and not hasattr(cookbook, "exprot")


WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "onnx", "huggingface_hub"]))
import numpy as np
import cookbook
from cookbook import *

bundle = cookbook.load("int8")
assert bundle.run(np.zeros((1, 3, 16, 16), np.float32))["output"].shape == (1, 2)
print(bundle.predict("cat.jpg")[0].label, bundle.predict("dog.jpg")[0].label)

library = cookbook.Library("lib")
assert library.index("~/Pictures", bundle=sys.argv[1]).embedded == 4
assert library.index("~/Pictures").unchanged == 4
print(library.search("a dog on the beach", k=10).hits[0].path.parent.name)
"""


def test_from_a_module_to_a_device(module, tiny_bundle, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    loader = DataLoader(pets(96), batch_size=10)
    capfd.readouterr()
    exported = cookbook.export(
        module, (EXAMPLE,), to="ncnn", out="float", mean=MEAN, std=STD, labels=LABELS
    )
    int8 = cookbook.quantize(exported, calibration=loader, max_drop=1, out="int8")
    assert cookbook.compare(exported, int8).ok
    assert (int8.report.metric, int8.report.float_score, int8.labels) == ("top-1", 100, LABELS)
    assert int8.report.samples == {"calibration": 24, "held_out": 72}
    assert capfd.readouterr().out == "" and sorted(p.name for p in tmp_path.iterdir()) == [
        "float",
        "int8",
    ]

    for seed, name in ((100, "cat.jpg"), (101, "dog.jpg")):
        pet(seed).resize((200, 150)).save(name)
    write_photos(tmp_path / "Pictures", 4)
    child = run(
        [sys.executable, "-c", WITHOUT_TORCH, tiny_bundle.folder], env={"HOME": str(tmp_path)}
    )
    assert child.stdout.split() == ["cat", "dog", "Pictures"]


@pytest.fixture
def reader(module, tiny_bundle, tmp_path, monkeypatch):
    """The files and variables that the manual's examples speak of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    pet(100).save("cat.jpg")
    cookbook.Library("lib").index(
        write_photos(tmp_path / "Pictures", 4)[0].parent, bundle=tiny_bundle
    )
    (tmp_path / "captions.csv").write_text("file,caption\nPictures/0.jpg,a cat\n")
    return {"model": module, "example": EXAMPLE, "loader": DataLoader(pets(32), batch_size=10)}


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_a_pages_python_runs(page, reader, capsys):
    code = "\n".join(re.findall(r"```python\n(.+?)```", (ROOT / page).read_text(), re.S))
    exec(code, reader | {"x": EXAMPLE, "MEAN": MEAN, "STD": STD, "CLASSES": ["cat", "dog"]})
    assert "cosine" in capsys.readouterr().out
    assert cookbook.load("int8").predict("cat.jpg")[0].label == "cat"


@pytest.mark.slow
@pytest.mark.usefixtures("micro_wheel")
def test_the_docstrings_examples_run(reader, tiny_bundle, other_bundle):
    names = reader | {"cookbook": cookbook, "np": np, "MEAN": MEAN, "STD": STD}
    for name, item in api_reference.callables():
        if is_for_faces(item):
            continue
        (example,) = api_reference.documented(item).examples
        code = example.description.replace("photo-search-fast", str(other_bundle.folder))
        code = code.replace('out="mine"', 'out="mine", merges=[6, 4], views=8')  # it has none
        names[name] = item
        exec(code.replace("photo-search", str(tiny_bundle.folder)), names)
    assert (names["label"], names["ids"][0]) == ("cat", 0)
    assert names["best"] in ("ncnn", "ncnn, int8")  # which is quicker depends on the machine


def is_for_faces(item):
    return item.__qualname__.startswith(("PeopleMethods.", "Bundle.faces"))


@pytest.mark.pretrained
def test_the_examples_for_faces_run(tiny_bundle, faces_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(write_faces(tmp_path / "photos", (1, 2, 3)))
    Path("1-0.jpg").rename("party.jpg")
    names = {"cookbook": cookbook, "library": cookbook.Library()}
    names["library"].index(".", bundle=tiny_bundle, faces=True)
    for item in filter(is_for_faces, dict(api_reference.callables()).values()):
        exec(api_reference.documented(item).examples[0].description, names)
    assert len(names["vector"]) == 128 and names["jpeg"].startswith(b"\xff\xd8")


def test_the_callers_module_stays_as_it_was(module, tmp_path):
    mine = copy.deepcopy(module)
    mine[1].running_var[0] = -1e-6
    mine[7].eval()
    prune.l1_unstructured(mine[0], "weight", 0.1)
    before, state = copy.deepcopy(mine.state_dict()), torch.get_rng_state()
    cookbook.export(
        nn.DataParallel(mine), EXAMPLE, to="ncnn", out=tmp_path / "b", rewrite="fold-batchnorm"
    )
    torch.testing.assert_close(mine.state_dict(), before, rtol=0, atol=0)
    assert [part.training for part in mine] == [at != 7 for at in range(9)]
    assert all(weight.requires_grad for weight in mine.parameters())
    assert not any(part._forward_hooks for part in mine) and state.equal(torch.get_rng_state())


def test_predict_gives_torchs_probabilities_for_a_photo_in_any_form(module, classifier, tmp_path):
    (photo := pet(7)).save(tmp_path / "dog.png")
    tensor = pets(8).tensors[0][7:]
    expected = copy.deepcopy(module).eval()(tensor).softmax(1)[0].tolist()
    for given in (tmp_path / "dog.png", f"{tmp_path}/dog.png", photo, np.asarray(photo), tensor):
        found = classifier.predict(given)
        assert [label for label, _ in found] == ["dog", "cat"]
        assert [each.score for each in found] == pytest.approx(expected[::-1], abs=1e-5)
    assert len(classifier.predict(photo, k=1)) == 1


def test_probabilities_get_no_second_softmax_and_classes_without_names_are_numbers(tmp_path):
    torch.manual_seed(0)
    net, x = nn.Sequential(nn.Linear(4, 3), nn.Softmax(1)), 5 * torch.randn(1, 4)
    bundle = cookbook.export(net, x, to="ncnn", out=tmp_path / "b")
    assert bundle.predict(x)[0] == (str(net(x).argmax().item()), pytest.approx(net(x).max().item()))
    with pytest.raises(InputError, match="no preprocessing"):
        bundle.predict(pet(0))


def test_run_takes_arrays_by_position_or_name(exported, tiny_bundle):
    bundle = exported("two_sensors", "ncnn")
    left, right = bundle.part().probes[1].values()
    for found in (
        bundle.run(left, right),
        bundle.run(left, right=torch.tensor(right, requires_grad=True)),
        bundle.run({"right": right, "left": left}),
        pickle.loads(pickle.dumps(bundle)).run(left, right),
    ):
        np.testing.assert_allclose(found["output"], bundle.part().expected[1]["output"], atol=1e-5)
    for arrays, named in (([left], {}), ([left, right, left], {}), ([left, right], {"left": left})):
        with pytest.raises(InputError, match="left"):
            bundle.run(*arrays, **named)
    for part in tiny_bundle.parts.values():
        for found in (tiny_bundle.run(**part.probes[0]), tiny_bundle.run(*part.probes[0].values())):
            np.testing.assert_allclose(found["vector"], part.expected[0]["vector"], atol=1e-5)
    assert len(tiny_bundle.predict(pet(0))) == tiny_bundle.snapshot.model.dimension


def test_examples_by_keyword_and_batches_by_name(tmp_path):
    torch.manual_seed(0)
    net, examples = TwoSensors(), {"right": torch.randn(1, 4), "left": torch.randn(1, 6)}
    bundle = cookbook.export(net, examples, to="ncnn", out=tmp_path / "float")
    np.testing.assert_allclose(bundle.run(examples)["output"], net(**examples).detach(), atol=1e-5)
    left, right = torch.randn(40, 6), torch.randn(40, 4)
    labels = net(left, right).argmax(1)
    for batch in (
        {"left": left, "right": right, "labels": labels},
        ((right, left), labels),
        (right, left, labels),
    ):
        report = cookbook.quantize(bundle, calibration=[batch], out=tmp_path / "int8").report
        assert (report.metric, report.float_score) == ("top-1", 100)


class Folders(list):
    """As torchvision's ImageFolder: its numbers count its own folders."""

    classes = ("Dog", "Cat")


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        (lambda x, y: x, "agreement"),
        (lambda x, y: (row.numpy() for row in x), "agreement"),
        (lambda x, y: DataLoader(TensorDataset(x), 7), "agreement"),
        (lambda x, y: DataLoader(TensorDataset(x, y), 1), "top-1"),
        (lambda x, y: TensorDataset(x.double(), y[:, None]), "top-1"),
        (lambda x, y: [(x, [LABELS[at] for at in y])], "top-1"),
        (lambda x, y: [(pet(seed), seed % 2) for seed in range(len(x))], "top-1"),
        (lambda x, y: DataLoader(Folders(zip(x, 1 - y, strict=True)), 5), "top-1"),
    ],
)
def test_calibration_as_people_have_it(classifier, tmp_path, data, metric):
    given = data(*pets(24).tensors)
    report = cookbook.quantize(classifier, calibration=given, out=tmp_path / "int8").report
    assert (report.metric, report.float_score) == (metric, 100)
    assert report.samples == {"calibration": 6, "held_out": 18}


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (lambda x, y: [(x, 1 - y)], "no better than a guess"),
        (lambda x, y: [(x, nn.functional.one_hot(y).float())], "not one class for each sample"),
        (lambda x, y: [(x[y.argsort()], y.sort().values)], "sorted by class"),
    ],
)
def test_labels_that_would_mislead_get_a_warning(classifier, tmp_path, capsys, data, warning):
    cookbook.quantize(
        classifier, calibration=data(*pets(64).tensors), samples=20, out=tmp_path / "b"
    )
    assert warning in capsys.readouterr().err


def test_an_endless_stream_is_read_only_as_far_as_needed(classifier, tmp_path):
    stream = (torch.randn(3, 3, 16, 16) for _ in itertools.count())
    made = cookbook.quantize(classifier, calibration=stream, samples=100, out=tmp_path / "b")
    assert made.report.samples == {"calibration": 33, "held_out": 100}  # a quarter, for a CNN


def test_a_missed_budget_raises_with_the_best_that_was_reached(classifier, tmp_path):
    def exactness(outputs, reference, files):
        return -1e4 * max(
            abs(a["output"] - b["output"]).max() for a, b in zip(outputs, reference, strict=True)
        )

    with pytest.raises(CheckError, match="No plan is within 0") as raised:
        cookbook.quantize(
            classifier, calibration=pets(16), metric=exactness, max_drop=0, out=tmp_path / "b"
        )
    report = raised.value.report
    assert (report.ok, report.metric) == (False, "exactness") and not (tmp_path / "b").exists()
    assert str(report.drop) in raised.value.fix


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"examples": None}, "example tensors"),
        ({"examples": torch.zeros(1, 5)}, "raised RuntimeError"),
        ({"labels": ["cat"]}, "1 labels"),
        ({"labels": {"cat": 0, "dog": 1}}, "no clear order"),
        ({"to": "ncn"}, "Did you mean 'ncnn'"),
        ({"precision": "int8"}, "quantize"),
        ({"mean": MEAN}, "std"),
        ({"out": ""}, "empty"),
        ({"threads": 0}, "1 or more"),
        ({"model": {"weight": EXAMPLE}}, "dict is no model"),
        ({"model": torch.jit.script(nn.Flatten())}, "TorchScript"),
    ],
)
def test_mistakes_in_an_export_are_named(module, tmp_path, change, said):
    with pytest.raises(InputError, match=said):
        cookbook.export(
            **{"model": module, "examples": EXAMPLE, "to": "ncnn", "out": tmp_path / "b"} | change
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"calibration": []}, "0 usable samples"),
        ({"calibration": 7}, "no calibration data"),
        ({"calibration": [torch.zeros(8, 16, 16, 3)]}, "shape"),
        ({"calibration": [torch.zeros(8, 3, 16, 16)]}, "1 usable sample"),
        ({"calibration": [(torch.randn(8, 3, 16, 16), torch.arange(8))]}, "no class of this model"),
        ({"max_drop": -1}, "0 or more"),
        ({"method": "entropy"}, "minmax"),
    ],
)
def test_mistakes_in_quantizing_are_named(classifier, tmp_path, change, said):
    with pytest.raises(InputError, match=said):
        cookbook.quantize(classifier, **{"calibration": pets(8), "out": tmp_path / "b"} | change)


def test_a_failed_export_has_its_cause_its_fix_and_its_log(tmp_path):
    with pytest.raises(CheckError) as raised:
        cookbook.export(*cumprod(), to="ncnn", out=tmp_path / "b")
    error = raised.value
    assert "torch.cumprod" in error.cause and error.log.read_text()
    assert "other operators" in error.fix and "No other runtime" in error.fix


def test_a_build_keeps_labels_and_says_that_it_cannot_find_a_live_module(cli, classifier, tmp_path):
    (tmp_path / "names.txt").write_bytes("\ufeffa\r\nb\r\nc\r\nd\r\né\r\n\r\n".encode())
    flags = ["--to", "ncnn", "--labels", tmp_path / "names.txt", "--out", tmp_path / "first"]
    cli("export", f"{NETWORKS}:residual", *flags)
    assert cookbook.build(tmp_path / "first", out=tmp_path / "again").labels == list("abcdé")
    with pytest.raises(InputError, match="module in memory"):
        cookbook.build(classifier, out=tmp_path / "b")


def test_a_bundle_that_was_replaced_on_disk_is_not_mixed_with_its_successor(exported, tmp_path):
    old = exported("residual", "ncnn").copy_to(tmp_path / "b")
    exported("damaged", "ncnn").copy_to(tmp_path / "b")
    with pytest.raises(InputError, match="replaced"):
        old.run(np.zeros((1, 3, 24, 24), np.float32))


def test_every_spelling_names_the_same_bundle(tiny_bundle, photos, tmp_path):
    library = cookbook.Library(tmp_path / "lib")
    library.index([photos], bundle=tiny_bundle)
    for name in (tiny_bundle, tiny_bundle.folder, str(tiny_bundle.folder), library, library.folder):
        assert cookbook.load(name).id == tiny_bundle.id
        assert cookbook.diff(name, tiny_bundle.folder / "snapshot.json").ok
    assert "reindex" in cookbook.diff("features", "appearance").effects
    with pytest.raises(InputError, match="Did you mean 'photo-search'"):
        cookbook.load("photo-serch")


def test_a_library_answers_as_the_command_does_and_follows_changes(
    cli, tiny_bundle, other_bundle, photos, monkeypatch
):
    library = cookbook.Library()
    assert library.index(photos, bundle=tiny_bundle, exclude="3.jpg").embedded == 3
    found = library.search("a cat last year", today=TODAY)
    assert found.as_json() == cli.json("search", "a cat last year", "--today", TODAY)
    assert library.status(files=True).photos[0]["path"] == str(photos / "0.jpg")

    library.index(photos, include="3.jpg")
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")  # it holds its bundle, and checksums nothing again
        assert len(library.search("a cat").hits) == 4
    library.index(bundle=other_bundle)
    assert library.search("a cat").as_json() == cli.json("search", "a cat")
    assert library.search(like=photos / "2.jpg", k=1).hits[0].path == photos / "2.jpg"
    assert library.prune(old_versions=True).as_json()["vectors"] == 4
    assert library.remember("my birthday", "06-07").days == {"birthday": "06-07"}
    with pytest.raises(InputError, match="Not a directory"):
        cookbook.Library(photos / "0.jpg" / "lib").index(photos, bundle=tiny_bundle)


def test_results_show_in_jupyter_and_users_text_stays_text(module, tiny_bundle, photos, tmp_path):
    from IPython.core.formatters import DisplayFormatter

    picture(9).save(photos / "<b>.jpg")
    (photos / "captions.csv").write_text("file,caption\n0.jpg,a cat\n")
    bundle = cookbook.export(module, EXAMPLE, to="ncnn", out=tmp_path / "a", labels=["<b>", "&"])
    int8 = cookbook.quantize(bundle, calibration=pets(16), max_drop=50, out=tmp_path / "b")
    library = cookbook.Library()
    shown = {
        "&lt;b&gt;": [bundle, bundle.predict(EXAMPLE)],
        "embedded": [library.index(photos, bundle=tiny_bundle)],
        "<img": [int8, int8.report, library.search("<b>")],
        "<table": [
            cookbook.compare(bundle, int8),
            cookbook.audit(int8),
            cookbook.diff(bundle, int8),
            cookbook.drift(library, tiny_bundle, photos=photos),
            cookbook.evaluate(library, captions=photos / "captions.csv"),
            library.status(files=True),
        ],
    }
    for expected, results in shown.items():
        for result in results:
            formats, _ = DisplayFormatter().format(result)
            assert expected in formats["text/html"] and "<b>.jpg" not in formats["text/html"]
            assert formats["text/plain"] == str(result)
            json.dumps(result.as_json())


@pytest.mark.parametrize(
    "name",
    ["export", "quantize", "build", "compare", "audit", "evaluate", "drift", "benchmark"]
    + [f"Library.{name}" for name in ("index", "search", "status", "prune", "remember")],
)
def test_keywords_are_named_as_the_verbs_flags(name):
    parser = argparse.ArgumentParser(add_help=False)
    _verbs()[name.removeprefix("Library.").replace("benchmark", "bench")].declare(parser)
    flags = {action.dest for action in parser._actions if action.option_strings}
    flags -= {"library", "paths", "null"}  # the last two only shape what is printed
    assert flags <= set(inspect.signature(operator.attrgetter(name)(cookbook)).parameters)


def test_the_commands_choices_are_the_snapshots():
    from cookbook.cli.applications import _METHODS

    assert _METHODS == METHODS
