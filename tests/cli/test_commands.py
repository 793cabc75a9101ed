from datetime import datetime

import pytest

from helpers import COOKBOOK, flip_byte, run


def test_a_mistyped_folder_builds_and_creates_nothing(cli, photos, library, monkeypatch):
    monkeypatch.delattr("cookbook.resolve.cached_bundle_at")
    assert "Did you mean 'photos'" in cli.refuses("index", photos.with_name("phots"))
    assert "is a file" in cli.refuses("index", photos / "0.jpg")
    (photos / "none").mkdir()
    assert "Found no photos" in cli.refuses("index", photos / "none")
    assert not library.exists()


def test_a_library_that_is_absent_or_empty(cli, index, tmp_path, library):
    for command in (["search", "a cat"], ["status"]):
        assert "cookbook index" in cli.refuses(*command)
    assert not library.exists()
    (tmp_path / "broken.jpg").touch()
    index(tmp_path)
    assert "has no photos" in cli.refuses("search", "a cat")


def test_a_damaged_or_mistyped_bundle(cli, tiny_bundle, photos, tmp_path):
    folder = tiny_bundle.copy_to(tmp_path / "bundle").folder
    flip_byte(folder / "image.onnx.data")
    assert "image.onnx.data does not match" in cli.refuses("index", photos, "--bundle", folder)
    assert "Did you mean 'bundle'" in cli.refuses("index", photos, "--bundle", tmp_path / "bundel")


def test_paths_of_the_wrong_kind(cli, tiny_bundle, photos):
    file, bundle = photos / "0.jpg", tiny_bundle.folder
    assert "is a file" in cli.refuses("index", photos, "--bundle", bundle, "--library", file)
    assert "0.jpg" in cli.refuses("index", photos, "--bundle", bundle, "--library", file / "below")
    assert "would be lost" in cli.refuses("build", bundle, "--out", photos)
    assert "0.jpg" in cli.refuses("build", file, "--out", photos / "new")
    assert "Cannot read" in cli.refuses("evaluate", bundle, "--captions", photos)


@pytest.mark.parametrize(
    "words", [["serch"], ["search", "x", "-k", "0"], ["index", ""], ["bench", "x"]]
)
def test_bad_arguments_exit_2_without_a_traceback(words):
    assert "Traceback" not in run([*COOKBOOK, *words], expect=2).stderr


def test_status(cli, index, photos, tiny_bundle):
    (photos / "empty.jpg").touch()
    index(photos)
    status = cli.json("status", "--files")
    assert status["feature_version"] == tiny_bundle.snapshot.feature_version
    assert status["counts"] == {"photos": 4, "files": 4, "skipped": 1, "missing": 0}
    assert status["skipped"] == [{"path": str(photos / "empty.jpg"), "reason": "the file is empty"}]
    unknown = dict.fromkeys(("lat", "lon", "place", "country", "taken_until", "rating", "camera"))
    changed = datetime.fromtimestamp(int((photos / "0.jpg").stat().st_mtime))
    assert status["photos"][0] == {
        "path": str(photos / "0.jpg"),
        "width": 96,
        "height": 64,
        "taken_at": changed.isoformat(),
        "taken_at_source": "mtime",
        "people": [],
        "favourite": False,
        "kind": "photo",
        **unknown,
    }
    assert "empty.jpg: the file is empty" in cli("status")


def test_evaluate_agrees_with_search(cli, index, photos, tiny_bundle):
    index(photos)
    pairs = list(
        zip(sorted(photos.iterdir()), ["a cat", "a barn", "keys", "a warthog"], strict=True)
    )
    firsts = [cli.json("search", text)["hits"][0]["path"] for _, text in pairs]
    pairs.append((firsts[0], "a cat"))
    right = sum(
        str(path) == first for (path, _), first in zip(pairs, [*firsts, firsts[0]], strict=True)
    )
    (photos / "captions.csv").write_text("file,caption\n" + "".join(f"{p},{t}\n" for p, t in pairs))

    command = ["evaluate", tiny_bundle.folder, "--captions", photos / "captions.csv"]
    result = cli.json(*command, "--reference")
    assert (result["photos"], result["captions"]) == (4, 5)
    assert result["recall"]["1"]["value"] == 100 * right / 5
    assert result["recall"]["5"]["value"] == 100
    assert result["recall"] == result["reference_recall"]
    assert "Recall@10" in cli(*command)
