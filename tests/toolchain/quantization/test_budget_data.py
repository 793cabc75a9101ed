"""What `cookbook quantize` makes of photos, labels, captions and arrays."""

import shutil

import numpy as np
import pytest

import cookbook
from cookbook.bundle.bundle import Bundle
from cookbook.core.errors import InputError
from cookbook.inputs.arrays import read_npz
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.quantization.data import split_data

from helpers import NETWORKS, write_photos

NAMES = ("tabby, tabby cat", "Great Dane", "crane", "crane", "sea lion")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    out, picture = (
        tmp_path_factory.mktemp("classifier") / "bundle",
        {"mean": [0.5] * 3, "std": [0.2] * 3},
    )
    return cookbook.export(f"{NETWORKS}:residual", to="onnx", out=out, labels=NAMES, **picture)


@pytest.fixture
def many(tmp_path):
    write_photos(tmp_path / "many", 12)
    return sorted((tmp_path / "many").iterdir())


def predicted(bundle, photos):
    part = bundle.part()
    return [int(part.graph.open(1).run(x)["output"].argmax()) for x in part.photo_inputs(photos)]


def test_top_1_counts_the_labels(cli, classifier, many, tmp_path):
    classes = predicted(classifier, many[:8])
    said = [NAMES[c].split(", ")[-1].upper() for c in classes[:3]] + classes[3:6]
    said += [4 if c != 4 else 0 for c in classes[6:]]
    rows = "".join(f"{photo.name};{label}\r\n" for photo, label in zip(many, said, strict=False))
    (tmp_path / "many" / "labels.csv").write_text("\ufeffFile;Label\r\n" + rows)
    (tmp_path / "many" / "cut.jpg").write_text("no photo")
    out = tmp_path / "int8"
    report = cli.json("quantize", classifier.folder, "--calibration", many[0].parent, "--out", out)
    assert (report["metric"], report["float_score"]) == ("top-1", 75)
    assert report["samples"] == {"calibration": 4, "held_out": 8} and "cut.jpg" in cli.err
    assert (out / "labels.txt").read_text().splitlines() == list(NAMES)


def test_without_labels_it_is_agreement_and_folders_are_labels(classifier, many):
    folder = many[0].parent
    assert split_data(classifier, folder, None, None, 99).metric.name == "agreement"
    for at, photo in enumerate(many):
        (place := folder / ("great_dane", "crane")[at % 2]).mkdir(exist_ok=True)
        photo.rename(place / photo.name)
    assert split_data(classifier, folder, None, None, 99).metric.name == "top-1"


def test_a_copy_is_never_on_both_sides(classifier, many):
    for photo in many:
        shutil.copyfile(photo, photo.with_stem(f"copy of {photo.stem}"))
    data = split_data(classifier, many[0].parent, None, None, 99)
    samples = [*data.calibration["model"], *data.held_out["model"]]
    assert len({sample["pixels"].tobytes() for sample in samples}) == len(samples) == 12


def test_a_wrong_label_and_too_few_photos_are_named(classifier, many, tmp_path):
    (labels := tmp_path / "labels.csv").write_text(f"file,label\n{many[0]},sea loin\n")
    with pytest.raises(InputError, match="sea lion"):
        split_data(classifier, many[0].parent, labels, None, 99)
    for photo in many[3:]:
        photo.unlink()
    with pytest.raises(InputError, match="3 usable samples"):
        split_data(classifier, many[0].parent, None, None, 99)


def test_photo_search_is_held_to_recall_and_then_searches(
    cli, tiny_bundle, index, found, many, tmp_path
):
    rows = zip(many, demo_captions().captions, strict=False)
    (captions := tmp_path / "said.csv").write_text(
        "file,caption\n" + "".join(f'{photo},"{text}"\n' for photo, text in rows)
    )
    out, words = tmp_path / "int8", ["--captions", captions, "--keep-float", "text.head"]
    words += ["--calibration", many[0].parent, "--max-drop", 50]
    report = cli.json("quantize", tiny_bundle.folder, *words, "--out", out)
    assert report["metric"] == "recall" and report["samples"]["held_out"] == 9
    assert {name.partition(".")[0] for name in report["sensitivity"]} == {"image", "text"}
    made = Bundle.open(out)
    assert made.snapshot.text_tower.quantization.float_layers == ("head",)
    assert made.part("image").graph.size_mb < tiny_bundle.part("image").graph.size_mb
    assert index(many[0].parent, bundle=made) == {"embedded": 12} and len(found()) == 12
    cli("build", out / "snapshot.json", "--out", tmp_path / "again")
    assert cli.json("compare", out, tmp_path / "again")["max_abs_error"] == 0


LIKE = {"a": np.zeros((1, 2), np.float32), "b": np.zeros((3,), np.int64)}


@pytest.mark.parametrize(
    ("a", "b", "count"),
    [((1, 2), (3,), 1), ((2,), (3,), 1), ((5, 2), (5, 3), 5), ((5, 1, 2), (5, 3), 5)],
)
def test_arrays_as_people_save_them(a, b, count, tmp_path):
    np.savez(tmp_path / "named.npz", b=np.ones(b, np.uint8), a=np.ones(a), extra=[1])
    np.savez_compressed(tmp_path / "unnamed.npz", np.ones(a), np.ones(b, np.int32))
    for file in tmp_path.glob("*.npz"):
        samples = read_npz(file, LIKE)
        assert len(samples) == count
        assert all(
            (s[n].shape, s[n].dtype) == (v.shape, v.dtype) for s in samples for n, v in LIKE.items()
        )


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"a": np.ones(2)}, "no array 'b'"),
        ({"a": np.ones(4), "b": np.ones(3, int)}, "shape"),
        ({"a": np.ones(2, np.uint8), "b": np.ones(3, int)}, "uint8"),
        ({"a": np.full(2, np.nan), "b": np.ones(3, int)}, "NaN"),
        ({"a": np.ones((4, 2)), "b": np.ones(3, int)}, "differ in length"),
        ({"a": np.array([{}, {}]), "b": np.ones(3, int)}, "not a file of arrays"),
    ],
)
def test_other_arrays_are_refused(arrays, said, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=said):
        read_npz(tmp_path / "a.npz", LIKE)
