"""The benchmark runs, and times nothing whose outputs are wrong."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import generation, generation_limits, limits, peers
from bench.__main__ import has_failed
from bench.accuracy import Reference, WrongOutputError, compare
from bench.batching import Batching, real_results
from bench.figures import Figures, speedup
from bench.groups import GROUPS, PUBLISHED
from bench.offload import VARIANTS, format_regret
from bench.process import ROOT, Peer, PeerError, program
from bench.progress import logging_to
from bench.publish import README, publish, read_readme, write_headline
from bench.race import Pace, Result, race, start, turns
from bench.rows import Problem, dense_row
from bench.runners import compile_once
from cases.graph import Graph

OPTIONS = {"threads": 2, "dynamic": False}


def test_every_peer_takes_each_turn():
    results = race(partial(dense_row, 5, 33, 70), OPTIONS, Pace(2, 0))
    if not program("fuse-bench-onednn").exists():
        del results["onednn"]
    for result in results.values():
        assert (result.error, len(result.seconds)) == (None, 2)


def test_backends_race_each_other():
    results = race(partial(dense_row, 5, 33, 70), OPTIONS, Pace(1, 0), variants=VARIANTS)
    assert [len(results[name].facts["backends"]) for name in VARIANTS] == [2, 1, 1, 1]
    assert format_regret(results).endswith("%")


def test_a_peer_that_fails_keeps_its_message():
    results = race(partial(dense_row, 1, 2, 3), {**OPTIONS, "cpu": "z80"}, Pace(1, 0))
    assert "unknown cpu 'z80'" in results["fuse"].error
    assert results["fuse"].seconds == []


@pytest.mark.parametrize("wrong", [[1, 2.001], [1, np.nan], [1, np.inf], [1, 2, 3]])
def test_wrong_outputs_are_refused(wrong):
    with pytest.raises(WrongOutputError):
        compare([np.float32(wrong)], [np.float32([1, 2])])


@pytest.mark.parametrize(("offset", "further"), [(0, False), (-0.109, False), (0.111, True)])
def test_rounded_rows_are_judged_by_their_distance_from_f32(offset, further):
    exact = np.float32([1, 2, 3])
    verdict = Reference([exact + 0.1], unrounded=[exact]).judge([exact + offset])
    distances = {"distance": abs(offset), "reference_distance": 0.1}
    assert verdict == pytest.approx({**distances, "further": further}, abs=1e-6)


def test_bf16_is_judged_against_rounded_factors():
    options = {**OPTIONS, "precision": "bf16"}
    facts = race(partial(dense_row, 5, 34, 70), options, Pace(1, 0))["fuse"].facts
    assert 1e-3 < facts["reference_distance"] < 1e-2
    assert not facts["further"]


def test_outputs_that_are_slightly_off_are_marked_and_fail_only_fuse():
    reference, outputs = Reference([np.float32([1, 2])]), [np.float32([1, 2.001])]
    assert reference.judge(outputs, slack=100)["further"]
    with pytest.raises(WrongOutputError):
        reference.judge(outputs)
    marked = Result([1.0], {"further": True})
    assert has_failed({"fuse": marked})
    assert not has_failed({"fuse": Result([1.0]), "openvino": marked})


def test_an_overrun_is_an_error_that_is_waited_for_once(tmp_path):
    sleeper = partial(Peer, "iree", ["sleep", "600"], {}, tmp_path)
    # The second limit is shorter, so the first overrun answers for it.
    for limit, reported in ((0.2, 0.2), (0.1, 0.2), (0.3, 0.3)):
        with closing(sleeper(limit)) as peer, pytest.raises(PeerError, match=f"of {reported} s"):
            start(peer, tmp_path / "compiled")


def test_a_peer_that_cannot_be_installed_says_why(monkeypatch):
    def install():
        raise subprocess.CalledProcessError(1, "pip", "no such version")

    monkeypatch.setitem(peers.RIVALS, "iree", peers.Entrant("IREE", install, "iree"))
    results = race(partial(dense_row, 1, 2, 3), OPTIONS, Pace(1, 0), rivals=["iree"])
    assert results["iree"].error == "it cannot be installed: no such version"
    assert len(results["fuse"].seconds) == 1


def test_a_slow_moment_does_not_lower_a_limit(monkeypatch):
    measured = iter([5.0, 2.0, 1.0, 7.0])
    monkeypatch.setattr(limits, "measure_rate", lambda *_: next(measured))
    monkeypatch.setattr(limits, "_best_rates", {})
    monkeypatch.setattr(limits, "RATE_SECONDS", 0)
    assert [limits.best_rate("native", threads, "f32") for threads in (2, 2, 1, 2)] == [5, 5, 1, 7]


def test_a_compilation_is_kept_with_its_cost(tmp_path):
    builds, runs = [], [{"version": version} for version in (1, 1, 2)]
    for facts in runs:
        compile_once(tmp_path / "peer", facts, lambda: builds.append(None))
    assert (len(builds), [facts["cached"] for facts in runs]) == (2, [False, True, False])
    assert runs[0]["compile_seconds"] == runs[1]["compile_seconds"] > 0


def test_a_race_resumes_by_row(tmp_path):
    path = tmp_path / "race.json"

    def run(*arguments):
        command = [sys.executable, "-m", "bench", "--rounds=1", "--seconds=0", f"--json={path}"]
        command.append(f"--log={tmp_path / 'log'}")
        return subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True)

    assert run("multiply_add").returncode == 0
    first = json.loads(path.read_text())["rows"]["multiply_add"]
    assert run("--resume", "multiply_add", "mlp").returncode == 0
    rows = json.loads(path.read_text())["rows"]
    assert rows["multiply_add"] == first
    assert json.loads(path.read_text())["runs"]["mlp"]["seconds"] > 0
    assert rows["mlp"]["fuse"]["facts"]["limit"]["bytes"] == 4 * (784 + 785 * 128 + 129 * 10 + 10)
    assert "other options" in run("--resume", "--offload=none", "mlp").stderr


def test_the_page_keeps_losses_and_failures(tmp_path):
    times = {"fuse": Result([2e-3]), "onnxruntime": Result([4e-3]), "openvino": Result([1e-3])}
    rows = {"mlp": {**times, "iree": Result(error="no | luck")}}
    Figures({"cpu": "Z80"}, OPTIONS, rows).write(tmp_path / "race.json")
    publish(tmp_path / "race.json")
    page = (tmp_path / "race.md").read_text()
    assert "| `mlp` | 2 (once) | 4 (once) | 1 (once) | failed | 2.00 | 0.50 |" in page
    assert r"| IREE | `mlp` | failed: no \| luck |" in page
    # Three in the legend, and two in the row.
    assert len(ElementTree.parse(tmp_path / "race.svg").findall("{*}circle")) == 5


def test_the_readme_gets_the_means_and_keeps_its_other_text(tmp_path):
    rows = {
        name: {"fuse": Result([1.0]), "onnxruntime": Result([ort]), "openvino": Result([best])}
        for name, ort, best in (("mlp", 2.0, 0.5), ("multiply_add", 8.0, 4.5))
    }
    rows["conv_bn_relu"] = {"fuse": Result(error="no luck"), "onnxruntime": Result([1.0])}
    (path := tmp_path / "README.md").write_text(before := read_readme(README))
    write_headline(Figures({"cpu": "Z80"}, OPTIONS), rows, path)
    after = path.read_text()
    assert "| Reference workloads | 4.00 | 1.50 | 2 of 3 |" in after
    assert after.partition("<!-- The race")[0] == before.partition("<!-- The race")[0]
    assert after.partition("<!-- To here")[2] == before.partition("<!-- To here")[2]


def test_each_published_row_is_in_one_group():
    assert all(GROUPS.values())
    assert len(set(PUBLISHED)) == len(PUBLISHED)


def texts(*lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return {"input_ids": mask * mask.cumsum().reshape(mask.shape), "attention_mask": mask}


@pytest.mark.parametrize(
    ("settings", "shapes"),
    [
        ({}, [(2, 5), (2, 4), (1, 2)]),
        ({"length": 7}, [(2, 7), (2, 7), (1, 7)]),
        ({"is_sorted": True}, [(2, 2), (2, 4), (1, 5)]),
    ],
)
def test_any_batching_gives_the_real_tokens_in_order(settings, shapes):
    batches = Batching([2], **settings).split(texts(5, 1, 3, 4, 2), 2)
    ids = [batch.feeds["input_ids"] for batch in batches]
    assert [x.shape for x in ids] == shapes
    tokens, firsts = real_results(batches, [[x[..., None], x[:, :1]] for x in ids])
    assert (tokens.ravel().tolist(), firsts.tolist()) == (list(range(1, 16)), [1, 6, 7, 10, 14])


def test_a_padded_row_counts_only_the_work_of_real_tokens():
    def row(folder):
        g, feeds = Graph(), texts(5, 1, 3, 4, 2)
        ids, _ = (g.input(name, array, ["batch", "length"]) for name, array in feeds.items())
        g.returns(g.MatMul(g.Gather(g.normal(16, 8), ids), g.normal(8, 24)))
        options = {"dynamic": True, "batching": {"sizes": [4]}}
        theirs = {"batching": {"sizes": [1, 2], "is_sorted": True}}
        return Problem(
            g.save(folder), feeds, options=options, rival_options=theirs, controls=["fuse-256"]
        )

    results = race(row, OPTIONS, Pace(1, 0), rivals=["onnxruntime", "fuse-256", "iree"])
    errors = {name: result.error for name, result in results.items()}
    assert errors == {"onnxruntime": None, "fuse": None, "fuse-256": None}
    assert results["fuse"].facts["dense_flops"] == 2 * 15 * 8 * 24
    assert results["onnxruntime"].facts["batch_size"] in (1, 2)


def test_without_the_reference_the_others_are_timed_and_marked(monkeypatch):
    monkeypatch.setitem(peers.RIVALS, "onnxruntime", peers.Entrant("ORT", peers.this_python, "no"))
    results = race(partial(dense_row, 1, 2, 3), OPTIONS, Pace(1, 0), rivals=["onnxruntime"])
    assert "bench.runners.no" in results["onnxruntime"].error
    assert (len(results["fuse"].seconds), results["fuse"].facts["unchecked"]) == (1, True)


def test_a_model_that_cannot_be_made_costs_its_row():
    def row(folder):
        raise ConnectionError("no hub")

    assert race(row, OPTIONS, Pace(1, 0))["fuse"].error == "ConnectionError: no hub"


def test_a_slow_peer_leaves_when_its_budget_is_spent(monkeypatch):
    clock, taken = [0], []
    monkeypatch.setattr("bench.race.time.monotonic", lambda: clock[0])
    for peer in turns([1, 3], Pace(3, 0, budget=4), lambda peer: False):
        clock[0] += peer
        taken.append(peer)
    assert taken == [3, 1, 1, 3, 1]
    assert speedup(Result([1.0, 2.0, 9.0]), Result([5.0, 7.0])) == 3


def test_an_engine_that_dies_leaves_the_others_talking():
    scripts = {"fuse": "echo {}; while read x; do echo $x; done", "genai": "echo no luck >&2"}
    commands = {name: lambda _, x=script: ["sh", "-c", x] for name, script in scripts.items()}
    with ExitStack() as stack:
        running, started = generation.start_engines(stack, commands, Pace(2, 0))
        assert generation.converse(running, started, 7, Pace(2, 0)) == {"fuse": [7, 7], "genai": []}
    assert started["genai"].error == "no luck"


def test_a_peer_is_shown_at_its_fastest_setting():
    results = {"llama.cpp": Result(error="no luck"), "llama.cpp-flash": Result([2.0])}
    assert generation.fastest_settings(results) == {
        "llama.cpp": Result([2.0], {"setting": "llama.cpp-flash"})
    }


def test_a_prompt_is_bound_by_arithmetic_and_a_token_by_memory(monkeypatch):
    monkeypatch.setattr(limits, "best_rate", lambda *_: 1.0)
    config = {"hidden_size": 4, "intermediate_size": 8, "num_hidden_layers": 2, "vocab_size": 10}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 1}
    prompt = generation_limits.prefill_limit(OPTIONS, config, "f32", 1000, 3)
    # Three tokens through one layer of 144 weights, and of the last layer only its 16 for keys
    # and values. Attention has 6 and 3 pairs.
    flops = 2 * (3 * 144 + 2 * 16 + 144 + 4 * 10) + 4 * 4 * (6 + 3)
    assert (prompt.bound, prompt.seconds) == ("f32", flops)
    token = generation_limits.decoding_limit(OPTIONS, config, "f32", 1000, 3)
    assert (token.bound, token.seconds) == ("memory", 1000 + 4 * 2 * 4 * 3)


def test_chatter_goes_to_the_log(tmp_path, capfd):
    with logging_to(tmp_path / "log") as screen:
        subprocess.run(["sh", "-c", "echo out; echo error >&2"], check=True)
        print("progress", file=screen, flush=True)
    os.write(1, b"table\n")
    assert (tmp_path / "log").read_text() == "out\nerror\n"
    assert tuple(capfd.readouterr()) == ("table\n", "progress\n")
