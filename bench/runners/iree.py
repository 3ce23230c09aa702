from __future__ import annotations

import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import iree.runtime
import onnx
import onnx.version_converter

from bench.runners import Bind, Call, Facts, Feeds, Job, compile_once

# The importer's oldest.
OPSET = 17
STACK_BYTES = 16 << 20


def flags(job: Job) -> list[str]:
    cpu = job.options.get("cpu", "native")
    return [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-cpu={'host' if cpu == 'native' else cpu}",
        "--iree-opt-level=O3",
        "--iree-opt-data-tiling",
        # Its norms and integer products outgrow the defaults on AVX-512.
        f"--iree-llvmcpu-stack-allocation-limit={STACK_BYTES // 2}",
        "--iree-llvmcpu-fail-on-large-vector=false",
        *(
            [
                "--iree-global-opt-demote-contraction-inputs-type=bf16",
                "--iree-global-opt-demote-contraction-inputs-operations=all",
            ]
            if job.is_bf16
            else []
        ),
    ]


def prepare(job: Job) -> onnx.ModelProto:
    model = onnx.load(job.model)
    if next(entry.version for entry in model.opset_import if not entry.domain) < OPSET:
        model = onnx.version_converter.convert_version(model, OPSET)
    model.graph.name = "main"
    if not job.options["dynamic"]:
        del model.graph.value_info[:]
        for input in model.graph.input:
            if input.name in job.feeds:
                dims = input.type.tensor_type.shape.dim
                for dim, size in zip(dims, job.feeds[input.name].shape, strict=True):
                    dim.dim_value = size
    return model


def load(job: Job) -> tuple[Bind, Facts]:
    facts: Facts = {"version": version("iree-base-compiler"), "flags": flags(job)}
    path, tools = job.cache / "model.vmfb", Path(sys.executable).parent

    def build() -> None:
        with tempfile.TemporaryDirectory() as folder:
            source, imported = Path(folder, "model.onnx"), Path(folder, "model.mlir")
            onnx.save(prepare(job), source)
            for command in (
                [tools / "iree-import-onnx", source, "-o", imported],
                [tools / "iree-compile", imported, *flags(job), "-o", path],
            ):
                if status := subprocess.run(list(map(str, command))).returncode:
                    raise SystemExit(f"{Path(str(command[0])).name} ended with status {status}")

    compile_once(job.cache, facts, build)
    iree.runtime.flags.parse_flags(
        f"--task_topology_group_count={job.options['threads']}",
        f"--task_worker_stack_size={STACK_BYTES}",
    )
    config = iree.runtime.Config("local-task")
    module = iree.runtime.load_vm_module(
        iree.runtime.VmModule.mmap(config.vm_instance, str(path)), config
    )
    order = [input.name for input in onnx.load(job.model, load_external_data=False).graph.input]
    main = module.main

    def bind(feeds: Feeds) -> Call:
        inputs = [
            iree.runtime.asdevicearray(config.device, feeds[name], implicit_host_transfer=True)
            for name in order
            if name in feeds
        ]

        def call() -> list[object]:
            results = main(*inputs)
            return list(results) if isinstance(results, tuple) else [results]

        return call

    return bind, facts
