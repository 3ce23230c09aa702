// One-shot bufferization, with row-major buffers at every call.

#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Partition/Attributes.h"
#include "Simplify.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Threading.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_BUFFERIZE
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

/// Makes each `tensor.empty` an allocation. Equal ones were merged, so a call
/// gets a new one for each of its results.
static void allocateDestinations(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](tensor::EmptyOp empty) {
    auto allocate = [&](Operation *before) -> Value {
      rewriter.setInsertionPoint(before);
      return bufferization::AllocTensorOp::create(
          rewriter, empty.getLoc(), empty.getType(), empty.getDynamicSizes());
    };
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses()))
      if (isa<func::CallOp>(use.getOwner()) || isLibraryCall(use.getOwner()))
        use.set(allocate(use.getOwner()));
    if (!empty->use_empty())
      rewriter.replaceAllUsesWith(empty, allocate(empty));
    rewriter.eraseOp(empty);
  });
}

namespace {
struct Bufferize : fuse::impl::BufferizeBase<Bufferize> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    llvm::for_each(functions, allocateDestinations);

    bufferization::OneShotBufferizationOptions options;
    options.bufferizeFunctionBoundaries = true;
    options.setFunctionBoundaryTypeConversion(
        bufferization::LayoutMapOption::IdentityLayoutMap);
    bufferization::BufferizationState state;
    if (failed(
            bufferization::runOneShotModuleBufferize(module, options, state)))
      return signalPassFailure();

    RewritePatternSet patterns(&getContext());
    populateSimplifications(patterns);
    FrozenRewritePatternSet simplifications(std::move(patterns));
    parallelForEach(&getContext(), functions, [&](func::FuncOp function) {
      simplify(function, simplifications);
    });
  }
};
} // namespace
