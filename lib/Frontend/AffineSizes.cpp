// Affine arithmetic on sizes as `arith`, which the algebra of sizes reads.
// Upstream's lowering spells each division with selects, which it does not.

#include "Converters.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

static Value expand(ImplicitLocOpBuilder &builder, AffineExpr expression,
                    ValueRange dims, ValueRange symbols) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return arith::ConstantIndexOp::create(builder, constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbols[symbol.getPosition()];

  auto binary = cast<AffineBinaryOpExpr>(expression);
  Value lhs = expand(builder, binary.getLHS(), dims, symbols);
  Value rhs = expand(builder, binary.getRHS(), dims, symbols);
  AffineExprKind kind = binary.getKind();
  if (kind == AffineExprKind::Add)
    return builder.createOrFold<arith::AddIOp>(lhs, rhs);
  if (kind == AffineExprKind::Mul)
    return builder.createOrFold<arith::MulIOp>(lhs, rhs);
  if (kind == AffineExprKind::CeilDiv)
    return builder.createOrFold<arith::CeilDivSIOp>(lhs, rhs);
  Value quotient = builder.createOrFold<arith::FloorDivSIOp>(lhs, rhs);
  if (kind == AffineExprKind::FloorDiv)
    return quotient;
  return builder.createOrFold<arith::SubIOp>(
      lhs, builder.createOrFold<arith::MulIOp>(quotient, rhs));
}

/// Whether `op` is in an affine loop or condition, whose owner needs it affine.
static bool isInAffineRegion(Operation *op) {
  while ((op = op->getParentOp()))
    if (isa_and_present<affine::AffineDialect>(op->getDialect()))
      return true;
  return false;
}

template <typename OpTy>
static LogicalResult expandToArith(OpTy op, PatternRewriter &rewriter) {
  // In a body, an `affine.apply` is raised with the rest.
  if (isInAffineRegion(op) ||
      (std::is_same_v<OpTy, affine::AffineApplyOp> &&
       isa<linalg::LinalgOp, tensor::GenerateOp>(op->getParentOp())))
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  AffineMap map = op.getMap();
  ValueRange operands = op->getOperands();
  Value result;
  for (AffineExpr expression : map.getResults()) {
    Value next =
        expand(builder, expression, operands.take_front(map.getNumDims()),
               operands.drop_front(map.getNumDims()));
    if (!result)
      result = next;
    else if (std::is_same_v<OpTy, affine::AffineMinOp>)
      result = builder.createOrFold<arith::MinSIOp>(result, next);
    else
      result = builder.createOrFold<arith::MaxSIOp>(result, next);
  }
  rewriter.replaceOp(op, result);
  return success();
}

void fuse::populateAffineSizePatterns(RewritePatternSet &patterns) {
  patterns.add(expandToArith<affine::AffineApplyOp>);
  patterns.add(expandToArith<affine::AffineMinOp>);
  patterns.add(expandToArith<affine::AffineMaxOp>);
}
