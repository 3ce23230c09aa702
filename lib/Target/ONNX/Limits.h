// What the importer refuses as too large. docs/onnx.md lists the same figures.

#ifndef FUSE_LIB_TARGET_ONNX_LIMITS_H
#define FUSE_LIB_TARGET_ONNX_LIMITS_H

#include "Fuse/Support/Limits.h"

#include <cstdint>

namespace mlir::fuse::onnx_import {

/// Counted with every local function inlined.
inline constexpr int64_t kMaxNodes = 1'000'000;
inline constexpr int64_t kMaxCallDepth = 64;
/// Protobuf itself parses little more.
inline constexpr int64_t kMaxSubgraphDepth = 30;
inline constexpr int64_t kMaxRank = 16;
/// Protobuf's own limit on a file.
inline constexpr int64_t kMaxModelBytes = INT32_MAX;
inline constexpr int64_t kNewestOpset = 29;

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_LIMITS_H
