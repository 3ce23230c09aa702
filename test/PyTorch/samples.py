"""Calls of the listed operators: PyTorch's OpInfo samples, variations of them, and a few more."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
import operator
import random

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

from fuse_mlir._torch_call import Call
from fuse_mlir._torch_operators import LIST, refusal

aten, functional = torch.ops.aten, torch.nn.functional

NUMBERS = [1e5, 1e-9, 0.1, -3, 7, 0, 2**24 + 1, 2**40 + 1, 0.5, -0.5, 2, -math.inf, math.nan, True]
# The most samples of each kind that an operator gets in its first type, and in each other one.
COUNTS = {"OpInfo": (50, 1), "own": (50, 3), "number": (50, 3), "mixed": (2, 2), "reshaped": (3, 1)}
# How many of them are repeated with dynamic sizes.
DYNAMIC = 2


class Size(int):
    """An argument that is traced as a dynamic size, or as minus one."""


@dataclasses.dataclass
class Sample:
    operator: object
    args: tuple
    kwargs: dict
    kind: str
    is_dynamic: bool = False

    def run(self, args, kwargs):
        if self.is_in_place:
            args = args[0].clone(), *args[1:]
        return self.operator(*args, **kwargs)

    @functools.cached_property
    def is_in_place(self):
        return hasattr(self.operator, "_schema") and self.operator._schema.is_mutable

    @functools.cached_property
    def call(self):
        return Call(self.operator, self.args, self.kwargs, self.run(self.args, self.kwargs))

    @functools.cached_property
    def features(self):
        switches = {item for item in self.call.arguments.items() if isinstance(item[1], str | bool)}
        return self.call.types() | self.call.traits() | self.call.options() | switches

    def __repr__(self):
        arguments = tree_map_only(
            torch.Tensor, lambda t: f"{t.dtype}{[*t.shape]}", (self.args, self.kwargs)
        )
        return f"{self.call.name}{arguments}{' with dynamic sizes' * self.is_dynamic}"


class Recorder(TorchDispatchMode):
    """In inference mode, it sees the operators that an export does: none is taken apart yet."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.samples = kind, []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        sample = Sample(
            func, *tree_map_only(torch.Tensor, torch.clone, (args, kwargs or {})), self.kind
        )
        result = func(*args, **(kwargs or {}))
        self.samples.append(sample)
        return result


def record(kind, function, *args, **kwargs):
    """Nothing, if eager refuses the call."""
    with (
        contextlib.suppress(RuntimeError, TypeError, ValueError, IndexError, OverflowError),
        Recorder(kind) as recorder,
    ):
        function(*args, **kwargs)
    return recorder.samples


def stem(name):
    return name.partition(".")[0].strip("_")


def make(dtype, *shape):
    return torch.testing.make_tensor(shape, dtype=dtype, device="cpu")


@functools.cache
def infos_by_stem():
    infos = collections.defaultdict(dict)
    for info in op_db:
        if not info.name.startswith(("masked.", "sparse.")):
            names = [(info.name, info), (info.aten_name or "", info)]
            for name, entry in [*names, *((alias.name, alias) for alias in info.aliases)]:
                infos[stem(name.rpartition(".")[2])][id(entry)] = info, entry
    return infos


def from_op_info(name, dtype):
    for info, entry in infos_by_stem()[stem(name)].values():
        if dtype not in info.supported_dtypes("cpu"):
            continue
        is_in_place = name.partition(".")[0].endswith("_") and not name.startswith("_")
        function = (is_in_place and entry.inplace_variant) or entry.op
        for sample in info.sample_inputs("cpu", dtype, set_seed=False):
            yield from record("OpInfo", function, sample.input, *sample.args, **sample.kwargs)
        if isinstance(info, BinaryUfuncInfo):
            keywords = next(iter(info.sample_inputs("cpu", dtype, set_seed=False))).kwargs
            for number in NUMBERS:
                yield from record("number", function, make(dtype, 67), number, **keywords)
                if stem(name) == "pow":
                    yield from record("number", function, number, make(dtype, 67))
            for other in {*LIST[name].types} - {dtype}:
                for shape in ((67,), ()):
                    yield from record("mixed", function, make(dtype, 67), make(other, *shape))


def reshaped(sample):
    """The call on scalars, on empty tensors, and on rows that fill several vectors."""
    for shape in (), (0, 5), (9, 37):
        args = [make(a.dtype, *shape) if torch.is_tensor(a) else a for a in sample.args]
        yield from record("reshaped", sample.operator, *args, **sample.kwargs)


