// Follows the greedy driver, to keep the provenance of what rules replace.

#include "RuleTracker.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::fgraph;

static constexpr llvm::StringLiteral kBeginRule = "fuse.begin_rule";
/// How far above its root a rule's ops are looked for.
static constexpr unsigned kMaxRuleDepth = 24;
/// Rules that rewrite each op this often are taken to go round in circles.
static constexpr int64_t kMaxRewritesPerOp = 20;

FrozenRewritePatternSet RuleTracker::freeze(RewritePatternSet patterns) {
  PDLPatternModule &pdl = patterns.getPDLPatterns();
  if (ModuleOp module = pdl.getModule()) {
    for (auto pattern : module.getOps<pdl::PatternOp>()) {
      auto builder = OpBuilder::atBlockBegin(
          &pattern.getRewriter().getBodyRegion().front());
      Value name = pdl::AttributeOp::create(builder, pattern.getLoc(),
                                            pattern.getSymNameAttr());
      pdl::ApplyNativeRewriteOp::create(builder, pattern.getLoc(), TypeRange(),
                                        kBeginRule, name);
      // The user's names may be those of built-in rules.
      pattern.removeSymNameAttr();
    }
    pdl.registerRewriteFunction(
        kBeginRule,
        [this](PatternRewriter &, PDLResultList &, ArrayRef<PDLValue> name) {
          rule = cast<StringAttr>(name.front().cast<Attribute>()).getValue();
          return success();
        });
  }
  return patterns;
}

LogicalResult RuleTracker::apply(Operation *scope,
                                 const FrozenRewritePatternSet &patterns) {
  int64_t ops = 0;
  scope->walk([&](Operation *) { ++ops; });
  GreedyRewriteConfig config;
  config.setListener(this)
      .setUseTopDownTraversal(false)
      .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)
      .setMaxNumRewrites(ops * kMaxRewritesPerOp);
  if (failed(applyPatternsGreedily(scope, patterns, config)) && !isRejected)
    return emitError(scope->getLoc())
           << "the rules never finish: '" << lastAppliedRule
           << "' applies again and again";
  return failure(isRejected);
}

void RuleTracker::reject(const Twine &reason) {
  if (!std::exchange(isRejected, true))
    emitError(root->getLoc()) << "the rule '" << rule << "' " << reason;
}

void RuleTracker::notifyPatternBegin(const Pattern &pattern, Operation *op) {
  root = op;
  StringRef name = pattern.getDebugName();
  rule = name.substr(name.rfind(':') + 1);
  created.clear();
}

void RuleTracker::notifyPatternEnd(const Pattern &, LogicalResult status) {
  if (succeeded(status))
    lastAppliedRule = rule;
  root = nullptr;
}

void RuleTracker::notifyOperationInserted(Operation *op,
                                          OpBuilder::InsertPoint) {
  if (root)
    created.insert(op);
}

void RuleTracker::notifyOperationErased(Operation *op) { created.remove(op); }

namespace {
/// The ops between an op and the inputs of its replacement.
struct Span {
  /// Whether `op` is computed from the inputs. If so it is added, after the ops
  /// above it.
  bool add(Operation *op, unsigned depth = 0) {
    if (auto known = visited.find(op); known != visited.end())
      return known->second;
    bool isInside = depth == 0;
    for (Value operand : op->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (inputs.contains(operand))
        isInside = true;
      else if (producer && depth < kMaxRuleDepth &&
               !operand.getType().isIndex())
        isInside |= add(producer, depth + 1);
    }
    if (isInside)
      ops.push_back(op);
    return visited[op] = isInside;
  }

  DenseSet<Value> inputs;
  DenseMap<Operation *, bool> visited;
  SmallVector<Operation *> ops;
};
} // namespace

void RuleTracker::notifyOperationReplaced(Operation *op,
                                          ValueRange replacement) {
  if (!root)
    return;
  Span span;
  span.inputs.insert_range(replacement);
  for (Operation *made : created)
    span.inputs.insert_range(made->getOperands());
  span.add(op);
  SmallVector<Location> locations = llvm::map_to_vector(
      span.ops, [](Operation *old) { return old->getLoc(); });
  Location loc =
      fuse::withRule(FusedLoc::get(op->getContext(), locations), rule);

  for (Operation *made : created)
    made->setLoc(loc);
  if (!created.empty())
    return;
  // A rule that only removes ops leaves its mark on those that now differ.
  for (Operation *user : op->getUsers()) {
    Operation *marked = user->hasTrait<OpTrait::IsTerminator>()
                            ? replacement.front().getDefiningOp()
                            : user;
    if (marked)
      marked->setLoc(FusedLoc::get(op->getContext(), {loc, marked->getLoc()}));
  }
}
