// The passes of each stage.

#include "Fuse/Pipelines/Pipelines.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Conversion/Passes.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Fuse/Frontend/Passes.h"
#include "Fuse/MemRefABI/Passes.h"
#include "Fuse/Partition/Passes.h"
#include "Fuse/Pipelines/Passes.h"
#include "Fuse/Support/RuleFile.h"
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

/// Adds the passes that `populate` adds, for each function on tensors.
static void addForGraphFunctions(OpPassManager &manager,
                                 function_ref<void(OpPassManager &)> populate) {
  OpPassManager passes(func::FuncOp::getOperationName());
  populate(passes);
  manager.addNestedPass<func::FuncOp>(createRunOnGraph({{passes}}));
}

/// The disabled families of the kernels' rules, or of `fgraph-recompose`.
static SmallVector<std::string> getDisabled(const PipelineOptions &options,
                                            bool ofKernels) {
  return llvm::filter_to_vector<1>(
      options.disable, [&](const std::string &family) {
        return family != fgraph::kSliceFamily &&
               family != ftensor::kPaddingFamily &&
               llvm::is_contained(ftensor::kRuleFamilies, family) == ofKernels;
      });
}

static void addNormalizeStage(OpPassManager &manager,
                              const PipelineOptions &options) {
  manager.addPass(createCheckLimits());
  manager.addPass(createInlineGraphs());
  addForGraphFunctions(manager, [&](OpPassManager &functions) {
    functions.addPass(createTosaToGraph());
    functions.addPass(createSimplifySizes());
    functions.addPass(createLinalgToGraph());
    // Folds rely on what ops need of their sizes, so that is checked first.
    functions.addPass(fgraph::createResolveShapes());
    functions.addPass(createCanonicalizeGraph());
  });
  if (!options.carry.empty())
    manager.addPass(
        fexec::createCarry({llvm::to_vector_of<std::string>(options.carry)}));
  addForGraphFunctions(manager, [&](OpPassManager &functions) {
    functions.addPass(fgraph::createExpandAppends());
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
  addForGraphFunctions(manager, [&](OpPassManager &functions) {
    functions.addPass(fgraph::createArrangeConvolutions());
    if (!llvm::is_contained(options.disable, fgraph::kSliceFamily))
      functions.addPass(fgraph::createMoveSlices());
    functions.addPass(fgraph::createTieWeights());
  });
}

static void addFuseStage(OpPassManager &manager,
                         const PipelineOptions &options) {
  // `fgraph-recompose` has used a stream up, and refused any kernel rule in it.
  std::string rules = isStream(options.rules) ? "" : options.rules.getValue();
  addForGraphFunctions(manager, [&](OpPassManager &functions) {
    if (options.fusion)
      functions.addPass(fgraph::createDropExcessPrecision());
    functions.addPass(createGraphToTensor());
    functions.addPass(createCSEPass());
    if (options.fusion)
      functions.addPass(ftensor::createFuseKernels(
          {getDisabled(options, /*ofKernels=*/true), rules}));
    functions.addPass(createCSEPass());
  });
  if (options.fusion)
    manager.addPass(ftensor::createExplainLimits(
        {getDisabled(options, /*ofKernels=*/true)}));
  if (options.fusion && !llvm::is_contained(options.disable, "attention"))
    manager.addPass(ftensor::createExplainAttention());
  // Scalar loops are a baseline, and C source has no sizes that depend on data.
  bool zero = options.padding == Padding::Zero;
  if (zero ||
      (options.fusion && options.vectorize && options.abi == Abi::Fuse &&
       !llvm::is_contained(options.disable, ftensor::kPaddingFamily))) {
    manager.addPass(ftensor::createSkipPadding({zero}));
    addForGraphFunctions(manager, [&](OpPassManager &functions) {
      functions.addPass(createCSEPass());
    });
  }
}

static void addPartitionStage(OpPassManager &manager,
                              const PipelineOptions &options) {
  manager.addPass(createChooseTarget({options.cpu, options.target}));
  // From here on, Fuse compiles the whole module.
  manager.addPass(createInlineGraphs({/*all=*/true}));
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
  manager.addPass(fexec::createRecordSourceLifetimes());
  manager.addPass(createTensorToLLVM());
  // LLVM simplifies the control flow of kernels, and an entry's is as it must
  // be.
  manager.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)));
}

