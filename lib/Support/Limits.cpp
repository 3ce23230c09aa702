// Checks IR from outside before any pass relies on it.

#include "Fuse/Support/Limits.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::fuse;

/// NumPy's. The importer allows less, since it adds axes of its own.
constexpr int64_t kMaxRankInIR = 64;

bool fuse::hasTooManyElements(ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t size : shape)
    if (size > 0)
      count = llvm::SaturatingMultiply<uint64_t>(count, size);
  return count > kMaxElements;
}

static LogicalResult checkTypes(TypeRange types, Location loc) {
  for (Type type : types) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (tensor && tensor.getRank() > kMaxRankInIR)
      return emitError(loc) << "rank " << tensor.getRank()
                            << " is above the limit of " << kMaxRankInIR;
    if (tensor && hasTooManyElements(tensor.getShape()))
      return emitError(loc)
             << type << " has more than " << kMaxElements << " elements";
  }
  return success();
}

static LogicalResult checkAxis(tensor::DimOp dim) {
  auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
  std::optional<int64_t> axis = dim.getConstantIndex();
  if (type && axis && (*axis < 0 || *axis >= type.getRank()))
    return emitError(dim.getLoc()) << type << " has no axis " << *axis;
  return success();
}

LogicalResult fuse::checkLimits(Operation *root) {
  auto check = [](Operation *op) -> WalkResult {
    if (auto function = dyn_cast<func::FuncOp>(op))
      return checkTypes(function.getArgumentTypes(), function.getLoc());
    if (auto dim = dyn_cast<tensor::DimOp>(op))
      return checkAxis(dim);
    return checkTypes(op->getResultTypes(), op->getLoc());
  };
  return failure(root->walk<WalkOrder::PreOrder>(check).wasInterrupted());
}
