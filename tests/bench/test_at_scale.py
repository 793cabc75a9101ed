"""That the benchmarks of large libraries run. No time is asserted."""


def test_library(cli, tiny_bundle):
    growth, rescan = cli.json("bench", "library", "--small", "--bundle", tiny_bundle.folder)["rows"]
    assert growth["ours_private_mb"] > 0 and growth["peer_private_mb"] > 0
    assert rescan["ours_files_opened"] == 0


def test_gallery(cli, tiny_bundle):
    steady, *first = cli.json("bench", "gallery", "--small", "--bundle", tiny_bundle.folder)["rows"]
    assert steady["ours_recall"] >= 0.9 and steady["ours_build_private_mb"] > 0
    assert first and all(row["peer"] == "our exact scan" for row in first)


def test_collection(cli, tiny_bundle):
    rows = cli.json("bench", "collection", "--small", "--bundle", tiny_bundle.folder)["rows"]
    assert [row["peer"] for row in rows] == [*["a plain query"] * 2, "the same among 200"]


def test_heic(cli, tiny_bundle):
    whole, thumbnail, _ = cli.json("bench", "heic", "--small", "--bundle", tiny_bundle.folder)[
        "rows"
    ]
    assert whole["peer_cosine_min"] == 1 and thumbnail["peer_cosine_min"] > 0.9
