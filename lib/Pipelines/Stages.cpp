// Runs a stage, and checks and records what the stages need.

#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Fuse/MemRefABI/Passes.h"
#include "Fuse/Pipelines/Passes.h"
#include "Fuse/Support/Limits.h"
#include "Fuse/Target/CPU/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_APPLYOPTIONS
#define GEN_PASS_DEF_CHECKLIMITS
#define GEN_PASS_DEF_CHOOSETARGET
#define GEN_PASS_DEF_RUNSTAGE
#include "Fuse/Pipelines/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

static std::optional<int> findStage(StringRef name) {
  const auto *found = llvm::find(kStageNames, name);
  if (found == std::end(kStageNames))
    return std::nullopt;
  return found - kStageNames;
}

/// Without a `triple`, that of the module stays.
static FailureOr<Target> describeCpu(StringRef cpu, StringRef triple,
                                     ModuleOp module) {
  FailureOr<Target> own = Target::lookup(module);
  if (failed(own))
    return failure();
  llvm::Expected<Target> target =
      Target::describe(cpu, triple.empty() ? StringRef(own->triple) : triple);
  if (!target)
    return module.emitError(llvm::toString(target.takeError()));
  return cpu == "native" && target->triple == own->triple ? *own : *target;
}

namespace {
struct ApplyOptions : fuse::impl::ApplyOptionsBase<ApplyOptions> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkFamilies()) || failed(applyTarget(module)) ||
        failed(checkCarry(module)) || failed(checkPadding(module)) ||
        failed(applyAbi(module)))
      return signalPassFailure();
    if (threads != 0)
      module->setAttr(kThreadsAttr, Builder(module).getI64IntegerAttr(threads));
    markAllAnalysesPreserved();
  }

  LogicalResult applyTarget(ModuleOp module) {
    auto graphs = module.lookupSymbol<ModuleOp>(kGraphsModuleName);
    ModuleOp compiled = graphs ? graphs : module;
    FailureOr<Target> wanted = describeCpu(cpu, triple, compiled);
    if (failed(wanted))
      return failure();
    auto reached = module->getAttrOfType<StringAttr>(kStageAttr);
    if (!reached || findStage(reached) < findStage("partition")) {
      // The pipeline may stop before `fuse-choose-target`.
      if (cpu != "native" || !triple.empty())
        wanted->attachTo(compiled);
      return success();
    }
    if (!compiled->hasAttr(kTargetAttr))
      return success();
    auto refuse = [&](StringRef option, StringRef own) {
      return emitError(module.getLoc(), "the option '")
             << option
             << "' comes too late: this module is already lowered for " << own
             << ", so start from its source";
    };
    FailureOr<Target> own = Target::lookup(compiled);
    if (own->triple != wanted->triple)
      return refuse("target", own->triple);
    if (own->cpu != wanted->cpu)
      return refuse("cpu", own->cpu);
    return success();
  }

  LogicalResult applyAbi(ModuleOp module) {
    if (module->hasAttr(kAbiAttr) == memrefAbi)
      return success();
    if (!memrefAbi)
      return emitError(module.getLoc(),
                       "this module was lowered with abi=memref: go on with "
                       "that option, and run the result with mlir-runner");
    // A normalized graph is still a graph, which goes through that stage again.
    if (auto reached = module->getAttrOfType<StringAttr>(kStageAttr);
        reached && reached != "normalize")
      return emitError(module.getLoc(), "abi=memref takes a graph, but this "
                                        "has been through the stage ")
             << reached;
    module->removeAttr(kStageAttr);
    module->removeAttr(kMissedAttr);
    module->setAttr(kAbiAttr, Builder(module).getStringAttr("memref"));
    return success();
  }

  LogicalResult checkCarry(ModuleOp module) {
    if (carries && memrefAbi)
      return emitError(module.getLoc(),
                       "the option 'carry' needs Fuse's own ABI, not memref");
    if (carries && module->hasAttr(kStageAttr) &&
        !module->hasAttr(kCarriedAttr))
      return emitError(module.getLoc(),
                       "this module has been through the stage 'normalize' "
                       "without the option 'carry': start from its source");
    return success();
  }

  LogicalResult checkPadding(ModuleOp module) {
    if (!zeroesPadding)
      return success();
    if (memrefAbi)
      return emitError(module.getLoc(),
                       "padding=zero needs Fuse's own ABI, not memref");
    if (llvm::is_contained(disable, ftensor::kPaddingFamily))
      return emitError(
          module.getLoc(),
          "padding=zero and disable=padding contradict each other");
    auto reached = module->getAttrOfType<StringAttr>(kStageAttr);
    auto padding = module->getAttrOfType<PaddingAttr>(kPaddingAttr);
    if (reached && reached != "normalize" &&
        (!padding || !padding.getZero() || padding.getReason()))
      return emitError(module.getLoc(),
                       "this module has been through the stage 'fuse' without "
                       "padding=zero: start from its source");
    return success();
  }

  LogicalResult checkFamilies() {
    SmallVector<StringRef> known = fgraph::getRuleFamilies();
    known.append({fgraph::kSliceFamily, ftensor::kPaddingFamily});
    llvm::append_range(known, ftensor::kRuleFamilies);
    for (StringRef family : disable)
      if (!llvm::is_contained(known, family))
        return emitError(getOperation().getLoc(), "cannot disable '")
               << family << "': the families of rules are "
               << llvm::join(known, ", ");
    return success();
  }
};

struct RunStage : fuse::impl::RunStageBase<RunStage> {
  using Base::Base;

  /// What timings and the progress line show.
  StringRef getName() const override {
    return stageName.empty() ? Base::getName() : stageName.getValue();
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    for (const OpPassManager &pipeline : passes)
      pipeline.getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<int> stage = findStage(stageName);
    if (!stage) {
      emitError(module.getLoc(), "the option 'stage' must be one of ")
          << llvm::join(ArrayRef(kStageNames), ", ");
      return signalPassFailure();
    }
    if (auto reached = module->getAttrOfType<StringAttr>(kStageAttr);
        reached && findStage(reached) >= stage)
      return markAllAnalysesPreserved();
    for (OpPassManager &pipeline : passes)
      if (failed(runPipeline(pipeline, module)))
        return signalPassFailure();
    module->setAttr(kStageAttr, Builder(module).getStringAttr(getName()));
  }
};

struct CheckLimits : fuse::impl::CheckLimitsBase<CheckLimits> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (failed(checkLimits(getOperation())))
      signalPassFailure();
  }
};

struct ChooseTarget : fuse::impl::ChooseTargetBase<ChooseTarget> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Target> target = describeCpu(cpu, triple, module);
    if (failed(target))
      return signalPassFailure();
    target->attachTo(module);
    markAllAnalysesPreserved();
  }
};
} // namespace
