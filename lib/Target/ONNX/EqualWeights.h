// Merges the weights that several subgraphs each carry a copy of.

#ifndef FUSE_LIB_TARGET_ONNX_EQUALWEIGHTS_H
#define FUSE_LIB_TARGET_ONNX_EQUALWEIGHTS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fuse::onnx_import {

/// Gives constants of equal type and bytes one attribute. Later passes then
/// hold and pack it once.
void shareEqualWeights(ModuleOp module);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_EQUALWEIGHTS_H
