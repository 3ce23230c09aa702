// Packs the real tokens under each mask, and records what became of them.

#include "../Misses.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Plan.h"

namespace mlir::ftensor {
#define GEN_PASS_DEF_SKIPPADDING
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;

static constexpr llvm::StringLiteral kNextStep =
    ". Leave the option out to compute all positions";

namespace {
struct SkipPadding : ftensor::impl::SkipPaddingBase<SkipPadding> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Outcome outcome;
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPublic() && function.getBody().hasOneBlock())
        if (failed(run(function, outcome)))
          return signalPassFailure();
    if (outcome.masks.empty() && zero) {
      emitError(module.getLoc(), "padding=zero finds no input that masks the "
                                 "keys of an attention kernel")
          << kNextStep;
      return signalPassFailure();
    }
    if (outcome.masks.empty())
      return markAllAnalysesPreserved();
    module->setAttr(fuse::kPaddingAttr,
                    fuse::PaddingAttr::get(&getContext(), outcome.masks,
                                           zero || outcome.zeroHelps,
                                           outcome.node, outcome.reason));
  }

private:
  /// With the first obstacle, if there is one.
  struct Outcome {
    SmallVector<StringAttr> masks;
    StringAttr node, reason;
    bool zeroHelps = false;
  };

  LogicalResult run(func::FuncOp function, Outcome &outcome) {
    Builder builder(function);
    // Packing replaces kernels, so the masks that are left are found anew.
    DenseSet<Value> done;
    for (;;) {
      SmallVector<Mask, 1> masks = findMasks(function);
      llvm::erase_if(
          masks, [&](const Mask &mask) { return done.contains(mask.input); });
      if (masks.empty())
        return success();
      const Mask &mask = masks.front();
      done.insert(mask.input);
      outcome.masks.push_back(builder.getStringAttr(mask.getName()));
      std::variant<Plan, Obstacle> plan = makePlan(function, mask, zero);
      auto *obstacle = std::get_if<Obstacle>(&plan);
      if (!obstacle) {
        applyPlan(function, std::get<Plan>(plan));
        continue;
      }
      if (zero)
        return emitError(function.getLoc(), "padding=zero cannot skip what '")
               << mask.getName() << "' masks, because of "
               << getFirstNode(obstacle->op) << ": " << obstacle->reason
               << kNextStep;
      fuse::MissInfo miss =
          remarkOnMiss(obstacle->op, kPaddingFamily, obstacle->reason);
      if (outcome.reason)
        continue;
      outcome.node = builder.getStringAttr(miss.node);
      outcome.reason = builder.getStringAttr(miss.reason);
      outcome.zeroHelps = std::holds_alternative<Plan>(
          makePlan(function, mask, /*isZero=*/true));
    }
  }
};
} // namespace
