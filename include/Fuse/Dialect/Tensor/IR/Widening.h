// The casts that a dense kernel does as it reads its factors.

#ifndef FUSE_DIALECT_TENSOR_IR_WIDENING_H
#define FUSE_DIALECT_TENSOR_IR_WIDENING_H

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::ftensor {

/// Whether it takes bytes to i32, or 16-bit floats to f32.
inline bool isWidening(fgraph::CastOp op) {
  Type from = getElementTypeOrSelf(op.getInput());
  Type to = getElementTypeOrSelf(op.getType());
  return from.isInteger(8) ? to.isSignlessInteger(32)
                           : (from.isF16() || from.isBF16()) && to.isF32();
}

/// What `value` widens, or `value` itself.
inline Value stripWidening(Value value) {
  auto op = value.getDefiningOp<fgraph::CastOp>();
  return op && isWidening(op) ? op.getInput() : value;
}

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_WIDENING_H
