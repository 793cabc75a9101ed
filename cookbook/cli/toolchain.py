"""The verbs that make, check and time bundles."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cookbook
from cookbook.backends import export_targets
from cookbook.cli.options import (
    Call,
    Parser,
    Verbs,
    add_path,
    add_picture,
    add_record,
    amount,
    between,
    job,
    number,
    positive,
    user_path,
    whole_number,
)
from cookbook.core.display import PlainReport, Report, Table
from cookbook.core.errors import CheckError, InputError, check_choice, needs_extra

VERBS = Verbs()
_points = number("a number, 0 or more", lambda value: value >= 0)


@VERBS.add("Build a snapshot into a bundle, the folder that a device runs.")
def build(parser: Parser) -> Call:
    add = parser.add_argument
    add("snapshot", metavar="SNAPSHOT", help="a file, a bundle, or a name such as photo-search")
    add("--out", type=user_path, required=True, metavar="BUNDLE")
    add("--embedder", metavar="BUNDLE", help="for faces: another network for an aligned face")

    def call(**keywords: Any) -> Report:
        summary = cookbook.build(**keywords).as_json()
        return PlainReport(summary, [Table(list(summary.items()))])

    return call


@VERBS.add("Convert a PyTorch model for a runtime, and check the result against torch.")
def export(parser: Parser) -> Call:
    add = parser.add_argument
    forms = "a hub id, a folder, timm:NAME, torchvision:NAME, file.py:function, or a model's file"
    add("model", metavar="MODEL", help=forms)
    add("--to", required=True, choices=export_targets())
    add("--out", type=user_path, required=True, metavar="BUNDLE")
    add("--labels", type=user_path, metavar="FILE", help="class names, one a line or a folder each")
    add("--weights", type=user_path, metavar="FILE", help="a state dict or safetensors to load")
    add("--length", type=positive, metavar="N", help="a text model's tokens (default: 64)")
    add("--task", choices=("classification", "embedding"), help="where the model does not say")
    add("--photos", type=user_path, metavar="DIR", help="check on some of these")
    add("--random-weights", action="store_true", help="seeded ones, to try an architecture")
    add = parser.add_argument_group("the graph").add_argument
    add("--precision", default="float32", choices=("float32", "float16", "bfloat16"))
    add("--backend", default="cpu", choices=("cpu", "vulkan"))
    add("--threads", type=positive, default=1, metavar="N", help="for ncnn's INI")
    add("--opset", type=positive, metavar="N", help="of the ONNX graph on the way")
    add("--via", choices=("torch", "onnx"), help="the way to ncnn (default: try both)")
    add("--dynamic", action="store_true", help="leave ONNX's shapes free")
    rewrites = ("approximate-gelu", "fold-batchnorm", "fuse-layernorm")
    add("--rewrite", action="append", default=[], choices=rewrites)
    add_picture(parser)
    return lambda **keywords: cookbook.export(**keywords).report


@VERBS.add("Make a float32 bundle int8, keeping in float what an accuracy budget needs.")
def quantize(parser: Parser) -> Call:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help="from export, or photo search's snapshot")
    add_path(
        parser, "--calibration", "DIR", "photos, .npz inputs, or a file of sentences", required=True
    )
    add("--out", type=user_path, required=True, metavar="BUNDLE")
    budget = parser.add_argument_group("the budget")
    add = budget.add_argument
    add("--max-drop", type=_points, metavar="POINTS", help="of the metric")
    add("--metric", metavar="NAME", help="recall, top-1, agreement, boxes, cosine, or a function")
    answers = budget.add_mutually_exclusive_group()
    answers.add_argument("--captions", type=user_path, metavar="CSV", help="file,caption")
    answers.add_argument("--labels", type=user_path, metavar="CSV", help="file,label")
    add("--keep-float", action="append", default=[], metavar="PATTERN", help="such as 'head.*'")
    most = "of the weights at most (default: all but one layer)"
    add("--max-float", type=_points, default=100, metavar="PERCENT", help=most)
    add("--samples", type=positive, default=500, metavar="N", help="held out (default: up to 500)")
    add("--plot", type=user_path, metavar="PNG", help="of the scan (default: beside the bundle)")
    add = parser.add_argument_group("the scheme (default: what suits the model)").add_argument
    add("--activations", choices=("static", "dynamic"))
    add("--method", choices=("auto", "minmax", "percentile", "kl"), help="for static ranges")
    add("--weight-bits", type=int, choices=(4, 7, 8))
    add("--per-tensor", action="store_true", help="one scale for a layer's weights")
    add("--symmetric", action="store_true", help="centre static ranges on zero")
    add("--no-repair", dest="repair", action="store_false", help="leave a CNN's channels uneven")

    def call(out: Path, plot: Path | None, **keywords: Any) -> Iterator[Report]:
        if not plot and keywords["max_drop"] is not None and find_spec("matplotlib"):
            plot = Path(f"{out.resolve()}.sensitivity.png")
        try:
            yield cookbook.quantize(out=out, plot=plot, **keywords).report
        except CheckError as error:
            if best := getattr(error, "report", None):  # of a budget that was missed
                yield best
            raise

    return call


@VERBS.add("Teach an image tower with fewer tokens the full one's answers, on unlabelled photos.")
def distill(parser: Parser) -> Call:
    add, whole = parser.add_argument, whole_number(0)
    add("snapshot", metavar="SNAPSHOT", help="of photo search with SigLIP")
    add_path(parser, "--photos", "DIR", "varied ones; they need no labels", required=True)
    add_path(parser, "--out", "DIR", "for the correction and its snapshot", required=True)
    each = "the tokens that each block removes (default: the snapshot's)"
    add("--merges", type=lambda text: [*map(whole, text.split(","))], metavar="N,N,...", help=each)
    add("--size", type=positive, metavar="N", help="of the input (default: the snapshot's)")
    add("--views", type=positive, default=1600, metavar="N", help="crops (default: %(default)s)")
    add("--epochs", type=positive, default=2, metavar="N", help="default: %(default)s")
    add("--seed", type=whole, default=0, metavar="N", help="default: %(default)s")
    return lambda **keywords: cookbook.distill(**keywords)


@VERBS.add("Answer for photos or sentences: their classes, their embeddings, or their boxes.")
def predict(parser: Parser) -> Call:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE")
    add("inputs", nargs="+", metavar="INPUT", help="photos, or for a text model sentences")
    add("-k", type=positive, default=5, metavar="N", help="classes (default: %(default)s)")
    least = "of a detector's objects (default: %(default)s)"
    add("--min-score", type=between(0, 1), default=0.5, metavar="X", help=least)

    def call(bundle: str, inputs: list[str], **keywords: Any) -> Report:
        opened = cookbook.load(bundle)
        answers = [(given, opened.predict(given, **keywords)) for given in inputs]
        found = [{"input": given, **answer.as_json()} for given, answer in answers]
        blocks = [block for given, answer in answers for block in (given, *answer.blocks(), "")]
        return PlainReport({"predictions": found}, blocks[:-1])

    return call


@VERBS.add("Make a model full int8 for TFLite Micro, say whether it fits, and write it as C.")
def micro(parser: Parser) -> Call:
    add = parser.add_argument
    add("model", metavar="MODEL", help="as for export, or a .tflite file")
    add("--out", type=user_path, metavar="DIR", help="for the files to copy")
    add("--ram", type=amount, metavar="KB", help="the budget for the arena")
    add("--flash", type=amount, metavar="KB", help="the budget for the model")
    inputs = "photos, or arrays for each input (default: the demo photos)"
    add("--calibration", type=user_path, metavar="DIR|NPZ", help=inputs)
    add("--channels-last", action="store_true", help="take pictures as NHWC, as cameras give them")
    add(
        "--builtin-hardswish",
        action="store_true",
        help="keep it, so that stock LiteRT runs the file",
    )
    add("--no-repair", dest="repair", action="store_false", help="as for quantize")
    add("--random-weights", action="store_true", help="as for export")
    add_picture(parser)
    return job("toolchain.micro", "fit_micro")


@VERBS.add("Run two bundles on the same inputs, and say whether and where they differ.")
def compare(parser: Parser) -> Call:
    add = parser.add_argument
    add("old", metavar="A", help="the bundle that is taken to be right")
    add("new", metavar="B")
    add("--layers", action="store_true", help="find the first layer that drifts")
    add("--photos", type=user_path, metavar="DIR", help="also on 16 of these")
    add("--cosine", type=float, metavar="X", help="the least that passes")
    add("--error", type=float, metavar="X", help="the most, as a share of the largest output value")
    return lambda **keywords: cookbook.compare(**keywords)


@VERBS.add("List a bundle's costliest operators and what NPUs dislike, and try the rewrites.")
def audit(parser: Parser) -> Call:
    parser.add_argument("bundle", metavar="BUNDLE")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    return lambda **keywords: cookbook.audit(**keywords)


@VERBS.add("Measure photo search's recall on captions, or a classifier's top-1 on labels.")
def evaluate(parser: Parser) -> Call:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help="a bundle's folder, or a snapshot")
    columns = "columns file and caption, with files relative to the CSV"
    add("--captions", type=user_path, metavar="CSV", help=columns)
    classes = "a folder for each class, or columns file or text, and label"
    add("--labels", type=user_path, metavar="CSV|DIR", help=classes)
    add("--at-least", type=_points, metavar="PERCENT", help="exit with 1 below this")
    add("--reference", action="store_true", help="also run transformers in float32, and compare")
    add_record(parser)
    return lambda **keywords: cookbook.evaluate(**keywords)


@VERBS.add("Say what differs between two snapshots, and what each difference costs.")
def diff(parser: Parser) -> Call:
    add = parser.add_argument
    add("old", metavar="A", help="a file, a bundle, a library, a shipped name, or git's REV:path")
    add("new", metavar="B", help="the same")
    add("--markdown", action="store_true", help="print it for a pull request")

    def call(old: str, new: str, markdown: bool, as_json: bool) -> Report:
        from cookbook.bundle.diff import diff_markdown

        if as_json and markdown:
            raise InputError("Two formats were asked for.", "Choose one of --json and --markdown.")
        found = cookbook.diff(old, new)
        return PlainReport({}, list(diff_markdown(found)), not found.ok) if markdown else found

    return call


@VERBS.add("Embed a sample of photos with two bundles, and measure how far their vectors differ.")
def drift(parser: Parser) -> Call:
    add = parser.add_argument
    add("old", metavar="A", help="a bundle, a library, or a snapshot to build")
    add("new", metavar="B", help="the same")
    add("--photos", type=user_path, required=True, metavar="DIR")
    add("--sample", type=positive, default=500, metavar="N", help="photos (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    add_record(parser)
    return lambda **keywords: cookbook.drift(**keywords)


@VERBS.add("Print the JSON Schema of a snapshot.")
def schema(parser: Parser) -> Call:
    def call() -> Report:
        from cookbook.bundle.snapshot_file import snapshot_schema

        found = snapshot_schema()
        return PlainReport(found, json.dumps(found, indent=2, sort_keys=True).splitlines())

    return call


@VERBS.add("Execute notebooks through papermill.")
def run(parser: Parser) -> Call:
    add = parser.add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="a name or a file (default: all)")
    pair: dict[str, Any] = {"nargs": 2, "metavar": ("NAME", "VALUE"), "dest": "parameters"}
    add("-p", action="append", default=[], help="set a parameter wherever it exists", **pair)
    results = "for executed notebooks and their snapshots (default: out)"
    add("--out", type=user_path, default=Path("out"), metavar="DIR", help=results)
    add("--small", action="store_true", help="use each notebook's quick sizes")
    add("--check", action="store_true", help="compare each snapshot with the committed one")
    add("--update", action="store_true", help="replace the committed snapshots")
    where = "where those are (default: snapshots/results of the notebook's project)"
    add("--expected", type=user_path, metavar="DIR", help=where)
    add_path(parser, "--junit", "FILE", "the check's report (default: OUT/junit.xml)")
    return needs_extra("notebooks", "Running notebooks")(job("lab.checking", "run_notebooks"))


@VERBS.add("Time indexing, search, the runtimes and our kernels beside their peers, in one run.")
def bench(parser: Parser) -> Call:
    add = parser.add_argument
    names = "index, tower, query, search, runtimes, hardswish, recall, library, gallery, distances"
    names += ", quantizers, heic, collection, faces, people, serve, app"
    add("name", nargs="?", metavar="NAME", help=f"{names} (default: the first six)")
    models = "for runtimes: bundles, or models to export (default: MobileNetV3-Small)"
    add("models", nargs="*", metavar="MODEL", help=models)
    add("--random-weights", action="store_true", help="as for export")
    add("--max-mb", type=amount, metavar="MB", help="a budget for peak memory")
    add("--max-ms", type=amount, metavar="MS", help="a budget for p95 latency")
    add("--bundle", default="photo-search", help="default: %(default)s")
    photos = "a folder to use, where the manual says so (default: from the demo photos)"
    add("--photos", type=user_path, metavar="DIR", help=photos)
    captions = "for recall, gallery and faces: the photos and the queries (default: the demo's)"
    add("--captions", type=user_path, metavar="CSV", help=captions)
    add("--skip", type=positive, metavar="N", help="for recall: leave out the first N photos")
    add("--small", action="store_true", help="check that it runs; the figures mean little")
    add("--threads", type=positive, metavar="N", help="cores to use (default: all)")

    def call(name: str | None, models: list[str], **keywords: Any) -> Report:
        if name:
            check_choice("benchmark", name, names.split(", "))
        return cookbook.benchmark(*([name] if name else []), *models, **keywords)

    return call
