"""Runs clang-tidy on the sources that changed, or whose headers did, since they last passed.

`--all` also records in tidy-passed.txt what has passed, so a new checkout reads only newer code.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
STATE = BUILD / "tidy"
RECORD = ROOT / "scripts" / "tidy-passed.txt"
TIDY = "clang-tidy-22"
CLANG = "clang++-22"
PLUGIN_SOURCE = ROOT / "scripts" / "TidyScope.cpp"


def read_dependencies() -> dict[Path, list[Path]]:
    """For each source, the project's files that the last build saw it read."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps"], text=True)
    dependencies = {}
    for block in listing.split("\n\n"):
        names = [line.strip() for line in block.strip().splitlines()[1:]]
        files = [(BUILD / name).resolve() for name in names if not name.startswith("/usr/")]
        for file in files:
            if file.suffix in (".c", ".cpp"):
                dependencies[file] = [other for other in files if other.suffix != ".pch"]
    return dependencies


@functools.cache
def digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes() if file.exists() else b"").digest()


@functools.cache
def build_plugin() -> Path:
    version = subprocess.check_output([TIDY, "--version"])
    plugin = STATE / f"{hashlib.sha256(version + digest(PLUGIN_SOURCE)).hexdigest()}.so"
    if not plugin.exists():
        flags = subprocess.check_output(["llvm-config-22", "--cxxflags"], text=True).split()
        command = [CLANG, *flags, "-shared", "-fPIC", str(PLUGIN_SOURCE), "-o", str(plugin)]
        subprocess.run(command, check=True)
    return plugin


def write_commands() -> list[dict[str, str]]:
    """The build's commands, without a precompiled header that another compiler made."""
    entries: list[dict[str, str]] = json.loads((BUILD / "compile_commands.json").read_text())
    for entry in entries:
        if not entry["command"].split()[0].endswith(CLANG):
            flags = r'(-Xclang )?-include(-pch)? (-Xclang )?("[^"]*|\S*)cmake_pch\S*'
            entry["command"] = re.sub(flags, "", entry["command"])
    (STATE / "compile_commands.json").write_text(json.dumps(entries))
    return entries


def list_stamps(commands: list[dict[str, str]]) -> dict[Path, Path]:
    """For each source, the file that exists if it has passed as it is now."""
    dependencies = read_dependencies()
    shared = build_plugin().name.encode() + digest(ROOT / ".clang-tidy")
    stamps = {}
    for entry in commands:
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(BUILD.resolve()):
            contents = b"".join(map(digest, dependencies.get(source, [source])))
            command = entry["command"].replace(str(ROOT), "")
            key = hashlib.sha256(shared + command.encode() + contents)
            stamps[source] = STATE / key.hexdigest()[:16]
    return stamps


def tidy(source: Path, stamp: Path) -> bool:
    command = [TIDY, f"--load={build_plugin()}", "-p", str(STATE), "--quiet", str(source)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        stamp.unlink(missing_ok=True)
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def record(stamps: dict[Path, Path]) -> None:
    lines = (f"{stamps[source].name} {source.relative_to(ROOT)}\n" for source in sorted(stamps))
    RECORD.write_text("".join(lines))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also read what has passed")
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="only these")
    args = parser.parse_args()

    STATE.mkdir(exist_ok=True)
    stamps, recorded = list_stamps(write_commands()), set(RECORD.read_text().split())
    stale = {
        source: stamp
        for source, stamp in stamps.items()
        if (args.all or not (stamp.exists() or stamp.name in recorded))
        and any(source.is_relative_to(path.resolve()) for path in args.paths)
    }
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(tidy, stale, stale.values())).count(False)
    print(f"{len(stale)} files read, {failures} failed")
    if args.all and not failures and stale == stamps:
        record(stamps)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
