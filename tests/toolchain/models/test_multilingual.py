"""The shipped SigLIP 2 snapshot, on the real checkpoint."""

import sys

import pytest

from cookbook.inputs.captions import CaptionedPhotos, read_captions
from cookbook.inputs.tokens import Tokenizer
from cookbook.resolve import find_snapshot
from cookbook.toolchain.build import cached_bundle
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.evaluation.recall import evaluate_bundle
from cookbook.toolchain.models.reference import Reference
from cookbook.toolchain.towers import Towers

from helpers import run

pytestmark = pytest.mark.pretrained


@pytest.fixture(scope="module")
def bundle():
    return cached_bundle(find_snapshot("photo-search-multilingual"))


def test_tokens_equal_the_tokenizers(bundle):
    ours = Tokenizer(bundle.vocabulary, bundle.snapshot.tokenizer)
    reference = Reference(Towers(bundle.snapshot).checkpoint, bundle.snapshot.space_id)
    odd = ["A Red CAR!", "naïve café", "🐕 𠮷", "word " * 500]
    for text in (*demo_captions().captions, *demo_captions(chinese=True).captions, *odd):
        assert ours.encode(text).ids.tolist() == reference.token_ids([text]).tolist(), text


@pytest.mark.release
def test_int8_holds_on_chinese_captions_that_it_was_not_tuned_on(bundle, test_data):
    data = read_captions(test_data / "photos-captioned" / "captions_zh.csv")
    sample = CaptionedPhotos(data.photos[:40], data.captions[:200], data.answers[:200])
    unmerged = cached_bundle(find_snapshot("photo-search-multilingual").without_merges())
    int8, shipped = (evaluate_bundle(each, sample, reference=True) for each in (unmerged, bundle))
    for parity in int8.parity.values():
        assert parity.cosine_mean > 0.997 and parity.cosine_min > 0.98
    for result in (int8, shipped):
        assert result.tables["recall"][10].value > 80
        assert abs(result.tables["recall_change"][10].value) <= 2


PEAK_OF_ONE_QUERY = """
import re, sys
from pathlib import Path
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_text_encoder
load_text_encoder(Bundle.open(Path(sys.argv[1]))).embed_text("海边的日落")
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_token_table_stays_on_disk(bundle, default_bundle):
    def peak_mb(bundle):
        return int(run([sys.executable, "-c", PEAK_OF_ONE_QUERY, bundle.folder]).stdout) / 1e3

    table_mb = 256_000 * 768 / 1e6
    assert bundle.part("text").graph.size_mb < 2 * table_mb  # the table is int8
    assert peak_mb(bundle) < peak_mb(default_bundle) + table_mb / 3
