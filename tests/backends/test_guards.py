"""Each input that crashes a runtime or fools it ends in the right answer, or in an error."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cookbook.backends import export_targets
from cookbook.backends.graph import TensorSpec, run_single
from cookbook.bundle.bundle import Bundle
from cookbook.core.errors import InputError

from helpers import COOKBOOK, NETWORKS, flip_byte, run

NO_DRIVER = dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), "/nowhere.json")


@pytest.fixture(params=export_targets())
def bundle(request, exported):
    return exported("residual", request.param)


@pytest.fixture
def part(bundle):
    return bundle.part()


def pair(part, at):
    return part.probes[at]["pixels"], part.expected[at]["output"]


@pytest.mark.parametrize(
    "spoil",
    [
        *(lambda x, kind=kind: x.astype(kind) for kind in ("float64", "float16", "uint8", ">f4")),
        lambda x: x.transpose(0, 2, 3, 1),
        lambda x: x[0],
        lambda x: x[:, :1],
        lambda x: x[:, :, :-1],
        lambda x: np.tile(x, (1, 1, 2, 2)),
    ],
)
def test_a_wrong_type_layout_or_size_is_refused(part, spoil):
    with pytest.raises(InputError, match="must"):
        run_single(part.graph.open(1), spoil(pair(part, 0)[0]))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        read_only,
        lambda x: np.repeat(x, 2, axis=3)[..., ::2],
        lambda x: x[..., ::-1].copy()[..., ::-1],
        lambda x: (x.astype(np.float64) + 0).astype(np.float32),  # a temporary
    ],
)
def test_the_same_values_in_any_memory_give_the_same_answer(part, disguise):
    given, expected = pair(part, 1)
    np.testing.assert_allclose(run_single(part.graph.open(1), disguise(given)), expected, atol=1e-5)


def test_a_b_a_and_many_threads(part):
    runner, (a, _), (b, _) = part.graph.open(1), pair(part, 0), pair(part, 1)
    before, first = a.copy(), run_single(runner, a)
    kept, second = first.copy(), run_single(runner, b)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(a, before)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: run_single(runner, x), [a, b] * 50))
    np.testing.assert_array_equal(results, [kept, second] * 50)


def test_one_damaged_byte_in_any_file_is_refused(bundle, tmp_path):
    for file in bundle.part().graph.files:
        copy = shutil.copytree(bundle.folder, tmp_path / file.name)
        flip_byte(copy / file.name)
        with pytest.raises(InputError, match=f"{file.name} does not match"):
            Bundle.open(copy)


def test_a_file_that_the_runtime_cannot_load_is_an_error(part, tmp_path):
    folder = shutil.copytree(part.graph.path.parent, tmp_path / "copy")
    (folder / part.graph.path.name).write_text("no graph " * 9)
    with pytest.raises(InputError, match="cannot load"):
        replace(part.graph, path=folder / part.graph.path.name).open(1)


def test_ncnn_with_another_models_weights(exported, tmp_path):
    folder = shutil.copytree(exported("residual", "ncnn").folder, tmp_path / "copy")
    shutil.copy(exported("damaged", "ncnn").folder / "model.bin", folder)
    with pytest.raises(InputError, match=r"model\.bin does not match"):
        Bundle.open(folder)


def test_ncnn_computes_in_float16_only_when_asked(exported):
    for precision in ("float32", "float16"):
        options = exported("residual", "ncnn", precision).part().graph.open(3).net.opt
        halves = {options.use_fp16_packed, options.use_fp16_storage, options.use_fp16_arithmetic}
        assert (halves, options.num_threads) == ({precision == "float16"}, 3)


def test_mnn_with_a_signature_of_another_size(exported):
    graph = exported("residual", "mnn").part().graph
    with pytest.raises(InputError, match="takes 'pixels' as"):
        replace(graph, inputs={"pixels": TensorSpec((1, 3, 8, 8), np.dtype("float32"))}).open(1)


@pytest.mark.parametrize("to", ["ncnn", "mnn", "tflite"])
def test_an_integer_that_would_wrap_is_refused(exported, to):
    part = exported("many", to).part()
    with pytest.raises(InputError, match="32 bits"):
        part.graph.open(1).run({**part.probes[0], "tokens": part.probes[0]["tokens"] + 2**32})


@pytest.fixture(scope="module")
def ncnn_search(tiny_snapshot, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ncnn") / "bundle"
    run([*COOKBOOK, "export", tiny_snapshot.model.source, "--to", "ncnn", "--out", folder])
    return folder


def test_a_backend_that_is_not_there_is_an_error(cli, ncnn_search, tiny_bundle, photos):
    command = ["index", photos, "--backend", "vulkan", "--bundle"]
    assert (
        "no Vulkan device"
        in run([*COOKBOOK, *command, ncnn_search], env=NO_DRIVER, expect=2).stderr
    )
    assert "Only ncnn" in cli.refuses(*command, tiny_bundle.folder)


@pytest.mark.vulkan
@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-5), ("float16", 5e-3)])
def test_vulkan_gives_torchs_answers(exported, precision, error):
    part = exported("residual", "ncnn", precision).part()
    runner = replace(part.graph, settings=part.graph.settings.changed(backend="vulkan")).open(1)
    assert runner.net.opt.use_vulkan_compute
    for at in (0, 1, 0):
        given, expected = pair(part, at)
        np.testing.assert_allclose(run_single(runner, given), expected, atol=error)


@pytest.mark.vulkan
@pytest.mark.slow
def test_an_export_for_vulkan_is_checked_there_or_says_otherwise(tmp_path):
    command = [*COOKBOOK, "export", f"{NETWORKS}:many", "--to", "ncnn", "--backend", "vulkan"]
    assert "on the CPU" not in run([*command, "--out", tmp_path / "a"]).stderr
    assert "on the CPU" in run([*command, "--out", tmp_path / "b"], env=NO_DRIVER).stderr


@pytest.mark.vulkan
def test_indexing_on_vulkan(cli, ncnn_search, photos, library):
    cli("index", photos, "--bundle", ncnn_search)
    on_cpu = cli.json("search", "a cat")["hits"]
    child = run([*COOKBOOK, "index", "--backend", "vulkan", "--json"])
    assert json.loads(child.stdout)["embedded"] == 4 and "image_tower.backend" in child.stderr
    assert json.loads((library / "snapshot.json").read_text())["image_tower"]["backend"] == "vulkan"
    cosines = [hit["cosine"] for hit in cli.json("search", "a cat")["hits"]]
    assert cosines == pytest.approx([hit["cosine"] for hit in on_cpu], abs=1e-4)
