import json
import random
import shutil
import signal
from pathlib import Path

import pytest

import cookbook
from cookbook.photos.library import reading
from cookbook.photos.library.folder import reading_library

from helpers import killed_at, run, write_photos


@pytest.fixture
def states(cli):
    return lambda: {v["state"]: v["vectors"] for v in cli.json("status")["versions"]}


@pytest.fixture
def interrupt(index, monkeypatch):
    """Start an upgrade that fails at its third photo."""

    def run(*words, bundle):
        decode, calls = reading.decode_medium, iter(range(2))
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("cookbook.photos.library.recording._COMMIT_SECONDS", 0)
            patch.setattr(
                reading, "decode_medium", lambda *a: decode(*a) if next(calls, 2) < 2 else 1 / 0
            )
            index(*words, "--threads", 1, bundle=bundle)

    return run


@pytest.mark.slow
def test_killed_at_any_step_it_answers_wholly_from_one_version(
    cli, index, search, photos, library, tiny_bundle, other_bundle, tmp_path
):
    def state():
        return cli.json("status")["feature_version"], search("a cat")["hits"]

    def upgrade(fatal, expect=-signal.SIGKILL):
        command = ["index", "--bundle", other_bundle.folder, "--threads", 1]
        return run(killed_at(fatal, *command), expect=expect).stdout

    write_photos(tmp_path / "elsewhere", 2, first=4)
    index(photos, tmp_path / "elsewhere")
    old, start = state(), shutil.copytree(library, tmp_path / "start")
    steps = int(upgrade(0, expect=0).split()[-1])
    new = state()
    assert old[0] != new[0] and old[1] != new[1] and len(old[1]) == len(new[1]) == 6

    chance, seen, resumed = random.Random(0), set(), set()
    # The switch is near the end, so that part gets kills of its own.
    for fatal in (*chance.sample(range(1, steps - 60), 14), *range(steps - 60, steps + 1, 5)):
        shutil.rmtree(library)
        shutil.copytree(start, library)
        upgrade(fatal)
        assert state() in (old, new), fatal
        seen.add(state()[0])
        resumed.add(index(bundle=other_bundle).get("embedded", 0))
        assert state() == new
        assert index(bundle=tiny_bundle) == {"unchanged": 6} and state() == old
    assert seen == {old[0], new[0]}
    assert resumed - {0, 6}  # some were killed part of the way, and kept their work


def test_going_back_is_free_until_pruned(cli, index, photos, library, other_bundle, states):
    index(photos)
    assert index(bundle=other_bundle) == {"embedded": 4}
    assert "model.weights_digest" in cli.err
    (old,) = [v for v in cli.json("status")["versions"] if v["state"] == "old"]
    assert f"--bundle {old['bundles'][0]}" in cli("status")
    assert cli.json("index", "--bundle", old["bundles"][0])["embedded"] == 0
    assert index(bundle=other_bundle) == {"unchanged": 4}

    before, answer = (library / "library.sqlite").read_bytes(), cli.json("search", "a cat")
    planned = cli.json("prune", "--old-versions", "--dry-run")
    assert (planned["vectors"], planned["bundles"]) == (4, old["bundles"])
    assert (library / "library.sqlite").read_bytes() == before and Path(old["bundles"][0]).exists()
    assert cli.json("prune", "--old-versions") == planned | {"dry_run": False}
    assert states() == {"active": 4} and not Path(old["bundles"][0]).exists()
    assert cli.json("search", "a cat") == answer
    assert index(photos) == {"embedded": 4}


def test_an_unfinished_upgrade_is_kept_named_and_can_be_given_up(
    cli, index, photos, library, other_bundle, states, interrupt
):
    index(photos)
    gallery = (library / "gallery.bin").stat().st_ino
    interrupt(photos, bundle=other_bundle)
    cli("search", "a cat")
    assert (library / "gallery.bin").stat().st_ino == gallery  # searches did not pay for it
    assert cli.json("prune", "--old-versions")["vectors"] == 0
    cli("index", photos)
    assert "unfinished" in cli.err and states() == {"active": 4, "upgrading": 2}
    index(photos)
    assert states() == {"active": 4, "old": 2}


def test_a_change_to_the_text_side_embeds_nothing(
    cli, index, photos, tiny_snapshot, tmp_path, library
):
    index(photos)
    old = cli.json("search", "a cat")
    snapshot = tiny_snapshot.changed(tokenizer=tiny_snapshot.tokenizer.changed(pad_id=0))
    assert index(photos, bundle=cookbook.build(snapshot, out=tmp_path / "bundle")) == {
        "unchanged": 4
    }
    assert "tokenizer.pad_id" in cli.err and cli.json("search", "a cat") != old
    recorded = json.loads((library / "snapshot.json").read_text())
    assert (
        cli.json("status")["query_version"] == recorded["query_version"] == snapshot.query_version
    )
    pruned = cli.json("prune", "--old-versions")
    assert (pruned["vectors"], len(pruned["bundles"])) == (0, 1)


def test_a_running_search_follows_an_upgrade(cli, index, photos, library, other_bundle):
    index(photos)
    running = cookbook.Library(library)
    before = running.search("a cat")
    index(bundle=other_bundle)
    cli("prune", "--old-versions")
    assert before != running.search("a cat") == cookbook.Library(library).search("a cat")


def test_an_unplugged_drive(cli, index, photos, tmp_path, other_bundle, found, states):
    drive = write_photos(tmp_path / "drive", 2, first=4)[0].parent
    index(photos, drive)
    away = [folder.rename(f"{folder} away") for folder in (photos, drive)]
    assert index(bundle=other_bundle) == {"missing": 6}
    assert "keeps its old version" in cli.err and states() == {"active": 6, "upgrading": 0}
    away[0].rename(photos)
    assert index(bundle=other_bundle) == {"embedded": 4, "missing": 2}
    assert len(found()) == 4
    away[1].rename(drive)
    assert cli.json("index", drive)["embedded"] == 2 and len(found()) == 6


def test_a_photo_that_the_new_recipe_refuses_returns_with_the_old(
    index, photos, other_bundle, found, monkeypatch
):
    index(photos)
    with monkeypatch.context() as patch:
        patch.setattr("cookbook.inputs.photos.MAX_MEGAPIXELS", 0)
        assert index(photos, bundle=other_bundle) == {"skipped": 4}
    assert "embedded" not in index(photos) and len(found()) == 4


def test_prune_refuses_what_it_should(cli, index, photos, library, other_bundle, tmp_path):
    assert "no library" in cli.refuses("prune", "--old-versions") and not library.exists()
    assert "Name a folder" in cli.refuses("index", "--bundle", other_bundle.folder)
    index(photos)
    index(bundle=other_bundle)
    assert "--old-versions" in cli.refuses("prune")
    (library / "bundles" / other_bundle.id / "text.onnx").unlink()
    assert "damaged" in cli.refuses("prune", "--old-versions")
    with reading_library(library) as opened:
        assert len(list(opened.bundle_folder("").iterdir())) == 2
