"""The benchmark runs, and times nothing whose outputs are wrong."""

from functools import partial

import numpy as np
import pytest

from bench.offload import VARIANTS, format_regret
from bench.race import PeerError, compare, program, race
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
    with pytest.raises(PeerError):
        compare([np.float32(wrong)], [np.float32([1, 2])])
