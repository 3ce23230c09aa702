"""What is raced. A row writes its model and inputs to a folder, where each peer finds them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from cases.graph import Array, Graph
from cases.models import CLASSIFIERS, MODELS, POOLED, SENTENCES
from cases.workloads import WORKLOADS, workload

DENSE_SHAPES = ((128, 768, 3072), (128, 3072, 768), (1024, 1024, 4096), (4096, 768, 768))
TOKEN_SHAPES = ((1, 16), (1, 128), (8, 128), (1, 512))
# The hub's names of PyTorch's weights, where the ONNX file is published under another.
TORCH_NAMES = {"minilm": "sentence-transformers/all-MiniLM-L6-v2"}

# The texts of the padded rows, whose lengths are log-normal.
TEXTS, MEDIAN_TOKENS, LOG_DEVIATION, MOST_TOKENS = 64, 45, 0.6, 256
# A reranker's text is a query of so many tokens, and then a passage.
QUERY_TOKENS = 10
BATCH, SORTED_BATCHES = 32, (1, 4, 8, 16)

Options = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    model: Path
    feeds: Mapping[str, Array]
    # M, K and N, if it is one dense layer with a bias, which oneDNN can run too.
    dense: tuple[int, int, int] | None = None
    # The f32 model, if this one is its quantized form.
    unquantized: Path | None = None
    # The class of transformers and the hub's name that give the same model in PyTorch.
    source: tuple[str, str] | None = None
    # The kind of `cases/export.py`, if it is a published encoder of text.
    encoder: str | None = None
    # These override the command's. With a `batching`, the feeds are texts to make batches of.
    options: Options = field(default_factory=dict)
    # These override them in turn, for all but Fuse.
    rival_options: Options = field(default_factory=dict)
    # The other settings of Fuse that are worth timing here, from `bench.peers.CONTROLS`.
    controls: Sequence[str] = ()


Row = Callable[[Path], Problem]
PADDED_TO_MOST: Options = {"batching": {"sizes": [BATCH], "length": MOST_TOKENS}}


def passages(batch: int, length: int) -> list[str]:
    """Different texts that fill `length` tokens, since a peer may skip padding."""
    order = np.random.default_rng(0).integers(len(SENTENCES), size=(batch, length))
    return [" ".join(SENTENCES[index] for index in row) for row in order]


def text_row(name: str, batch: int, length: int, folder: Path) -> Problem:
    model = MODELS[name]
    source = ("AutoModel", TORCH_NAMES.get(name, model.hub_name))
    feeds = model.tokenize(passages(batch, length), length)
    return Problem(model.path(), feeds, source=source, encoder=model.kind)


def texts_row(name: str, lengths: Array) -> Problem:
    """Texts of these lengths, in unsorted batches that are padded to their longest."""
    model = (MODELS | POOLED)[name]
    feeds = model.tokenize(passages(len(lengths), lengths.max()), lengths.max())
    positions = np.arange(lengths.max())
    # A text ends with the separator, as a tokenizer leaves it.
    separator = model.tokenize([""])["input_ids"][0, -1]
    feeds["input_ids"][np.arange(len(lengths)), lengths - 1] = separator
    if model.kind == "score":
        feeds["input_ids"][:, QUERY_TOKENS - 1] = separator
        feeds["token_type_ids"][:] = positions >= QUERY_TOKENS
    feeds = {key: array * (positions < lengths[:, None]) for key, array in feeds.items()}
    options = {"dynamic": True, "batching": {"sizes": [BATCH]}}
    if name not in POOLED:
        options["padding"] = "zero"
    source = ("AutoModel", TORCH_NAMES.get(name, model.hub_name))
    return Problem(model.path(), feeds, source=source, encoder=model.kind, options=options)


def padded_row(name: str, form: str, folder: Path) -> Problem:
    if form == "none":
        return replace(texts_row(name, np.full(BATCH, MEDIAN_TOKENS)), controls=["fuse-padded"])
    lengths = np.random.default_rng(0).lognormal(np.log(MEDIAN_TOKENS), LOG_DEVIATION, TEXTS)
    problem = texts_row(name, lengths.round().clip(2, MOST_TOKENS).astype(np.int64))
    if form == "256":
        return replace(problem, options=problem.options | PADDED_TO_MOST)
    if form == "sorted":
        batching = {"sizes": SORTED_BATCHES, "is_sorted": True}
        return replace(problem, rival_options={"batching": batching})
    return replace(problem, controls=["fuse-padded", "fuse-256"])


def decoder_row(name: str, batch: int, length: int, folder: Path) -> Problem:
    source = ("AutoModelForCausalLM", MODELS[name].hub_name)
    return replace(text_row(name, batch, length, folder), source=source, encoder=None)


def classifier_row(name: str, folder: Path) -> Problem:
    model = CLASSIFIERS[name]
    source = ("AutoModelForImageClassification", model.hub_name)
    return Problem(model.path(), model.images(1), source=source)


def quantized_row(name: str, batch: int, length: int, folder: Path) -> Problem:
    problem = text_row(name, batch, length, folder)
    return replace(problem, model=MODELS[name].quantized_path(), unquantized=problem.model)


def row_under(options: Options, name: str, batch: int, length: int, folder: Path) -> Problem:
    return replace(text_row(name, batch, length, folder), options=options)


def workload_row(name: str, folder: Path) -> Problem:
    graph = workload(name)
    return Problem(graph.save(folder), graph.feeds)


def vector_row(k: int, n: int, folder: Path) -> Problem:
    """One row against weights that are an input, so that nobody can pack them beforehand."""
    g = Graph()
    g.returns(g.MatMul(g.input("x", g.normal(1, k)), g.input("w", g.normal(k, n, scale=k**-0.5))))
    return Problem(g.save(folder), g.feeds)


def dense_row(m: int, k: int, n: int, folder: Path) -> Problem:
    g = Graph()
    arrays = {"x": g.normal(m, k), "weights": g.normal(k, n, scale=k**-0.5), "bias": g.normal(n)}
    for name, array in arrays.items():
        array.tofile(folder / f"{name}.bin")
    g.returns(g.Add(g.MatMul(g.input("x", arrays["x"]), arrays["weights"]), arrays["bias"]))
    return Problem(g.save(folder), g.feeds, (m, k, n))


def file_row(path: Path, shapes: Mapping[str, Sequence[int]], folder: Path) -> Problem:
    """Any model, on random inputs. Dimensions left open are a batch of 1 and a length of 128."""
    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    types = {i.name: i.type.tensor_type for i in graph.input if i.name not in constants}
    if unknown := shapes.keys() - types.keys():
        raise SystemExit(f"{path} has no input {', '.join(sorted(unknown))}")
    sizes = {
        dim.dim_param or axis: size
        for name, shape in shapes.items()
        for axis, (dim, size) in enumerate(zip(types[name].shape.dim, shape, strict=False))
    }
    rng = np.random.default_rng(0)
    feeds = {}
    for name, tensor in types.items():
        shape = shapes.get(name) or [
            dim.dim_value or sizes.setdefault(dim.dim_param or axis, 128 if axis else 1)
            for axis, dim in enumerate(tensor.shape.dim)
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
        feeds[name] = np.asarray(values).astype(dtype)
    return Problem(path, feeds)


ENCODERS: dict[str, Callable[[int, int, Path], Problem]] = {
    **{
        f"{name}{suffix}": partial(row, name)
        for suffix, row in (
            ("", partial(row_under, {})),
            ("-int8", quantized_row),
            ("-bf16", partial(row_under, {"precision": "bf16"})),
        )
        for name in ("minilm", "bert-base")
    },
    "minilm-avx2": partial(row_under, {"cpu": "x86-64-v3"}, "minilm"),
    "minilm-1thread": partial(row_under, {"threads": 1}, "minilm"),
}

ROWS: dict[str, Row] = {
    **{
        f"{name}_{batch}x{length}": partial(row, batch, length)
        for name, row in ENCODERS.items()
        for batch, length in TOKEN_SHAPES
    },
    **{
        f"{name}-padded_{form}": partial(padded_row, name, form)
        for name in ("minilm", "bert-base", *POOLED)
        for form in ("longest", "256", "sorted", "none")
    },
    "gpt2_1x128": partial(decoder_row, "gpt2", 1, 128),
    **{name: partial(classifier_row, name) for name in ("resnet-50", "vit-base")},
    **{f"dense_{m}x{k}x{n}": partial(dense_row, m, k, n) for m, k, n in DENSE_SHAPES},
    "vector_768x3072": partial(vector_row, 768, 3072),
    **{name: partial(workload_row, name) for name in WORKLOADS},
}
