// Runs PDL patterns on the edges between kernels.
//
// PDL follows operands by position, but a kernel reads its producers through
// views and variadic operands. So the edges are enumerated here, and a pattern
// is asked about one at a time. It changes no IR: it answers with a plan.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_KERNELRULE_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_KERNELRULE_H

#include "Join.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace mlir::ftensor {

/// What a rule may give up. Each includes the ones before.
enum class Concession : uint8_t {
  None,
  /// `IsSimpleOrLastResort` holds.
  SimpleLoops,
  /// `IsWithinLimits` holds. This only serves to explain a miss.
  Limits
};

/// Where a pattern stopped.
struct Mismatch {
  /// The name of the native.
  StringRef condition;
  /// Why, if that is a plan that can tell.
  std::string reason;
};

/// One try of a pattern on one edge. Natives get it as their rewriter, which is
/// the only context that PDL hands them.
struct Attempt final : PatternRewriter {
  Attempt(KernelOp first, KernelOp second, Concession concession)
      : PatternRewriter(second.getContext()), first(first), second(second),
        concession(concession) {}

  KernelOp first, second;
  Concession concession;
  /// To the pattern, each is an attribute that holds its position.
  SmallVector<Join, 1> plans;
  std::optional<Join> chosen;
  /// The latest call. PDL makes none after a condition has failed.
  Mismatch latest;
};

class KernelRule {
public:
  /// `pattern` holds one named `pdl.pattern`, which `checkKernelRule` accepts.
  /// With `forcesLimits`, it keeps to them whether or not it says so.
  explicit KernelRule(PDLPatternModule &&pattern, bool forcesLimits = false);

  StringRef getName() const { return name; }
  /// Whether its edge is `Sibling`, and not `Producer`.
  bool joinsSiblings() const { return hasSiblingEdge; }

  std::optional<Join> match(KernelOp first, KernelOp second,
                            Concession concession) const;
  /// Why it does not match even as a last resort. None if it does.
  std::optional<Mismatch> explain(KernelOp first, KernelOp second) const;

private:
  LogicalResult run(Attempt &attempt) const;

  StringAttr name;
  bool hasSiblingEdge = false;
  bool forcesLimits;
  FrozenRewritePatternSet compiled;
};

/// Rules with the same kind of edge. The nearest kernel that any of them
/// accepts goes to the first that does.
using RuleGroup = SmallVector<KernelRule, 1>;

/// Adds a pattern that applies the first of `groups` to match a kernel.
void addRuleGroups(RewritePatternSet &patterns, SmallVector<RuleGroup> groups,
                   Concession concession, PatternBenefit benefit = 1);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_KERNELRULE_H
