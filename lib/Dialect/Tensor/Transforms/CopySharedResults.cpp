// Gives each result of an entry a kernel that writes it to the caller's memory.

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Dialect/Tensor/IR/SharedResults.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ftensor {
#define GEN_PASS_DEF_COPYSHAREDRESULTS
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct CopySharedResults
    : ftensor::impl::CopySharedResultsBase<CopySharedResults> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.isPublic())
      return;
    for (auto exit : function.getOps<func::ReturnOp>()) {
      for (auto [position, shared] : findSharedResults(exit)) {
        OpBuilder builder(shared->getOwner());
        shared->set(createCopy(builder, shared->get().getLoc(), shared->get()));
      }
    }
  }
};
} // namespace
