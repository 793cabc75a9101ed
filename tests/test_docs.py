"""The commands in the README and the manual, run in each page's order on a reader's small files."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from cookbook.bundle.snapshot_file import save_snapshot
from cookbook.cli import _parsed, main
from cookbook.inputs.video import write_video

from helpers import ROOT, picture, run, write_faces, write_photos

PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
_NEED = {"ncnn": [pytest.mark.vulkan]}
_FIND_DIFFERENCES = ("diff", "drift", "verify", "monitor")  # for them, 1 is an answer


def commands_in(page):
    text = page.read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S) + re.findall(
        r"^    (\S.*)", text, re.M
    )
    lines = (re.search(r"(?:^|\| )cookbook (.+)", line) for b in blocks for line in b.splitlines())
    return [shlex.split(line[1], comments=True) for line in lines if line]


def needs_another_machine(words):
    """tests/photos, tests/video and tests/web run these on loopback."""
    return bool({"--scheduler", "--broker", "-", "serve"} & set(words))


def code_in(name):
    (code,) = re.findall(r"```python\n(.+?)```", PAGES[name].read_text(), re.S)
    return code


@pytest.mark.parametrize("name", [name for name in PAGES if name != "commands"])
def test_every_command_parses(name):
    for words in commands_in(PAGES[name]):
        _parsed(words)


@pytest.fixture
def reader(tmp_path, monkeypatch, tiny_snapshot, tiny_bundle, other_bundle, tiny_clip):
    """A home with the files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COOKBOOK_LIBRARY", str(tmp_path / ".local/share/edge-cookbook/library"))
    write_photos(tmp_path / "Pictures", 8)[0].rename("Pictures/dog.jpg")
    shutil.copytree("Pictures", "photos")
    shutil.copytree(tiny_clip, "my-clip")
    for name, bundle in {"old-bundle": tiny_bundle, "new-bundle": other_bundle}.items():
        bundle.copy_to(tmp_path / name)
    for name in ("model.py", "face.py"):
        (tmp_path / name).write_text(code_in("own-model"))
    for name in ("my.json", "my-model.json"):
        save_snapshot(tiny_snapshot, tmp_path / name)
    return tmp_path


def a_library(cli, home):
    cli("index", "Pictures", "--bundle", "old-bundle")


def a_history(cli, home):
    a_library(cli, home)
    classes(cli, home)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    commit = ["-c", "commit.gpgsign=false", "commit", "--allow-empty", "-m", "A recipe"]
    for step in (["init", "-b", "main"], ["add", "my.json"], commit, commit):
        run([*git, *step])


def classes(cli, home):
    """Each photo lies in the folder of the class that the manual's model gives it."""
    picture_flags = ["--mean", *[0.5] * 3, "--std", *[0.25] * 3]
    cli("export", "model.py:make", "--to", "onnx", *picture_flags, "--out", "labeller")
    for number in range(10):
        (home / f"classes/class{number}").mkdir(parents=True)
    photos = write_photos(home / "unsorted", 24)
    answers = cli.json("predict", "labeller", *photos)["predictions"]
    for photo, row in zip(photos, answers, strict=True):
        photo.rename(home / f"classes/class{row['top'][0]['label']}" / photo.name)
    (home / "sentences.txt").write_text("\n".join(f"Train {at} is late." for at in range(16)))


def people(cli, home):
    random = np.random.default_rng(0)
    for person in range(16):
        (home / f"people/{person}").mkdir(parents=True)
        for shot in range(5):
            size = tuple(random.integers(40, 90, 2).tolist())
            picture(person, size).save(home / f"people/{person}/{shot}.jpg")
    for name in "abc":
        picture(0).save(f"{name}.jpg")
    (home / "log.csv").write_text("\n".join(["score", *map(str, random.random(50))]))
    features = random.normal(size=(8, 16))
    for name in ("device", "torch"):
        np.save(name, features)


def faces(cli, home):
    write_faces(home / "Pictures", (1, 2, 3))
    for person in range(1, 21):
        write_faces(home / f"people/{person}", [person], range(5))
    for name, shot in zip("abc", range(3), strict=True):
        shutil.copy(home / f"Pictures/1-{shot}.jpg", f"{name}.jpg")
    a_library(cli, home)


def footage(cli, home):
    frames = np.zeros((45, 48, 64, 3), np.uint8)
    for at, frame in enumerate(frames):
        frame[8:40, at : at + 12] = 255
    for name in ("video.mp4", "clip.mp4"):
        write_video(home / name, frames, 30)
    (home / "det.txt").write_text("".join(f"{at + 1},-1,{at},8,12,32,0.9\n" for at in range(45)))
    for take in range(4):
        for label, step in (("right", 1), ("left", -1)):
            write_video(home / f"my-clips/{label}/{take}.mp4", frames[::step] // (take + 1), 30)


def inputs(cli, home):
    np.savez("samples.npz", np.random.default_rng(0).normal(size=(10, 3, 32, 32)))


_HAS = {
    "changes": a_history,
    "search": a_library,
    "tasks": classes,
    "matching": people,
    "people": faces,
    "tracking": footage,
    "video": footage,
    "micro": inputs,
}
_RUN = [
    pytest.param(name, marks=_NEED.get(name, []))
    for name, page in PAGES.items()
    # The first has usages, and `make bench` runs the second.
    if name not in ("commands", "benchmarks")
    and not all(map(needs_another_machine, commands_in(page)))
]


@pytest.mark.slow
@pytest.mark.parametrize("name", _RUN)
def test_a_pages_commands_run(name, cli, reader, capsys):
    if name in _HAS:
        _HAS[name](cli, reader)
    for typed in commands_in(PAGES[name]):
        if needs_another_machine(typed):
            continue
        # A tiny SigLIP stands in where the real one would take minutes to build and to time.
        words = ["my.json" if word == "photo-search" else word for word in typed]
        status = main([re.sub("^~", str(reader), word) for word in words])
        allowed = (0, 1) if words[0] in _FIND_DIFFERENCES else (0,)
        assert status in allowed, f"cookbook {shlex.join(typed)}\n{capsys.readouterr()}"


@pytest.mark.slow
def test_a_teams_workflow_passes_posts_the_diff_and_fails_on_a_loss(cli, reader, monkeypatch):
    classes(cli, reader)
    for words in commands_in(PAGES["changes"]):
        if {"float", "int8"} & set(words):
            cli(*words)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    commit = ["-c", "commit.gpgsign=false", "commit", "-m", "A network"]
    for step in (["init"], ["add", "network.json"], commit, ["branch", "origin/main"]):
        run([*git, *step])
    workflow = re.search(r"```yaml\n(name: Model.+?)```", PAGES["changes"].read_text(), re.S)[1]
    steps = "\n".join(re.findall(r"run: (cookbook .+)", workflow))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")

    changed = json.loads((reader / "network.json").read_text())
    changed["preprocessing"]["filter"] = "bicubic"
    (reader / "network.json").write_text(json.dumps(changed))
    run(["sh", "-ec", steps])
    summary = (reader / "summary.md").read_text()
    assert "bicubic" in summary and "Reevaluate" in summary and "reindex" not in summary.lower()

    fullest = max(reader.glob("classes/*"), key=lambda folder: len(list(folder.iterdir())))
    other = next(folder for folder in reader.glob("classes/*") if folder != fullest)
    for photo in fullest.iterdir():
        photo.rename(other / photo.name)
    cli("evaluate", "bundle", "--labels", "classes", "--at-least", 90, expect=1)
