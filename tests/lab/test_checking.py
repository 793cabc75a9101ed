import json
from xml.etree import ElementTree

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from cookbook.lab.checking import disagreements

from edits import DEFAULT, edited

COMMITTED = DEFAULT.changed(
    results={"recall": {"1": 70.0, "10": 96.0}, "photos": 200, "cosine": 0.5, "index_ms": 10.0},
    tolerances={"recall.*": 1, "recall.10": 0.25, "free": None},
)


@pytest.mark.parametrize(
    ("edits", "problem"),
    [
        ({"results.recall.1": 70.9, "results.cosine": 0.504}, None),
        ({"results.index_ms": 900.0, "results.seconds": 3, "results.free": 1}, None),
        ({"versions.a": "9", "name": "other"}, None),
        ({"results.recall.1": 68.9}, "results.recall.1 is 68.9; expected 70.0 ± 1"),
        ({"results.recall.1": 71.1}, "results.recall.1 is 71.1"),
        ({"results.recall.10": 95.5}, "± 0.25"),
        ({"results.recall.1": 50.0, "tolerances": {"recall.*": 99}}, "results.recall.1"),
        ({"results.cosine": 0.51}, "results.cosine"),
        ({"results.photos": 199}, "results.photos"),
        ({"results.photos": "many"}, "results.photos is many"),
        ({"results.recall": {"1": 70.0}}, "results.recall.10 is gone"),
        ({"results.more": 1}, "results.more is new"),
        ({"preprocessing.filter": "box"}, "feature_version is"),
        ({"ranking.weights.time": 1}, "ranking.weights.time"),
        ({"data.a": "1"}, "other data"),
        ({"seeds.a": 1}, "seeds.a"),
    ],
)
def test_what_a_check_lets_through(edits, problem):
    problems = disagreements(COMMITTED, edited(edits, COMMITTED))
    assert problem in problems[0] if problem else not problems


@pytest.mark.parametrize(
    ("old", "new", "tolerances", "passes"),
    [
        (2e-4, 3.9e-4, {}, True),
        (2e-4, 4.1e-4, {}, False),
        (2e-4, 0.01, {"*": 30}, False),
        (2e-4, 1e-5, {}, True),
        (0.0, 1e-6, {}, True),
        (0.0, 1e-4, {}, False),
        (2e-4, 0.5, {"text.*": None}, True),
    ],
)
def test_a_loss_of_cosine_is_held_to_a_ratio(old, new, tolerances, passes):
    before, after = (
        DEFAULT.changed(results={"text": {"1 - cosine": loss}}, tolerances=tolerances)
        for loss in (old, new)
    )
    assert (disagreements(before, after) == []) == passes


RECORDING = """
from cookbook import lab
assert recall > 0, "<b>\\x00"
lab.record("photo-search", out, NAME, results={"recall": recall}, data={}, tolerances={"*": 1})
"""


@pytest.fixture
def notebooks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notebooks").mkdir()
    for name, defaults in (("first", "recall = 70.0"), ("second", "other = 0")):
        parameters = new_code_cell(f'{defaults}\nout = "out"', metadata={"tags": ["parameters"]})
        source = f"NAME = {name!r}\nrecall = globals().get('recall', 50.0){RECORDING}"
        document = new_notebook(cells=[parameters, new_code_cell(source)])
        nbformat.write(document, tmp_path / "notebooks" / f"{name}.ipynb")
    return sorted((tmp_path / "notebooks").iterdir())


def failures(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): case.findtext("failure") for case in cases}


def test_update_then_check(cli, notebooks, tmp_path):
    committed, junit = tmp_path / "snapshots" / "results" / "first.json", tmp_path / "out/junit.xml"
    assert "--update" in cli("run", *notebooks, "--check", expect=1) and not committed.exists()
    cli("run", *notebooks, "--update")
    before = committed.read_bytes()

    assert cli.json("run", notebooks[0], "--check", "-p", "recall", 70.5)["ok"]
    assert failures(junit) == {"first": None}
    assert "cookbook diff" in cli("run", notebooks[0], "--check", "-p", "recall", 60, expect=1)
    assert "results.recall is 60.0" in failures(junit)["first"]

    report = cli("run", *notebooks, "--check", "-p", "recall", 0, "--json", expect=1)
    assert [bool(row["problems"]) for row in json.loads(report)["notebooks"]] == [True, False]
    assert "AssertionError: <b>" in failures(junit)["first"] and not failures(junit)["second"]
    assert committed.read_bytes() == before


def test_a_check_never_overwrites_what_it_checks(cli, notebooks, tmp_path):
    results = tmp_path / "snapshots" / "results"
    results.mkdir(parents=True)
    (tmp_path / "link").symlink_to(results)
    (results / "first.json").write_text('{"format": 99}')
    command = ["run", notebooks[0]]
    assert "--out is the folder" in cli.refuses(*command, "--check", "--out", tmp_path / "link")
    assert ".xml" in cli.refuses(*command, "--check", "--junit", results / "first.json")
    assert "--expected" in cli.refuses(*command, "--update", "-p", "recall", 1)
    assert "would be lost" in cli.refuses(*command, "--update")
    assert (results / "first.json").read_text() == '{"format": 99}'
