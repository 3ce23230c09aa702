// Upstream's bufferization of the host, which stays open to a second one.

#include "Fuse/MemRefABI/Passes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_BUFFERIZECALLERS
#include "Fuse/MemRefABI/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::bufferization;

static void protectArguments(func::FuncOp function) {
  StringRef writable = BufferizationDialect::kWritableAttrName;
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isa<TensorType>(type) && !function.getArgAttr(position, writable))
      function.setArgAttr(position, writable,
                          BoolAttr::get(function.getContext(), false));
}

namespace {
struct BufferizeCallers : fuse::impl::BufferizeCallersBase<BufferizeCallers> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPublic() && !function.isExternal())
        protectArguments(function);

    OneShotBufferizationOptions options;
    options.allowReturnAllocsFromLoops = true;
    options.allowUnknownOps = true;
    options.bufferizeFunctionBoundaries = true;
    options.setFunctionBoundaryTypeConversion(LayoutMapOption::InferLayoutMap);
    BufferizationState state;
    if (failed(runOneShotModuleBufferize(module, options, state)))
      return signalPassFailure();

    // The analysis took an unknown op to read and alias all its operands, so
    // nothing writes these buffers while their tensors are in use.
    for (auto function : module.getOps<func::FuncOp>())
      function.walk([](ToTensorOp tensor) { tensor.setRestrict(true); });
  }
};
} // namespace
