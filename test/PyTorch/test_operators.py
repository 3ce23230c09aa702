"""Proves the list of operators against eager. The list drives it, so it holds nothing unproved."""

import math
import random
import re
from pathlib import Path

import pytest
import torch
from samples import Size, samples_of, stem
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import fuse_mlir
from fuse_mlir._torch_export import to_onnx
from fuse_mlir._torch_memory import as_array, as_tensor
from fuse_mlir._torch_operators import ENTRIES, LIST

# An export and a compilation serve this many samples, and are run on this many sets of values.
BATCH, ROUNDS = 40, 8
MAGNITUDES = [0, 1e-30, 1e-9, 1e-4, 0.1, 0.5, 1, 1.5, 2.5, 3, 17, 21, 88, 95, 1e3, 6e4, 1e9, 1e30]
INTEGERS = [0, 1, 2, 3, 7, 100, 255, 2**24 + 1, 2**31 - 1, 2**53 + 1]
# Their rounding errors are relative to their terms, and their order decides what overflows.
SUMS = re.compile(
    r"sum|cumsum|mean|var|std|.*norm|.*softmax|matmul|.*mm|linear|einsum|.*attention|conv.d|.*avg_pool.*"
)
# Eager subtracts nearly equal numbers in these: its erf of 1e-9 is 0 in bfloat16.
CANCELLING = {"erf", "gelu", "hardsigmoid", "hardswish"}
# If one of these is refused with dynamic sizes, the backend exports again with fixed ones.
MAY_NEED_FIXED_SIZES = re.compile(
    r"arange|chunk|hardtanh|leaky_relu|.*vector_norm|remainder|roll|softplus|split.*|std|unbind|var"
)


def is_sum(sample):
    return SUMS.fullmatch(stem(sample.call.name))


def draw(values, like):
    values = torch.tensor(values, dtype=torch.float64 if like.is_floating_point() else torch.int64)
    return torch.cat([values, -values])[torch.randint(2 * len(values), like.shape)].to(like.dtype)


