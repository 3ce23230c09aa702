"""Finds the user's code behind a graph from Dynamo."""

from __future__ import annotations

import contextlib
import inspect
import re
import traceback
from pathlib import Path
from types import CodeType

import torch
from torch.fx import GraphModule, Node

_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)')
_LIBRARIES = f"{Path(torch.__file__).parent}/", f"{Path(__file__).parent}/"


def _is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES)


def _frames(node: Node) -> list[tuple[str, str, str]]:
    """The file, line and function of the calls that led to the node, outermost first."""
    return [frame for frame in _FRAME.findall(node.stack_trace or "") if _is_users(frame[0])]


def calling_line(node: Node) -> str | None:
    frames = _frames(node)
    return f"{frames[-1][0]}:{frames[-1][1]}" if frames else None


def _is_wrapper(code: CodeType) -> bool:
    """A decorator's function, which takes `*args, **kwargs`."""
    variadic = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    return code.co_flags & variadic == variadic


def traced_function(graph: GraphModule) -> CodeType:
    """The outermost function that Dynamo is tracing. If all are PyTorch's own, their caller."""
    traced: list[CodeType] = torch._guards.TracingContext.get_traced_code()
    lines = {
        (code.co_filename, str(line), code.co_name): code
        for code in set(traced)
        for *_, line in code.co_lines()
    }
    frames = (frame for node in graph.graph.nodes for frame in _frames(node))
    if codes := [lines[frame] for frame in frames if frame in lines]:
        return next((code for code in codes if not _is_wrapper(code)), codes[0])
    # Dynamo calls the backend through the standard library too.
    stack = [frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())]
    callers = (code for code in stack if code.co_filename != contextlib.__file__)
    return next((code for code in callers if _is_users(code.co_filename)), traced[0])
