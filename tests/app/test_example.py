"""`edge-search`, beside `cookbook search`."""

from pathlib import Path

import pytest
from PIL import Image

from helpers import ROOT, picture, run


@pytest.fixture
def example(build, tiny_bundle, tmp_path):
    def search(folder, sentence="a cat", *, expect=0, **env):
        env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        child = run([*build.example, tiny_bundle.folder, folder, sentence], env=env, expect=expect)
        search.err = child.stderr
        lines = (line.split("\t") for line in child.stdout.splitlines())
        return {Path(path).name: float(cosine) for cosine, path in lines}

    return search


def test_it_prints_pythons_best_ten_however_the_photos_are_turned(example, index, cli, tmp_path):
    (folder := tmp_path / "photos" / "deeper").mkdir(parents=True)
    for turn in range(1, 9):
        (exif := Image.Exif())[274], exif.endian = turn, "<>"[turn % 2]
        picture(turn, (100 * turn, 80 * turn)).save(folder / f"{turn}.JPG", exif=exif)
    for seed, mode in enumerate(("L", "CMYK", "RGB")):
        picture(10 + seed).convert(mode).save(folder / f"{mode}.jpeg", progressive=seed == 2)
    picture(20).save(folder / ".hidden.jpg")
    found = example(folder.parent)
    # Python would resize in the file's own colours, and round otherwise. It reads PNG by content.
    Image.open(folder / "CMYK.jpeg").convert("RGB").save(folder / "CMYK.jpeg", "PNG")
    index(folder)
    hits = cli.json("search", "a cat")["hits"]
    expected = {Path(hit["path"]).name: hit["cosine"] for hit in hits}
    assert list(found) == list(expected) and len(found) == 10
    assert found == pytest.approx(expected, abs=2e-3)


def test_it_follows_the_folder_and_skips_what_is_broken(example, photos):
    assert len(example(photos)) == 4 and "to index: 4" in example.err
    assert len(example(f"{photos}/")) == 4 and example.err == ""
    (photos / "0.jpg").rename(photos / "tab\t\x1b[2J.jpg")
    whole = (photos / "1.jpg").read_bytes()
    for size in range(0, len(whole) - 9, 97):
        (photos / f"cut-{size}.jpg").write_bytes(whole[:size])
    (photos / "1.jpg").write_text("no photo")
    assert set(example(photos)) == {"2.jpg", "3.jpg", r"tab\x09\x1b[2J.jpg"}
    assert example.err.count("Skipped") == len(list(photos.iterdir())) - 3
    for words, said in (([photos / "none"], "none"), ([photos, "?"], "no words")):
        assert example(*words, expect=2) == {} and said in example.err


def test_it_opens_no_socket(example, build, photos, tmp_path):
    compiler = "aarch64-linux-gnu-gcc" if build.variant == "aarch64" else "cc"
    run([compiler, "-shared", "-fPIC", ROOT / "tests/no_sockets.c", "-o", tmp_path / "guard.so"])
    env = {"ORT_DISABLE_TELEMETRY": "0", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    guard = {"LD_PRELOAD": str(tmp_path / "guard.so")}
    if build.variant == "aarch64":
        guard = {"QEMU_SET_ENV": f"LD_PRELOAD={tmp_path / 'guard.so'}"}
    assert len(example(photos, **env, **guard)) == 4 and "SOCKET" not in example.err
