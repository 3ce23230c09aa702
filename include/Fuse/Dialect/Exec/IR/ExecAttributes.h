// The fexec dialect and its attributes.

#ifndef FUSE_DIALECT_EXEC_IR_EXECATTRIBUTES_H
#define FUSE_DIALECT_EXEC_IR_EXECATTRIBUTES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"

#include "Fuse/Dialect/Exec/IR/ExecDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Exec/IR/ExecAttributes.h.inc"

namespace mlir::fexec {

/// The kinds of `#fexec.carried`, in the order of `FuseCarryKind`.
inline constexpr llvm::StringLiteral kCarryKinds[] = {
    "replaced", "appended", "updated", "kept", "flag"};

/// The items of a list that an attribute may leave out.
inline ArrayRef<Attribute> getItems(ArrayAttr list) {
  return list ? list.getValue() : ArrayRef<Attribute>();
}
inline ArrayRef<int64_t> getItems(DenseI64ArrayAttr list) {
  return list ? list.asArrayRef() : ArrayRef<int64_t>();
}

} // namespace mlir::fexec

#endif // FUSE_DIALECT_EXEC_IR_EXECATTRIBUTES_H
