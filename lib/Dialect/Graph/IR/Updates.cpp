// Checks the ops that replace a part of a tensor, and infers their types.

#include "GraphDetail.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fgraph;

static bool mayBeEqual(int64_t a, int64_t b) {
  return succeeded(verifyCompatibleDims({a, b}));
}

/// Whether `size` elements from `offset` on are known to leave `extent`.
static bool liesOutside(int64_t offset, int64_t size, int64_t extent) {
  auto least = [](int64_t n) { return ShapedType::isDynamic(n) ? 0 : n; };
  return least(offset) < 0 ||
         (ShapedType::isStatic(extent) && least(offset) > extent - least(size));
}

LogicalResult InsertOp::verify() {
  RankedTensorType source = getSource().getType(), dest = getType();
  ArrayRef<int64_t> offsets = getStaticOffsets();
  if (offsets.size() != dest.getShape().size() ||
      llvm::count_if(offsets, ShapedType::isDynamic) !=
          static_cast<int64_t>(getOffsets().size()))
    return emitOpError("needs an offset for each axis (C1)");
  if (source.getRank() != dest.getRank() ||
      source.getElementType() != dest.getElementType() ||
      getPermutation().size() != offsets.size() ||
      !isPermutationVector(getPermutation()))
    return emitOpError("cannot arrange ")
           << source << " as a part of " << dest << " (C2)";

  SmallVector<int64_t> part =
      applyPermutation(source.getShape(), getPermutation());
  int64_t scattered = getAxis();
  for (int64_t axis : llvm::seq(dest.getRank()))
    if ((axis == 0 || axis != scattered) &&
        liesOutside(offsets[axis], part[axis], dest.getDimSize(axis)))
      return emitOpError("writes outside axis ")
             << axis << " of " << dest << " (C3)";

  if (!getPositions() && scattered == 0)
    return success();
  if (!getPositions() || scattered < 1 || scattered >= dest.getRank() ||
      offsets[scattered] != 0 || getPermutation().front() != 0 ||
      failed(verifyCompatibleShape(getPositions().getType().getShape(),
                                   {part.front(), part[scattered]})))
    return emitOpError("needs a position for each row and each index of a "
                       "later axis, whose offset is 0 (C4)");
  return success();
}

LogicalResult AppendOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  if (op.getOperands().size() != 4)
    return emitOptionalError(loc, "expected 4 operands");
  auto past = cast<RankedTensorType>(op.getPast().getType());
  auto added = dyn_cast<RankedTensorType>(op.getAdded().getType());
  auto starts = dyn_cast<RankedTensorType>(op.getStarts().getType());
  if (op.getAxis() < 1 || op.getAxis() >= past.getRank())
    return emitOptionalError(loc, past, " has no axis ", op.getAxis(),
                             " after its rows (C1)");
  auto agrees = [&](int64_t axis) {
    return axis == op.getAxis() ||
           mayBeEqual(past.getDimSize(axis), added.getDimSize(axis));
  };
  if (!added || !starts || added.getRank() != past.getRank() ||
      added.getElementType() != past.getElementType() ||
      !llvm::all_of(llvm::seq(past.getRank()), agrees) ||
      failed(verifyCompatibleShape(starts.getShape(), past.getDimSize(0))))
    return emitOptionalError(loc, op.getAdded().getType(), " and ",
                             op.getStarts().getType(), " do not fit ", past,
                             " (C2)");
  SmallVector<int64_t> shape(past.getShape());
  shape[op.getAxis()] = ShapedType::kDynamic;
  types.push_back(past.clone(shape));
  return success();
}
