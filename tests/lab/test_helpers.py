import json

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from cookbook import InputError, lab

from helpers import write_photos


def test_inputs_are_written_anew_by_their_kind(tmp_path):
    photos = write_photos(tmp_path / "photos", 2)
    lab.write_inputs(tmp_path, "c", {"old.json": 1, "linked": tmp_path / "photos"})
    lab.write_inputs(tmp_path, "c", {"a.npy": np.eye(2), "b.json": ["x"], "some": photos})
    inputs = tmp_path / "c" / "inputs"
    assert sorted(path.name for path in inputs.iterdir()) == ["a.npy", "b.json", "some"]
    assert json.loads((inputs / "b.json").read_text()) == ["x"]
    copies = sorted((inputs / "some").iterdir())
    assert [copy.read_bytes() for copy in copies] == [photo.read_bytes() for photo in photos]


def test_a_command_returns_its_verdict_and_raises_its_error(tmp_path):
    assert "reindex" in lab.command("diff", "photo-search", "photo-search-fast")["effects"]
    with pytest.raises(InputError, match="nowhere"):
        lab.command("diff", "photo-search", tmp_path / "nowhere")


def test_a_control_follows_its_slider_and_shows_text_as_text(monkeypatch):
    import ipywidgets

    InteractiveShell.instance()
    sliders, make = [], ipywidgets.SelectionSlider
    monkeypatch.setattr(
        ipywidgets, "SelectionSlider", lambda **given: sliders.append(make(**given)) or sliders[-1]
    )
    asked = []
    with capture_output() as shown:
        lab.control(lambda n=2: asked.append(n) or f"<b>{n}", n=[1, 2, 3, 4, 5])
    sliders[0].value = 5
    InteractiveShell.clear_instance()
    assert asked == [2, 5] and "&lt;b&gt;2" in shown.outputs[0].data["text/html"]


def test_a_paired_difference_is_tighter_than_its_shares():
    old = np.arange(200) % 2 == 0
    new = old | (np.arange(200) % 20 == 1)
    change, before = lab.difference(new, old), lab.share(old)
    assert (change.value, before.value) == (5, 50) and change.low > 0
    assert change.high - change.low < (before.high - before.low) / 2
    grouped = lab.share(old, groups=np.arange(200) % 10)  # each group is all right or all wrong
    assert grouped.high - grouped.low > 3 * (before.high - before.low)


def test_a_changed_snapshot_is_built_and_a_misspelt_setting_refused(tiny_bundle):
    changed = lab.cached_bundle(tiny_bundle, changes={"ranking.candidates": 7})
    assert lab.snapshot_of(changed)["ranking"]["candidates"] == 7
    with pytest.raises(InputError, match=r"ranking\.candidats"):
        lab.cached_bundle(tiny_bundle, changes={"ranking.candidats": 7})
