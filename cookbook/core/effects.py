"""What a change to each field of a snapshot costs, and why. Every field must be listed."""

from typing import Literal, NamedTuple

Effect = Literal["reindex", "reevaluate", "recalibrate", "rerank", "none"]

ADVICE: dict[Effect, str] = {
    "reindex": "Stored vectors do not fit: embed every photo again",
    "reevaluate": "Queries get other vectors: measure quality again",
    "recalibrate": "Scores move: set the thresholds again",
    "rerank": "The next search orders or labels its hits differently; nothing is rebuilt",
    "none": "Nothing to do",
}


class Cost(NamedTuple):
    effects: tuple[Effect, ...]
    why: str


_SPACE: tuple[Effect, ...] = ("reindex", "reevaluate", "recalibrate")
_IMAGE: tuple[Effect, ...] = ("reindex", "recalibrate")
_TEXT: tuple[Effect, ...] = ("reevaluate",)
_RANK: tuple[Effect, ...] = ("rerank",)
_NONE: tuple[Effect, ...] = ("none",)

STEERING = ("quantization.target_cosine", "quantization.calibration_size")


def _tower(name: str, effects: tuple[Effect, ...]) -> dict[str, Cost]:
    reasons = {
        "runtime": "another runtime has other kernels",
        "backend": "another backend has other kernels",
        "opset": "the graph is made of other operators",
        "rewrites": "some operators are computed another way",
        "dynamic": "the runtime may choose other kernels",
        "merges": "other tokens are merged",
        "precision": "the tower rounds differently",
        "quantization.weight_bits": "its weights are rounded to other levels",
        "quantization.activations": "its activations are rounded with other scales",
        "quantization.weight_scales": "its weights are rounded with other scales",
        "quantization.symmetric": "its activations are rounded on another grid",
        "quantization.convolutions": "other layers are rounded",
        "quantization.calibration": "its ranges were found another way",
        "quantization.ranges": "its activations are rounded with other scales",
        "quantization.float_layers": "other layers are rounded",
        "quantization.calibration_digest": "its plan was tuned on other inputs",
    }
    steering = Cost(_NONE, "it only steers a scan, and the plan is replayed")
    costs = {key: Cost(effects, why) for key, why in reasons.items()}
    return {f"{name}.{k}": c for k, c in (costs | dict.fromkeys(STEERING, steering)).items()}


COSTS: dict[str, Cost] = {
    "format": Cost(_NONE, "only the file's layout"),
    "name": Cost(_NONE, "only a label"),
    "model.source": Cost(_NONE, "where the weights come from; their digest says what they are"),
    "model.revision": Cost(_NONE, "where the weights come from; their digest says what they are"),
    "model.weights_digest": Cost(_SPACE, "other weights put vectors in another space"),
    "model.architecture": Cost(_SPACE, "another network puts vectors in another space"),
    "model.dimension": Cost(_NONE, "it follows from the architecture, and a build checks it"),
    "model.logit_scale": Cost(("recalibrate", "rerank"), "cosines become other logits"),
    "model.logit_bias": Cost(("recalibrate", "rerank"), "cosines become other logits"),
    "preprocessing.decode": Cost(_IMAGE, "photos are decoded at another size"),
    "preprocessing.orientation": Cost(_IMAGE, "photos are turned another way"),
    "preprocessing.color": Cost(_IMAGE, "pixels are in another colour space"),
    "preprocessing.background": Cost(_IMAGE, "transparent pixels get another colour"),
    "preprocessing.resize": Cost(_IMAGE, "photos are fitted to the input another way"),
    "preprocessing.shorter_side": Cost(_IMAGE, "another part of each photo is cut out"),
    "preprocessing.width": Cost(_IMAGE, "the tower sees another size"),
    "preprocessing.height": Cost(_IMAGE, "the tower sees another size"),
    "preprocessing.filter": Cost(_IMAGE, "photos are resampled another way"),
    "preprocessing.rescale": Cost(_IMAGE, "every pixel is scaled differently"),
    "preprocessing.mean": Cost(_IMAGE, "every pixel is shifted differently"),
    "preprocessing.std": Cost(_IMAGE, "every pixel is scaled differently"),
    "tokenizer.kind": Cost(_TEXT, "sentences are split another way"),
    "tokenizer.digest": Cost(_TEXT, "another vocabulary gives other token ids"),
    "tokenizer.lowercase": Cost(_TEXT, "capitals give other tokens"),
    "tokenizer.strip_punctuation": Cost(_TEXT, "punctuation gives other tokens"),
    "tokenizer.length": Cost(_TEXT, "the tower pools at another position"),
    "tokenizer.padding": Cost(_TEXT, "the tower has no mask, so it reads the padding"),
    "tokenizer.pad_id": Cost(_TEXT, "the tower has no mask, so it reads the padding"),
    "tokenizer.start_id": Cost(_TEXT, "sentences start with another token"),
    "tokenizer.end_id": Cost(_TEXT, "sentences end in another token"),
    **_tower("image_tower", _IMAGE),
    **_tower("text_tower", _TEXT),
    **_tower("graph", _IMAGE),
    "kind": Cost(_NONE, "one is for photo search, and the other is a single network"),
    "model.random_seed": Cost(_NONE, "how the weights came about; their digest says what they are"),
    "inputs": Cost(_IMAGE, "the network takes other tensors"),
    "outputs": Cost(_IMAGE, "the network gives other tensors"),
    "video": Cost(_IMAGE, "frames are sampled, packed or normalised another way"),
    "threads": Cost(_NONE, "only the speed"),
    "index.structure": Cost(_RANK, "the same vectors are searched another way"),
    "ranking.weights.semantic": Cost(_RANK, "content counts differently"),
    "ranking.weights.time": Cost(_RANK, "dates count differently"),
    "ranking.weights.location": Cost(_RANK, "places count differently"),
    "ranking.weights.people": Cost(_RANK, "people count differently"),
    "ranking.weights.freshness": Cost(_RANK, "new files count differently"),
    "ranking.candidates": Cost(_RANK, "another number of photos is reranked"),
    "ranking.semantic_span": Cost(_RANK, "a gap in content counts differently"),
    "ranking.freshness_half_life_days": Cost(_RANK, "files age at another pace"),
    "thresholds.fair_match": Cost(_RANK, "other hits are called weak"),
    "thresholds.strong_match": Cost(_RANK, "other hits are called strong"),
    "data": Cost(_NONE, "the results were measured on other data"),
    "seeds": Cost(_NONE, "the results come from another random draw"),
    "tolerances": Cost(_NONE, "only how far a check lets a result move"),
    "results": Cost(_NONE, "a measurement, not a setting"),
    "versions": Cost(_NONE, "a bundle's probes catch a package that changes its vectors"),
}
