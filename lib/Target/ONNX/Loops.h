// Builds a loop that carries tensors, and stacks what its iterations give.

#ifndef FUSE_LIB_TARGET_ONNX_LOOPS_H
#define FUSE_LIB_TARGET_ONNX_LOOPS_H

#include "GraphImporter.h"
#include "Regions.h"

namespace mlir::fuse::onnx_import {

struct Iteration {
  /// The carried values, and then those to stack.
  Tensors results;
  /// An `i1`: whether another may follow. Null stands for true.
  Value goesOn = nullptr;
};

struct Loop {
  /// The most iterations, which is not negative.
  std::optional<Size> limit;
  /// An `i1`: whether there may be a first one. Null stands for true.
  Value starts = nullptr;
  Tensors initial;
};

using BodyBuilder =
    function_ref<Iteration(const Size &counter, ArrayRef<Tensor> carried)>;

/// Returns the last carried values, and then the stacks, whose first axis is
/// the iteration. It calls `buildBody` until it knows which sizes vary.
Tensors createLoop(OnnxBuilder &b, const Loop &loop, Findings &findings,
                   BodyBuilder buildBody);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_LOOPS_H
