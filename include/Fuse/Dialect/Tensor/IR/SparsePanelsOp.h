// `ftensor.sparse_panels`, which lives only between a kernel's lowering and its
// tiling.

#ifndef FUSE_DIALECT_TENSOR_IR_SPARSEPANELSOP_H
#define FUSE_DIALECT_TENSOR_IR_SPARSEPANELSOP_H

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"

#define GET_OP_CLASSES
#include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.h.inc"

#endif // FUSE_DIALECT_TENSOR_IR_SPARSEPANELSOP_H
