import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cookbook
from cookbook.core.errors import InputError
from cookbook.toolchain.models.checkpoint import load_tower
from cookbook.toolchain.models.merging import choose_groups, merge
from cookbook.toolchain.quantization.planning import without_plans
from cookbook.toolchain.towers import Towers


def merging(snapshot, merges, size=32):
    return snapshot.changed(
        image_tower=snapshot.image_tower.changed(merges=merges),
        preprocessing=snapshot.preprocessing.changed(width=size, height=size),
    )


def test_with_nothing_to_merge_it_is_the_checkpoints_tower(tiny_snapshot):
    checkpoint, pixels = Towers(tiny_snapshot).checkpoint, torch.randn(1, 3, 32, 32)
    plain, ours, fewer = (
        load_tower(checkpoint, "image", merging(tiny_snapshot, merges))(pixels).detach()
        for merges in (None, [0, 0], [2, 0])
    )
    np.testing.assert_allclose(ours, plain, atol=1e-5)
    assert not np.allclose(fewer, plain, atol=1e-4)


@given(st.integers(2, 24), st.integers(1, 24), st.integers(0, 999))
def test_twins_merge_first_and_every_patch_is_counted_once(distinct, twins, seed):
    random = torch.Generator().manual_seed(seed)
    originals = torch.randn(distinct, 64, generator=random)
    kinds = torch.cat([torch.arange(distinct), torch.randint(distinct, (twins,), generator=random)])
    tokens = originals[kinds]
    groups = choose_groups(tokens, torch.ones(len(tokens)), twins)
    merged, sizes = merge(tokens[None], torch.ones(1, 1, len(tokens)), groups)
    found = torch.cdist(merged[0], originals).argmin(1)
    assert sorted(found.tolist()) == list(range(distinct))
    np.testing.assert_allclose(merged[0], originals[found], atol=1e-4)
    np.testing.assert_allclose(sizes.flatten(), kinds.bincount()[found], atol=1e-4)


def test_a_bundle_with_merges_at_another_size_is_scanned_and_indexes(
    tiny_snapshot, index, photos, tmp_path
):
    snapshot = without_plans(merging(tiny_snapshot, [4, 2], 48), calibration_size=2)
    bundle = cookbook.build(snapshot, out=tmp_path / "bundle")
    assert bundle.snapshot.image_tower.merges == (4, 2) and bundle.snapshot.image_tower.resolved
    assert bundle.snapshot.in_float32().feature_version == tiny_snapshot.feature_version
    assert index(photos, bundle=bundle) == {"embedded": 4}


@pytest.mark.parametrize("merges", [[1], [1, 1, 1], [999, 0]])
def test_merges_that_do_not_fit_are_refused(tiny_snapshot, merges):
    with pytest.raises(InputError, match="each of the 2 blocks"):
        Towers(merging(tiny_snapshot, merges))
