"""A bundle knows its task: it predicts, is evaluated and is quantized by that task's own metric."""

import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cookbook
from cookbook.bundle.predictions import Boxes, suppress
from cookbook.toolchain.demo import demo_folder, demo_labels

from helpers import NETWORKS, picture

COLOURS = {"blue": (0, 0, 220), "green": (0, 220, 0), "red": (220, 0, 0)}
PICTURE = {"mean": [0.5] * 3, "std": [0.25] * 3}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# Made up for these tests.
REVIEWS = {
    f"{subject} was {word}.": label
    for subject in ("The film", "Her acting", "That soundtrack", "The ending")
    for label, words in (("positive", ("wonderful", "a joy")), ("negative", ("awful", "a bore")))
    for word in words
}


def colour_classifier(out, **options):
    """Its classes are blue, green and red, in that order."""
    head = torch.nn.Linear(3, 3, bias=False)
    head.weight.data = torch.eye(3).flip(0)
    module = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), head)
    options = {"to": "onnx", "out": out, **PICTURE, **options}
    return cookbook.export(module, torch.zeros(1, 3, 8, 8), **options)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    named = colour_classifier(folder / "named", labels=list(COLOURS))
    return {"named": named, "nameless": colour_classifier(folder / "nameless")}


@pytest.fixture
def classes(tmp_path):
    for name, colour in COLOURS.items():
        (tmp_path / "classes" / name).mkdir(parents=True)
        for at in range(6):
            tinted = Image.blend(picture(at, (16, 16)), Image.new("RGB", (16, 16), colour), 0.8)
            tinted.save(tmp_path / "classes" / name / f"{at}.png")
    return tmp_path / "classes"


def test_predict_names_each_photos_class(cli, bundles, classes):
    photos = [classes / name / "0.png" for name in COLOURS]
    found = cli.json("predict", bundles["named"].folder, *photos, "-k", 2)["predictions"]
    assert [(row["input"], row["top"][0]["label"]) for row in found] == [
        (str(photo), photo.parent.name) for photo in photos
    ]
    assert len(found[0]["top"]) == 2
    assert "no photo" in cli.refuses("predict", bundles["named"].folder, classes / "none.png")


def test_evaluate_counts_what_is_right_and_holds_a_floor(cli, bundles, classes, tmp_path):
    (classes / "red" / "0.png").rename(classes / "blue" / "red.png")
    rows = [f"{p.relative_to(tmp_path)},{p.parent.name}" for p in classes.glob("*/*.png")]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]))
    for bundle, labels in (("named", classes), ("nameless", classes), ("named", "labels.csv")):
        top_1 = cli.json("evaluate", bundles[bundle].folder, "--labels", tmp_path / labels)["top_1"]
        assert top_1["low"] < top_1["value"] == round(100 * 17 / 18, 2) < top_1["high"]
    command = ("evaluate", bundles["named"].folder, "--labels", classes, "--at-least")
    assert "below 95" in cli(*command, 95, expect=1) and cli(*command, 90)


@pytest.mark.parametrize("name", ["named", "nameless"])
def test_class_folders_make_the_budget_top_1_or_an_error(bundles, classes, name, tmp_path):
    budget = {"calibration": classes, "max_drop": 1, "out": tmp_path / "int8"}
    report = cookbook.quantize(bundles[name], **budget).report
    assert (report.metric, report.float_score) == ("top-1", 100)
    (classes / "red").rename(classes / "crimson")
    (classes / "others").mkdir()
    picture(9).save(classes / "others" / "0.png")
    with pytest.raises(cookbook.InputError, match=r"crimson.*--labels"):
        cookbook.quantize(bundles[name], **budget)
    assert cookbook.quantize(bundles[name], metric="agreement", **budget).report.ok


def test_labels_can_be_class_folders(classes, tmp_path):
    assert colour_classifier(tmp_path / "bundle", labels=classes).labels == list(COLOURS)


