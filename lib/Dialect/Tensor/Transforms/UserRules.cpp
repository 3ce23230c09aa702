// Checks the form of the user's kernel rules. One that passes can only choose
// among the plans that the compiler has made for its edge, so it cannot change
// what the kernels compute.

#include "UserRules.h"
#include "Constraints.h"
#include "Fuse/Support/RuleFile.h"

#include <map>

using namespace mlir;
using namespace mlir::ftensor;

namespace {
class RuleChecker {
public:
  RuleChecker(pdl::PatternOp pattern, StringRef path)
      : pattern(pattern), path(path) {}

  LogicalResult check() {
    pdl::RewriteOp rewrite = pattern.getRewriter();
    if (!llvm::hasSingleElement(pattern.getOps<pdl::OperationOp>()))
      return fail() << "matches several ops; match one kernel, and reach the "
                       "other by Producer or Sibling";
    for (auto call : pattern.getOps<pdl::ApplyNativeConstraintOp>())
      if (failed(checkCall(call, call.getName())))
        return failure();
    if (!edge)
      return fail() << "follows no edge; call Producer or Sibling";

    auto ops = rewrite.getBodyRegion().getOps();
    auto last = llvm::hasSingleElement(ops)
                    ? dyn_cast<pdl::ApplyNativeRewriteOp>(*ops.begin())
                    : nullptr;
    if (!last || !rewrite.getRoot())
      return fail() << "must end in `rewrite kernel with { Fuse(plan); }`, and "
                       "change the IR in no other way";
    return checkCall(last, last.getName());
  }

private:
  InFlightDiagnostic fail() {
    return fuse::emitRuleFileError(path, pattern.getContext())
           << "'" << *pattern.getSymName() << "' ";
  }

  /// The only op that is matched is the root.
  static bool isRoot(Value value) {
    return value.getDefiningOp<pdl::ResultOp>() != nullptr;
  }

  static bool isPlan(Value value) {
    auto call = value.getDefiningOp<pdl::ApplyNativeConstraintOp>();
    return call && getSignature(call.getName()) == Signature::Plan;
  }

  /// Whether `call` has the kind and the results that `signature` needs.
  static bool isDeclaredAs(Operation *call, Signature signature) {
    if (isa<pdl::ApplyNativeRewriteOp>(call) !=
        (signature == Signature::Rewrite))
      return false;
    if (signature != Signature::Edge && signature != Signature::Plan)
      return call->getNumResults() == 0;
    if (call->getNumResults() != 1 ||
        cast<pdl::ApplyNativeConstraintOp>(call).getIsNegated())
      return false;
    Type type = call->getResult(0).getType();
    return signature == Signature::Edge ? isa<pdl::ValueType>(type)
                                        : isa<pdl::AttributeType>(type);
  }

  LogicalResult checkCall(Operation *call, StringRef name) {
    std::optional<Signature> signature = getSignature(name);
    if (!signature)
      return fail() << "calls '" << name
                    << "', which is not built in for kernel rules; C++ in a "
                       "rule is not compiled";
    if (!isDeclaredAs(call, *signature))
      return fail() << "calls '" << name
                    << "' differently from how Constraints.pdll declares it";
    auto require = [&](bool holds, StringRef what) -> LogicalResult {
      if (holds)
        return success();
      return fail() << "must pass " << what << " to '" << name << "'";
    };
    OperandRange arguments = call->getOperands();
    switch (*signature) {
    case Signature::Edge:
      if (std::exchange(edge, call->getResult(0)))
        return fail() << "follows two edges; a rule fuses two kernels, and "
                         "applies again to the result";
      return require(arguments.size() == 1 && isRoot(arguments[0]),
                     "the matched kernel");
    case Signature::KernelCondition:
      return require(arguments.size() == 1 &&
                         (isRoot(arguments[0]) || arguments[0] == edge),
                     "one of its two kernels");
    case Signature::EdgeCondition:
    case Signature::Plan:
      return require(arguments.size() == 2 && arguments[0] == edge &&
                         isRoot(arguments[1]),
                     "the earlier kernel and then the matched one");
    case Signature::PlanCondition:
    case Signature::Rewrite:
      return require(arguments.size() == 1 && isPlan(arguments[0]),
                     "a plan, such as AsEpilogue gives,");
    }
    llvm_unreachable("every signature is handled");
  }

  pdl::PatternOp pattern;
  StringRef path;
  /// The kernel at the other end, once the rule has named it.
  Value edge;
};
} // namespace

FailureOr<SmallVector<RuleGroup>> ftensor::loadUserRules(StringRef path,
                                                         MLIRContext *context) {
  OwningOpRef<ModuleOp> file = fuse::readRuleFile(path, context);
  if (!file)
    return failure();
  std::multimap<uint16_t, pdl::PatternOp, std::greater<>> byBenefit;
  for (auto pattern : file->getOps<pdl::PatternOp>())
    if (fuse::isKernelRule(pattern))
      byBenefit.emplace(pattern.getBenefit(), pattern);

  SmallVector<RuleGroup> groups;
  for (pdl::PatternOp pattern : llvm::make_second_range(byBenefit)) {
    if (failed(RuleChecker(pattern, path).check()))
      return failure();
    OwningOpRef<ModuleOp> alone = ModuleOp::create(pattern.getLoc());
    alone->push_back(pattern.clone());
    groups.push_back({KernelRule(PDLPatternModule(std::move(alone)),
                                 /*forcesLimits=*/true)});
  }
  return groups;
}
