"""Checks that hold for every pass of Fuse's that fuse-opt has. Prints those that fail."""

import argparse
import re
import subprocess
import sys
from pathlib import Path


def list_passes():
    """All passes, and those that are Fuse's."""
    listing = subprocess.check_output(["fuse-opt", "--list-passes"], text=True)
    names = set(re.findall(r"^  --([\w-]+)", listing, re.MULTILINE))
    own = {name for name in names if re.match("(fuse|fgraph|ftensor|fexec|dnnl)-", name)}
    assert "cse" in names and "fuse-run-stage" in own
    return names, sorted(own)


def find_untested(folder):
    names, own = list_passes()
    # The pipeline is not listed as a pass, but a command that has it runs no pass alone.
    names.add("fuse-transformer-pipeline")
    alone = set()
    for path in [*folder.rglob("*.mlir"), *folder.rglob("*.test")]:
        text = re.sub(r"\\\n.*?(RUN|DEFINE):", "", path.read_text(errors="replace"))
        lines = "\n".join(re.findall(r"(?:RUN|DEFINE):(.*)", text))
        for command in re.findall(r"\bfuse-opt ([^|\n]*)", lines):
            flags = re.findall(r"--([\w-]+)", command)
            for pipeline in re.findall(r"--pass-pipeline=('.*?'|\S+)", command):
                flags += re.findall(r"[(,] *([\w-]+)", pipeline)
            used = names.intersection(flags)
            if len(used) == 1:
                alone |= used
    return [f"{name}: no lit test runs it alone" for name in own if name not in alone]


def describe_crash(name, text):
    command = ["fuse-opt", f"--{name}", "--split-input-file", "--mlir-disable-threading"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    is_orderly = done.returncode == 0 or (done.returncode == 1 and "error: " in done.stderr)
    return None if is_orderly else f"exit code {done.returncode}"


def find_crashes(path):
    text = path.read_text()
    return [
        f"{name}: {how} on {re.search(r'module (@[a-z_]+)', module)[1]}"
        for name in list_passes()[1]
        if describe_crash(name, text)
        for module in text.split("// -----")
        if (how := describe_crash(name, module))
    ]


parser = argparse.ArgumentParser(description=__doc__)
choice = parser.add_mutually_exclusive_group(required=True)
choice.add_argument("--tested-in", type=Path, help="a folder of lit tests")
choice.add_argument("--survives", type=Path, help="named modules, split as for --split-input-file")
args = parser.parse_args()
failures = find_untested(args.tested_in) if args.tested_in else find_crashes(args.survives)
sys.exit("\n".join(failures) or None)
