// The functions that Constraints.pdll declares.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_CONSTRAINTS_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_CONSTRAINTS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::ftensor {

inline constexpr llvm::StringLiteral kSiblingEdge = "Sibling";

/// What a native takes and gives.
enum class Signature : uint8_t {
  /// (root) -> earlier kernel
  Edge,
  /// (either kernel)
  KernelCondition,
  /// (earlier kernel, root)
  EdgeCondition,
  /// (earlier kernel, root) -> plan
  Plan,
  /// (plan)
  PlanCondition,
  /// (plan), in the rewrite
  Rewrite
};

/// None if no native has that name.
std::optional<Signature> getSignature(StringRef name);

/// They must be called as their signatures say, with an `Attempt` as rewriter.
void registerNatives(PDLPatternModule &module);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_CONSTRAINTS_H
