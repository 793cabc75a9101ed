import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cookbook.core.errors import InputError
from cookbook.inputs.captions import read_captions
from cookbook.inputs.table import read_table

CLEAN = 'file,caption\nphotos/0.jpg,"a café, at night"\nphotos/1.jpg,a dog\nphotos/0.jpg,lamps\n'


@pytest.fixture
def read(photos):
    def read_bytes(data):
        (photos.parent / "captions.csv").write_bytes(data)
        return read_captions(photos.parent / "captions.csv")

    return read_bytes


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        ("sep=;\n" + CLEAN.replace("e,c", "e;c").replace("jpg,", "jpg;")).encode(),
        CLEAN.replace("e,c", "e\tc").replace("jpg,", "jpg\t").encode(),
        ("My captions, 2024\n\n" + CLEAN.replace("file,caption", " File , CAPTION")).encode(),
        (CLEAN.replace("\n", ",,\n") + ",,\n\n").encode(),
        CLEAN.replace("/", "\\").encode(),
        CLEAN.replace("photos/0.jpg,lamps", "./photos/../photos/0.jpg, lamps").encode(),
    ],
)
def test_files_as_people_save_them(read, photos, data):
    captioned = read(data)
    assert captioned.photos == [photos / "0.jpg", photos / "1.jpg"]
    assert captioned.captions == ["a café, at night", "a dog", "lamps"]
    assert captioned.answers == [0, 1, 0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no header row"),
        (b"file,caption\n", "no rows"),
        (b"file,caption,caption\n", "two columns"),
        (b"file,caption\nphotos/9.jpg,a dog\n", "line 2: there is no photo"),
        (b"file,caption\nphotos/0.jpg,\n", "line 2: no caption"),
        (b"file,caption\nphotos/0.jpg,a dog, running\n", "line 2: 3 cells"),
        (b'file,caption\nphotos/0.jpg,"a dog\nphotos/1.jpg,a cat\n', "line 2.*Close the quote"),
        ("file,caption\nphotos/0.jpg,湖畔边的人\n".encode("gbk"), "Save it as UTF-8"),
    ],
)
def test_what_cannot_be_read_safely_is_named(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


cells = st.text('ab,;"\t\n =中', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells)), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_reads_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=delimiter).writerows([("two", "one"), *rows])
    read_back = [[cell.split() for cell in row.cells] for row in read_table(path, ("one", "two"))]
    assert read_back == [[one.split(), two.split()] for two, one in rows]
