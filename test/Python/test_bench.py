"""The benchmark runs, and times nothing whose outputs are wrong."""

from functools import partial

import numpy as np
import pytest

from bench.accuracy import Reference, WrongOutputError, compare
from bench.offload import VARIANTS, format_regret
from bench.race import program, race
from bench.rows import dense_row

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
