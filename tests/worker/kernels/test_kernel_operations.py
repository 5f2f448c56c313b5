"""Each operation of the kernels against ggml's reference, on seeded random shapes.

test_kernel_builds.py runs these again on other builds, which it names in KERNELS_UNDER_TEST.
"""

import os
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from tests.support.graphs import Graph, call, quantize
from worker.engine.kernels import Kernels
from worker.kernels.choice import choose

KINDS = [Type.Q4_K, Type.Q5_K, Type.Q6_K, Type.Q8_0, Type.Q5_0, Type.Q4_0, Type.MXFP4, Type.IQ4_NL, Type.IQ4_XS]
K_QUANTS = KINDS[:3]  # Their inputs have one unit for 256 values, and those of the others one for 32.
TYPES = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
OTHER_BUILD = os.environ.get("KERNELS_UNDER_TEST")


@pytest.fixture(
    scope="module", params=[OTHER_BUILD] if OTHER_BUILD else sorted({"avx2", choose("auto").in_use or "avx2"})
)
def kernels(request):
    if not OTHER_BUILD and not choose("avx2").in_use:
        pytest.skip(choose("avx2").reason)
    return Kernels(Path(OTHER_BUILD or choose(request.param).library))


def normal(random, *shape):
    return random.normal(size=shape).astype(np.float32)


def block(kind):
    return gguf.GGML_QUANT_SIZES[kind][0]


def fit_the_grid(kind, integers):
    """Make a unit of 1 right for every block, and keep the sum of two neighbours within it where that is needed."""
    if kind not in K_QUANTS:
        integers = np.trunc(integers * np.resize([64, 63], integers.shape[-1]) / 127)
    integers[..., 0::32], integers[..., 1::32] = 127, 0
    return integers.astype(np.float32)


