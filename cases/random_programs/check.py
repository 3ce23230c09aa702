"""Compares what a program compiles to with its reference."""

from __future__ import annotations

import fuse_mlir
from cases.check import assert_close
from cases.random_graphs.case import Fault
from cases.random_programs.generate import generate


def check(seed: int) -> Fault | None:
    program = generate(seed)
    try:
        model = fuse_mlir.compile(program.text.encode(), **program.options)
        for inputs in program.calls:
            feeds = {f"arg{i}": array.copy() for i, array in enumerate(inputs)}
            assert_close(model.run(feeds), program.evaluate(inputs))
            if [x.tobytes() for x in feeds.values()] != [x.tobytes() for x in inputs]:
                return Fault("an input was overwritten")
    except fuse_mlir.Error as error:
        return Fault("refused", f"refused: {str(error)[:600]}")
    except AssertionError as error:
        return Fault("wrong result", str(error)[:600])
    return None
