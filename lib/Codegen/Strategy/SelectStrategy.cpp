// Gives each kernel a strategy, and checks those that are there already.

#include "Fuse/Codegen/Passes.h"
#include "Fuse/Support/ControlFlow.h"
#include "Selection.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_SELECTSTRATEGY
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

static StrategyAttrInterface select(Operation *op, const Machine &machine,
                                    NarrowSteps &narrowSteps, bool vectorize) {
  if (walksLines(op))
    return selectLines(op, machine, vectorize);
  if (getFamily(op) == AnchorFamily::Attention)
    return selectAttention(cast<KernelOp>(op), machine, vectorize);
  Kernel nest = getLoopNest(op);
  if (!vectorize || isEmpty(nest))
    return ScalarStrategyAttr::get(
        op->getContext(), chooseSumBlock(op, nest, Tile(nest.loops.size(), 1)));
  switch (*getFamily(op)) {
  case AnchorFamily::Map:
  case AnchorFamily::Gather:
  case AnchorFamily::Concat:
    return selectMap(op, machine);
  case AnchorFamily::Reduction:
  case AnchorFamily::Normalization:
    return selectReduction(op, machine);
  case AnchorFamily::Product:
  case AnchorFamily::Window:
    if (auto blocked = BlockedProduct::match(cast<KernelOp>(op)))
      return selectBlockedProduct(*blocked, machine);
    if (auto kernel = cast<KernelOp>(op); Product::canTile(kernel))
      return selectProduct(kernel, machine, narrowSteps);
    return selectReduction(op, machine);
  case AnchorFamily::Attention:
    break;
  }
  llvm_unreachable("an anchor has no family");
}

/// The verifier knows no target, so it cannot check this.
static LogicalResult checkInstructions(Operation *op, Attribute strategy,
                                       const Machine &machine) {
  auto table = llvm::map_to_vector(
      machine.architecture.microKernels,
      [](const MicroKernel &each) { return each.signature; });
  WalkResult result = strategy.walk([&](MicroKernelAttr wanted) {
    if (wanted.isPortable() || llvm::is_contained(table, wanted))
      return WalkResult::advance();
    InFlightDiagnostic error =
        op->emitOpError("has a strategy with ")
        << wanted << ", which the CPU '" << machine.target.cpu
        << "' lacks: use \"multiply_add\" or one that it has";
    for (MicroKernelAttr each : table)
      error.attachNote() << "it has " << each;
    return WalkResult::interrupt();
  });
  if (result.wasInterrupted())
    return failure();
  result = strategy.walk([&](InnerLoopAttr loop) {
    MicroKernelAttr wanted = loop.getMicroKernel();
    const MicroKernel *found = machine.architecture.find(wanted, wanted.getN());
    if (!found || !found->needsSmallWeights || loop.getBlock() != 0)
      return WalkResult::advance();
    op->emitOpError("has a strategy with ")
        << wanted << ", whose sums have 16 bits: give its loop a 'block'";
    return WalkResult::interrupt();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct SelectStrategy : fuse::impl::SelectStrategyBase<SelectStrategy> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> target = Target::lookup(getOperation());
    if (failed(target))
      return signalPassFailure();
    Machine machine{*target, Architecture::describe(*target, &getContext()),
                    bf16, int8};
    auto ops = getProgramOps(getOperation().getBody());
    NarrowSteps narrowSteps(ops);
    for (Operation &op : llvm::make_pointee_range(ops)) {
      if (StrategyAttrInterface given = getStrategy(&op)) {
        if (failed(checkInstructions(&op, given, machine)))
          return signalPassFailure();
      } else if (takesStrategy(&op)) {
        StrategyAttrInterface chosen =
            select(&op, machine, narrowSteps, vectorize);
        if (!chosen)
          return signalPassFailure();
        op.setAttr(kStrategyAttr, chosen);
      }
    }
  }
};
} // namespace
