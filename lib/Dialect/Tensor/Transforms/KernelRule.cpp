// Finds the edges that end in a kernel, and tries rules on them.

#include "KernelRule.h"
#include "Constraints.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/Rewrite/PatternApplicator.h"

using namespace mlir;
using namespace mlir::ftensor;

KernelRule::KernelRule(PDLPatternModule &&pattern, bool forcesLimits)
    : forcesLimits(forcesLimits) {
  auto op = cast<pdl::PatternOp>(pattern.getModule().getBody()->front());
  name = op.getSymNameAttr();
  for (auto call : op.getOps<pdl::ApplyNativeConstraintOp>())
    hasSiblingEdge |= call.getName() == kSiblingEdge;
  registerNatives(pattern);
  compiled = RewritePatternSet(std::move(pattern));
}

LogicalResult KernelRule::run(Attempt &attempt) const {
  if (getStrategy(attempt.first) || getStrategy(attempt.second)) {
    attempt.latest.reason = "a kernel has a strategy, which holds for it only "
                            "as it stands";
    return failure();
  }
  PatternApplicator applicator(compiled);
  applicator.applyDefaultCostModel();
  return applicator.matchAndRewrite(attempt.second, attempt);
}

std::optional<Join> KernelRule::match(KernelOp first, KernelOp second,
                                      Concession concession) const {
  Attempt attempt(first, second, concession);
  if (failed(run(attempt)) || (forcesLimits && attempt.chosen->findExcess()))
    return std::nullopt;
  return std::move(attempt.chosen);
}

std::optional<Mismatch> KernelRule::explain(KernelOp first,
                                            KernelOp second) const {
  Attempt attempt(first, second, Concession::SimpleLoops);
  if (succeeded(run(attempt)))
    return std::nullopt;
  return std::move(attempt.latest);
}

/// The nearest kernel before `product` that shares its input and that
/// `accepts`.
static KernelOp findSibling(KernelOp product,
                            function_ref<bool(KernelOp)> accepts) {
  if (!isContraction(product.getAnchor()) || product.getSources().empty())
    return nullptr;
  // Every layer of a decoder may read the encoder's result.
  Value input = stripViews(product.getSources().front());
  unsigned distance = 0;
  KernelOp found = findBefore(
      product,
      [&](KernelOp other) {
        return ++distance > kMaxKernelsBetween ||
               (llvm::is_contained(
                    llvm::map_range(other.getSources(), stripViews), input) &&
                accepts(other));
      },
      input.getDefiningOp());
  return distance > kMaxKernelsBetween ? nullptr : found;
}

namespace {
class ApplyRuleGroups : public OpRewritePattern<KernelOp> {
public:
  ApplyRuleGroups(MLIRContext *context, SmallVector<RuleGroup> groups,
                  Concession concession, PatternBenefit benefit)
      : OpRewritePattern(context, benefit), groups(std::move(groups)),
        concession(concession) {
    setHasBoundedRewriteRecursion();
  }

  LogicalResult matchAndRewrite(KernelOp kernel,
                                PatternRewriter &rewriter) const override {
    return success(llvm::any_of(groups, [&](const RuleGroup &group) {
      return apply(group, kernel, rewriter);
    }));
  }

private:
  bool apply(const RuleGroup &group, KernelOp second,
             PatternRewriter &rewriter) const {
    SmallVector<std::pair<Join, StringRef>, 1> matches;
    auto accepts = [&](KernelOp first) {
      return llvm::any_of(group, [&](const KernelRule &rule) {
        std::optional<Join> join = rule.match(first, second, concession);
        if (join)
          matches.emplace_back(std::move(*join), rule.getName());
        return join.has_value();
      });
    };
    KernelOp nearest = group.front().joinsSiblings()
                           ? findSibling(second, accepts)
                           : findLastProducer(second, accepts);
    for (const auto &[join, rule] : matches) {
      if (join.first == nearest) {
        join.apply(rewriter, rule);
        return true;
      }
    }
    return false;
  }

  SmallVector<RuleGroup> groups;
  Concession concession;
};
} // namespace

void ftensor::addRuleGroups(RewritePatternSet &patterns,
                            SmallVector<RuleGroup> groups,
                            Concession concession, PatternBenefit benefit) {
  patterns.add<ApplyRuleGroups>(patterns.getContext(), std::move(groups),
                                concession, benefit);
}
