// The passes on ftensor kernels.

#ifndef FUSE_DIALECT_TENSOR_TRANSFORMS_PASSES_H
#define FUSE_DIALECT_TENSOR_TRANSFORMS_PASSES_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace mlir::ftensor {

/// The family of `ftensor-fuse-ranges`.
inline constexpr llvm::StringLiteral kRangeFamily = "range";
/// The family that stands for `ftensor-skip-padding`, which has no rules.
inline constexpr llvm::StringLiteral kPaddingFamily = "padding";
/// The families of kernel rules. `ftensor-fuse-kernels` applies all the others.
inline constexpr llvm::StringLiteral kRuleFamilies[] = {
    "attention", "epilogue", "prologue", kRangeFamily, "siblings"};

/// Adds the rules of one of those families. They need the `pdl` and
/// `pdl_interp` dialects to be loaded.
LogicalResult populateRuleFamily(RewritePatternSet &patterns, StringRef family);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_TRANSFORMS_PASSES_H
