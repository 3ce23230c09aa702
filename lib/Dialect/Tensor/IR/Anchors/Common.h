// What the anchors of several files share.

#ifndef FUSE_LIB_DIALECT_TENSOR_IR_ANCHORS_COMMON_H
#define FUSE_LIB_DIALECT_TENSOR_IR_ANCHORS_COMMON_H

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

namespace mlir::ftensor {

/// `inferValueTypes` of an anchor that takes one float and gives one.
FailureOr<SmallVector<Type>> inferFromOneFloat(KernelOp op, TypeRange yielded);

/// `countIrregularities` of an anchor that has factors.
int64_t countIrregularitiesOfProduct(const Kernel &kernel);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_IR_ANCHORS_COMMON_H
