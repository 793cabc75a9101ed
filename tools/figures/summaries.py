"""The README's headlines, and the page of advice."""

from typing import Any

from cookbook.lab.notebooks import find_notebooks
from tools.figures.pages import block, estimate, table

_CHAPTERS = {notebook.name[:2]: notebook.name for notebook in find_notebooks([])}
_ADVISED = ("01", "02", "03", "04", "05", "07", "10", "11", "12", "13", "14", "15", "17", "18")


@block("recall", "tower", "index", "query", "search", "gallery", shows_commands=False)
def headlines(*runs: Any) -> str:
    (recall,), tower, (index, _), (query, _), search, gallery = runs
    flat = [row for row in search if row["peer"] == "faiss flat"][-1]
    million = gallery[-3]
    rows = {
        "Recall@1 and @10, 3,500 captions among 700 photos": (
            "{ours_recall_1:.1f} and {ours_recall_10:.1f}, where transformers in float32 gets "
            "{peer_recall_1:.1f} and {peer_recall_10:.1f}".format(**recall)
        ),
        "The image tower": f"{tower[0]['speedup']:.1f}x ONNX Runtime in float32",
        "Indexing 12-megapixel JPEGs": (
            "{speedup:.1f}x a plain transformers loop, in {ours_peak_mb:.0f} MB".format(**index)
        ),
        "A whole search over 12,000 photos": (
            f"{query['ours_ms'] / 1e3:.2f} s, {query['speedup']:.1f}x a transformers script"
        ),
        "Exact top 100 of 120,000 vectors": f"{flat['speedup']:.1f}x faiss's flat index",
        "Top 10 of 1,000,000 made-up vectors": (
            "{speedup:.0f}x our exact scan, at a recall of {ours_recall:.2f}".format(**million)
        ),
    }
    return table("Measure|Result", rows.items())