def attention_calls(dtype):
    query, key, value = (
        make(dtype, 2, 4, 5, 8) / 4,
        make(dtype, 2, 4, 7, 8) / 4,
        make(dtype, 2, 4, 7, 3),
    )
    allowed = make(torch.bool, 2, 1, 5, 7)
    allowed[0, 0, 1] = False
    biases = [torch.where(allowed, 0, low).to(dtype) for low in (-math.inf, torch.finfo(dtype).min)]
    attend = functools.partial(functional.scaled_dot_product_attention, query)
    for mask in allowed, allowed[0, 0], *biases:
        attend(key, value, mask)
    attend(key, value, scale=-0.3, is_causal=True)
    attend(key[:, :2], value[:, :2], allowed, enable_gqa=True)


def own_calls(dtype):
    """What OpInfo does not call, or not with these arguments."""
    x, row, scalar, empty = make(dtype, 3, 4, 5), make(dtype, 5), make(dtype), make(dtype, 0, 5)
    mask, index, other = (
        make(torch.bool, 4, 5),
        torch.tensor([[2, -1], [0, -3]]),
        make(torch.int32, 5),
    )
    for t in x, scalar, empty:
        for function in aten.alias, aten.detach, aten.lift_fresh_copy, aten.zero_:
            yield function, t.clone()
        for function in aten.__and__, aten.__or__, aten.__xor__, aten.view_as, aten.reshape_as:
            yield function, t, make(dtype, *t.shape)
        for function in aten.__iand__, aten.__ior__:
            yield function, t.clone(), make(dtype, *t.shape)
        for name in ["detach", "relu", "silu", "hardsigmoid", "hardswish"]:
            yield getattr(aten, f"{name}_"), t.clone()
        for function in aten.dropout, aten.dropout_, aten.feature_dropout:
            yield function, t, 0.3, False
        yield aten.hardtanh_, t.clone(), -0.3, 6
        for function in aten.leaky_relu, aten.leaky_relu_:
            yield function, t.clone(), 0.3
        for function, *value in [aten.zeros], [aten.ones], [aten.full, 3]:
            yield functools.partial(function, dtype=dtype), t.shape, *value
        yield aten.view, t, [1, *t.shape]
        yield aten.reshape, t, [*t.shape, 1]
        yield aten.stack, [t, t], -1
        yield aten.rsub, t, 1
        yield aten.log_sigmoid, t
        yield aten.fill_, t.clone(), 3
        for target in LIST["to.dtype"].types:
            yield aten.to.dtype, t, target
            yield aten.to.device, t, t.device, target
            yield functools.partial(aten.to.dtype_layout, dtype=target), t
            yield aten.to.other, t, make(target, 2)
            yield aten.type_as, t, make(target, 2)
            yield aten.copy_, make(target, 2, *t.shape), t
    for number in NUMBERS:
        for function in aten.clamp, aten.clamp_, aten.clip:
            yield function, x.clone(), number, 5
            yield function, x.clone(), None, number
        for function in aten.clamp_min, aten.clamp_max, aten.rsub, aten.full_like, aten.fill_:
            yield function, x.clone(), number
        for function in aten.masked_fill, aten.masked_fill_:
            yield function, x.clone(), mask, number
        yield aten.where, mask, x, number
        yield aten.where, mask, number, x
        yield aten.where, mask, number, 0
        yield aten.where, mask, -1, number
        yield functools.partial(aten.scalar_tensor, dtype=dtype), number
    for t in x, scalar:
        yield aten.where, mask, t, other
    yield aten.contiguous, x.mT
    yield aten.numpy_T, x[0]
    for indices in [index], [None, index], [index, None, index[0]], [None, index, index[:1].int()]:
        yield aten.index, x, indices
    yield aten.slice, x, 1, -3, 2**63 - 1, 2
    yield aten.slice, x, -1, 4, 2
    for function in aten.cat, aten.concat:
        yield function, [make(dtype, 0), x, x], -2
        yield function, [row, other]
    yield aten.split, x, 2, -1
    yield aten.flatten, x, 0, 1
    yield aten.repeat_interleave, x, 2, 1
    yield aten.diff, x, 1, 1, x[:, :1], x
    yield aten.movedim, x, 0, -1
    yield aten.topk, x, 2, 1, False
    yield (
        aten.conv2d,
        make(dtype, 1, 4, 5, 6),
        make(dtype, 6, 2, 3, 3),
        None,
        [1, 1],
        "same",
        [1, 2],
        2,
    )
    yield aten.max_pool1d, x, [2], [1], [1], [2]
    yield (
        aten.conv3d,
        make(dtype, 1, 2, 4, 5, 3),
        make(dtype, 3, 2, 2, 3, 1),
        None,
        [1, 2, 1],
        [1, 0, 1],
    )
    for switches in itertools.product([False, True], repeat=2):
        yield aten.avg_pool2d, make(dtype, 2, 3, 6, 7), [3, 2], [2, 2], [1, 1], *switches
    yield aten.einsum, "abc,c->ba", [x, row]
    yield functools.partial(aten.einsum, path=[0, 1]), "abc,dbc->ad", [x, x]
    for function in aten.softmax, aten.log_softmax:
        yield function, x, -1, torch.float32
    for function in aten.sum, aten.mean:
        yield functools.partial(function, dtype=torch.float32), x
        yield functools.partial(function, dtype=torch.float32), x, [1], True
    yield functools.partial(aten.cumsum, dtype=torch.float32), x, 1
    for function in aten.var, aten.std:
        yield function, x, [1], False, True
    for bounds in (7,), (-2, 9), (9, -4, -3):
        yield functools.partial(aten.arange, dtype=dtype), *bounds
    yield aten.layer_norm, x, [5], row, row, 1e-3, False
    yield aten.batch_norm, x, *(torch.rand(4).to(dtype) for _ in range(4)), False, 0.1, 1e-3, True
    yield aten.adaptive_avg_pool1d, x, [1]
    yield aten.adaptive_avg_pool2d, make(dtype, 2, 3, 5, 7), [1, 1]
    if dtype.is_floating_point:
        yield attention_calls, dtype


