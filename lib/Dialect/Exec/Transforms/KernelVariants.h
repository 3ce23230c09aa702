// Splits a kernel that branches on its sizes into a function for each branch.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_KERNELVARIANTS_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_KERNELVARIANTS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fexec {

/// A comparison of one of a kernel's `index` arguments with a constant.
struct SizeTest {
  unsigned argument;
  arith::CmpIPredicate predicate;
  int64_t bound;
};

struct KernelVariant {
  /// Whether a call with `arguments` takes this variant, as an `i1`.
  Value isTaken(ImplicitLocOpBuilder &b, ValueRange arguments) const;
  /// `arguments`, but with each size that fails a test moved to the nearest
  /// that passes it. A launch computes the number of tasks of every variant,
  /// and that arithmetic may divide by zero outside the variant's range.
  SmallVector<Value> clamp(ImplicitLocOpBuilder &b, ValueRange arguments) const;

  func::FuncOp function;
  /// All of them hold in a call that takes it.
  SmallVector<SizeTest, 2> tests;
};

/// Replaces `kernel` with its variants, of which any call takes exactly one.
/// A kernel that does not branch is its own only variant.
SmallVector<KernelVariant> splitIntoVariants(func::FuncOp kernel,
                                             SymbolTable &symbols);

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_KERNELVARIANTS_H
