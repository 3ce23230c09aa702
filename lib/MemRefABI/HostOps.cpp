// Classifies the host's ops and types.

#include "HostOps.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

bool fuse::isGraphOp(Operation *op) {
  return isa_and_present<fgraph::GraphDialect>(op->getDialect());
}

bool fuse::isGraphElement(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return type.isSignlessInteger(1) ||
           (!integer.isSigned() &&
            llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

bool fuse::isGraphTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         isGraphElement(tensor.getElementType());
}

bool fuse::isDimension(Operation *op) {
  auto dim = dyn_cast<tensor::DimOp>(op);
  return dim && dim.getConstantIndex() &&
         isGraphTensor(dim.getSource().getType());
}

bool fuse::isScalarArithmetic(Operation *op) {
  auto isScalar = [](Type type) {
    return type.isIndex() || isGraphElement(type);
  };
  return (isa<affine::AffineApplyOp, affine::AffineMaxOp, affine::AffineMinOp>(
              op) ||
          isa_and_present<arith::ArithDialect, math::MathDialect>(
              op->getDialect())) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar);
}

void fuse::eraseDeadOps(func::FuncOp function,
                        function_ref<void(Operation *)> beforeErasing) {
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (!isOpTriviallyDead(op))
      return;
    if (beforeErasing)
      op->walk(beforeErasing);
    op->erase();
  });
}
