# shellcheck shell=bash
# Sourced after setup.sh by the scripts that use the build in build-sanitizers/.

sanitized=$root/build-sanitizers

# libLLVM is not instrumented, so it would not undo what its inline allocators poison here.
# A failed allocation must reach Fuse, which reports it.
export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1:${ASAN_OPTIONS:-}
export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}

# The arguments are the targets to build.
build_with_sanitizers() {
  install_packages "${build_packages[@]}" libclang-rt-22-dev "${aarch64_packages[@]}"
  install_python
  step "Building with ASan and UBSan"
  CC=${CC:-clang-22} CXX=${CXX:-clang++-22} \
    cmake -S "$root" -B "$sanitized" -G Ninja --log-level=WARNING -DFUSE_SANITIZE=ON \
    -DCMAKE_BUILD_TYPE=None -DLLVM_USE_LINKER=lld "-DPython3_EXECUTABLE=$python" \
    ${MLIR_DIR:+"-DMLIR_DIR=$MLIR_DIR"}
  cmake --build "$sanitized" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
  export PYTHONPATH=$root/python:$root${PYTHONPATH:+:$PYTHONPATH}
}
