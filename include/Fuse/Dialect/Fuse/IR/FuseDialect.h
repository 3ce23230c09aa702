// The fuse dialect, which has attributes and no ops.

#ifndef FUSE_DIALECT_FUSE_IR_FUSEDIALECT_H
#define FUSE_DIALECT_FUSE_IR_FUSEDIALECT_H

#include "Fuse/Dialect/Exec/IR/ExecAttributes.h"
#include "mlir/IR/BuiltinOps.h"

#include "Fuse/Dialect/Fuse/IR/FuseDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Fuse/IR/FuseAttributes.h.inc"

namespace mlir::fuse {

/// Reads the attribute `fuse.target`, with an error if it is missing or
/// malformed.
FailureOr<fexec::TargetAttr> readTarget(ModuleOp module);

} // namespace mlir::fuse

#endif // FUSE_DIALECT_FUSE_IR_FUSEDIALECT_H
