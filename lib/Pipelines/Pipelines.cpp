// The passes of each stage.

#include "Fuse/Pipelines/Pipelines.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Conversion/Passes.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Fuse/Frontend/Passes.h"
#include "Fuse/Partition/Passes.h"
#include "Fuse/Support/Limits.h"
#include "Fuse/Support/Manifest.h"
#include "Fuse/Target/CPU/Target.h"
#include "GraphFunctions.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::fuse;

/// In the order of `Stage`.
constexpr llvm::StringLiteral kStageNames[] = {"normalize", "fuse", "partition",
                                               "linalg",    "tile", "vectorize",
                                               "bufferize", "llvm"};

namespace {
/// Runs one stage's passes, unless the module has been through them.
class RunStage : public PassWrapper<RunStage, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RunStage)

  RunStage(Stage stage, OpPassManager passes, const PipelineOptions &options)
      : stage(stage), passes(std::move(passes)), cpu(options.cpu),
        threads(options.threads),
        disabled(options.disable.begin(), options.disable.end()) {}

  StringRef getName() const override {
    return kStageNames[static_cast<int>(stage)];
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    passes.getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Builder builder(module);
    if (threads != 0)
      module->setAttr(kThreadsAttr, builder.getI64IntegerAttr(threads));
    if (Attribute reached = module->getAttr(kStageAttr)) {
      auto name = dyn_cast<StringAttr>(reached);
      const auto *found = llvm::find(kStageNames, name ? name.getValue() : "");
      if (found == std::end(kStageNames)) {
        module.emitError() << kStageAttr << " is " << reached
                           << ", which is no stage";
        return signalPassFailure();
      }
      if (found - kStageNames >= static_cast<int>(stage))
        return;
    }
    if (stage == Stage::Normalize && failed(checkLimits(module)))
      return signalPassFailure();
    if (failed(checkFamilies(module)) || failed(chooseTarget(module)) ||
        failed(runPipeline(passes, module)))
      return signalPassFailure();
    module->setAttr(kStageAttr, builder.getStringAttr(getName()));
  }

private:
  LogicalResult checkFamilies(ModuleOp module) const {
    SmallVector<StringRef> known = fgraph::getRuleFamilies();
    llvm::append_range(known, ftensor::kRuleFamilies);
    for (StringRef family : disabled)
      if (!llvm::is_contained(known, family))
        return emitError(module.getLoc(), "cannot disable '")
               << family << "': the families of rules are "
               << llvm::join(known, ", ");
    return success();
  }

  /// The first stage that depends on the CPU records it for all later ones. A
  /// module that names a CPU keeps it, unless the options ask for one.
  LogicalResult chooseTarget(ModuleOp module) const {
    llvm::Expected<Target> asked = Target::describe(cpu);
    if (!asked)
      return module.emitError(llvm::toString(asked.takeError()));
    if (stage != Stage::Partition)
      return success();
    FailureOr<Target> target =
        cpu == "native" ? Target::lookup(module) : *asked;
    if (succeeded(target))
      target->attachTo(module);
    return target;
  }

  Stage stage;
  OpPassManager passes;
  std::string cpu;
  unsigned threads;
  SmallVector<std::string> disabled;
};
} // namespace

/// The disabled families that belong to the kernels' rules, or all the others.
static SmallVector<std::string> getDisabled(const PipelineOptions &options,
                                            bool ofKernels) {
  return llvm::filter_to_vector<1>(
      options.disable, [&](const std::string &family) {
        return llvm::is_contained(ftensor::kRuleFamilies, family) == ofKernels;
      });
}

static void addNormalizeStage(OpPassManager &manager,
                              const PipelineOptions &options) {
  manager.addPass(createInlineGraphs());
  addForGraphFunctions(manager, [&](OpPassManager &functions) {
    functions.addPass(createTosaToGraph());
    functions.addPass(createLinalgToGraph());
    // Folds rely on what ops need of their sizes, so that is checked first.
    functions.addPass(fgraph::createResolveShapes());
    functions.addPass(createCanonicalizeGraph());
    functions.addPass(fgraph::createResolveShapes());
    functions.addPass(createCanonicalizeGraph());
    functions.addPass(createCSEPass());
    if (options.fusion)
      functions.addPass(fgraph::createNormalize());
  });
  if (!options.fusion)
    return;
  fgraph::RecomposeOptions recompose;
  recompose.disable = getDisabled(options, /*ofKernels=*/false);
  recompose.rules = options.rules;
  manager.addPass(fgraph::createRecompose(recompose));
  addForGraphFunctions(manager, [](OpPassManager &functions) {
    functions.addPass(fgraph::createArrangeConvolutions());
  });
}

