"""Tiny forms of published files load, fuse, and agree with ONNX Runtime."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

import fuse_mlir
from cases.check import assert_close
from cases.generation import FedBack, head_depth
from cases.graph import open_onnxruntime
from cases.published import VITS_APART, find_unexpected
from cases.published_calls import calls

ROOT = Path(__file__).parents[2]
FILES = {path.stem: path for path in sorted(ROOT.glob("cases/tiny/published/*.onnx"))}
APART = {
    # The norm of a constant table, and the products with it.
    "deberta-v2.dynamo": r"layer_norm_1$|bmm_[1256]$",
    "deberta-v2.torchscript": r"encoder/LayerNorm/|self/MatMul_[12]$",
    # The router's softmax, and the experts' products, whose weights are gathered.
    "mixtral.dynamo": r"softmax(_1)?$|Split_|mul_",
    "mixtral.torchscript": r"gate/Softmax",
    "vits": VITS_APART,
}
ATTENTIONS = {"detr": 6, "t5-decoder": 8, "whisper-decoder": 8}


def test_every_family_is_there():
    families = "deberta detr dinov2 llama mixtral t5 vits wav2vec2 whisper"
    assert {name.partition("-")[0].partition(".")[0] for name in FILES} == set(families.split())


@pytest.mark.parametrize("name", FILES)
def test_agrees_and_fuses(name):
    model = fuse_mlir.compile(path := FILES[name])
    for feeds, expected in calls(path):
        assert_close(model.run(feeds), expected)
    report = model.report()
    assert find_unexpected(path, report, APART.get(name)) == []
    assert [k["kind"] for k in report["kernels"]].count("attention") == ATTENTIONS.get(name, 2)


def test_the_example_streams_a_reply(tmp_path):
    path = FILES["llama-genai"]
    (tmp_path / "model.onnx").write_bytes(path.read_bytes())
    words = [f"w{index}" for index in range(53)]
    vocabulary = {word: index for index, word in enumerate(words)}
    description = {
        "version": "1.0",
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
    }
    Tokenizer.from_str(json.dumps(description)).save(str(tmp_path / "tokenizer.json"))
    reference = FedBack(open_onnxruntime(path), depth=head_depth(path))
    tokens = reference.generate(np.array([[1, 7, 9, 4]]), 6)[0]
    end = next(word for index, word in enumerate(words) if index not in tokens)
    config = {"bos_token": "w1", "eos_token": end}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "chat_template.jinja").write_text("{{ bos_token }} {{ messages[0].content }} w4")

    command = [sys.executable, ROOT / "examples/generate.py", tmp_path, "w7 w9", "--tokens=6"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.split() == [words[token] for token in tokens]
    assert "prompt: 4 tokens" in result.stderr and "reply: 6 tokens" in result.stderr
