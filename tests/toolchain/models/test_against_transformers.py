"""The real checkpoint: our preprocessing, tokenizer and bundles against transformers."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import cookbook
from cookbook.backends.agreement import measure_parity
from cookbook.bundle.encoders import load_image_encoder, load_text_encoder
from cookbook.inputs.captions import CaptionedPhotos, read_captions
from cookbook.inputs.photos import decode_photo, load_photo, to_tensor
from cookbook.inputs.tokens import Tokenizer
from cookbook.resolve import find_snapshot
from cookbook.toolchain.build import cached_bundle
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.evaluation.recall import evaluate_bundle
from cookbook.toolchain.models.checkpoint import describe_checkpoint, fetch_checkpoint

pytestmark = pytest.mark.pretrained
MULTILINGUAL = "photo-search-multilingual"


@pytest.fixture(scope="module")
def assert_same_tokens(default_bundle, reference):
    ours = Tokenizer(default_bundle.vocabulary, default_bundle.snapshot.tokenizer)

    def check(text):
        assert ours.encode(text).ids.tolist() == reference.token_ids([text]).tolist(), text

    return check


@pytest.mark.parametrize("name", ["photo-search", "photo-search-fp32", MULTILINGUAL])
def test_shipped_settings_are_the_checkpoints_own(name):
    shipped = find_snapshot(name)
    own = describe_checkpoint(fetch_checkpoint(shipped.model.source, shipped.model.revision))
    assert shipped.model == own.model
    assert shipped.tokenizer == own.tokenizer
    assert shipped.preprocessing.changed(decode="full") == own.preprocessing


def test_pixels_equal_the_processors(reference, preprocessing):
    preprocessing = preprocessing.changed(decode="full")
    for path in demo_captions().photos[:20]:
        file = io.BytesIO()
        Image.open(path).save(file, "JPEG")  # without a colour profile, which only we apply
        theirs = reference.processor(images=Image.open(file), return_tensors="np").pixel_values
        np.testing.assert_allclose(
            to_tensor(decode_photo(file, preprocessing).pixels, preprocessing), theirs, atol=1e-6
        )


@pytest.mark.release
def test_pixels_equal_the_processors_on_the_captioned_photos(reference, preprocessing, test_data):
    for path in sorted((test_data / "photos-captioned" / "images").iterdir())[:100]:
        theirs = reference.processor(images=Image.open(path), return_tensors="np").pixel_values
        np.testing.assert_allclose(
            to_tensor(load_photo(path, preprocessing).pixels, preprocessing), theirs, atol=1e-6
        )


def test_tokens_equal_the_tokenizers(assert_same_tokens):
    odd = [
        "A Red CAR",
        "black/white <b>",
        "it's 5 o'clock!",
        "naïve café",
        "海边的日落",
        "🐕",
        "word " * 500,
    ]
    for text in [*demo_captions().captions, *odd]:
        assert_same_tokens(text)


def test_tokens_equal_the_tokenizers_on_all_captions(assert_same_tokens, test_data):
    for name in ("captions.csv", "captions_zh.csv"):
        for text in read_captions(test_data / "photos-captioned" / name).captions:
            assert_same_tokens(text)


@settings(max_examples=500)
@given(
    st.text(
        st.characters(categories=["L", "N", "P", "Zs"], max_codepoint=0x24F)
        | st.sampled_from(" \t\n中\u2019—")
    )
)
def test_tokens_equal_the_tokenizers_on_any_text(assert_same_tokens, text):
    assert_same_tokens(f"a{text}")


@pytest.fixture(scope="module")
def precise_bundle():
    return cached_bundle(find_snapshot("photo-search-precise"))


@pytest.mark.release
def test_float_and_int8_agree_with_transformers(precise_bundle, reference, tmp_path):
    demo = demo_captions(held_out=True)
    photos, captions = demo.photos[:8], demo.captions[:8]
    expected = reference.embed_photos(photos), reference.embed_texts(captions)
    float_bundle = cookbook.build(find_snapshot("photo-search-fp32"), out=tmp_path / "fp32")
    for bundle, least in ((float_bundle, 0.9999), (precise_bundle, 0.99)):
        image, text = load_image_encoder(bundle), load_text_encoder(bundle)
        assert measure_parity(expected[0], image.embed_photos(photos)).cosine_min > least
        assert measure_parity(expected[1], text.embed_texts(captions)).cosine_min > least
    assert precise_bundle.size_mb() < float_bundle.size_mb() / 3


@pytest.mark.release
def test_int8_holds_on_photos_that_it_was_not_tuned_on(precise_bundle, test_data):
    """A sample this small cannot resolve a point of recall, so the cosines carry the test."""
    data = read_captions(test_data / "photos-captioned" / "captions.csv")
    sample = CaptionedPhotos(data.photos[:60], data.captions[:300:5], data.answers[:300:5])
    result = evaluate_bundle(precise_bundle, sample, reference=True)
    for parity in result.parity.values():
        assert parity.cosine_mean > 0.998 and parity.cosine_min > 0.99
    assert result.tables["recall"][1].value > 80
    assert abs(result.tables["recall_change"][1].value) <= 5


def test_merging_keeps_the_default_tower_near_transformers(default_bundle, reference, test_data):
    """On photos that it was not tuned on. A smaller input of the same cost reaches only 0.93."""
    photos = read_captions(test_data / "photos-captioned" / "captions.csv").photos[-24:]
    ours = load_image_encoder(default_bundle).embed_photos(photos)
    assert measure_parity(reference.embed_photos(photos), ours).cosine_mean > 0.975
