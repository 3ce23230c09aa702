// The constraints and the result type of `fgraph.dequantize_blocks`.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace mlir::fgraph;

static bool isStaticMatrix(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2 && tensor.hasStaticShape();
}

LogicalResult
DequantizeBlocksOp::inferReturnTypes(MLIRContext *, std::optional<Location> loc,
                                     Adaptor op, SmallVectorImpl<Type> &types) {
  if (op.getOperands().size() < 2 ||
      !llvm::all_of(op.getOperands().getTypes(), isStaticMatrix))
    return emitOptionalError(loc, "expected matrices of static shape, but got ",
                             op.getOperands().getTypes(), " (C1)");
  if (!llvm::is_contained({2, 4, 8}, op.getBits()) || op.getBlock() < 1 ||
      !llvm::is_contained({0, 1}, op.getAxis()))
    return emitOptionalError(loc, "cannot take fields of ", op.getBits(),
                             " bits in blocks of ", op.getBlock(),
                             " along axis ", op.getAxis(), " (C2)");

  auto bytes = cast<RankedTensorType>(op.getBytes().getType());
  auto scales = cast<RankedTensorType>(op.getScales().getType());
  if (op.getColumns() < 0 ||
      llvm::divideCeilSigned(op.getColumns(), 8 / op.getBits()) >
          bytes.getDimSize(1))
    return emitOptionalError(loc, "the rows of ", bytes, " cannot hold ",
                             op.getColumns(), " fields (C3)");
  SmallVector<int64_t, 2> shape{bytes.getDimSize(0), op.getColumns()};
  SmallVector<int64_t, 2> blocks = shape;
  blocks[op.getAxis()] =
      llvm::divideCeilSigned(shape[op.getAxis()], op.getBlock());
  if (scales.getShape() != ArrayRef(blocks))
    return emitOptionalError(loc, "expected scales ", scales.clone(blocks),
                             ", but got ", scales, " (C4)");
  if (Value zeros = op.getZeros();
      zeros && zeros.getType() != scales &&
      zeros.getType() != scales.clone(bytes.getElementType()))
    return emitOptionalError(loc, "the zero points ", zeros.getType(),
                             " do not fit the scales ", scales, " (C5)");
  types.push_back(scales.clone(shape));
  return success();
}