def extreme_values(sample, leaves, round):
    """The sample's arguments with other values, since OpInfo's lie between -9 and 9."""
    operands = {id(tensor) for tensor in sample.call.operands()}
    places = [place for place, leaf in enumerate(leaves) if id(leaf) in operands]
    result, leaves = tree_leaves(sample.call.result)[0], list(leaves)
    is_conversion = stem(sample.call.name) in ("to", "type_as", "copy")
    for place in places[:1] if is_sum(sample) else places:
        x = leaves[place]
        if x.dtype == torch.bool:
            leaves[place] = torch.rand(x.shape) < round / ROUNDS
        elif not x.is_floating_point():
            leaves[place] = draw(INTEGERS, x)
        elif is_conversion and result.dtype in (torch.int32, torch.int64):
            # Beyond the integer's range, the result is undefined.
            leaves[place] = draw([m for m in MAGNITUDES if m < 1e5], x)
        elif not is_sum(sample):
            leaves[place] = draw([*MAGNITUDES, math.inf, math.nan], x)
        elif round % 2:
            leaves[place] = x * [1e-4, 20][round // 2 % 2]
        else:
            special = [math.nan, math.inf, -math.inf][round // 2 % 3]
            leaves[place] = x.masked_fill(torch.rand(x.shape) * x.numel() < 2, special)
    return leaves


def as_results(value):
    """A size is compared as a tensor."""
    return [
        leaf.clone()
        if isinstance(leaf, torch.Tensor)
        else torch.full(
            (1,), leaf, dtype=torch.int64 if isinstance(leaf, int | torch.SymInt) else torch.float32
        )
        for leaf in tree_leaves(value)
    ]


class Batch(torch.nn.Module):
    """Takes the samples' tensors, and for each dynamic size a vector of that length."""

    def __init__(self, samples):
        super().__init__()
        self.samples = samples
        self.flat = [tree_flatten((sample.args, sample.kwargs)) for sample in samples]

    def inputs(self, arguments):
        return {
            f"x{index}_{place}": torch.zeros(abs(leaf)) if isinstance(leaf, Size) else leaf
            for index, leaves in enumerate(arguments)
            for place, leaf in enumerate(leaves)
            if isinstance(leaf, torch.Tensor | Size)
        }

    def forward(self, *tensors):
        tensors, results = iter(tensors), []

        def traced(leaf):
            if isinstance(leaf, Size):
                size = next(tensors).size(0)
                return size if leaf > 0 else -size
            return next(tensors) if isinstance(leaf, torch.Tensor) else leaf

        for sample, (leaves, tree) in zip(self.samples, self.flat, strict=True):
            results += as_results(sample.run(*tree_unflatten(list(map(traced, leaves)), tree)))
        return tuple(results)


def largest(tensor):
    """Of the finite magnitudes."""
    return float(tensor.float().nan_to_num(0, 0, 0).abs().max())


def difference(sample, leaves, got, want):
    """How Fuse's results differ from eager's, if they do by more than rounding."""
    name = stem(sample.call.name)
    inherited = 0.0
    if name == "topk":
        # The order of equal elements is open.
        axis = sample.call.arguments.get("dim", -1)
        got, want = ([values, leaves[0].gather(axis, indices)] for values, indices in (got, want))
    if name == "scaled_dot_product_attention":
        # For a query that is not finite, eager's kernels disagree: some give NaN, and others 0.
        is_finite = leaves[0].isfinite().all(-1, keepdim=True)
        got, want = ([y.where(is_finite, 0)] for (y,) in (got, want))
        # Rounding a score to float32 changes its weight, relatively, by as much as the score.
        query, key, value = (largest(x) for x in leaves[:3])
        inherited = 2**-24 * query * key * value * leaves[0].size(-1) ** 0.5
    for mine, eagers in zip(got, want, strict=True):
        relative = absolute = 0
        if eagers.is_floating_point():
            limits = torch.finfo(eagers.dtype)
            relative = max(2 * limits.eps, 2e-6)
            absolute = max(limits.tiny * limits.eps, 1e-36, 1e-6 * (name in CANCELLING))
            if is_sum(sample) and eagers.numel():
                terms = [eagers, *([] if "softmax" in name else leaves[:1])]
                absolute += inherited + relative * max(
                    largest(t) for t in terms if torch.is_tensor(t)
                )
        try:
            torch.testing.assert_close(mine, eagers, rtol=relative, atol=absolute, equal_nan=True)
        except AssertionError as error:
            return " ".join(str(error).split())
    return None


def dynamic_axes(sample, place, tensor):
    """Fuse needs a window's channels and weights fixed."""
    axes = [axis for axis, size in enumerate(tensor.shape) if size > 1 and sample.is_dynamic]
    if window := re.search(r"(conv|pool)(\d)d", sample.call.name):
        return [a for a in axes if place == 0 and a != tensor.ndim - int(window[2]) - 1]
    return axes


def faults(samples):
    """If Fuse refuses a batch, its halves tell which samples are the cause."""
    try:
        return differences(samples)
    except fuse_mlir.Error as error:
        if len(samples) > 1:
            return faults(samples[: len(samples) // 2]) + faults(samples[len(samples) // 2 :])
        if samples[0].is_dynamic and MAY_NEED_FIXED_SIZES.fullmatch(stem(samples[0].call.name)):
            return []
        return [f"{samples[0]} is refused: {error}"]


def differences(samples):
    batch = Batch(samples)
    originals = [leaves for leaves, _ in batch.flat]
    inputs = batch.inputs(originals)
    axes = [
        [0] if isinstance(leaf, Size) else dynamic_axes(sample, place, leaf)
        for sample, leaves in zip(samples, originals, strict=True)
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, torch.Tensor | Size)
    ]
    model = fuse_mlir.compile(to_onnx(batch, inputs, axes)[1], threads=1, progress=False)
    found = {}
    for round in range(ROUNDS):
        arguments = [
            extreme_values(sample, leaves, round) if round else leaves
            for sample, leaves in zip(samples, originals, strict=True)
        ]
        feeds = batch.inputs(arguments)
        arrays = model.run({port.name: as_array(feeds[port.name]) for port in model.inputs})
        results = map(as_tensor, arrays)
        for sample, leaves, (_, tree) in zip(samples, arguments, batch.flat, strict=True):
            want = as_results(sample.run(*tree_unflatten(leaves, tree)))
            if text := difference(sample, leaves, [next(results) for _ in want], want):
                found.setdefault(repr(sample), f"{sample} in round {round}: {text}")
    return list(found.values())


@pytest.mark.parametrize("name", LIST)
def test_samples_have_all_that_is_listed(name, pytestconfig):
    samples, entry = samples_of(name, pytestconfig.option.seed), LIST[name]
    assert samples
    schema = getattr(samples[0].operator, "_schema", None)
    optional = {a.name for a in schema.arguments if a.has_default_value()} if schema else set()
    listed = {*entry.types, *entry.traits, *optional.intersection(entry.arguments.split())}
    assert not listed - {feature for sample in samples for feature in sample.features}


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.names.split()[0])
def test_results_are_eagers(entry, pytestconfig):
    share, seed = pytestconfig.option.share, pytestconfig.option.seed
    rng, chosen, found = random.Random(seed), [], []
    for name in entry.names.split():
        samples = samples_of(name, seed)
        chosen += rng.sample(samples, math.ceil(share * len(samples)))
    torch.manual_seed(seed)
    for is_dynamic in False, True:
        samples = [sample for sample in chosen if sample.is_dynamic == is_dynamic]
        for start in range(0, len(samples), BATCH):
            found += faults(samples[start : start + BATCH])
    assert not found, "\n".join(found)


def test_the_docs_name_the_listed_operators():
    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()
    table = page.partition("| Family | Operators |")[2].partition("\n\n")[0]
    named = {word for row in table.splitlines()[2:] for word in row.split("|")[2].split()}
    assert named == {stem(name) for name in LIST if not name.startswith(("size.", "sym_"))}
