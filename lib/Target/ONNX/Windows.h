// What the operators that slide a window share.

#ifndef FUSE_LIB_TARGET_ONNX_WINDOWS_H
#define FUSE_LIB_TARGET_ONNX_WINDOWS_H

#include "Node.h"

namespace mlir::fuse::onnx_import {

/// Where the windows of a node lie.
struct Geometry {
  SmallVector<int64_t> window, strides, dilations, pads;

  size_t getRank() const { return window.size(); }
  int64_t getSpan(size_t axis) const {
    return (window[axis] - 1) * dilations[axis] + 1;
  }
  int64_t &padAfter(size_t axis) { return pads[getRank() + axis]; }
};

/// That of a node with `weights`. Its `auto_pad` is checked, but not applied.
std::optional<Geometry> readFilterGeometry(Node &node, OnnxBuilder &b,
                                           const Tensor &input,
                                           const Tensor &weights);

/// From the layout of a window op's result to ONNX's.
Tensor toChannelsFirst(OnnxBuilder &b, const Tensor &result);

/// Convolves floats as the node's attributes say. Channels come first in the
/// operands and in the result.
Tensor convolve(Node &node, OnnxBuilder &b, const Tensor &input,
                const Tensor &weights, const std::optional<Tensor> &bias = {});

Results importConvTranspose(Node &node, OnnxBuilder &b);

/// `sum(|x| ^ p) ^ (1 / p)`, with the node's `p`.
Tensor takeLpNorms(Node &node, OnnxBuilder &b, const Tensor &x,
                   function_ref<Tensor(const Tensor &)> sum);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_WINDOWS_H
