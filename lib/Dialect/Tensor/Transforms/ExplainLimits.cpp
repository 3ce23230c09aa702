// Reports the fusions that only a limit on a kernel's size prevents.

#include "BuiltinRules.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Misses.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"

namespace mlir::ftensor {
#define GEN_PASS_DEF_EXPLAINLIMITS
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;

/// Only a search through the whole graph tells whether distance alone keeps two
/// kernels apart, so the report examines no more such pairs than these.
constexpr unsigned kMaxLongSearches = 64;

namespace {
struct ExplainLimits : ftensor::impl::ExplainLimitsBase<ExplainLimits> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    rules.clear();
    for (StringRef family : {"epilogue", "prologue"})
      if (!llvm::is_contained(disable, family))
        for (const RuleGroup &group : getRuleFamily(context, family))
          for (const KernelRule &rule : group)
            rules.emplace_back(family, rule);
    return success();
  }

  void runOnOperation() override {
    std::vector<fuse::MissInfo> misses;
    longSearches = 0;
    getOperation().walk([&](KernelOp consumer) {
      if (std::optional<fuse::MissInfo> miss = explain(consumer))
        misses.push_back(std::move(*miss));
    });
    fuse::appendMisses(getOperation(), misses);
  }

private:
  std::optional<fuse::MissInfo> explain(KernelOp consumer) {
    for (KernelOp producer : getProducers(consumer)) {
      for (const auto &[family, rule] : rules) {
        std::optional<Join> join =
            rule.match(producer, consumer, Concession::Limits);
        if (!join)
          continue;
        if (join->isDistant && (++longSearches > kMaxLongSearches ||
                                hasPathAround(producer, consumer)))
          continue;
        if (std::optional<std::string> reason = join->findExcess())
          return remarkOnMiss(consumer, family, *reason);
      }
    }
    return std::nullopt;
  }

  /// Each with its family.
  SmallVector<std::pair<StringRef, KernelRule>> rules;
  unsigned longSearches = 0;
};
} // namespace
