// The ops that an entry runs itself, between its kernels: control flow,
// arithmetic on scalars, and reads and writes of single elements.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_ENTRYOPS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_ENTRYOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

/// Makes each scalar argument and result a tensor of rank 0.
void wrapScalarPorts(func::FuncOp function);

/// Whether `op`, which is no kernel, may stand in an entry.
bool isEntryOp(Operation *op);

/// Before kernels are lowered: gives each such op the one form that later
/// stages know, and checks the scalars that would trap or loop for ever.
void normalizeEntryOps(func::FuncOp function);

/// After kernels are lowered: gives every tensor that is no view its storage
/// type, in the signature too.
void useStorageTypes(func::FuncOp function);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_ENTRYOPS_H
