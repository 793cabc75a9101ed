"""The tables of what notebooks record."""

from typing import Any

from tools.figures.pages import block, estimate, short, table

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
        f"\n\nOf the {found['captions']:,} plain captions, {found['captions_misread']} were read "
        "as holding a date, a place or a name."
    )


@block("04")
def int8(found: BaseSnapshot) -> str:
    lines = [
        [
            runtime,
            f"{rows['minmax']['mean cosine']:.4f}",
            *(
                f"{short(rows['float32'][key])}, {short(rows['minmax'][key])}"
                for key in ("top-1", "ms", "file MB", "peak MB")
            ),
        ]
        for runtime, rows in found["runtimes"].items()
    ]
    return table("|Mean cosine|Top-1, %|ms|File, MB|Peak MB", lines)


@block("08")
def parity(found: BaseSnapshot) -> str:
    rows = found["parity"]
    lines = [[f"`{name}`", *(f"{cell:.6f}" for cell in rows[name].values())] for name in rows]
    return table("Worst cosine to torch|" + "|".join(next(iter(rows.values()))), lines)


@block("09")
def thresholds(found: BaseSnapshot) -> str:
    def percent(value: float, name: str) -> str:
        shares = found["intervals"][name] | {"value": value}
        return estimate({key: 100 * share for key, share in shares.items()}, digits=2)

    lines = []
    for name, rates in found["at_that_threshold"].items():
        is_own = name == "resnet18.a1_in1k"
        cells = [
            percent(rate, key) if is_own else f"{100 * rate:.2f}" for key, rate in rates.items()
        ]
        lines.append([f"`{name}`", *cells, f"{100 * found['far_at_their_threshold'][name]:.1f}"])
    head = "Features|False accepts|False rejects|ResNet-18's false accepts at their threshold"
    eer = percent(found["eer"], "eer")
    return f"{table(head, lines)}\n\nResNet-18's equal error rate on all 40 is {eer}."


@block("tracking")
def tracking(found: BaseSnapshot) -> str:
    def cell(scores: BaseSnapshot | None) -> str:
        return f"{scores['MOTA']:.1f} / {scores['IDF1']:.1f}" if scores else ""

    still = found["still"]
    lines = [[n, *map(cell, still[n].values()), cell(found["moving"].get(n))] for n in still]
    return table(f"|{'|'.join(still['SORT'])}|together, moving", lines)


@block("12")
def motion(found: BaseSnapshot) -> str:
    return _methods(found)


@block("clips")
def clips(found: BaseSnapshot) -> str:
    return _methods(found)


def _methods(found: BaseSnapshot) -> str:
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
        [name, f"{row['bytes']:,}", row["saved, %"], estimate(row, "accuracy")]
        for name, row in sorted(found["encodings"].items(), key=lambda pair: -pair[1]["bytes"])
    ]
    trips = sorted(found["latency"].items(), key=lambda pair: pair[1]["p50_ms"])
    times = [[name, *row.values()] for name, row in trips]
    return "\n\n".join(
        [
            table("A frame's message|Bytes|Saved, %|Accuracy, %", sizes),
            table("Added round trip|The backbone, ms|In all, median|95th percentile", times),
        ]
    )


@block("02")
def microcontroller(found: BaseSnapshot) -> str:
    lines = [[core, *count] for core, row in found["instructions"].items() for count in row.items()]
    return table("Core|Kernel|Instructions an element", lines) + (
        f"\n\nThe model takes {found['flash_bytes'] / 1024:,.0f} KB of flash and a "
        f"{found['arena_bytes'] / 1024:,.0f} KB arena. With our operator in its "
        f"{found['operators']['TableHardSwish']} HardSwish nodes, it runs "
        + "{:.2f}x [{:.2f}, {:.2f}] as fast on the host.".format(*found["whole_model"]["speedup"])
    )