@functools.cache
def own_samples(dtype):
    samples = collections.defaultdict(list)
    for function, *args in own_calls(dtype):
        for sample in record("own", function, *args):
            samples[str(sample.operator).removesuffix(".default")].append(sample)
    return samples


def size_samples(name):
    if name.startswith("sym_"):
        calls = {"sym_size.int": (aten.sym_size.int, 1), "sym_numel": (aten.sym_numel.default,)}
        function, *rest = calls[name]
        arguments = [(make(dtype, 3, 5), *rest) for dtype in LIST[name].types]
    else:
        name = name.removeprefix("size.")
        function = getattr(torch if name.startswith("sym_") else operator, name)
        arguments = [(Size(a), b) for a in (7, -7) for b in (Size(2), Size(-3), 3, 0.5)]
        if name in ("neg", "sym_float"):
            arguments = [(Size(7),), (Size(-7),)]
        elif name == "sym_sum":
            arguments = [([Size(7), Size(-2)],), ([3, Size(7), Size(2), -1],)]
        elif name == "pow":
            arguments = [(Size(-7), 3), *((Size(7), b) for b in (Size(2), -3, 0.5, -0.5))]
    samples = [Sample(function, args, {}, "own", is_dynamic=True) for args in arguments]
    return [sample for sample in samples if not refusal(sample.call)]


def with_dynamic_sizes(sample):
    """Every axis is dynamic, and so is every integer that the operator lets be."""

    def as_sizes(parameter, value):
        if not any(word in str(parameter.real_type) for word in ("SymInt", "number", "Tensor")):
            return value
        return tree_map(lambda n: Size(n) if type(n) is int and 1 < abs(n) < 999 else n, value)

    args = tuple(map(as_sizes, sample.operator._schema.arguments, sample.args))
    return dataclasses.replace(sample, args=args, is_dynamic=True)


def admitted_as(name, samples):
    """The distinct calls of that operator which the list admits."""
    calls = (s for s in samples if str(s.operator).removesuffix(".default") == f"aten.{name}")
    return [s for s in {repr(s): s for s in calls}.values() if not refusal(s.call)]


@functools.cache
def samples_of(name, seed):
    """Calls that the list admits, which have every feature that any such call was found to have."""
    if name.startswith(("size.", "sym_")):
        return size_samples(name)
    rng, chosen, spare = random.Random(f"{name} {seed}"), [], []
    torch.manual_seed(seed)
    for dtype in LIST[name].types:
        with torch.inference_mode():
            found = [*own_samples(dtype)[f"aten.{name}"], *from_op_info(name, dtype)]
            found = admitted_as(name, found)
            if found:
                found += admitted_as(name, reshaped(found[0]))
        kinds = collections.defaultdict(list)
        for sample in found:
            kinds[sample.kind].append(sample)
        for kind, admitted in kinds.items():
            rng.shuffle(admitted)
            count = COUNTS[kind][dtype != LIST[name].types[0]]
            chosen += admitted[:count]
            spare += admitted[count:]
    covered = {feature for sample in chosen for feature in sample.features}
    for sample in spare:
        if not sample.features <= covered:
            chosen.append(sample)
            covered |= sample.features
    return chosen + [with_dynamic_sizes(s) for s in rng.sample(chosen, min(DYNAMIC, len(chosen)))]
