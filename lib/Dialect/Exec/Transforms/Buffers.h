// What the planners of the workspace and of scratch share.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_BUFFERS_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_BUFFERS_H

#include "Fuse/Runtime/Runtime.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fexec {

/// Rounds `bytes` up to the alignment of the workspace.
inline Value alignSize(OpBuilder &builder, Location loc, Value bytes) {
  Value spare =
      arith::ConstantIndexOp::create(builder, loc, FUSE_ALIGNMENT - 1);
  Value mask = arith::ConstantIndexOp::create(builder, loc, -FUSE_ALIGNMENT);
  return builder.createOrFold<arith::AndIOp>(
      loc, builder.createOrFold<arith::AddIOp>(loc, bytes, spare), mask);
}

/// Fails unless a `memref.view` of bytes can stand for `alloc`.
inline LogicalResult checkPlaceable(memref::AllocOp alloc) {
  MemRefType type = alloc.getType();
  if (!type.getLayout().isIdentity() || type.getMemorySpace() ||
      !type.getElementType().isIntOrFloat())
    return alloc.emitError("only a row-major buffer of numbers can be placed");
  return success();
}

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_BUFFERS_H