def test_compare_reports_other_preprocessing_and_labels(cli, bundles, tmp_path):
    other = colour_classifier(tmp_path / "other", mean=[0.4] * 3, labels=list(COLOURS)[::-1])
    said = cli("compare", bundles["named"].folder, other.folder, expect=1)
    assert "preprocessing.mean differs" in said and "labels differ" in said
    assert "They agree" not in said and "would pass" not in said


def test_diff_speaks_of_reindexing_only_for_embeddings(bundles, tmp_path):
    def effects(**options):
        old = colour_classifier(tmp_path / "old", **options)
        new = colour_classifier(tmp_path / "new", mean=[0.4] * 3, **options)
        return cookbook.diff(old, new).effects

    assert effects(labels=list(COLOURS)) == ["reevaluate"]
    assert effects(task="embedding") == ["reindex", "recalibrate"]
    vector = cookbook.load(tmp_path / "old").predict(Image.new("RGB", (9, 9), "red"))
    assert vector == pytest.approx([-2, -2, 2])


def test_photo_search_predicts_both_kinds_of_embedding(cli, tiny_bundle, photos):
    photo = next(photos.iterdir())
    found = cli.json("predict", tiny_bundle.folder, photo, "a cat")["predictions"]
    assert [np.linalg.norm(row["embedding"]) for row in found] == pytest.approx([1, 1], abs=1e-4)
    assert "no photo" in cli.refuses("predict", tiny_bundle.folder, photos / "mistyped.jpg")


def test_a_large_loss_is_a_warning_without_a_budget(cli, exported, tmp_path):
    for name, is_damaged in (("planted", True), ("residual", False)):
        size = next(iter(exported(name, "onnx").inputs.values())).shape[1:]
        (tmp_path / "samples").mkdir(exist_ok=True)
        np.savez(tmp_path / "samples/all.npz", np.random.default_rng(0).normal(size=(16, *size)))
        flags = ["--calibration", tmp_path / "samples", "--out", tmp_path / "int8", "--no-repair"]
        cli("quantize", exported(name, "onnx").folder, *flags)
        assert ("--max-drop 1 to keep" in cli.err) == is_damaged


def test_int4_is_compared_by_layers_and_benched_against_its_own_outputs(cli, exported, tmp_path):
    np.savez(tmp_path / "samples.npz", np.random.default_rng(0).normal(size=(16, 6, 8)))
    source = exported("standard_block", "onnx")
    int4 = cookbook.quantize(source, calibration=tmp_path, weight_bits=4, out=tmp_path / "int4")
    assert cookbook.compare(source, int4, layers=True).traced
    assert "against its own outputs" in cli(
        "bench", "runtimes", int4.folder, "--small", "--threads", 1
    )


@given(st.integers(0, 2**32 - 1), st.floats(0.1, 0.9))
def test_suppression_is_torchvisions(seed, most_iou):
    from torchvision.ops import batched_nms

    random = np.random.default_rng(seed)
    starts = random.uniform(0, 0.5, (30, 2))
    corners = np.hstack([starts, starts + random.uniform(0.1, 0.5, (30, 2))])
    found = Boxes(corners, np.sort(random.random(30))[::-1].copy(), random.integers(3, size=30))
    assert suppress(found, most_iou) == batched_nms(*map(torch.tensor, found), most_iou).tolist()


@pytest.mark.slow
def test_a_whole_ssdlite_is_cut_at_nms_and_gives_torchvisions_boxes(tmp_path):
    """Its weights are random, with a head that is scaled up to find something."""
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large
    from torchvision.transforms.functional import to_tensor

    torch.manual_seed(0)
    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4, score_thresh=0.9)
    photo = Image.open(next(iter(demo_labels()))).convert("RGB").resize((320, 320))
    with torch.no_grad():
        for norm in (each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)):
            norm.momentum = 1.0
        batch = torch.stack([to_tensor(photo), to_tensor(picture(1, (320, 320)))]) * 2 - 1
        model.head(list(model.backbone(batch).values()))
        for block in model.head.classification_head.module_list:
            block[1].weight *= 3
        (theirs,) = model.eval()([to_tensor(photo)])
    bundle = cookbook.export(model, torch.zeros(1, 3, 320, 320), to="onnx", out=tmp_path / "ssd")
    ours = bundle.predict(photo, min_score=0.9)[:20]
    assert (
        len(ours) >= 5
        and [int(one.label) for one in ours] == theirs["labels"][: len(ours)].tolist()
    )
    np.testing.assert_allclose([one.box for one in ours], theirs["boxes"][: len(ours)], atol=0.1)


