import argparse
from typing import Any

from cookbook.cli.options import positive
from cookbook.cli.output import say, say_json, say_table

HELP = "List a bundle's costliest operators and what NPUs dislike, and try the rewrites."
_NAMED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")


def run(arguments: argparse.Namespace) -> None:
    from cookbook.inspection.audit import audit_graph
    from cookbook.recipes.bundles import resolve_any_bundle
    from cookbook.runtimes.parts import parts_of

    graphs = {}
    for name, part in parts_of(resolve_any_bundle(arguments.bundle)).items():
        graph, threads = part.graph, arguments.threads
        report = {"runtime": graph.label, **audit_graph(graph, part.probes[0], threads).as_json()}
        report["rewrites"] = {}
        if graph.settings.runtime == "onnxruntime":
            from cookbook.inspection.rewrite_gains import measure_rewrites

            report["rewrites"] = measure_rewrites(graph, part.probes, threads)
        graphs[name] = report
    if arguments.json:
        say_json({"graphs": graphs})
        return
    for name, report in graphs.items():
        say(f"{name}, on {report['runtime']}")
        _costliest(report)
        _findings(report)
        say()


def _costliest(report: dict[str, Any]) -> None:
    rows = report["costliest"]
    if report["total_ms"]:
        cells = [(f"{r['ms']:.3f}", f"{r['share']:.1%}", r["operator"], r["name"]) for r in rows]
        say_table([("ms", "share", "operator", "layer"), *cells])
    else:
        say("This runtime gives no times for operators. These write the most values:")
        say_table([(f"{row['values']:,}", row["operator"], row["name"]) for row in rows])
    say()


def _findings(report: dict[str, Any]) -> None:
    def listed(items: list[str]) -> str:
        more = f" and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
        return ", ".join(items[:_NAMED]) + more or "none"

    def shapes(key: str) -> str:
        return listed([f"{n} {shape}".replace("None", "any") for n, shape in report[key].items()])

    rows = [
        ("Dynamic shapes", shapes("dynamic_shapes")),
        ("Above four dimensions", shapes("above_four_dimensions")),
        ("Decomposed LayerNorm", listed(report["decomposed"]["layernorm"])),
        ("Decomposed GELU", listed(report["decomposed"]["gelu"])),
    ]
    for name, gain in report["rewrites"].items():
        said = "nothing to rewrite"
        if gain["places"]:
            low, high = gain["speedup_range"]
            said = (
                f"{gain['places']} places, {gain['nodes'][0]} to {gain['nodes'][1]} nodes, "
                f"{gain['speedup']}x the speed [{low}, {high}], cosine {gain['cosine_min']}"
            )
        rows.append((f"--rewrite {name}", said))
    if not report["rewrites"]:
        rows.append(("Rewrites", "are measured on this model's ONNX bundle"))
    say_table(rows)
