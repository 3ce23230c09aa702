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
using fuse::Extent;

static Value copy(OpBuilder &builder, Value tensor) {
  SmallVector<OpFoldResult> sizes = materializeSizes(builder, tensor);
  Extent count = Extent::product(Extent::from(sizes));
  Value buffer = stripViews(tensor);
  Kernel kernel;
  kernel.loops = {{count}};
  kernel.extras =
      kernel.outputs = {{buffer,
                         cast<ShapedType>(buffer.getType()).getElementType(),
                         {{count, 0}}}};
  KernelOp op = kernel.create(builder, tensor.getLoc(), {}, nullptr,
                              [](OpBuilder &, ValueRange values) {
                                return SmallVector<Value>(values);
                              });
  return ViewOp::create(builder, op.getLoc(), op.getResult(0), sizes,
                        cast<ShapedType>(tensor.getType()).getElementType());
}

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
        shared->set(copy(builder, shared->get()));
      }
    }
  }
};
} // namespace
