// One-shot bufferization, with row-major buffers at every call.

#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Support/ControlFlow.h"
#include "Simplify.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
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
      if (isa<func::CallOp>(use.getOwner()) || isLibraryCall(use.getOwner()) ||
          (isa<tensor::InsertOp>(use.getOwner()) && fexec::isEntry(function)))
        use.set(allocate(use.getOwner()));
    if (!empty->use_empty())
      rewriter.replaceAllUsesWith(empty, allocate(empty));
    rewriter.eraseOp(empty);
  });
}

/// Whether `function` is an entry that needs no copy: a kernel's destinations
/// are its own, and any other op writes only to a new allocation. So control
/// flow only passes buffers on, and the memory plan keeps its iterations apart.
static bool isInPlace(func::FuncOp function,
                      const bufferization::AnalysisState &state) {
  auto writesToOld = [&](OpOperand &operand) {
    return isa<TensorType>(operand.get().getType()) &&
           state.bufferizesToMemoryWrite(operand) &&
           !(operand.get().getDefiningOp<bufferization::AllocTensorOp>() &&
             operand.get().hasOneUse());
  };
  return fexec::isEntry(function) &&
         llvm::all_of(getProgramOps(function.getBody()), [&](Operation *op) {
           return isa<func::CallOp>(op) || passesValuesOn(op) ||
                  (op->getNumRegions() == 0 &&
                   llvm::none_of(op->getOpOperands(), writesToOld));
         });
}

/// One-shot analysis, less the entries that need none. It would take cubic time
/// in the calls that fill one tensor.
static LogicalResult
insertCopies(ModuleOp module,
             const bufferization::OneShotBufferizationOptions &options,
             const bufferization::BufferizationState &state) {
  bufferization::AnalysisState local(options);
  DenseSet<Operation *> inPlace;
  for (auto function : module.getOps<func::FuncOp>())
    if (isInPlace(function, local))
      inPlace.insert(function);
  bufferization::OneShotBufferizationOptions others = options;
  others.opFilter.denyOperation([&](Operation *op) {
    return inPlace.contains(op) ||
           inPlace.contains(op->getParentOfType<func::FuncOp>());
  });
  return bufferization::insertTensorCopies(module, others, state);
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
    if (failed(insertCopies(module, options, state)) ||
        failed(bufferization::bufferizeModuleOp(module, options, state)))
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
