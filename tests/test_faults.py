"""Odd input that once gave a traceback, a garbled text or a slow answer."""

import json
from xml.etree import ElementTree

import nbformat
import pytest

import cookbook
from cookbook.bundle.diff import _names
from cookbook.bundle.snapshot_file import snapshot_text
from cookbook.inputs.table import read_table
from cookbook.lab.checking import Verdict, write_junit
from cookbook.resolve import find_snapshot
from cookbook.toolchain.models.clip import FAMILY
from cookbook.tracking.mot import read_boxes


@pytest.mark.parametrize("name", ["海a".encode("gbk"), b"caf\xe9"])
def test_another_encoding_is_refused_by_name_and_a_csv_gets_a_warning(tmp_path, capsys, name):
    text = snapshot_text(find_snapshot("photo-search-fp32")).encode()
    (file := tmp_path / "tokenizer.json").write_bytes(text.replace(b"photo-search-fp32", name))
    for read in (find_snapshot, FAMILY.vocabulary):
        with pytest.raises(cookbook.InputError, match=r"tokenizer.json is not text.*UTF-8"):
            read(file)
    (table := tmp_path / "a.csv").write_bytes(b"file\n" + name)
    assert read_table(table, ("file",)) and "Windows-1252" in capsys.readouterr().err


def test_a_diff_of_huge_numbers(cli, tmp_path):
    fields = json.loads(snapshot_text(find_snapshot("photo-search-fp32")))
    for name, sign in (("a", 1), ("b", -1)):
        results = {"float": sign * 1e308, "whole": sign * 10**400}
        (tmp_path / name).write_text(json.dumps(fields | {"results": results}))
    for flags in ([], ["--json"], ["--markdown"]):
        assert "1e+308" in cli("diff", tmp_path / "a", tmp_path / "b", *flags, expect=1)


def test_a_diff_compares_each_layer_about_once():
    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(1)
            return str(self) == str(other)

    compared, names = [], [Name(n) for n in range(1000)]
    assert _names(names, [Name(n) for n in range(1, 1001)]).endswith("with 0")
    assert len(compared) < 2 * len(names)


def test_junit_stays_well_formed(tmp_path):
    write_junit([Verdict("a", tmp_path, problems=["\uffff\x00"])], tmp_path / "junit.xml")
    assert "uffff" in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text


def test_braces_in_a_notebooks_paths(cli, tmp_path):
    document = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")])
    nbformat.write(document, tmp_path / "{a}.ipynb")
    cli("run", tmp_path / "{a}.ipynb", "--out", tmp_path / "{b} }")
    assert (tmp_path / "{b} }" / "{a}.ipynb").is_file()


@pytest.mark.parametrize("head", ["", "frame,id,left,top,width,height,score,note\n"])
def test_an_ignored_last_column_may_be_empty(tmp_path, head):
    (file := tmp_path / "det.txt").write_text(f"{head}1,-1,1,2,3,4,0.9,\n2,-1,1,2,3,4,0.8,7\n")
    assert len(read_boxes(file).rows()) == 2
