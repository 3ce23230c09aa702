"""Fuse within a process that has its own threads, signals and floating-point mode."""

import ctypes.util
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fuse_mlir
from cases.programs import BIN, SANITIZED
from fuse_mlir._library import library

ROOT = Path(__file__).parents[2]
DENSE = ROOT / "test" / "Tools" / "Inputs" / "dense.mlir"
CORES = len(os.sched_getaffinity(0))
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
ENVIRONMENT["PYTHONPATH"] = f"{Path(fuse_mlir.__file__).parents[1]}:{ROOT}"
ENVIRONMENT["OMP_WAIT_POLICY"] = "passive"

# So large that the runtime uses its threads even on a busy machine.
PRODUCT = """
import ctypes, os, numpy as np, fuse_mlir
product = '''func.func @main(%x: tensor<1024x512xf32> {fuse.name = "x"},
    %w: tensor<512x1024xf32> {fuse.name = "w"}) -> tensor<1024x1024xf32> {
  %y = fgraph.dense %x, %w : (tensor<1024x512xf32>, tensor<512x1024xf32>) -> tensor<1024x1024xf32>
  return %y : tensor<1024x1024xf32>
}'''.encode()
feeds = {"x": np.ones((1024, 512), "f"), "w": np.ones((512, 1024), "f")}
"""


