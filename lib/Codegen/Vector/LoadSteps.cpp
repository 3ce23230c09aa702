// A core that decodes few instructions in a cycle has no room for a load of
// each element beside its multiply-adds.

#include "LoadSteps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fuse;

/// How much `index` grows with each unit of the loop's own, if that is known.
static std::optional<int64_t> getSlope(Value index, scf::ForOp loop) {
  if (index == loop.getInductionVar())
    return 1;
  if (loop.isDefinedOutsideOfLoop(index))
    return 0;
  Operation *op = index.getDefiningOp();
  if (!op || !isMemoryEffectFree(op) || op->getNumRegions() > 0)
    return std::nullopt;
  SmallVector<int64_t> slopes;
  for (Value operand : op->getOperands()) {
    std::optional<int64_t> slope = getSlope(operand, loop);
    if (!slope)
      return std::nullopt;
    slopes.push_back(*slope);
  }
  if (isa<arith::AddIOp>(op) ||
      llvm::all_of(slopes, [](int64_t slope) { return slope == 0; }))
    return llvm::sum_of(slopes);
  auto apply = dyn_cast<affine::AffineApplyOp>(op);
  if (!apply)
    return std::nullopt;
  AffineMap map = apply.getAffineMap();
  unsigned dims = map.getNumDims(), symbols = map.getNumSymbols();
  SmallVector<AffineExpr> next;
  for (auto [position, slope] : llvm::enumerate(slopes))
    next.push_back(
        slope + (position < dims
                     ? getAffineDimExpr(position, map.getContext())
                     : getAffineSymbolExpr(position - dims, map.getContext())));
  AffineExpr now = map.getResult(0);
  AffineExpr then = now.replaceDimsAndSymbols(ArrayRef(next).take_front(dims),
                                              ArrayRef(next).drop_front(dims));
  auto growth = dyn_cast<AffineConstantExpr>(
      simplifyAffineExpr(then - now, dims, symbols));
  return growth ? std::optional(growth.getValue()) : std::nullopt;
}

static bool readsConsecutively(memref::LoadOp load, scf::ForOp loop) {
  ValueRange indices = load.getIndices();
  return !indices.empty() && loop.isDefinedOutsideOfLoop(load.getMemRef()) &&
         load.getMemRefType().isLastDimUnitStride() &&
         getSlope(indices.back(), loop) == 1 &&
         llvm::all_of(indices.drop_back(),
                      [&](Value index) { return getSlope(index, loop) == 0; });
}

StepLoads::StepLoads(scf::ForOp loop) {
  if (getConstantIntValue(loop.getStep()) != 1 ||
      !llvm::all_of(*loop.getBody(), [](Operation &op) {
        return isMemoryEffectFree(&op) ||
               isa<vector::TransferReadOp, memref::LoadOp, memref::PrefetchOp>(
                   op);
      }))
    return;
  for (auto load : loop.getOps<memref::LoadOp>())
    isConsecutive.push_back(readsConsecutively(load, loop));
}

void StepLoads::note(unsigned copy, Operation *op) {
  if (auto load = dyn_cast<memref::LoadOp>(op)) {
    copies.resize(std::max<size_t>(copies.size(), copy + 1));
    copies[copy].push_back(load);
  }
}

void StepLoads::merge() {
  if (copies.size() < 2)
    return;
  for (auto [position, merges] : llvm::enumerate(isConsecutive)) {
    if (!merges)
      continue;
    memref::LoadOp first = copies.front()[position];
    ImplicitLocOpBuilder b(first.getLoc(), first);
    Value lanes = vector::LoadOp::create(
        b, VectorType::get(llvm::size(copies), first.getType()),
        first.getMemRef(), first.getIndices());
    for (auto [step, loads] : llvm::enumerate(copies)) {
      memref::LoadOp load = loads[position];
      b.setInsertionPoint(load);
      load.replaceAllUsesWith(
          vector::ExtractOp::create(b, lanes, static_cast<int64_t>(step))
              .getResult());
      load.erase();
    }
  }
}