@block(*_ADVISED, shows_commands=False)
def advice(*runs: Any) -> str:
    export, micro, ncnn, int8, search, drift, tracks, large, video, split, cnn, *later = runs
    merging, faces, app = later
    mistakes = {name: row["cosine_min"] for name, row in export["mistakes"].items()}
    lost = {name: row["1 - cosine"] for name, row in int8["lesson"].items()}
    top_1 = {name: row["score"]["value"] for name, row in cnn["stock"].items()}
    smaller = merging["smaller input"]["73%"]["1 - cosine"]
    merged = merging["bundles"]["float32, with these merges"]["1 - cosine"]
    hnsw = large["hnsw_default_recall"]
    idf1 = {name: row["together"]["IDF1"] for name, row in tracks["still"].items()}
    resized = ncnn["mistakes"]["ncnn's resize"]["same class, %"]
    matching, unchecked = (split["mismatch"][n]["value"] for n in ("as trained", "not normalised"))
    rows = [
        (
            "01",
            "Use ImageNet's crop and mean",
            f"SigLIP's vectors fall to a cosine of {mistakes['ImageNet preprocessing']:.2f}",
            "Take the preprocessing from the checkpoint",
        ),
        (
            "01",
            "Skip the padding, for speed",
            f"SigLIP's sentences fall to a cosine of {mistakes['no padding']:.2f}",
            "Pad as in training",
        ),
        (
            "01",
            "Pass `opset_version=12`",
            "torch writes another opset, and returns normally",
            "Read the result back",
        ),
        (
            "02",
            "Compute HardSwish on the raw int8 values",
            f"Wrong for {micro['wrong_of_256']['tutorial']} of 256 inputs",
            "Use a table of the 256 answers",
        ),
        (
            "02",
            "A faster operator makes a faster model",
            "[Only by its share of the time](benchmarks.md#hardswish)",
            "Profile first",
        ),
        (
            "03",
            "Let ncnn resize the picture",
            f"MobileNetV3-Small keeps torch's class on {resized}% of the photos",
            "Resize as in training",
        ),
        (
            "04",
            "Make every operator int8",
            f"SigLIP's text tower falls to a mean cosine of {1 - lost['stock static']:.2f}",
            "Give a transformer a scale for each token, and scan its layers",
        ),
        (
            "05",
            "Store the vectors as int8",
            f"It finds {search['share_of_exact_top_k']['int8 only']:.1%} of the best 100",
            "Rule out in int8, and rank in float",
        ),
        (
            "06",
            "Rerank by a weighted sum over the top 100",
            "[Freshness drowns the content, and the cut drops the right day]"
            "(benchmarks.md#reranking)",
            "Weigh logits, and draw candidates from each group",
        ),
        (
            "07",
            "The model's name is version enough",
            "Under one name, a wrong mean moves Recall@1 by "
            f"{estimate(drift['change_at_1']['a wrong mean'])} points",
            "Hash all that shapes a vector",
        ),
        (
            "08",
            "A converter that exits with 0 has worked",
            "ncnn runs a 5-D permute, and answers wrongly",
            "Compare with torch on real inputs",
        ),
        (
            "09",
            "Keep the threshold when the model changes",
            "[Its error rates do not carry over](benchmarks.md#thresholds)",
            "Store it with the feature version",
        ),
        (
            "10",
            "Match each box to the last frame's",
            f"IDF1 is {idf1['last frame only']} on made-up scenes, against {idf1['with motion']}",
            "Predict the motion, and let tracks wait",
        ),
        (
            "11",
            "Use HNSW at its defaults",
            f"It finds {hnsw['photos']}% of a photo's neighbours, and {hnsw['sentences']}% of a "
            "sentence's",
            "Tune on real queries, and scan while that is fast enough",
        ),
        (
            "12",
            "Mobile runtimes take no 5-D tensors",
            f"Conv3D runs on {len(video['works']['Conv3D'])} of 4, and a 5-D shift in time on "
            f"{len(video['works']['5-D reshape, shift in time'])}",
            "Probe your runtime",
        ),
        (
            "12",
            "Average the frames' features",
            "[It cannot tell a clip from its reverse](benchmarks.md#video)",
            "Slice time into channels, or learn the fusion",
        ),
        (
            "13",
            "Compress the features that you send",
            "[LZ4 gains only from zeros](benchmarks.md#the-split)",
            "Send int8",
        ),
        (
            "13",
            "Check their shape and type",
            f"Unnormalised ones pass, and accuracy goes from {matching}% to {unchecked}%",
            "Send the version and the normalisation too",
        ),
        (
            "14",
            "Call `quantize_static` as it comes",
            f"MobileNetV3-Large's top-1 is {top_1['the defaults']:.0f}%, against "
            f"{top_1['float32']:.0f}% in float32",
            "Even out the channels first",
        ),
        (
            "14",
            "int8 is faster",
            "[Seldom for MobileNetV3, on this CPU](benchmarks.md#int8-on-each-runtime)",
            "Time it on the device",
        ),
        (
            "15",
            "Shrink the input",
            f"At 192 pixels the mean cosine is {1 - smaller:.2f}, and with merged tokens "
            f"{1 - merged:.2f}",
            "Merge tokens",
        ),
        (
            "17",
            "Crop the detector's box",
            "On tilted faces the equal error rate is {cropped}%, and aligned {aligned}%".format(
                **faces["equal_error_rate"]
            ),
            "Align by the landmarks",
        ),
        (
            "18",
            "Use the platform's own tokenizer, resize and decoder",
            f"Zeros for padding give a mean cosine of {app['mistakes']['padded with zeros']:.2f}, "
            f"and a photo on its side {app['mistakes']['rotation ignored']:.2f}",
            "Hold a port to the bundle's probes",
        ),
    ]
    lines = ([*cells, f"[{at}](../notebooks/{_CHAPTERS[at]}.ipynb)"] for at, *cells in rows)
    return table("The advice|What was measured|Instead|Chapter", lines)
