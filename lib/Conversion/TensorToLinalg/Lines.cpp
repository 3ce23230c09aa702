// The tasks are blocks of lines, and write to slices of the results.

#include "Lines.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

Values fuse::emitLoop(Emitter &b, Value begin, Value end, ValueRange start,
                      function_ref<Values(Value, ValueRange)> body) {
  return scf::ForOp::create(
             b, begin, end, arith::ConstantIndexOp::create(b, 1), start,
             [&](OpBuilder &nested, Location, Value i, ValueRange carried) {
               OpBuilder::InsertionGuard guard(b);
               b.restoreInsertionPoint(nested.saveInsertionPoint());
               scf::YieldOp::create(b, body(i, carried));
             })
      .getResults();
}

/// How many of the `step` iterations from `offset` on a loop has.
static OpFoldResult clampStep(KernelFunction &function, ftensor::LineLoop loop,
                              Value offset, int64_t step) {
  Emitter &b = function.getBuilder();
  const Extent &extent = function.getLoops()[loop].extent;
  if (extent.divideBy(step))
    return b.getIndexAttr(step);
  AffineExpr left = b.getAffineSymbolExpr(0) - b.getAffineDimExpr(0);
  return affine::makeComposedFoldedAffineMin(
      b, b.getLoc(),
      AffineMap::get(1, 1, {b.getAffineConstantExpr(step), left},
                     b.getContext()),
      {offset, function.getSize(extent)});
}

Values fuse::forEachBlock(KernelFunction &function, ValueRange outputs,
                          ftensor::LineStrategyAttr strategy,
                          function_ref<Values(const LineBlock &)> body) {
  Emitter &b = function.getBuilder();
  ArrayRef<ftensor::Loop> loops = function.getLoops();
  if (llvm::any_of(outputs.getTypes(), [](Type type) {
        return llvm::is_contained(cast<ShapedType>(type).getShape(), 0);
      }))
    return outputs;
  int64_t rows = strategy.getOuter(), columns = strategy.getInner();

  OpFoldResult zero = b.getIndexAttr(0);
  SmallVector<OpFoldResult> ones(3, b.getIndexAttr(1));
  auto tasks = scf::ForallOp::create(
      b, {zero, zero},
      {function.getSize(loops[kOuter].extent),
       function.getSize(loops[kInner].extent)},
      {b.getIndexAttr(rows), b.getIndexAttr(columns)}, outputs, std::nullopt);
  b.setInsertionPoint(tasks.getTerminator());
  Value outer = tasks.getInductionVar(0), inner = tasks.getInductionVar(1);
  LineBlock block{{outer, zero, inner},
                  {clampStep(function, kOuter, outer, rows),
                   function.getSize(loops[kAlong].extent),
                   clampStep(function, kInner, inner, columns)},
                  {}};
  // A result's lines may be shorter than the input's.
  std::array<OpFoldResult, 3> sizes = block.sizes;
  if (auto type = cast<ShapedType>(outputs.front().getType());
      !type.isDynamicDim(kAlong))
    sizes[kAlong] = b.getIndexAttr(type.getDimSize(kAlong));
  for (Value whole : tasks.getRegionOutArgs())
    block.parts.push_back(
        tensor::ExtractSliceOp::create(b, whole, block.offsets, sizes, ones));
  Values parts = body(block);
  b.setInsertionPointToStart(tasks.getTerminator().getBody());
  for (auto [part, whole] : llvm::zip_equal(parts, tasks.getRegionOutArgs()))
    tensor::ParallelInsertSliceOp::create(b, part, whole, block.offsets, sizes,
                                          ones);
  b.setInsertionPointAfter(tasks);
  return tasks.getResults();
}

Value Line::read(Emitter &b, Value input, Value position) const {
  return tensor::ExtractOp::create(b, input,
                                   ValueRange{outer, position, inner});
}

Value Line::write(Emitter &b, Value stored, Value part, Value position) const {
  return tensor::InsertOp::create(b, stored, part,
                                  ValueRange{row, position, column});
}

Values fuse::forEachLine(KernelFunction &function, ValueRange outputs,
                         ftensor::LineStrategyAttr strategy,
                         function_ref<Values(const Line &, ValueRange)> body) {
  Emitter &b = function.getBuilder();
  auto toValue = [&](OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  };
  return forEachBlock(function, outputs, strategy, [&](const LineBlock &block) {
    Value zero = arith::ConstantIndexOp::create(b, 0);
    auto locate = [&](ftensor::LineLoop loop, Value index) -> Value {
      return arith::AddIOp::create(b, toValue(block.offsets[loop]), index);
    };
    auto emitRow = [&](Value row, ValueRange parts) {
      return emitLoop(b, zero, toValue(block.sizes[kInner]), parts,
                      [&](Value column, ValueRange current) {
                        return body({locate(kOuter, row),
                                     locate(kInner, column), row, column},
                                    current);
                      });
    };
    return emitLoop(b, zero, toValue(block.sizes[kOuter]), block.parts,
                    emitRow);
  });
}
