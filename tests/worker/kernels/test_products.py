"""What is said of the products that our kernels leave to llama.cpp."""

from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from gguf import GGMLQuantizationType as Type

from jobs.settings import Settings
from tests.support import tiny_models
from worker.engine import loading, products
from worker.engine.kernels import Use, Weights, load_kernels
from worker.engine.products import Product, describe_left, known_products, read_products
from worker.engine.tensors import read_tensors
from worker.kernels.choice import choose

pytestmark = pytest.mark.skipif(not choose("auto").in_use, reason=choose("auto").reason)
SIZES = replace(tiny_models.QUANTIZED_SIZES["qwen3moe"], vocabulary=4096)


def written(folder, types, **sizes):
    return tiny_models.write_model(folder / "m.gguf", "qwen3moe", sizes=replace(SIZES, **sizes), types=types)


def reporting_all(path):
    """The kernels, as if they reported any tensor that they do not know, even a table."""
    kernels = load_kernels("auto")[0]

    @contextmanager
    def hook(packed, on_use):
        for tensor in read_tensors(path).values():
            if tensor.rows > 1 and tensor.ggml_type in (Type.F32, Type.F16, Type.Q5_1):
                on_use(tensor, Use.OTHER)
        with kernels.hook(packed, on_use=on_use):
            yield

    return SimpleNamespace(hook=hook)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_token_is_multiplied_by_its_own_experts_and_by_no_mere_table(tmp_path, is_tied):
    path = written(
        tmp_path, {"*_down_*": Type.Q5_1, "token_embd.*": Type.F16, "*": Type.Q8_0}, has_tied_embeddings=is_tied
    )
    found = read_products(load_kernels("auto")[0], path)
    left = {one.weights.name: one.multiplications for one in found if not one.is_packable and one.weights.ggml_type}
    table = {"token_embd.weight": 4096 * 256} if is_tied else {}
    assert left == {f"blk.{layer}.ffn_down_exps.weight": 2 * 256 * 256 for layer in (0, 1)} | table
    assert read_products(reporting_all(path), path) == found


def product(kind, millions, is_packable=False, columns=1024, is_of_experts=False):
    weights = Weights(f"{kind.name}-{is_packable}", kind, columns, millions * 10**6 // columns, 1)
    return Product(weights, millions * 10**6, is_of_experts, is_packable)


OURS = product(Type.Q8_0, 700, is_packable=True)


@pytest.mark.parametrize(
    ("listed", "share", "types", "file"),
    [
        ([OURS, product(Type.Q3_K, 100), product(Type.Q2_K, 199), product(Type.F32, 1)], "30%", "Q2_K, Q3_K", "Q4_K_M"),
        ([OURS, product(Type.Q5_1, 300, columns=704)], "30%", "Q5_1", "Q8_0"),
        ([OURS, product(Type.BF16, 3000)], "100%", "BF16", "Q4_K_M"),
        ([OURS, product(Type.Q8_0, 300)], "30%", "Q8_0", None),
    ],
)
def test_the_line_has_the_share_the_types_and_a_faster_file(listed, share, types, file):
    line = describe_left(listed, "m.gguf", only_experts=False)
    assert line.startswith(f"{share} of the products of m.gguf") and f"its {types} weights." in line
    assert line.endswith(f"{file} file would be faster." if file else "weights.")


def test_nothing_is_said_of_a_small_share_a_toy_or_what_amx_computes():
    assert describe_left([OURS, product(Type.F16, 20)], "m.gguf", only_experts=False) is None
    assert describe_left([product(Type.F16, 2)], "m.gguf", only_experts=False) is None
    assert describe_left([product(Type.F16, 2000)], "m.gguf", only_experts=True) is None
    assert describe_left([product(Type.F16, 2000, is_of_experts=True)], "m.gguf", only_experts=True)


def test_the_products_are_read_once_unless_their_record_is_damaged(tmp_path, monkeypatch):
    path, kernels = written(tmp_path, {"*": Type.Q8_0}), load_kernels("auto")[0]
    found = known_products(kernels, "build", path, tmp_path)
    [record] = (tmp_path / "model-products").iterdir()
    record.write_text(record.read_text().replace("256", "512"))
    assert known_products(kernels, "build", path, tmp_path) == found
    monkeypatch.setattr(products, "read_products", pytest.fail)
    assert known_products(kernels, "build", path, tmp_path) == found


@pytest.mark.slow
def test_run_the_log_and_doctor_say_it_once(site):
    path = written(site.root, {"*": Type.F16}, vocabulary=40_000)
    site.settings["model"] = path
    line = loading.describe_slow_products(Settings(home=site.root), path)
    assert "its F16 weights. The model's Q4_K_M file would be faster." in line
    (site.root / "note.txt").write_text("The rent is due.")
    said = site("run", site.root / "note.txt", "--field", "due:date").stderr
    assert " ".join(said.split()).count(line) == (site.home / "worker.log").read_text().count(line) == 1
    assert line in " ".join(site("doctor").stdout.split())
    path.write_bytes(b"GGUF and no more")
    assert site.json("doctor")["slow_products"] is None
