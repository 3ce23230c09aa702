// Applies rules, and records in locations what each of them did.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_RULETRACKER_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_RULETRACKER_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::fgraph {

/// Gives the ops that a rule makes the locations of all the ops that they stand
/// for, and the rule's name.
class RuleTracker : public RewriterBase::Listener {
public:
  /// PDL drops the names of its patterns, so this makes each one announce
  /// itself. The result must not outlive the tracker.
  FrozenRewritePatternSet freeze(RewritePatternSet patterns);

  /// Applies `patterns` until none matches. Fails, with an error, if that does
  /// not happen or if a rule was rejected.
  LogicalResult apply(Operation *scope,
                      const FrozenRewritePatternSet &patterns);

  /// The op that the current rule matched.
  Operation *getRoot() const { return root; }
  /// Reports that the current rule is faulty, unless one has been already.
  void reject(const Twine &reason);
  bool hasRejected() const { return isRejected; }

private:
  void notifyPatternBegin(const Pattern &pattern, Operation *op) override;
  void notifyPatternEnd(const Pattern &, LogicalResult status) override;
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override;
  void notifyOperationErased(Operation *op) override;
  using Listener::notifyOperationReplaced;
  void notifyOperationReplaced(Operation *op, ValueRange replacement) override;

  Operation *root = nullptr;
  StringRef rule, lastAppliedRule;
  SetVector<Operation *> created;
  bool isRejected = false;
};

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_RULETRACKER_H
