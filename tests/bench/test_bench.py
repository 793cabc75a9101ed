"""That the benchmarks run and compare like with like. No time is asserted."""


def test_both_benchmarks_report_every_peer(cli, tiny_int8_bundle):
    report = cli.json("bench", "--small", "--bundle", tiny_int8_bundle.folder)
    rows = {row["peer"]: row for row in report["rows"]}
    assert report["machine"]
    assert list(rows) == [
        *("transformers, plain loop", "transformers, tuned"),
        *("faiss flat", "numpy", "faiss SQ8", "numkong int8"),
        *("ours, allowed all cores", "reading the int8 codes once"),
    ]
    assert all({"case", "ours_ms", "peer_ms", "speedup"} <= set(row) for row in rows.values())

    index = rows["transformers, plain loop"]
    assert index["ours_embedded"] == 2 and index["ours_cosine_min"] > 0.99
    assert min(rows["faiss flat"]["ours_recall"], rows["faiss flat"]["peer_recall"]) > 0.99
    assert min(rows[peer]["peer_recall"] for peer in ("faiss SQ8", "numkong int8")) > 0.8
