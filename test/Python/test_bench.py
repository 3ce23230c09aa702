"""The benchmark runs, and times nothing whose outputs are wrong."""

import json
import subprocess
import sys
from contextlib import closing
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import limits, peers
from bench.accuracy import Reference, WrongOutputError, compare
from bench.figures import Figures
from bench.offload import VARIANTS, format_regret
from bench.process import ROOT, Peer, PeerError, program
from bench.publish import publish
from bench.race import Result, race, start
from bench.rows import dense_row
from bench.runners import compile_once

OPTIONS = {"threads": 2, "dynamic": False}


def test_every_peer_takes_each_turn():
    results = race(partial(dense_row, 5, 33, 70), OPTIONS, rounds=2, seconds=0)
    if not program("fuse-bench-onednn").exists():
        del results["onednn"]
    for result in results.values():
        assert (result.error, len(result.seconds)) == (None, 2)


def test_backends_race_each_other():
    results = race(partial(dense_row, 5, 33, 70), OPTIONS, rounds=1, seconds=0, variants=VARIANTS)
    assert [len(results[name].facts["backends"]) for name in VARIANTS] == [2, 1, 1, 1]
    assert format_regret(results).endswith("%")


def test_a_peer_that_fails_keeps_its_message():
    results = race(partial(dense_row, 1, 2, 3), {**OPTIONS, "cpu": "z80"}, rounds=1, seconds=0)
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
    facts = race(partial(dense_row, 5, 34, 70), options, rounds=1, seconds=0)["fuse"].facts
    assert 1e-3 < facts["reference_distance"] < 1e-2
    assert not facts["further"]


def test_only_a_rival_is_timed_when_it_is_slightly_off():
    reference, outputs = Reference([np.float32([1, 2])]), [np.float32([1, 2.001])]
    assert reference.judge(outputs, slack=100)["further"]
    with pytest.raises(WrongOutputError):
        reference.judge(outputs)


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
    results = race(partial(dense_row, 1, 2, 3), OPTIONS, rounds=1, seconds=0, rivals=["iree"])
    assert results["iree"].error == "it cannot be installed: no such version"
    assert len(results["fuse"].seconds) == 1


def test_a_slow_moment_does_not_lower_a_limit(monkeypatch):
    measured = iter([5.0, 2.0, 1.0, 7.0])
    monkeypatch.setattr(limits, "measure_rate", lambda *_: next(measured))
    monkeypatch.setattr(limits, "_best_rates", {})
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
        return subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True)

    assert run("multiply_add").returncode == 0
    first = json.loads(path.read_text())["rows"]["multiply_add"]
    assert run("--resume", "multiply_add", "mlp").returncode == 0
    rows = json.loads(path.read_text())["rows"]
    assert rows["multiply_add"] == first
    assert rows["mlp"]["fuse"]["facts"]["limit"]["bytes"] == 4 * (784 + 785 * 128 + 129 * 10 + 10)
    assert "other options" in run("--resume", "--offload=none", "mlp").stderr


def test_the_page_keeps_losses_and_failures(tmp_path):
    times = {"fuse": Result([2e-3]), "onnxruntime": Result([4e-3]), "openvino": Result([1e-3])}
    rows = {"mlp": {**times, "iree": Result(error="no | luck")}}
    Figures({"cpu": "Z80"}, OPTIONS, rows).write(tmp_path / "race.json")
    publish(tmp_path / "race.json")
    page = (tmp_path / "race.md").read_text()
    assert "| `mlp` | 2 ±0% | 4 ±0% | 1 ±0% | failed | 2.00 | 0.50 |" in page
    assert r"| IREE | `mlp` | failed: no \| luck |" in page
    # Three in the legend, and two in the row.
    assert len(ElementTree.parse(tmp_path / "race.svg").findall("{*}circle")) == 5
