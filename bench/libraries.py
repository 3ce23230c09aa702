"""Times libraries without and with `patch_onnxruntime`, in turns. Tokenizing and decoding count."""

from __future__ import annotations

import statistics
import time

from cases.libraries import Program, choose_scenarios

TURNS = 5
# Until then, the threads of the last turn may spin.
PAUSE_SECONDS = 0.2


def take_turn(program: Program) -> float:
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    program()
    return time.perf_counter() - start


def main() -> None:
    scenarios = choose_scenarios("bench.libraries", __doc__)
    print("| Program | ONNX Runtime, ms | Fuse, ms | Speedup |\n|---|--:|--:|--:|")
    for name, scenario in scenarios.items():
        programs = scenario.load_both()
        _, *turns = ([take_turn(program) for program in programs] for _ in range(1 + TURNS))
        theirs, ours = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
        print(f"| {name} | {theirs:.0f} | {ours:.0f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
