import json
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from cookbook.lab.notebooks import Notebook, assign_parameters

from helpers import run


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*sources):
        defaults = 'top_k = 5\nversion = "v"\nshare = 0.5\nloud = False\nsizes = [1]'
        cells = [new_code_cell(defaults, metadata={"tags": ["parameters"]})]
        cells += [new_code_cell(source, metadata={"tags": ["summary"]}) for source in sources]
        nbformat.write(new_notebook(cells=cells), tmp_path / "mine.ipynb")
        return tmp_path / "mine.ipynb"

    return write


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("version", "00123456", "00123456"),
        ("version", "12e45678", "12e45678"),
        ("top_k", "7", 7),
        ("share", "1", 1.0),
        ("loud", "False", False),
        ("sizes", "[2, 3]", [2, 3]),
    ],
)
def test_a_value_takes_its_defaults_type(notebook, name, text, value):
    (assigned,) = assign_parameters([Notebook.read(notebook())], [(name, text)], small=False)
    assert assigned == {name: value} and type(assigned[name]) is type(value)


def test_mistakes_are_refused_before_a_kernel_starts(cli, notebook, tmp_path):
    path = notebook()
    assert "Did you mean 'top_k'" in cli.refuses("run", path, "-p", "topk", 5)
    assert "a value like 5" in cli.refuses("run", path, "-p", "top_k", "five")
    assert "Did you mean '05_search'" in cli.refuses("run", "05_serch")
    assert "would overwrite" in cli.refuses("run", path, "--out", tmp_path)
    assert not (tmp_path / "out").exists()


def test_text_arrives_as_typed_in_this_python(cli, notebook, tmp_path, monkeypatch):
    other = tmp_path / "jupyter" / "kernels" / "python3"
    other.mkdir(parents=True)
    (other / "kernel.json").write_text(json.dumps({"argv": ["false"], "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    text = 'Jo\'s "cat" {x} \\n $HOME 海 🐕'
    assert text in cli("run", notebook("print(version)"), "-p", "version", text).splitlines()
    assert (tmp_path / "out" / "mine.ipynb").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import sys; sys.exit(0)", "exit"),
        ("assert top_k == 6", "AssertionError"),
        ("import os; os._exit(0)", "died"),
    ],
)
def test_a_notebook_that_does_not_finish_fails(cli, notebook, source, message):
    assert cli("run", notebook(source, "print('end')"), expect=1) == ""
    assert message in cli.err


def test_a_mistyped_photo_folder_is_bad_input(cli, photos, tmp_path):
    message = cli.refuses(
        "run", "search", "-p", "photos", tmp_path / "fotos", "--out", tmp_path / "out"
    )
    assert "Did you mean 'photos'" in message


def test_what_native_code_prints_stays_out_of_the_json(notebook):
    path = notebook("import os; os.system('echo from a library')")
    child = run([sys.executable, "-m", "cookbook", "run", path, "--json"])
    assert len(json.loads(child.stdout)["notebooks"]) == 1
