"""The tables of what notebooks record."""

from typing import Any

from tools.figures.pages import block, estimate, table

BaseSnapshot = dict[str, Any]


@block("reranking")
def reranking(found: BaseSnapshot) -> str:
    recalls, changes = found["recall_at_1"], found["against_hard_filter"]
    ours = recalls["cookbook search"]
    lines = [
        [name.capitalize(), *(f"{cell['value']:.1f}" for cell in row.values())]
        for name, row in recalls.items()
        if row is not ours
    ]
    lines.append(["`cookbook search`", *map(estimate, ours.values())])
    paired = (estimate(change, digits=2) for change in changes.values())
    lines.append(["Its paired difference to the hard filter", *paired])
    return table("|" + "|".join(map(str.capitalize, changes)), lines) + (
        f"\n\nOf the {found['captions']:,} plain captions, {found['captions_misread']} had words "
        "read as a date, a place, a name, a filter or a negation. The signal of words changes "
        f"their Recall@1 by {estimate(found['words'], digits=2)} points."
    )


@block("14")
def int8(found: BaseSnapshot) -> str:
    steps = sorted(found["stock"].items(), key=lambda pair: -pair[1]["1 - cosine"])
    ours = sorted(found["repairs"].items(), key=lambda pair: -pair[1]["1 - cosine"])
    rows = [[name, estimate(row["score"]), row["1 - cosine"]] for name, row in steps]
    rows += [[f"`cookbook quantize`: {n}", estimate(r["top-1"]), r["1 - cosine"]] for n, r in ours]
    return table("ONNX Runtime's `quantize_static`, and then ours|Top-1, %|1 - cosine", rows)


@block("08")
def parity(found: BaseSnapshot) -> str:
    rows = found["parity"]
    lines = [[f"`{name}`", *(f"{cell:.6f}" for cell in rows[name].values())] for name in rows]
    return table("Worst cosine to torch|" + "|".join(next(iter(rows.values()))), lines)


@block("09")
def thresholds(found: BaseSnapshot) -> str:
    columns = [f"{rate}, % at the first's threshold" for rate in ("FAR", "FRR")]
    columns += ["the first's FAR, % at that", "its own FRR, % at that"]
    lines = [[f"`{name}`", *map(row.get, columns)] for name, row in found["carried"].items()]
    head = (
        "Features|False accepts|False rejects|False accepts of `faces` at this row's threshold|"
        "This row's false rejects at it"
    )
    eer = estimate(found["rates"]["eer"], digits=2)
    return f"{table(head, lines)}\n\nBy cosine, the equal error rate of `faces` on all 40 is {eer}."


@block("tracking")
def tracking(found: BaseSnapshot) -> str:
    def cell(scores: BaseSnapshot | None) -> str:
        return f"{scores['MOTA']:.1f} / {scores['IDF1']:.1f}" if scores else ""

    still = found["still"]
    lines = [[n, *map(cell, still[n].values()), cell(found["moving"].get(n))] for n in still]
    return table(f"|{'|'.join(still['SORT'])}|together, moving", lines)


@block("clips")
def clips(found: BaseSnapshot) -> str:
    rows = sorted(found["folds"].items(), key=lambda pair: pair[1]["accuracy, %"]["value"])
    lines = [[name.capitalize(), *map(estimate, row.values())] for name, row in rows]
    return table(f"{found['clips']} clips|Accuracy, %|Paired difference to one frame", lines)


@block("12")
def motion(found: BaseSnapshot) -> str:
    costs = ("window_ms", "step_ms", "size_mb", "peak_mb")
    lines = [
        [
            f"`{name}`",
            estimate(row, "accuracy"),
            f"{row['auc']:.3f}",
            *(row[c] for c in costs),
            f"{row['bytes_sent']:,}",
            f"{row['error_to_torch']:.0e}",
        ]
        for name, row in sorted(found["methods"].items())
    ]
    head = "|Accuracy, %|AUC|Window, ms|Frame, ms|File, MB|Memory, MB|Bytes sent|Error to torch"
    return table(head, lines)


@block("13")
def split(found: BaseSnapshot) -> str:
    sizes = [
        [dtype, f"{row['plain']:,}", f"{row['LZ4']:,}", estimate(found["accuracy"][dtype])]
        for dtype, row in found["bytes"].items()
    ]
    trips = sorted(found["latency"].items(), key=lambda pair: pair[1]["p50_ms"])
    times = [[name, *row.values()] for name, row in trips]
    return "\n\n".join(
        [
            table("A frame's values|Bytes|With LZ4|Accuracy, %", sizes),
            table("Added round trip|The backbone, ms|In all, median|95th percentile", times),
        ]
    )


@block("02")
def microcontroller(found: BaseSnapshot) -> str:
    lines = [[name, row["instructions an element"]] for name, row in found["arm"].items()]
    whole = found["speedup"]["the whole model"]
    columns = ("flash, KB", "arena, KB", "nodes of our operator")
    sizes = [[name.capitalize(), *map(row.get, columns)] for name, row in found["int8"].items()]
    return "\n\n".join(
        [
            table("Core and kernel|Instructions an element", lines),
            table("|Flash, KB|Arena, KB|Nodes of our operator", sizes),
            "With our operator, the unrepaired model runs {speed-up:.2f}x [{least:.2f}, "
            "{most:.2f}] as fast on the host.".format(**whole),
        ]
    )
