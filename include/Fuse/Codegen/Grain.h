// The lengths that the lowering and the schedules both cut their work by.

#ifndef FUSE_CODEGEN_GRAIN_H
#define FUSE_CODEGEN_GRAIN_H

#include <cstdint>

namespace mlir::fuse {

/// Enough elementwise work to dwarf the start of a task, and few enough
/// elements that small tensors still spread over threads.
inline constexpr int64_t kTaskElements = 8192;
/// What a dynamic extent is taken to be where a decision needs a number.
inline constexpr int64_t kTypicalExtent = 128;
/// The most floats that are added to one accumulator with no care for its
/// error, which grows with their number.
inline constexpr int64_t kLongestChain = 512;

} // namespace mlir::fuse

#endif // FUSE_CODEGEN_GRAIN_H