static void addPassesOf(Stage stage, OpPassManager &manager,
                        const PipelineOptions &options) {
  switch (stage) {
  case Stage::Normalize:
    return addNormalizeStage(manager, options);
  case Stage::Fuse:
    return addFuseStage(manager, options);
  case Stage::Partition:
    return addPartitionStage(manager, options);
  case Stage::Strategy:
    manager.addPass(createLowerRegions());
    manager.addNestedPass<func::FuncOp>(
        createGraphToTensor({/*partsOnly=*/true}));
    // Only the kernels that no library has taken can gather a range.
    if (options.fusion && options.vectorize &&
        !llvm::is_contained(options.disable, ftensor::kRangeFamily))
      manager.addNestedPass<func::FuncOp>(ftensor::createFuseRanges());
    manager.addNestedPass<func::FuncOp>(fexec::createInsertInPlace());
    manager.addNestedPass<func::FuncOp>(ftensor::createCopySharedResults());
    return manager.addNestedPass<func::FuncOp>(createSelectStrategy(
        {options.vectorize, options.precision == Precision::BF16,
         options.precision == Precision::Int8}));
  case Stage::Linalg:
    // Checks the strategies that a user has edited, and adds missing ones.
    addPassesOf(Stage::Strategy, manager, options);
    manager.addPass(createTensorToLinalg());
    return manager.addPass(fexec::createHoistConstants());
  case Stage::Tile:
    manager.addNestedPass<func::FuncOp>(createTileAndFuse());
    manager.addNestedPass<func::FuncOp>(createDecomposeAttention());
    return manager.addNestedPass<func::FuncOp>(createTileAndFuse());
  case Stage::Vectorize:
    return manager.addNestedPass<func::FuncOp>(
        options.vectorize ? createVectorize() : createScalarize());
  case Stage::Bufferize:
    manager.addPass(createBufferize());
    manager.addNestedPass<func::FuncOp>(createGatherRanges());
    manager.addNestedPass<func::FuncOp>(createRedirectStores());
    manager.addPass(fexec::createOutlineTasks());
    manager.addNestedPass<func::FuncOp>(createLowerLibraryCalls());
    manager.addNestedPass<func::FuncOp>(fexec::createPlanMemory());
    return manager.addNestedPass<func::FuncOp>(createCSEPass());
  case Stage::LLVM:
    return addLLVMStage(manager);
  }
}

/// With `abi=memref`, the stages compile a nested module of outlined graphs.
static void addPassesInPlace(Stage stage, OpPassManager &manager,
                             const PipelineOptions &options) {
  if (stage == Stage::Normalize) {
    manager.addPass(createCheckLimits());
    manager.addPass(createInlineGraphs());
    manager.addNestedPass<func::FuncOp>(createSimplifySizes());
    manager.addNestedPass<func::FuncOp>(createRaiseInPlace());
    manager.addPass(createOutlineGraphs());
  }
  OpPassManager passes(ModuleOp::getOperationName());
  addPassesOf(stage, passes, options);
  manager.addPass(createRunOnOutlined({{passes}}));
  if (stage == Stage::LLVM) {
    manager.addPass(createLinkGraphs());
    manager.addPass(createBufferizeCallers());
  }
}

static void addStage(OpPassManager &manager, Stage stage,
                     const PipelineOptions &options) {
  // Outside of the stage, so that a module which is past it gets an error.
  if (stage == Stage::Normalize && !options.slice.empty())
    manager.addPass(fgraph::createSliceOutputs({options.slice}));
  OpPassManager passes(ModuleOp::getOperationName());
  if (options.abi == Abi::MemRef)
    addPassesInPlace(stage, passes, options);
  else
    addPassesOf(stage, passes, options);
  manager.addPass(createRunStage(
      {kStageNames[llvm::to_underlying(stage)].str(), {passes}}));
}

static void addOptions(OpPassManager &manager, const PipelineOptions &options) {
  manager.addPass(createApplyOptions(
      {options.cpu, options.target,
       llvm::to_vector_of<std::string>(options.disable), options.threads,
       options.abi == Abi::MemRef, !options.carry.empty(),
       options.padding == Padding::Zero}));
}

void fuse::buildStage(OpPassManager &manager, Stage stage,
                      const PipelineOptions &options) {
  addOptions(manager, options);
  addStage(manager, stage, options);
}

void fuse::buildTransformerPipeline(OpPassManager &manager,
                                    const PipelineOptions &options) {
  addOptions(manager, options);
  for (Stage stage :
       llvm::enum_seq_inclusive(Stage::Normalize, options.stopAfter.getValue(),
                                llvm::force_iteration_on_noniterable_enum))
    addStage(manager, stage, options);
}
