"""Small decoders, and ONNX Runtime with their caches fed back."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from cases.graph import Graph

TINY = Path(__file__).parents[2] / "cases" / "tiny"
WORDS = 50


def rename(model, names):
    def visit(graph):
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
            for attribute in node.attribute:
                visit(attribute.g) if attribute.HasField("g") else None
        for port in (*graph.input, *graph.output):
            port.name = names.get(port.name, port.name)

    visit(model.graph)
    return model


def grouped_decoder(depth=16, reads_total=False, **attributes):
    """Two layers as ONNX Runtime GenAI writes them. The second packs its projections."""
    g = Graph(opset=21)
    ids = g.input("input_ids", np.zeros((1, 1), np.int64), ["batch", "length"])
    mask = g.input("attention_mask", np.ones((1, 1), np.int64), ["batch", "total"])
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1]), [1]), to=onnx.TensorProto.INT32)
    if reads_total:
        total = g.input("total", np.int32(1))
    else:
        total = g.Cast(g.Gather(g.Shape(mask), np.int64(1)), to=onnx.TensorProto.INT32)
    angles = np.arange(400)[:, None] * 0.7 ** np.arange(depth // 2)
    tables = [g.operand(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]
    x, names = g.Gather(g.normal(WORDS, 24), ids), {}
    for layer, widths in enumerate([(4, 2, 2), (8,)]):
        parts = [g.MatMul(x, g.normal(24, n * depth, scale=0.2)) for n in widths]
        pasts = [f"past.{layer}.{kind}" for kind in ("key", "value")]
        for name in pasts:
            g.input(name, g.normal(1, 2, 0, depth), ["batch", 2, "past", "depth"])
        y, *presents = g.microsoft(
            "GroupQueryAttention",
            *(*parts, "", "")[:3],
            *(*pasts, last, total, *tables),
            results=3,
            num_heads=4,
            kv_num_heads=2,
            do_rotary=1,
            **attributes,
        )
        names |= {a: b.replace("past", "present") for a, b in zip(presents, pasts, strict=True)}
        x = g.Add(x, g.MatMul(y, g.normal(4 * depth, 24, scale=0.2)))
    names = {g.MatMul(x, g.normal(24, WORDS)): "logits"} | names
    return rename(g.returns(*names).model(), names)


class FedBack:
    """A state of ONNX Runtime's, which pairs the caches by their names."""

    def __init__(self, model, depth=16):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        source = model if isinstance(model, Path) else model.SerializeToString()
        self.session = onnxruntime.InferenceSession(source, options)
        self.shapes = {
            port.name: (
                port.shape[1],
                0,
                depth if isinstance(port.shape[3], str) else port.shape[3],
            )
            for port in self.session.get_inputs()
            if port.name.startswith("past")
        }
        self.has_flag = "use_cache_branch" in [port.name for port in self.session.get_inputs()]
        self.caches = {}

    def feeds(self, given):
        batch = len(given["input_ids"])
        empty = {name: np.zeros((batch, *shape), "f") for name, shape in self.shapes.items()}
        flag = {"use_cache_branch": np.array([bool(self.caches)])} if self.has_flag else {}
        return given | empty | self.caches | flag

    def run(self, given):
        logits, *presents = self.session.run(None, self.feeds(given))
        past = re.match(r"[^.]*", next(iter(self.shapes)))[0]
        for port, value in zip(self.session.get_outputs()[1:], presents, strict=True):
            name = port.name.replace("present", past)
            if ".encoder." not in name or name not in self.caches:
                self.caches[name] = value
        return [logits]

    def truncate(self, length):
        self.caches = {
            name: cache if ".encoder." in name else cache[:, :, :length]
            for name, cache in self.caches.items()
        }

    def reorder(self, rows):
        self.caches = {name: cache[rows] for name, cache in self.caches.items()}