static void addFuseStage(OpPassManager &manager,
                         const PipelineOptions &options) {
  addForGraphFunctions(manager, [&](OpPassManager &functions) {
    if (options.fusion)
      functions.addPass(fgraph::createDropExcessPrecision());
    functions.addPass(createGraphToTensor());
    functions.addPass(createCSEPass());
    if (options.fusion)
      functions.addPass(ftensor::createFuseKernels(
          {getDisabled(options, /*ofKernels=*/true)}));
    functions.addPass(createCSEPass());
  });
  if (options.fusion)
    manager.addPass(ftensor::createExplainLimits(
        {getDisabled(options, /*ofKernels=*/true)}));
}

static void addPartitionStage(OpPassManager &manager,
                              const PipelineOptions &options) {
  // From here on, Fuse compiles the whole module.
  manager.addPass(createSymbolDCEPass());
  manager.addNestedPass<func::FuncOp>(createExplainUnconverted());
  bool all = options.offload == Offload::All;
  // Scalar loops are a baseline, which a library would always displace.
  if (options.offload == Offload::None || (!all && !options.vectorize))
    return;
  // A library would keep dense layers in f32, which costs do not account for.
  if (!all && options.precision == Precision::BF16)
    return;
  manager.addPass(createAssignBackends({all, options.tune, options.tuneFile}));
  manager.addPass(createOutlineRegions());
}

static void addLLVMStage(OpPassManager &manager) {
  OpPassManager &kernels = manager.nest<func::FuncOp>();
  kernels.addPass(createConvertLinalgToLoopsPass());
  kernels.addPass(createPrefetchTiles());
  kernels.addPass(createLowerContractions());
  kernels.addPass(createLowerVectors());
  kernels.addPass(createExpandMath());
  // LLVM's own intrinsics take what they can; the rest become calls of libm.
  kernels.addPass(createConvertMathToLLVMPass({/*approximateLog1p=*/false}));
  manager.addPass(createConvertMathToLibmPass());

  OpPassManager &functions = manager.nest<func::FuncOp>();
  functions.addPass(memref::createExpandStridedMetadataPass());
  functions.addPass(createLowerAffinePass());
  functions.addPass(createCSEPass());
  ConvertVectorToLLVMPassOptions vectors;
  vectors.reassociateFPReductions = true;
  functions.addPass(createConvertVectorToLLVMPass(vectors));
  functions.addPass(createSCFToControlFlowPass());
  manager.addPass(createTensorToLLVM());
  // LLVM simplifies the control flow of kernels, and an entry's is as it must
  // be.
  manager.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)));
}

static void addStage(Stage stage, OpPassManager &manager,
                     const PipelineOptions &options) {
  switch (stage) {
  case Stage::Normalize:
    return addNormalizeStage(manager, options);
  case Stage::Fuse:
    return addFuseStage(manager, options);
  case Stage::Partition:
    return addPartitionStage(manager, options);
  case Stage::Linalg:
    manager.addPass(createLowerRegions());
    manager.addPass(createTensorToLinalg(
        {options.vectorize, options.precision == Precision::BF16}));
    return manager.addPass(createHoistConstants());
  case Stage::Tile:
    manager.addNestedPass<func::FuncOp>(createChooseTiles({options.vectorize}));
    return manager.addNestedPass<func::FuncOp>(createTileAndFuse());
  case Stage::Vectorize:
    return manager.addNestedPass<func::FuncOp>(
        options.vectorize ? createVectorize() : createScalarize());
  case Stage::Bufferize:
    manager.addPass(createBufferize());
    manager.addNestedPass<func::FuncOp>(createGatherRanges());
    manager.addPass(createOutlineTasks());
    manager.addNestedPass<func::FuncOp>(createLowerLibraryCalls());
    manager.addNestedPass<func::FuncOp>(createPlanMemory());
    return manager.addNestedPass<func::FuncOp>(createCSEPass());
  case Stage::LLVM:
    return addLLVMStage(manager);
  }
}

void fuse::buildStage(OpPassManager &manager, Stage stage,
                      const PipelineOptions &options) {
  OpPassManager passes(ModuleOp::getOperationName());
  addStage(stage, passes, options);
  manager.addPass(
      std::make_unique<RunStage>(stage, std::move(passes), options));
}

void fuse::buildTransformerPipeline(OpPassManager &manager,
                                    const PipelineOptions &options) {
  for (Stage stage :
       llvm::enum_seq_inclusive(Stage::Normalize, options.stopAfter.getValue(),
                                llvm::force_iteration_on_noniterable_enum))
    buildStage(manager, stage, options);
}
