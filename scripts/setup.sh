# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing, and builds in build/.
# With MLIR_DIR set, nothing comes from apt.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python

build_packages=(
  clang-22 cmake g++ libdnnl-dev libmlir-22-dev libonnx-dev libprotobuf-dev libxxhash-dev lld-22
  llvm-22-dev llvm-22-tools mlir-22-tools ninja-build protobuf-compiler python3-venv
)
# The tests cross-compile for Arm, and run that in an emulator.
aarch64_packages=(qemu-user)
[ "$(uname -m)" = aarch64 ] || aarch64_packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)

step() { printf '\n== %s\n' "$*"; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

install_packages() {
  [ -z "${MLIR_DIR:-}" ] || return 0
  command -v apt-get >/dev/null ||
    die "there is no apt: install MLIR 22, ONNX's C++ library and Ninja, and set MLIR_DIR"

  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${Status}\n' "$package" 2>/dev/null) == *"ok installed"* ]] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  step "Installing ${missing[*]}"
  "${as_root[@]}" apt-get -q update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qy install --no-install-recommends "${missing[@]}"
}

install_python() {
  # The stamp says which checkout was installed, with which requirements.
  local stamp=$root/.venv/fuse-installed wanted
  wanted=$(cksum "$root/pyproject.toml")
  [ -x "$python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return 0
  step "Installing fuse_mlir and its requirements in .venv"
  "$python" -m pip --version &>/dev/null || python3 -m venv --clear "$root/.venv"
  "$python" -m pip install -q --disable-pip-version-check -e "${root}[models,test]"
  echo "$wanted" >"$stamp"
}

build() {
  step "Building"
  local options=(-DCMAKE_BUILD_TYPE=Release "-DPython3_EXECUTABLE=$python")
  if [ -n "${MLIR_DIR:-}" ]; then
    options+=("-DMLIR_DIR=$MLIR_DIR")
  elif [ -z "${CXX:-}" ] && [ ! -f "$root/build/CMakeCache.txt" ]; then
    # A build folder keeps the compiler that it started with.
    options+=(-DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 -DLLVM_USE_LINKER=lld)
  fi
  cmake -S "$root" -B "$root/build" -G Ninja --log-level=WARNING "${options[@]}"
  cmake --build "$root/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# The arguments are further Debian packages.
set_up() {
  install_packages "${build_packages[@]}" "$@"
  install_python
  build
  export PYTHONPATH=$root/python:$root${PYTHONPATH:+:$PYTHONPATH}
}
