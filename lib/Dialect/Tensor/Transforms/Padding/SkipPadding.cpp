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
    // Packing replaces kernels, so the masks that are left are found anew.
    for (DenseSet<Value> done;;) {
      SmallVector<Mask, 1> masks = findMasks(function);
      llvm::erase_if(
          masks, [&](const Mask &mask) { return done.contains(mask.input); });
      if (masks.empty())
        return success();
      ArrayRef<Mask> first = ArrayRef(masks).take_while([&](const Mask &mask) {
        return mask.attention == masks.front().attention;
      });
      for (const Mask &mask : first) {
        done.insert(mask.input);
        outcome.masks.push_back(
            Builder(function).getStringAttr(mask.getName()));
      }
      if (failed(skipUnderOne(function, first, outcome)))
        return failure();
    }
  }

  /// `masks` all hide keys of one attention.
  LogicalResult skipUnderOne(func::FuncOp function, ArrayRef<Mask> masks,
                             Outcome &outcome) {
    std::optional<Obstacle> obstacle;
    if (zero && masks.size() > 1)
      obstacle = {masks[0].attention,
                  "'" + masks[1].getName() + "' masks its keys too"};
    for (const Mask &mask : obstacle ? ArrayRef<Mask>() : masks) {
      std::variant<Plan, Obstacle> plan = makePlan(function, mask, zero);
      if (const Plan *ready = std::get_if<Plan>(&plan)) {
        applyPlan(function, *ready);
        return success();
      }
      obstacle = std::get<Obstacle>(plan);
    }
    if (zero)
      return emitError(function.getLoc(), "padding=zero cannot skip what '")
             << masks[0].getName() << "' masks, because of "
             << getFirstNode(obstacle->op) << ": " << obstacle->reason
             << kNextStep;
    fuse::MissInfo miss =
        remarkOnMiss(obstacle->op, kPaddingFamily, obstacle->reason);
    if (!outcome.reason) {
      outcome.node = Builder(function).getStringAttr(miss.node);
      outcome.reason = Builder(function).getStringAttr(miss.reason);
      outcome.zeroHelps = masks.size() == 1 &&
                          std::holds_alternative<Plan>(
                              makePlan(function, masks[0], /*isZero=*/true));
    }
    return success();
  }
};
} // namespace
