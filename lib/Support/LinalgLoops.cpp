// Checks a linalg op's operands, maps and body.

#include "Fuse/Support/LinalgLoops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

static bool isNumber(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) ||
         (type.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                             type.getIntOrFloatBitWidth()));
}

static bool isScalar(Type type) { return isNumber(type) || type.isIndex(); }

static bool isScalarConstant(Value value) {
  return isScalar(value.getType()) && value.getDefiningOp<arith::ConstantOp>();
}

static bool isAddressable(Value operand, AffineMap map) {
  auto type = dyn_cast<RankedTensorType>(operand.getType());
  if (!type)
    return isScalarConstant(operand);
  return !type.getEncoding() && isNumber(type.getElementType()) &&
         llvm::all_of(
             llvm::zip_equal(map.getResults(), type.getShape()), [](auto axis) {
               auto [index, size] = axis;
               return isa<AffineDimExpr>(index) || (index == 0 && size > 0);
             });
}

static bool isArithmetic(Operation &op) {
  return (isa<linalg::IndexOp, linalg::YieldOp>(op) ||
          isa_and_present<arith::ArithDialect, math::MathDialect>(
              op.getDialect())) &&
         isPure(&op) &&
         !isa<arith::RemSIOp, arith::RemUIOp, math::IPowIOp>(op) &&
         // Upstream lowers this one neither to LLVM's intrinsics nor to libm.
         !isa<math::IsNormalOp>(op) &&
         llvm::all_of(op.getResultTypes(), isScalar) &&
         llvm::all_of(op.getOperands(), [&](Value operand) {
           return operand.getParentBlock() == op.getBlock() ||
                  isScalarConstant(operand);
         });
}

bool fuse::canRunAsLoops(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && op->getNumResults() > 0 &&
         llvm::all_of(op->getOpOperands(),
                      [&](OpOperand &use) {
                        return isAddressable(
                            use.get(), structured.getMatchingIndexingMap(&use));
                      }) &&
         llvm::all_of(*structured.getBlock(), isArithmetic);
}
