import json
import shutil

import pytest

from cookbook.bundle.snapshot_file import save_snapshot

from edits import DEFAULT, edited
from helpers import run, write_photos

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=0"]


@pytest.fixture
def pair(tmp_path):
    edits = {
        "preprocessing.mean": [0.4, 0.5, 0.5],
        "tokenizer.pad_id": 0,
        "ranking.weights.time": 1,
        "name": "a|`b`\x1b[31m\n<img>",
        "results": {"recall": {"value": 60.5, "low": 58.0}},
    }
    results = {"recall": {"value": 72.0, "low": 70.0}}
    save_snapshot(DEFAULT.changed(results=results), tmp_path / "old.json")
    save_snapshot(edited(edits), tmp_path / "new.json")
    return tmp_path / "old.json", tmp_path / "new.json"


def changes(cli, old, new, expect=1):
    found = json.loads(cli("diff", old, new, "--json", expect=expect))["changes"]
    return {change["key"]: (change["old"], change["new"], change["effects"]) for change in found}


def test_json(cli, pair):
    found = changes(cli, *pair)
    assert found["preprocessing.mean"] == ([0.5] * 3, [0.4, 0.5, 0.5], ["reindex", "recalibrate"])
    assert found["tokenizer.pad_id"] == (1, 0, ["reevaluate"])
    assert found["ranking.weights.time"] == (0.25, 1, ["rerank"])
    assert found["results.recall.value"] == (72, 60.5, ["none"])
    assert changes(cli, pair[0], pair[0], expect=0) == {}
    assert cli("diff", "photo-search", "photo-search") == "No differences.\n"


def test_the_terminal_gets_the_dearest_effect_first(cli, pair):
    text = cli("diff", *pair, expect=1)
    headings = [line.partition(".")[0] for line in text.splitlines() if line[:1].isupper()]
    assert headings == [
        *("Reindex, recalibrate", "Reevaluate", "Rerank", "None", "Identities", "Results")
    ]
    assert "every pixel is shifted" in text and "72.0 -> 60.5  (-11.5)" in text
    assert "\x1b" not in text


def test_markdown_keeps_names_as_text(cli, pair):
    lines = cli("diff", *pair, "--markdown", expect=1).splitlines()
    (row,) = [line for line in lines if line.startswith("| `name`")]
    assert row.replace("\\|", "").count("|") == 5
    assert '`` "a\\|`b`\\u001b[31m\\n<img>" ``' in row
    assert "| `recall.value` | `72.0` | `60.5` | (-11.5) |" in lines


def test_bundles_and_libraries(
    cli, index, photos, library, tiny_bundle, tiny_int8_bundle, tmp_path
):
    index(photos)
    assert changes(cli, tiny_bundle.folder, library, expect=0) == {}
    assert changes(cli, library / "snapshot.json", library, expect=0) == {}
    upgrade = changes(cli, library, tiny_int8_bundle.folder)
    assert upgrade["image_tower.precision"] == ("float32", "int8", ["reindex", "recalibrate"])

    earlier = shutil.copy(library / "snapshot.json", tmp_path / "earlier.json")
    write_photos(photos, 1, first=4)
    index(photos)
    for graph in library.glob("bundles/*/*.onnx*"):
        graph.unlink()
    assert set(changes(cli, earlier, library)) == {"data.library", "results.library_photos"}


def test_revisions_from_git(cli, pair, tmp_path, monkeypatch):
    folder = tmp_path / "repository" / "my bundle"
    folder.mkdir(parents=True)
    run([*GIT, "init"], cwd=folder.parent)
    for source, encoding in zip(pair, ("utf-16", "utf-8"), strict=True):
        (folder / "snapshot.json").write_text(source.read_text(), encoding)
        run([*GIT, "add", "."], cwd=folder)
        run([*GIT, "commit", "-m", "a change"], cwd=folder)
    expected = changes(cli, *pair)
    assert changes(cli, f"HEAD~1:{folder}/snapshot.json", folder) == expected
    monkeypatch.chdir(folder)
    for path in ("my bundle/snapshot.json", "./snapshot.json", "snapshot.json", "my bundle"):
        assert changes(cli, f"HEAD~1:{path}", f"HEAD:{path}") == expected
    assert "git does not have it" in cli.refuses("diff", "HEAD:other.json", folder)
    assert "nowhere" in cli.refuses("diff", "nowhere:snapshot.json", folder)


def test_a_misspelt_key_is_refused(cli, pair):
    pair[1].write_text(pair[1].read_text().replace('"mean"', '"maen"'))
    assert "Did you mean 'mean'" in cli.refuses("diff", *pair)


def test_an_evaluation_is_recorded_for_a_diff(cli, photos, tiny_bundle, tiny_int8_bundle, tmp_path):
    captions = photos / "captions.csv"
    captions.write_text("file,caption\n0.jpg,a cat\n1.jpg,a dog\n")
    old, new = tmp_path / "a.json", tmp_path / "b.json"
    report = cli.json("evaluate", tiny_bundle.folder, "--captions", captions, "--out", old)
    assert json.loads(old.read_text())["results"]["recall"] == report["recall"]
    first = old.read_bytes()
    cli("evaluate", tiny_bundle.folder, "--captions", captions, "--out", old)
    assert old.read_bytes() == first

    captions.write_text("file,caption\n0.jpg,a cat\n1.jpg,a bird\n")
    cli("evaluate", tiny_int8_bundle.folder, "--captions", captions, "--out", new)
    found = changes(cli, old, new)
    assert "data.captions" in found and "data.photos" not in found
    for target in (captions, tiny_bundle.folder / "snapshot.json", photos):
        cli.refuses("evaluate", tiny_bundle.folder, "--captions", captions, "--out", target)
