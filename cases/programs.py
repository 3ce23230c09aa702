"""The build that tests run: the one whose library `fuse_mlir` loads."""

from fuse_mlir._library import library_path

BUILD = library_path().parents[1]
BIN = BUILD / "bin"
# ASan holds freed memory back and reserves terabytes, so limits on memory mean nothing under it.
SANITIZED = (BUILD / "sanitizer-runtime.txt").exists()