def test_another_detector_is_told_where_to_cut(cli, tmp_path):
    flags = ["--random-weights", "--to", "onnx", "--out", tmp_path / "b"]
    assert "NMS" in cli.refuses("export", "torchvision:fasterrcnn_mobilenet_v3_large_fpn", *flags)


@pytest.mark.release
def test_detr_gives_its_processors_boxes_and_keeps_them_in_int8(tmp_path):
    import transformers

    name, photo = "facebook/detr-resnet-50", demo_folder() / "segmentation-1.jpg"
    bundle = cookbook.export(name, to="onnx", size=384, out=tmp_path / "float")
    processor, image = transformers.AutoImageProcessor.from_pretrained(name), Image.open(photo)
    model = transformers.AutoModelForObjectDetection.from_pretrained(name)
    with torch.no_grad():
        outputs = model(**processor(image, size={"height": 384, "width": 384}, return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0.9, [image.size[::-1]])
    best, ours = theirs["scores"].argmax(), bundle.predict(photo)[0]
    assert ours.label == model.config.id2label[int(theirs["labels"][best])]
    np.testing.assert_allclose(ours.box, theirs["boxes"][best].clamp(min=0), atol=3)

    sample = sorted(demo_folder().glob("segmentation-*.jpg"))[:16]
    int8 = cookbook.quantize(bundle, calibration=sample, out=tmp_path / "int8")
    assert int8.report.metric == "boxes" and int8.report.drop < 25


@pytest.mark.pretrained
@pytest.mark.parametrize("to", ["onnx", "mnn"])
def test_minilm_gives_the_checkpoints_own_embedding(cli, tmp_path, to):
    import transformers

    cli("export", MINILM, "--to", to, "--length", 32, "--out", tmp_path / "bundle")
    sentences = ["Where is the nearest café?", "A DOG runs, and runs!", "ok"]
    found = cli.json("predict", tmp_path / "bundle", *sentences)["predictions"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    model = transformers.AutoModel.from_pretrained(MINILM)
    for sentence, row in zip(sentences, found, strict=True):
        mean = model(**tokenizer(sentence, return_tensors="pt")).last_hidden_state[0].mean(0)
        assert np.dot(row["embedding"], (mean / mean.norm()).detach()) >= 0.999
    cli("predict", tmp_path / "bundle", "word " * 40)
    assert "--length" in cli.err


@pytest.mark.pretrained
def test_the_sentiment_model_from_a_file_of_sentences_to_int8(cli, tmp_path):
    with (tmp_path / "reviews.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("text", "label"), *REVIEWS.items()])
    (tmp_path / "reviews.txt").write_text("\n\n".join(REVIEWS))
    exported = cookbook.export(SENTIMENT, to="onnx", length=16, out=tmp_path / "float")
    for name, metric in (("reviews.txt", "agreement"), ("reviews.csv", "top-1")):
        int8 = cookbook.quantize(exported, calibration=tmp_path / name, out=tmp_path / "int8")
        assert int8.report.metric == metric
    assert int8.predict("I loved every minute of it")[0].label == "POSITIVE"
    assert cookbook.evaluate(int8, labels=tmp_path / "reviews.csv").top_1.value > 90
    assert "length" in cli.refuses(
        "export", f"{NETWORKS}:residual", "--to", "onnx", "--length", 8, "--out", tmp_path / "b"
    )
