// An opt tool with its own dialect, which uses Fuse's stages and patterns.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Fuse/Frontend/Passes.h"
#include "Fuse/Pipelines/Pipelines.h"
#include "Fuse/Registration.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include "ToyDialect.h.inc"

#include "ToyDialect.cpp.inc"
#define GET_OP_CLASSES
#include "ToyOps.h.inc"
#define GET_OP_CLASSES
#include "ToyOps.cpp.inc"

using namespace mlir;

void toy::ToyDialect::initialize() {
  addOperations<MeanOp, OverRootOp, PrintOp>();
}

namespace {
#include "ToyToGraph.inc"

/// Lowers the toy dialect, and applies the families of rules that are named.
struct ToyRewrite : PassWrapper<ToyRewrite, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToyRewrite)

  ToyRewrite() = default;
  ToyRewrite(const ToyRewrite &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "toy-rewrite"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    fgraph::createRecompose()->getDependentDialects(registry);
    fuse::createTosaToGraph()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateWithGenerated(patterns);
    fuse::populateTosaToGraphPatterns(patterns);
    fuse::populateLinalgToGraphPatterns(patterns);
    fgraph::populateNormalizationRules(patterns);
    for (const std::string &family : families) {
      if (failed(fgraph::populateRuleFamily(patterns, family)) &&
          failed(ftensor::populateRuleFamily(patterns, family))) {
        getOperation()->emitError("there is no family ") << family;
        return signalPassFailure();
      }
    }
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }

  ListOption<std::string> families{*this, "families"};
};
} // namespace

static void buildToyPipeline(OpPassManager &manager,
                             const fuse::PipelineOptions &options) {
  manager.addPass(std::make_unique<ToyRewrite>());
  fuse::buildStage(manager, fuse::Stage::Normalize, options);
  fuse::buildStage(manager, fuse::Stage::Fuse, options);
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<toy::ToyDialect>();
  fuse::registerDialects(registry);
  fuse::registerPasses();
  PassRegistration<ToyRewrite>();
  PassPipelineRegistration<fuse::PipelineOptions>(
      "toy-pipeline", "Turns a toy program into kernels", buildToyPipeline);
  return asMainReturnCode(MlirOptMain(argc, argv, "Toy driver\n", registry));
}
