// The graph stages' versions of upstream's general passes. Those would also
// rewrite the ops and functions of a compiler that embeds Fuse.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Pipelines/Passes.h"
#include "Fuse/Support/ControlFlow.h"
#include "Fuse/Support/UsesTensors.h"
#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/SCCIterator.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_CANONICALIZEGRAPH
#define GEN_PASS_DEF_INLINEGRAPHS
#define GEN_PASS_DEF_RUNONGRAPH
#include "Fuse/Pipelines/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using fuse::usesTensors;

static bool isPlainArithmetic(func::FuncOp function) {
  WalkResult search = function.walk([](Operation *op) {
    bool isPlain = isa<cf::AssertOp>(op) || fuse::passesValuesOn(op) ||
                   isa_and_present<arith::ArithDialect, func::FuncDialect,
                                   math::MathDialect>(op->getDialect());
    return isPlain ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !search.wasInterrupted();
}

/// What the branches compute only for an unused tensor is then dead code.
static LogicalResult dropUnusedTensors(scf::IfOp op,
                                       PatternRewriter &rewriter) {
  BitVector unused(op.getNumResults());
  for (OpResult result : op.getResults())
    unused[result.getResultNumber()] =
        isa<TensorType>(result.getType()) && result.use_empty();
  if (unused.none())
    return failure();
  for (scf::YieldOp exit : {op.thenYield(), op.elseYield()})
    rewriter.modifyOpInPlace(exit, [&] { exit->eraseOperands(unused); });
  rewriter.eraseOpResults(op, unused);
  return success();
}

namespace {
class InlineGraphs : public fuse::impl::InlineGraphsBase<InlineGraphs> {
public:
  using Base::Base;

  void runOnOperation() override {
    // Callees come before their callers, and recursion stays a call.
    DenseSet<Operation *> inlinable;
    SetVector<func::FuncOp> inlined;
    const CallGraph &calls = getAnalysis<CallGraph>();
    for (auto group = llvm::scc_begin(&calls); !group.isAtEnd(); ++group) {
      const CallGraphNode *node = group->front();
      if (node->isExternal() || group.hasCycle())
        continue;
      auto function =
          dyn_cast<func::FuncOp>(node->getCallableRegion()->getParentOp());
      if (!function || !(usesTensors(function) || isPlainArithmetic(function)))
        continue;
      if (all || usesTensors(function))
        inlineCalls(function, inlinable, inlined);
      inlinable.insert(function);
    }
    for (func::FuncOp callee : inlined)
      if (callee.isPrivate() && callee.symbolKnownUseEmpty(getOperation()))
        callee.erase();
    if (all && failed(checkNoCallIsLeft()))
      signalPassFailure();
  }

private:
  LogicalResult checkNoCallIsLeft() {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Operation *op : fuse::getProgramOps(function.getBody()))
        if (auto call = dyn_cast<func::CallOp>(op); call && function.isPublic())
          return emitError(call.getLoc(), "Fuse cannot compile the call of @")
                 << call.getCallee()
                 << ": its own ABI inlines every callee, which must be one "
                    "block on tensors and scalars that does not recurse. Use "
                    "abi=memref, which keeps the call";
    return success();
  }

  void inlineCalls(func::FuncOp caller, const DenseSet<Operation *> &inlinable,
                   SetVector<func::FuncOp> &inlined) {
    InlinerInterface dialects(&getContext());
    InlinerConfig config;
    // Plain arithmetic brings its own calls along.
    for (bool changed = true; std::exchange(changed, false);) {
      SmallVector<func::CallOp> calls;
      caller.walk([&](func::CallOp call) { calls.push_back(call); });
      for (func::CallOp call : calls) {
        auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
            call, call.getCalleeAttr());
        if (!inlinable.contains(callee) || !callee.getBody().hasOneBlock() ||
            failed(inlineCall(dialects, config.getCloneCallback(), call, callee,
                              &callee.getBody())))
          continue;
        call.erase();
        inlined.insert(callee);
        changed = true;
      }
    }
  }
};

class CanonicalizeGraph
    : public fuse::impl::CanonicalizeGraphBase<CanonicalizeGraph> {
public:
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet known(context);
    for (RegisteredOperationName name : context->getRegisteredOperations())
      if (isa<arith::ArithDialect, fgraph::GraphDialect, tensor::TensorDialect>(
              name.getDialect()) ||
          name.getTypeID() == TypeID::get<cf::AssertOp>())
        name.getCanonicalizationPatterns(known, context);
    known.add(dropUnusedTensors);
    patterns = std::move(known);
    return success();
  }

  void runOnOperation() override {
    // Stopping short of a fixed point costs speed, not correctness.
    (void)applyPatternsGreedily(getOperation(), patterns,
                                GreedyRewriteConfig().setUseTopDownTraversal());
  }

private:
  FrozenRewritePatternSet patterns;
};

struct RunOnGraph : fuse::impl::RunOnGraphBase<RunOnGraph> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    for (const OpPassManager &pipeline : passes)
      pipeline.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (!usesTensors(getOperation()))
      return;
    for (OpPassManager &pipeline : passes)
      if (failed(runPipeline(pipeline, getOperation())))
        return signalPassFailure();
  }
};
} // namespace
