// Scalar loops over flat buffers as EmitC. Upstream's conversions leave out
// most of math and all views, and spell a float comparison as five statements.

#ifndef FUSE_LIB_TARGET_C_STATEMENTS_H
#define FUSE_LIB_TARGET_C_STATEMENTS_H

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

#include <string>

namespace mlir::fuse {

/// Empty if C99 has no such type.
std::string getCTypeName(Type element);

/// `text` with only characters that mean nothing in a comment or a string.
std::string makeHarmless(StringRef text);

/// Emits the ops of `block`. `values` has the C form of all that they use from
/// outside: for a memref, something to subscript by a row-major position.
LogicalResult emitStatements(ImplicitLocOpBuilder &b, Block &block,
                             IRMapping &values);

/// A C expression that is spelled `text`.
Value emitLiteral(ImplicitLocOpBuilder &b, Type type, const Twine &text);

} // namespace mlir::fuse

#endif // FUSE_LIB_TARGET_C_STATEMENTS_H
