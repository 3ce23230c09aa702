"""What compilations and calls take of their process: the GIL, memory and the terminal."""

import os
import pickle
import select
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import fuse_mlir
from cases.graph import Graph
from cases.programs import BIN, SANITIZED

DENSE = Path(__file__).parents[1] / "Tools" / "Inputs" / "dense.mlir"


@pytest.fixture(scope="module")
def row_sums():
    """Has a workspace, and a small output."""
    g = Graph()
    x = g.input("x", g.normal(2, 2), ["rows", "columns"])
    return fuse_mlir.compile(g.returns(g.ReduceSum(g.Abs(x), [1])).model(), fusion=False)


def releases_the_gil(call):
    finished, seen = [], []

    def repeat():
        for _ in range(200):
            if not seen:
                call()
        finished.append(True)

    # This thread now gets the GIL back only if the other gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (thread := threading.Thread(target=repeat)).start()
        seen.append(not finished)
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    return seen[0]


def test_releases_the_gil(row_sums):
    feeds, source = {"x": np.ones((512, 4096), np.float32)}, DENSE.read_bytes()
    row_sums.run(feeds)
    assert releases_the_gil(lambda: row_sums.run(feeds))
    assert releases_the_gil(lambda: fuse_mlir.compile(source))
    assert not releases_the_gil(lambda: sum(range(1000)))


def test_copies_no_contiguous_input(row_sums, tmp_path):
    def is_copied(value):
        tracemalloc.start()
        (sums,) = row_sums.run({"x": value})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (sums == 1024).all()
        return peak > value.nbytes / 2

    x = np.ones((1024, 1024), np.float32)
    np.save(tmp_path / "x.npy", x)
    read_only, mapped = np.broadcast_to(x, x.shape), np.load(tmp_path / "x.npy", mmap_mode="r")
    assert not any(map(is_copied, [x, x[3:], read_only, mapped, memoryview(x)]))
    assert is_copied(x.T)


@pytest.mark.skipif(SANITIZED, reason="it measures memory")
def test_memory_does_not_grow_with_the_shapes_seen(row_sums):
    # In a process of its own, where the system merges no pages of earlier tests meanwhile.
    program = """
import os, pickle, sys, numpy as np
def resident_after(shapes):
    for rows, columns in shapes:
        model.run({"x": ones[: rows * columns].reshape(rows, columns)})
    _, resident, of_files, *_ = map(int, open("/proc/self/statm").read().split())
    return (resident - of_files) * os.sysconf("SC_PAGESIZE")

model, ones = pickle.load(sys.stdin.buffer), np.ones(100 * 100, np.float32)
shapes = [(rows, columns) for rows in range(1, 101) for columns in range(1, 101)]
before = resident_after(shapes[:1000])
print(resident_after(shapes[1000:]) - before)
"""
    growth = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(row_sums))
    assert int(growth) < 1 << 20


@pytest.mark.parametrize(("reduces", "what"), [(False, "the outputs"), (True, "the workspace")])
def test_a_failed_allocation_is_an_error(reduces, what):
    g = Graph()
    x = g.input("x", g.normal(3), ["size"])
    cube = g.Add(g.Add(g.Unsqueeze(x, [1, 2]), g.Unsqueeze(x, [1])), x)
    g.returns(g.ReduceMax(cube, axes=[1, 2]) if reduces else cube)
    model = fuse_mlir.compile(g.model(), fusion=False)
    # More than the address space, and then more than 64 bits can count.
    with pytest.raises(fuse_mlir.Error, match=f"cannot allocate .*{what}"):
        model.run({"x": np.zeros(1 << 16, np.float32)})
    with pytest.raises(fuse_mlir.Error, match=r"cannot allocate|too large"):
        model.run({"x": np.zeros(1 << 22, np.float32)})
    np.testing.assert_allclose(model.run(g.feeds)[0], g.expected()[0], rtol=1e-6)


@pytest.mark.parametrize("reduces", [False, True])
def test_a_size_that_wraps_to_zero_is_an_error(reduces):
    g = Graph()
    x = g.input("x", g.normal(3), ["size"])
    flat = g.Reshape(g.Neg(g.Expand(x, g.Concat(*[g.Shape(x)] * 4, axis=0))), [-1])
    g.returns(g.ReduceMax(flat) if reduces else flat)
    model = fuse_mlir.compile(g.model(), fusion=False)
    with pytest.raises(fuse_mlir.Error, match=r"a size overflows \('x' is \[65536\]\)"):
        model.run({"x": np.zeros(1 << 16, np.float32)})
    np.testing.assert_array_equal(model.run(g.feeds)[0], g.expected()[0])


def test_a_failed_copy_of_an_input_is_an_error(row_sums):
    with pytest.raises(fuse_mlir.Error, match="cannot allocate a contiguous copy of the input 'x'"):
        row_sums.run({"x": np.broadcast_to(np.float32(1), (1 << 24, 1 << 24))})


class Stalled:
    """A compilation that lasts until `finish`, since its rules come through a pipe."""

    def __init__(self, program, folder, stderr, progress=True):
        folder.mkdir()
        os.mkfifo(rules := folder / "rules.mlir")
        call = f"compile({str(DENSE)!r}, rules={str(rules)!r}, progress={progress})"
        flags = [DENSE, f"--rules={rules}", *([] if progress else ["--progress=false"])]
        command = {
            "python": [sys.executable, "-c", f"import fuse_mlir; fuse_mlir.{call}"],
            "fuse-run": [BIN / program, *flags],
            "fuse-compile": [BIN / program, *flags, "-o", folder],
        }[program]
        path = str(Path(fuse_mlir.__file__).parents[1])
        environment = {**os.environ, "TERM": "xterm", "PYTHONPATH": path}
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=stderr, env=environment
        )
        self.rules = rules.open("w")

    def finish(self):
        with self.rules:
            self.rules.write(RULE)
        assert self.process.wait(120) == 0


RULE = """pdl.pattern : benefit(1) {
  %x = operand
  %type = type
  %root = operation "fgraph.sin"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root { replace %root with (%x : !pdl.value) }
}"""


def read_waiting(terminal, seconds=0):
    text = b""
    while select.select([terminal], [], [], 0 if text else seconds)[0]:
        text += os.read(terminal, 4096)
    return text


@pytest.mark.parametrize("program", ["fuse-run", "fuse-compile", "python"])
def test_shows_progress_on_a_terminal(program, tmp_path):
    screen, terminal = os.openpty()
    stalled = Stalled(program, tmp_path / "run", terminal)
    text = b""
    while b"Fuse is compiling: normalize, " not in text:
        more = read_waiting(screen, 60)
        assert more
        text += more
    stalled.finish()
    # The line is erased, and no other was begun.
    text += read_waiting(screen, 60)
    assert text.endswith(b"\r\033[K") and b"\n" not in text


def test_is_silent_otherwise(tmp_path):
    screen, terminal = os.openpty()
    with (log := tmp_path / "log").open("w") as file:
        runs = [
            Stalled(program, tmp_path / f"{program}-{progress}", stderr, progress)
            for program in ("fuse-compile", "python")
            for stderr, progress in ((file, True), (terminal, False))
        ]
    time.sleep(1.5)
    for stalled in runs:
        stalled.finish()
    assert (log.read_bytes(), read_waiting(screen)) == (b"", b"")