def run_python(script, *arguments, **variables):
    command = [sys.executable, "-c", script, *arguments]
    environment = {**ENVIRONMENT, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def check_python(script, *arguments, **variables):
    done = run_python(script, *arguments, **variables)
    assert done.returncode == 0, done.stderr


@pytest.fixture(params=["libgomp", "libomp"])
def openmp(request, tmp_path):
    """The variables that select it. conda installs LLVM's libomp under libgomp's name."""
    if request.param == "libgomp":
        return {}
    if not (name := ctypes.util.find_library("omp")):
        pytest.skip("LLVM's libomp is not installed")
    find = f"import ctypes; ctypes.CDLL({name!r}); print(open('/proc/self/maps').read())"
    path = next(word for word in run_python(find).stdout.split() if "/libomp" in word)
    (tmp_path / "libgomp.so.1").symlink_to(path)
    return {"LD_LIBRARY_PATH": str(tmp_path)}


def test_fork_after_a_run(openmp):
    script = """
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
models = [fuse_mlir.compile(product, threads=2, offload=choice) for choice in ("none", "all")]
is_right = lambda: all((model.run(feeds)[0] == 512).all() for model in models)
signal.alarm(60)
assert is_right()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(not is_right())
assert os.waitpid(child, 0)[1] == 0 and is_right()
with ProcessPoolExecutor(2, get_context("fork")) as pool:
    assert all((y == 512).all() for (y,) in pool.map(models[0].run, [feeds] * 2))
"""
    check_python(PRODUCT + script, **openmp)


def test_the_hosts_signal_handlers_and_alarm_stay(tmp_path):
    script = f"""
import ctypes, pickle, signal, fuse_mlir
def read_handler(number):
    action = (ctypes.c_void_p * 32)()
    assert ctypes.CDLL(None).sigaction(number, None, action) == 0
    return action[0]
read_handlers = lambda: dict(zip(signal.Signals, map(read_handler, signal.Signals)))
signal.signal(signal.SIGUSR1, print)
signal.alarm(1000)
before = read_handlers()
rules = {str(ROOT / "examples/tutorial/multiply_add.pdll")!r}
model = fuse_mlir.compile({str(DENSE)!r}, rules=rules, dump_object={str(tmp_path / "a.o")!r})
model.save({str(tmp_path)!r})
pickle.loads(pickle.dumps(fuse_mlir.load({str(tmp_path)!r})))
assert read_handlers() == before
assert signal.alarm(0) > 0
"""
    check_python(script)


@pytest.mark.parametrize(
    "setting",
    ["OMP_THREAD_LIMIT=1", "OMP_THREAD_LIMIT=3", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"],
)
def test_onednn_with_fewer_threads_than_asked_for(setting):
    # OMP_DYNAMIC grants no more threads than there are cores.
    script = f"""
from cases.check import assert_close
from cases.graph import Graph
g = Graph()
x, image = g.input("x", g.normal(256, 512)), g.input("image", g.normal(4, 32, 24, 24))
products = g.MatMul(x, g.normal(512, 256, scale=0.05)), g.MatMul(x, g.Transpose(x))
g.returns(*products, g.Softmax(x), g.Conv(image, g.normal(32, 32, 3, 3, scale=0.1)))
model = fuse_mlir.compile(g.model(), threads={CORES + 2}, offload="all")
for _ in range(3):
    assert_close(model.run(g.feeds), g.expected())
assert ctypes.CDLL("libgomp.so.1").omp_get_dynamic() == ("OMP_DYNAMIC" in os.environ)
"""
    check_python(PRODUCT + script, **dict([setting.split("=")]))


@pytest.mark.parametrize("offload", ["none", "all"])
def test_every_thread_has_the_callers_floating_point_mode(offload):
    script = """
import sys
libm, gomp = ctypes.CDLL("libm.so.6"), ctypes.CDLL("libgomp.so.1")
def flush_to_zero(wanted):
    libm.fegetmode(mode := (ctypes.c_uint32 * 2)())
    mode[1] = mode[1] & ~0x8000 | 0x8000 * wanted
    libm.fesetmode(mode)
def modes_of_the_pool():
    modes = set()
    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def note(_):
        libm.fegetmode(mode := (ctypes.c_uint32 * 2)())
        modes.add((gomp.omp_get_thread_num(), bool(mode[1] & 0x8000)))
    gomp.GOMP_parallel(note, None, 2, 0)
    return modes

# One term of each sum is subnormal, and the others are 0.
feeds["x"][:], feeds["x"][:, 0], feeds["w"][:] = 0, 2.0**-70, 2.0**-70
model = fuse_mlir.compile(product, threads=2, offload=sys.argv[1])
for first in (False, True):
    # New threads begin with the mode of their creator.
    gomp.omp_pause_resource_all(2)
    for flushes in (first, not first):
        flush_to_zero(flushes)
        bits = model.run(feeds)[0].view(np.uint32)
        assert (bits == (0 if flushes else 1 << 9)).all()
    assert modes_of_the_pool() == {(0, not first), (1, first)}
"""
    check_python(PRODUCT + script, offload)


def count_threads(*flags, **variables):
    command = [BIN / "fuse-run", DENSE, "--report=json", *flags]
    report = subprocess.check_output(command, env={**ENVIRONMENT, **variables}, text=True)
    return json.loads(report)["threads"]


def test_the_default_threads(openmp):
    def count(*flags, **variables):
        return count_threads(*flags, **variables, **openmp)

    cores = count()
    assert count(OMP_PROC_BIND="true") == count(OMP_PLACES="threads") == cores
    assert count(OMP_PLACES="threads(1)") == count(OMP_THREAD_LIMIT="1") == 1
    assert count(OMP_NUM_THREADS="1") == 1
    assert count(OMP_NUM_THREADS=f"{cores + 1},2") == cores + 1
    assert count(OMP_NUM_THREADS="0") == cores
    assert count("--threads=3", OMP_NUM_THREADS="1") == 3


class Stalled:
    """A compilation that waits for its rules, which come through a pipe."""

    def __init__(self, folder, command):
        os.mkfifo(folder / "rules")
        options = {"cwd": folder, "env": ENVIRONMENT, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, **options, preexec_fn=self.prepare)
        self.rules = (folder / "rules").open("w")

    @staticmethod
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def end(self, number):
        """Returns the status and the standard error."""
        with self.rules:
            self.process.send_signal(number)
            errors = self.process.communicate(timeout=60)[1]
        return self.process.returncode, errors


TOOLS = {
    "fuse-run": [DENSE, "--rules=rules"],
    "fuse-compile": [DENSE, "--rules=rules", "-o", "it's here"],
    "fuse-translate": [DENSE, "--rules=rules", "--emit-object", "-o", "a.o"],
    "fuse-opt": [DENSE, "--fuse-transformer-pipeline=rules=rules", "-o", "a.mlir"],
}


@pytest.mark.parametrize("program", [*TOOLS, "python"])
def test_ctrl_c_ends_a_compilation(tmp_path, program):
    script = f"import fuse_mlir; fuse_mlir.compile({str(DENSE)!r}, rules='rules')"
    command = (
        [BIN / program, *TOOLS[program]] if program in TOOLS else [sys.executable, "-c", script]
    )
    status, errors = Stalled(tmp_path, command).end(signal.SIGINT)
    assert status == -signal.SIGINT and "crashed" not in errors
    assert [path.name for path in tmp_path.iterdir()] == ["rules"]


def test_an_interrupted_compilation_stops_and_python_goes_on(tmp_path):
    os.mkfifo(tmp_path / "rules")
    script = f"""
import os, signal, threading, fuse_mlir
os.chdir({str(tmp_path)!r})
signal.signal(signal.SIGINT, signal.default_int_handler)
def press():
    global rules
    rules = open("rules", "w")
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=press).start()
try:
    fuse_mlir.compile({str(DENSE)!r}, rules="rules", dump_object="stopped.o")
except KeyboardInterrupt:
    # Exiting waits only for threads that Python knows to be alive.
    assert any(thread.is_alive() for thread in threading.enumerate() if thread.daemon)
    with rules:
        rules.write({RULE!r})
    fuse_mlir.compile({str(DENSE)!r}, dump_object="next.o")
"""
    check_python(script)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["next.o", "rules"]


RULE = """pdl.pattern : benefit(1) {
  %x = operand
  %type = type
  %root = operation "fgraph.sin"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root { replace %root with (%x : !pdl.value) }
}"""


def test_the_c_api_stops_at_a_flag():
    def compile_watching(flag):
        library().fuseWatchInterrupt(flag)
        return fuse_mlir.compile(DENSE)

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(fuse_mlir.Error, match="the compilation was interrupted"):
            pool.submit(compile_watching, ctypes.c_int(1)).result()
        assert pool.submit(compile_watching, None).result().inputs


def test_a_failure_after_the_model_was_accepted_names_fuse():
    """The global stands for an op that an early pass should not have left."""
    text = fuse_mlir.compile(DENSE, stop_after="partition", offload="none").ir
    text = text.replace("func.func", 'memref.global @g : memref<4xf32, "far">\nfunc.func', 1)
    with pytest.raises(fuse_mlir.Error, match="This is a bug in Fuse, which had accepted"):
        fuse_mlir.compile(text.encode())
    with pytest.raises(fuse_mlir.Error) as refusal:
        fuse_mlir.compile(DENSE, disable=["nonsense"])
    assert "bug in Fuse" not in str(refusal.value)


def get_reproducer(errors):
    assert "This is a bug in Fuse" in errors and "llvm-project" not in errors
    return shlex.split(errors.split("to reproduce: ")[1].splitlines()[0])


@pytest.mark.skipif(SANITIZED, reason="the sanitizers report crashes themselves")
@pytest.mark.parametrize("program", TOOLS)
def test_a_crash_of_a_tool_names_fuse_and_its_command(tmp_path, program):
    command = [str(word) for word in (BIN / program, *TOOLS[program])]
    status, errors = Stalled(tmp_path, command).end(signal.SIGABRT)
    assert status == -signal.SIGABRT and get_reproducer(errors) == command


@pytest.mark.skipif(SANITIZED, reason="the sanitizers report crashes themselves")
@pytest.mark.parametrize("victim", ["compiler", "host", "later"])
def test_a_crash_in_python_names_fuse_only_if_it_is_the_compilers(tmp_path, victim):
    os.mkfifo(rules := tmp_path / "rules")
    script = f"""
import faulthandler, resource, signal, sys, threading, fuse_mlir
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
faulthandler.enable()
def work():
    fuse_mlir.compile({str(DENSE)!r}, rules={str(rules)!r})
    signal.raise_signal(signal.SIGSEGV)
(compiler := threading.Thread(target=work)).start()
with open({str(rules)!r}, "w") as rules:
    if sys.argv[1] == "later":
        rules.write({RULE!r})
    else:
        ident = compiler.ident if sys.argv[1] == "compiler" else threading.get_ident()
        signal.pthread_kill(ident, signal.SIGSEGV)
        compiler.join()
"""
    done = run_python(script, victim)
    assert done.returncode == -signal.SIGSEGV and "Fatal Python error" in done.stderr
    if victim == "compiler":
        assert get_reproducer(done.stderr)[:3] == ["fuse-run", str(DENSE), f"--rules={rules}"]
    else:
        assert "bug in Fuse" not in done.stderr