def on_the_grid(random, kind, *shape):
    """Inputs that 8 bits hold exactly, so that both sides multiply the very same numbers."""
    blocks = fit_the_grid(kind, random.integers(-127, 128, (*shape[:-1], shape[-1] // block(kind), block(kind))))
    return (blocks * 2.0 ** random.integers(-9, -5, (*blocks.shape[:-1], 1))).reshape(shape).astype(np.float32)


def both(kernels, build, threads=1):
    """`build` takes a graph and returns its output. Gives our result and the reference."""
    ours, reference = Graph(kernels, threads), Graph()
    return ours.compute(build(ours)), reference.compute(build(reference))


def assert_close(ours, reference, share):
    """Within a share of each row's largest value."""
    assert np.isfinite(reference).all() and ours.shape == reference.shape
    assert (np.abs(ours - reference) <= share * np.abs(reference).max(-1, keepdims=True) + 1e-30).all()


def choices(random, tokens, experts, used):
    """Nobody chooses the first expert."""
    return np.array([1 + random.permutation(experts - 1)[:used] for _ in range(tokens)], np.int32)


@TYPES
@pytest.mark.parametrize("tokens", [1, 2, 3, 4, 5, 6, 7, 13, 23, 149])
def test_a_product_matches_at_any_size(kernels, kind, tokens):
    random = np.random.default_rng([kind, tokens])
    rows = int(random.integers(8, 20 if tokens > 100 else 90))
    columns = block(kind) * int(random.integers(1, (600 if tokens > 100 else 1600) // block(kind)))
    weights, inputs = quantize(normal(random, rows, columns), kind), on_the_grid(random, kind, tokens, columns)
    results = both(kernels, lambda g: g.mul_mat(g.weights(weights, kind), g.tensor(inputs)), 1 + tokens % 3)
    assert_close(*results, 2e-5)


@TYPES
def test_the_largest_quants_and_scales_overflow_no_sum(kernels, kind):
    random = np.random.default_rng(kind)
    row_bytes = 512 // block(kind) * gguf.GGML_QUANT_SIZES[kind][1]
    weights = random.integers(0, 256, (48, row_bytes), np.uint8)
    weights[:6] = np.array([0x00, 0xFF, 0x80, 0x7F, 0x77, 0x88], np.uint8)[:, None]
    blocks = weights.reshape(48, -1, gguf.GGML_QUANT_SIZES[kind][1])
    units = {Type.Q4_K: slice(4), Type.Q5_K: slice(4), Type.Q6_K: slice(-2, None), Type.MXFP4: slice(1)}.get(
        kind, slice(2)
    )
    blocks[..., units] = 127 if kind is Type.MXFP4 else 0x3C  # about 1
    if kind is Type.Q6_K:
        blocks[0, :, 192:208] = 0x80  # the lowest quants under the lowest scale
    signs = [np.ones(512), -np.ones(512), np.resize([1, 1, -1, -1], 512), random.choice([-1, 1], 512), np.zeros(512)]
    inputs = 127 * np.array(signs * 4, np.float32)
    # Neighbours that are both the largest get a coarser unit with some types, and so are rounded.
    for exact, share in ((True, 1e-5), (False, 1e-5 if kind in K_QUANTS else 0.01)):
        for some in (inputs[:3], inputs):
            some, graph = fit_the_grid(kind, some.copy()) if exact else some, Graph(kernels)
            ours = graph.compute(graph.mul_mat(graph.weights(weights, kind), graph.tensor(some)))
            assert_close(ours[0, 0], some.astype(float) @ gguf.dequantize(weights, kind).T, share)


@TYPES
@pytest.mark.parametrize("size", [1e-38, 1e-12, 1, 1e25])
def test_inputs_of_any_size_lose_no_more_than_8_bits_must(kernels, kind, size):
    random = np.random.default_rng(kind)
    weights = quantize(normal(random, 32, 512) * np.float32(1e-3), kind)  # with units that are denormal in 16 bits
    inputs, graph = normal(random, 3, 512) * np.float32(size), Graph(kernels)
    ours = graph.compute(graph.mul_mat(graph.weights(weights, kind), graph.tensor(inputs)))
    assert_close(ours[0, 0], inputs.astype(float) @ gguf.dequantize(weights, kind).T, 0.02)


@TYPES
@pytest.mark.parametrize(("tokens", "has_input_for_each"), [(1, False), (9, True), (40, False)])
def test_a_product_by_expert_matches(kernels, kind, tokens, has_input_for_each):
    random = np.random.default_rng([kind, tokens])
    weights, chosen = quantize(normal(random, 5, 41, 256), kind), choices(random, tokens, 5, 3)
    chosen[-1, -1] = -1  # an empty place
    inputs = on_the_grid(random, kind, tokens, 3 if has_input_for_each else 1, 256)
    results = both(kernels, lambda g: g.mul_mat_id(g.weights(weights, kind), g.tensor(inputs), g.tensor(chosen)), 2)
    assert_close(*results, 2e-5)


def test_products_of_one_input_share_its_rounding_only_while_that_is_right(kernels):
    random = np.random.default_rng(0)
    kinds = (Type.Q4_K, Type.Q6_K, Type.Q8_0, Type.Q8_0)
    weights, inputs = [quantize(normal(random, 32, 256), kind) for kind in kinds], on_the_grid(random, kinds[0], 5, 256)

    def total(graph):
        shared = graph.tensor(inputs)
        products = [graph.mul_mat(graph.weights(some, kind), shared) for some, kind in zip(weights, kinds, strict=True)]
        pairs = graph.add(products[0], products[1]), graph.add(products[2], products[3])
        return graph.compute(*products[:3], graph.scale_inplace(shared, 2.0), graph.add(*pairs))

    assert_close(total(Graph(kernels)), total(Graph()), 0.01)


class Network:
    """A feed-forward network as llama.cpp builds it. With biases it is gpt-oss's."""

    def __init__(self, random, kind, down_kind, experts=0, has_biases=False, glu="swiglu", is_merged=False):
        self.width, hidden = (256, 512) if block(kind) == 256 else (96, 288)
        self.glu, self.is_merged = glu, is_merged
        self.kinds, self.experts = (kind, kind, down_kind), experts
        shapes = [(experts or 1, hidden, self.width)] * 2 + [(experts or 1, self.width, hidden)]
        # Large enough for gpt-oss's clamps to matter.
        self.weights = [
            quantize(normal(random, *shape) / 3, one) for shape, one in zip(shapes, self.kinds, strict=True)
        ]
        self.biases = [normal(random, *shape[:2]) for shape in shapes] if has_biases else None

    def batch(self, random, tokens):
        chosen = choices(random, tokens, self.experts or 4, 3)
        return (
            on_the_grid(random, self.kinds[0], tokens, 1, self.width),
            chosen,
            random.random((tokens, 3, 1), np.float32),
        )

    def build(self, graph, inputs, chosen, shares):
        tokens, chosen, shared = len(inputs), graph.tensor(chosen), graph.tensor(inputs)

        def layer(number, rows):
            weights = graph.weights(self.weights[number], self.kinds[number])
            product = graph.mul_mat_id(weights, rows, chosen) if self.experts else graph.mul_mat(weights, rows)
            return graph.add_id(product, graph.tensor(self.biases[number]), chosen) if self.biases else product

        if self.is_merged:
            both = graph.mul_mat_id(graph.weights(np.hstack(self.weights[:2]), self.kinds[0]), shared, chosen)
            size = self.weights[0].shape[1]
            gate, up = (graph.view_3d(both, size, 3, tokens, 8 * size, 24 * size, 4 * size * n) for n in range(2))
        else:
            gate, up = layer(0, shared), layer(1, shared)
        glu = getattr(graph, f"{self.glu}_split")
        graph.hidden = graph.swiglu_oai(gate, up, 1.702, 7.0) if self.biases else glu(gate, up)
        total = layer(2, graph.hidden)
        if self.experts:
            weighted, row_bytes = graph.mul(total, graph.tensor(shares)), 4 * self.width
            views = [graph.view_2d(weighted, self.width, tokens, 3 * row_bytes, n * row_bytes) for n in range(3)]
            total = graph.add(graph.add(views[0], views[1]), views[2])
        return total

    def exact(self, inputs, chosen, shares):
        chosen, shares = (chosen, shares) if self.experts else (0 * chosen[:, :1], 1)

        def layer(number, rows):
            weights = gguf.dequantize(self.weights[number], self.kinds[number]).astype(float)[chosen]
            return (weights @ rows[..., None])[..., 0] + (self.biases[number][chosen] if self.biases else 0)

        gate, up = layer(0, inputs), layer(1, inputs)
        if self.biases:
            gate, up = np.minimum(gate, 7), np.clip(up, -7, 7) + 1
        argument = (2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3) if self.glu == "geglu" else gate / 2
        hidden = gate * (1 + np.tanh(argument * (1.702 if self.biases else 1))) / 2 * up
        return (layer(2, hidden) * shares).sum(1)


DESIGNS = {
    "experts": (Type.Q4_K, Type.Q6_K, 5),
    "gpt-oss": (Type.MXFP4, Type.MXFP4, 5, True),
    "dense": (Type.Q8_0, Type.Q8_0),
    "mixed": (Type.Q5_K, Type.Q8_0),
    "gelu": (Type.Q4_0, Type.IQ4_NL, 0, False, "geglu"),
    "gemma-4": (Type.IQ4_XS, Type.Q5_0, 5, False, "geglu", True),
}
NETWORKS = pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)


@NETWORKS
@pytest.mark.parametrize("tokens", [1, 19])
def test_a_network_is_fused_and_matches(kernels, design, tokens):
    random = np.random.default_rng(tokens)
    network, graph, reference = Network(random, *design), Graph(kernels, 2), Graph()
    batch = network.batch(random, tokens)
    exact = network.exact(*batch)
    # Each side rounds the hidden values to 8 bits, in its own way. Ours may lose half a bit more.
    ours, theirs = (
        np.linalg.norm(one.compute(network.build(one, *batch)).reshape(exact.shape) - exact) / np.linalg.norm(exact)
        for one in (graph, reference)
    )
    assert ours < 2**0.5 * theirs < 0.04
    assert not graph.was_computed(graph.hidden)


@NETWORKS
def test_a_tokens_result_is_the_same_to_the_bit_in_any_batch(kernels, design):
    random = np.random.default_rng(0)
    network = Network(random, *design)
    batch, results = network.batch(random, 27), []
    for count, threads in ((27, 3), (27, 64), (5, 1), (1, 2), (1, 64)):
        graph = Graph(kernels, threads)
        results.append(graph.compute(network.build(graph, *(part[:count] for part in batch))).reshape(count, -1))
    assert all((some == results[0][: len(some)]).all() for some in results)


def test_a_network_whose_hidden_values_are_wanted_is_not_fused(kernels):
    random = np.random.default_rng(0)
    network = Network(random, Type.Q8_0, Type.Q8_0)
    batch = network.batch(random, 2)

    def hidden(graph):
        return graph.compute(network.build(graph, *batch), graph.scale(graph.hidden, 1.0))

    assert_close(hidden(Graph(kernels)), hidden(Graph()), 1e-4)


@TYPES
def test_embeddings_are_read_back_from_packed_weights(kernels, kind):
    random = np.random.default_rng(kind)
    weights, rows = quantize(normal(random, 35, 512), kind), random.permutation(35).astype(np.int32)
    ours, reference = both(kernels, lambda g: g.get_rows(g.weights(weights, kind), g.tensor(rows)))
    assert (ours == reference).all()


def test_packed_weights_never_reach_llama_cpps_own_code(kernels):
    graph, random = Graph(kernels), np.random.default_rng(0)
    weights = graph.weights(quantize(normal(random, 32, 32), Type.Q8_0), Type.Q8_0)
    with pytest.raises(RuntimeError, match="MUL_MAT cannot read the packed weights"):
        graph.compute(graph.mul_mat(graph.view_2d(weights, 32, 8, 34, 34), graph.tensor(normal(random, 1, 32))))


@pytest.mark.parametrize(("rows", "columns", "tokens"), [(32, 1024, 1), (5, 48, 19), (33, 50, 3)])
def test_a_routers_product_matches(kernels, rows, columns, tokens):
    random = np.random.default_rng(rows)
    weights, inputs = normal(random, rows, columns), normal(random, tokens, columns)
    assert_close(*both(kernels, lambda g: g.mul_mat(g.tensor(weights), g.tensor(inputs)), 2), 1e-5)


@pytest.mark.parametrize(("size", "rows"), [(96, 5), (96, 1), (50, 5)])
def test_a_sum_and_a_multiple_match(kernels, size, rows):
    random = np.random.default_rng(size)
    first, second = normal(random, 5, size), normal(random, rows, size)
    results = both(kernels, lambda g: g.scale_bias(g.add(g.tensor(first), g.tensor(second)), 0.3, 2.0), 2)
    assert_close(*results, 1e-6)


@pytest.mark.parametrize("size", [96, 1024, 50])
def test_a_norm_matches(kernels, size):
    random = np.random.default_rng(size)
    inputs, factors = normal(random, 3, 4, size) * np.float32([[0], [1e-4], [1], [1e6]]), normal(random, size)
    # In place, as ggml's allocator has it.
    results = both(
        kernels, lambda g: g.scale(g.mul_inplace(g.rms_norm(g.tensor(inputs), 1e-6), g.tensor(factors)), 1.0)
    )
    assert_close(*results, 1e-5)


@pytest.mark.parametrize(("mode", "rotated"), [(0, 64), (2, 64), (2, 32)])
def test_rotations_match_with_yarn_and_with_a_second_base(kernels, mode, rotated):
    random = np.random.default_rng(mode)
    inputs, positions = normal(random, 5, 3, 64), np.array([0, 1, 77, 4096, 100_000], np.int32)

    def build(graph):
        values, at = graph.tensor(inputs), graph.tensor(positions)
        for base in (1e4, 1e4, 1.5e5):
            values = graph.rope_ext(values, at, None, rotated, mode, 4096, base, 1 / 32, 1.0, 1.0, 32.0, 1.0)
        return values

    assert_close(*both(kernels, build, 2), 1e-5)


class Cache:
    """Some texts in a KV cache, with their cells scattered."""

    def __init__(self, random, size, heads, group, length, texts=1, has_sinks=False):
        self.keys, self.values = (normal(random, heads, texts * length + 9, size).astype(np.float16) for _ in range(2))
        self.cells = random.permutation(texts * length + 9)[: texts * length].reshape(texts, length).astype(np.int32)
        self.queries = normal(random, texts, heads * group, length, size)
        self.sinks = 3 * normal(random, heads * group) if has_sinks else None

    def causal(self, tokens, window=10**6):
        """For the last tokens of each text."""
        behind = np.arange(self.cells.shape[1])[-tokens:, None] - np.arange(self.cells.shape[1])
        return np.where((behind >= 0) & (behind < window), 0, -np.inf)

    def build(self, graph, mask, scale=0.2, cap=0.0):
        texts, padding = len(self.cells), ((0, 0), (0, 7))
        masks = np.tile(np.pad(mask, padding, constant_values=-np.inf).astype(np.float16), (texts, 1, 1, 1))
        arrays = (
            self.queries[:, :, -len(mask) :],
            self.keys,
            self.values,
            masks,
            np.pad(self.cells, padding, constant_values=-1),
        )
        node = graph.flash_attn_ext_rows(*map(graph.tensor, arrays), scale, 0.0, cap)
        if self.sinks is not None:
            call("flash_attn_ext_add_sinks", node, graph.tensor(self.sinks))
        return node

    def exact(self, mask, scale=0.2):
        """ggml's reference sums in 16 bits, so it cannot hold ours to much."""
        group = self.queries.shape[1] // len(self.keys)
        keys, values = (
            np.repeat(one.astype(float), group, 0)[:, self.cells].swapaxes(0, 1) for one in (self.keys, self.values)
        )
        scores = self.queries[:, :, -len(mask) :] @ keys.swapaxes(2, 3) * scale + mask
        sinks = -np.inf if self.sinks is None else self.sinks[:, None, None]
        top = np.maximum(scores.max(-1, keepdims=True), sinks)
        weights = np.exp(scores - top)
        return (weights @ values / (weights.sum(-1, keepdims=True) + np.exp(sinks - top))).swapaxes(1, 2)


@pytest.mark.parametrize(
    ("size", "heads", "group"), [(64, 3, 2), (64, 2, 3), (128, 2, 8), (96, 1, 1), (32, 1, 5), (576, 1, 2)]
)
@pytest.mark.parametrize(("tokens", "texts"), [(1, 1), (1, 3), (2, 2), (53, 1)])
def test_attention_matches_for_reading_and_writing(kernels, size, heads, group, tokens, texts):
    random = np.random.default_rng([size, group, tokens, texts])
    cache = Cache(random, size, heads, group, tokens + int(random.integers(0, 150)), texts, random.random() < 0.5)
    mask = cache.causal(tokens, window=random.choice([10**6, 16, 70]))
    ours, reference = both(kernels, lambda graph: cache.build(graph, mask), 1 + group % 3)
    assert_close(ours, reference, 0.02)
    assert_close(ours, cache.exact(mask), 3e-5)


def test_attention_takes_branches_any_other_mask_and_huge_scores(kernels):
    random = np.random.default_rng(0)
    cache = Cache(random, 64, 2, 2, 100)
    branches = cache.causal(40)
    branches[25:, 70:85] = -np.inf
    scattered = np.where(random.random((40, 100)) < 0.2, 0, -np.inf)
    for mask, scale, share in ((branches, 0.2, 3e-5), (scattered, 0.2, 3e-5), (branches, 300.0, 0.01)):
        graph = Graph(kernels, 2)
        assert_close(graph.compute(cache.build(graph, mask, scale)), cache.exact(mask, scale), share)
    scattered[[0, 7, 39]] = -np.inf
    assert_close(*both(kernels, lambda graph: cache.build(graph, scattered)), 0.02)


@pytest.mark.parametrize(("size", "bias", "cap"), [(80, 0, 0.0), (64, -1.5, 0.0), (64, 0, 2.0)])
def test_attention_that_is_not_ours_is_left_to_llama_cpp(kernels, size, bias, cap):
    cache = Cache(np.random.default_rng(0), size, 2, 2, 20)
    mask = cache.causal(5) + bias * (np.arange(20) % 2)
    assert_close(*both(kernels, lambda graph: cache.build(graph, mask, cap=cap)), 0.02)


@pytest.mark.parametrize("window", [10**6, 70])
def test_a_token_attends_the_same_to_the_bit_when_read_and_when_written(kernels, window):
    cache, results = Cache(np.random.default_rng(0), 64, 2, 7, 150, has_sinks=True), []
    for tokens, threads in ((1, 1), (4, 1), (60, 1), (1, 6), (1, 64), (60, 64)):
        graph = Graph(kernels, threads)
        results.append(graph.compute(cache.build(graph, cache.causal(tokens, window)))[0, -1])
    assert all((result == results[0]).all() for result in results)
