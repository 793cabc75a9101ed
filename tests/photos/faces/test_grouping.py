import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist

from cookbook.bundle.faces import similarity, warp
from cookbook.inputs.xmp import Region, regions_in
from cookbook.lab.face_trials import made_up_faces, pair_scores
from cookbook.photos.faces import grouping
from cookbook.photos.faces.grouping import group_faces, halves
from cookbook.photos.faces.tags import _upright

from helpers import picture, xmp_packet

seeds = st.integers(0, 2**16)


def together(groups):
    return np.equal.outer(groups, groups)


@given(seeds, st.integers(2, 11), st.floats(0.3, 3))
def test_without_caution_it_is_scipys_average_linkage(seed, count, limit):
    vectors = np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)
    expected = fcluster(linkage(pdist(vectors, "sqeuclidean"), "average"), limit**2, "distance")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grouping, "_CAUTION", 0)
        assert (together(group_faces(vectors, limit)) == together(expected)).all()


def test_a_face_joins_at_a_distance_at_which_a_large_group_does_not():
    def groups(others):
        return len(set(group_faces(np.float32([[0]] * 9 + [[0.95]] * others), 1)))

    assert (groups(1), groups(9)) == (1, 2)


@given(seeds)
def test_given_groups_stay_whole_and_identities_stay_apart(seed):
    random = np.random.default_rng(seed)
    start = random.integers(12, size=40)
    identities = (random.integers(4, size=(12, 2)) * (random.random((12, 2)) < 0.4))[start]
    found = together(group_faces(random.random((40, 2), np.float32), 9, start, identities))
    assert found[together(start)].all()
    for column in identities.T:
        assert not found[~together(column) & np.outer(column, column).astype(bool)].any()


def test_many_faces_are_grouped_in_blocks_and_on_the_graph_and_new_ones_join(monkeypatch):
    monkeypatch.setattr(grouping, "_BLOCK", 500)
    vectors, people = made_up_faces(3000)
    groups = group_faces(vectors[:2900], 0.53)
    start, is_new = np.append(groups, -1 - np.arange(100)), np.arange(3000) >= 2900
    joined = group_faces(vectors, 0.53, start, is_new=is_new)
    assert min(score.value for score in pair_scores(joined, people).values()) > 97
    assert together(joined[:2900])[together(groups)].all()
    assert np.isin(joined[2900:], joined[:2900]).mean() > 0.6


def test_pair_scores_count_pairs():
    scores = pair_scores([1, 1, 1, 2, 3], list("aabbb"))
    assert (scores["precision"].value, scores["recall"].value) == (33.33, 25)


def test_halves_part_two_people_and_survive_equal_faces():
    assert halves(np.float32([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]])).tolist() == [0, 0, 0, 1, 1]
    assert halves(np.ones((3, 2), np.float32)).sum() == 1


@given(seeds)
def test_a_similarity_is_recovered(seed):
    a, b, *points = np.random.default_rng(seed).normal(size=(6, 2)) @ [1, 1j]
    assert similarity(np.array(points), a * np.array(points) + b) == pytest.approx((a, b))


def test_a_warp_turns_shrinks_without_aliasing_and_may_lie_outside():
    image = picture(0, (64, 64))
    assert np.array_equal(warp(image, 1j, 64, (64, 64)), image.rotate(90))
    stripes = Image.fromarray(np.tile(np.uint8([0, 0, 255, 255]), (64, 16)))
    assert np.ptp(warp(stripes, 4, 4, (15, 15))) < 9
    assert not np.any(warp(image, 3, 500 - 500j, (8, 8)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_region_turns_with_its_photo(orientation):
    image = Image.new("L", (100, 50))
    image.paste(255, (10, 5, 30, 20))
    image.getexif()[274] = orientation
    turned = ImageOps.exif_transpose(image)
    _, x, y, w, h = _upright(Region("", 0.2, 0.25, 0.2, 0.3), orientation)
    box = np.multiply([x - w / 2, y - h / 2, x + w / 2, y + h / 2], turned.size * 2)
    assert box == pytest.approx(turned.getbbox())


def test_regions_are_read_as_each_program_writes_them():
    area = 'xmlns:a="http://ns.adobe.com/xmp/sType/Area#"'
    items = (
        f'<rdf:Description mwg:Name="Ada"><mwg:Area {area} a:x=".5" a:y=".4" a:w=".2" a:h=".1"/>'
        "</rdf:Description>",
        f"<mwg:Name>Bo</mwg:Name><mwg:Area {area}><a:x>1</a:x><a:y>1</a:y><a:w>1</a:w><a:h>1</a:h>"
        "</mwg:Area>",
        '<rdf:Description ms:PersonDisplayName="Cy" ms:Rectangle="0.25, 0, 0.5, 0.5"/>',
        f'<mwg:Name>Rex</mwg:Name><mwg:Type>Pet</mwg:Type><mwg:Area {area} a:x="1" a:y="1" a:w="1" '
        'a:h="1"/>',
        '<rdf:Description ms:PersonDisplayName="Broken" ms:Rectangle="a, b"/>',
    )
    listed = "".join(f"<rdf:li>{item}</rdf:li>" for item in items)
    assert regions_in(xmp_packet(elements=f"<mwg:List><rdf:Bag>{listed}</rdf:Bag></mwg:List>")) == [
        ("Ada", 0.5, 0.4, 0.2, 0.1),
        ("Bo", 1, 1, 1, 1),
        ("Cy", 0.5, 0.25, 0.5, 0.5),
    ]
