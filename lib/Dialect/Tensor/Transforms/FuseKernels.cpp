// Runs the user's kernel rules and the built-in ones, phase by phase.

#include "BuiltinRules.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "FuseRanges.h"
#include "Join.h"
#include "UserRules.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::ftensor {
#define GEN_PASS_DEF_FUSEKERNELS
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;

/// Rules compare loops, so they must see kernels in canonical form.
static void addCanonicalization(RewritePatternSet &patterns) {
  patterns.add(KernelOp::canonicalize, /*benefit=*/100);
}

LogicalResult ftensor::populateRuleFamily(RewritePatternSet &patterns,
                                          StringRef family) {
  if (!llvm::is_contained(kRuleFamilies, family))
    return failure();
  addCanonicalization(patterns);
  if (family == kRangeFamily) {
    populateRangeRules(patterns);
    return success();
  }
  SmallVector<RuleGroup> groups = getRuleFamily(patterns.getContext(), family);
  addRuleGroups(patterns, groups, Concession::None, /*benefit=*/2);
  addRuleGroups(patterns, std::move(groups), Concession::SimpleLoops);
  return success();
}

namespace {
struct FuseKernels : ftensor::impl::FuseKernelsBase<FuseKernels> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    for (const std::string &family : disable)
      if (!llvm::is_contained(kRuleFamilies, family))
        return emitError(UnknownLoc::get(context), "no family of rules is '")
               << family << "'";
    FailureOr<SmallVector<RuleGroup>> userRules =
        rules.empty() ? SmallVector<RuleGroup>()
                      : loadUserRules(rules, context);
    if (failed(userRules))
      return failure();

    phases.clear();
    for (const Phase &phase : getPhases(context, [&](StringRef family) {
           return !llvm::is_contained(disable, family);
         })) {
      SmallVector<RuleGroup> groups = *userRules;
      llvm::append_range(groups, phase.groups);
      RewritePatternSet patterns(context);
      addCanonicalization(patterns);
      addRuleGroups(patterns, std::move(groups), phase.concession);
      phases.emplace_back(std::move(patterns));
    }
    return success();
  }

  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    auto config = GreedyRewriteConfig().setUseTopDownTraversal();
    for (const FrozenRewritePatternSet &phase : phases)
      // Stopping short of a fixed point costs speed, not correctness.
      (void)applyPatternsGreedily(getOperation(), phase, config);
    // Last, since a rule would take its copies in again.
    getOperation().walk(mergeRowsOfPairs);
  }

private:
  SmallVector<FrozenRewritePatternSet> phases;
};
} // namespace
