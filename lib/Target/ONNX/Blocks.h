// Tensors with a scale and a zero point for each block along an axis.

#ifndef FUSE_LIB_TARGET_ONNX_BLOCKS_H
#define FUSE_LIB_TARGET_ONNX_BLOCKS_H

#include "Node.h"

namespace mlir::fuse::onnx_import {

/// A scale or zero point for each element of `input`, from one for each block.
Tensor spreadBlocks(Node &node, OnnxBuilder &b, const Tensor &parameter,
                    const Tensor &input, int64_t axis, int64_t block);

/// `(integers - zeros) * scales` as `fgraph.dequantize_blocks`, if the integers
/// are a constant that it can read and the other operands fit them. Without
/// `zeros`, 0 stands for 0.
std::optional<Tensor> dequantizeConstant(OnnxBuilder &b, const Tensor &integers,
                                         const Tensor &scales,
                                         const std::optional<Tensor> &zeros,
                                         int64_t axis, int64_t block);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_BLOCKS_H
