# ruff: noqa: F821 (lit defines `config`)
import os
import platform
import shlex

import lit.formats

source, build = config.fuse_source_dir, config.fuse_binary_dir

config.name = "Fuse"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "Python"]
config.test_source_root = os.path.join(source, "test")
config.test_exec_root = os.path.join(build, "test")

config.environment["PATH"] = os.pathsep.join(
    [
        os.path.join(build, "bin"),
        config.llvm_tools_dir,
        os.path.join(source, ".venv", "bin"),
        os.environ["PATH"],
    ]
)
# Tests share the cores, and a pool that spins would hold them.
config.environment["OMP_WAIT_POLICY"] = "passive"
config.substitutions += [
    ("%fuse_source", source),
    ("%fuse_build", build),
    ("%fuse_runtime", f"{build}/lib/libFuseRuntime.a -lgomp -lm -pthread"),
    ("%mlir_pdll_dirs", " ".join(f"--pdll-extra-dir={path}" for path in config.mlir_include_dirs)),
    ("%cc", f"{config.c_compiler} {config.sanitizer_flags}".strip()),
    ("%cmake", config.cmake),
    ("%toolchain", shlex.join(config.toolchain)),
]
if config.sanitizer_runtime:
    config.available_features.add("sanitizers")
    # CMake reads this, so a project that links Fuse's libraries gets their runtime.
    config.environment["LDFLAGS"] = config.sanitizer_flags
    # If libgomp were unloaded with the plugin, what it allocates at its start would be a leak.
    preload = f"env LD_PRELOAD={config.sanitizer_runtime}:libgomp.so.1"
    for tool in ("mlir-opt", "mlir-runner"):
        config.substitutions.append((rf"(?<![\w/-]){tool} ", f"{preload} {tool} "))
if platform.machine() == "x86_64":
    config.available_features.add("x86")
if config.onednn_library:
    config.available_features.add("onednn")
    folder = os.path.dirname(config.onednn_library)
    libraries = f"{build}/lib/libFuseRuntimeDNNL.a {config.onednn_library} -Wl,-rpath,{folder}"
    config.substitutions.append(("%onednn_runtime", libraries))
