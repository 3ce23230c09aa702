// What Conv and ConvInteger share.

#ifndef FUSE_LIB_TARGET_ONNX_WINDOWS_H
#define FUSE_LIB_TARGET_ONNX_WINDOWS_H

#include "Node.h"

namespace mlir::fuse::onnx_import {

/// Convolves floats as the node's attributes say. Channels come first in the
/// operands and in the result.
Tensor convolve(Node &node, OnnxBuilder &b, const Tensor &input,
                const Tensor &weights, const std::optional<Tensor> &bias = {});

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_WINDOWS_H
