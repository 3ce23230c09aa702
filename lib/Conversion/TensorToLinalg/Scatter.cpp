// Scatters. An update stays in its line along the axis, so each task copies its
// own lines and updates them in order, and no two threads meet.

#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Lines.h"
#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

namespace {
class ScatterLowering {
public:
  ScatterLowering(fgraph::ScatterOp op, ftensor::LineStrategyAttr strategy)
      : op(op), strategy(strategy), nest(ftensor::getLoopNest(op)),
        element(getElementTypeOrSelf(op.getType())),
        count((*ftensor::getKnownExtents(op.getUpdates()))[op.getAxis()]),
        function(getKernelKind(op), op.getLoc(), nest.loops),
        b(function.getBuilder()),
        input(function.addBuffer(nest.sources.front())),
        indices(op.updatesSlices() ? addBuffer(op.getIndices(), count)
                                   : addLines(op.getIndices())),
        updates(addLines(op.getUpdates())) {}

  func::CallOp lower(Lowering &lowering) {
    Value output =
        function.addBuffer({nullptr, element, nest.sources.front().dims});
    function.addFlops(1, {kOuter, kAlong, kInner});
    Values results =
        forEachBlock(function, output, strategy,
                     [&](const LineBlock &block) { return scatter(block); });
    return function.finish(results, lowering.library, lowering.caller);
  }

private:
  Value addBuffer(Value tensor, ArrayRef<Extent> shape) {
    ftensor::Access access{
        ftensor::stripViews(tensor), getElementTypeOrSelf(tensor), {}};
    for (const Extent &extent : shape)
      access.dims.push_back({extent});
    return function.addBuffer(access);
  }

  Value addLines(Value tensor) {
    return addBuffer(
        tensor, {nest.loops[kOuter].extent, count, nest.loops[kInner].extent});
  }

  Value combine(Emitter &at, Value old, Value update) {
    switch (op.getCombiner()) {
    case fgraph::Combiner::replace:
      return update;
    case fgraph::Combiner::add:
      return emitAdd(at, old, update);
    case fgraph::Combiner::mul:
      return emitMul(at, old, update);
    case fgraph::Combiner::max:
      return emitMax(at, old, update, element);
    case fgraph::Combiner::min:
      return emitMin(at, old, update, element);
    }
    llvm_unreachable("unknown combiner");
  }

  /// The position along the axis that `indices` has at `place`.
  Value readIndex(ValueRange place) {
    const Extent &length = nest.loops[kAlong].extent;
    return emitIndexCheck(b, tensor::ExtractOp::create(b, indices, place),
                          getElementTypeOrSelf(op.getIndices()),
                          function.getSizeValue(length), length, op)
        .first;
  }

  /// Carries `part` through a loop.
  Value repeat(OpFoldResult times, Value part,
               function_ref<Value(Value, Value)> body) {
    return emitLoop(b, function.getSizeValue(0),
                    getValueOrCreateConstantIndexOp(b, b.getLoc(), times), part,
                    [&](Value i, ValueRange carried) {
                      return Values{body(i, carried.front())};
                    })
        .front();
  }

  Values scatter(const LineBlock &block) {
    SmallVector<OpFoldResult> ones(3, b.getIndexAttr(1));
    Value lines = tensor::ExtractSliceOp::create(b, input, block.offsets,
                                                 block.sizes, ones);
    Value copy =
        linalg::CopyOp::create(b, lines, block.parts.front()).getResult(0);
    if (count == 0)
      return {copy};
    return {repeat(block.sizes[kOuter], copy, [&](Value row, Value outside) {
      Value outer = emitAdd(b, cast<Value>(block.offsets[kOuter]), row);
      return repeat(function.getSize(count), outside, [&](Value j, Value part) {
        return strategy.getVector() != 0
                   ? updateVectors(block, outer, row, j, part)
                   : updateElements(block, outer, row, j, part);
      });
    })};
  }

  /// Applies update `j` to each line of one `row` of the block.
  Value updateElements(const LineBlock &block, Value outer, Value row, Value j,
                       Value part) {
    Value shared = op.updatesSlices() ? readIndex(j) : Value();
    return repeat(block.sizes[kInner], part, [&](Value column, Value current) {
      Line line{outer, emitAdd(b, cast<Value>(block.offsets[kInner]), column),
                row, column};
      Value index = shared ? shared : readIndex({outer, j, line.inner});
      Value old =
          tensor::ExtractOp::create(b, current, ValueRange{row, index, column});
      Value before = toRegister(b, old, element);
      Value update = toRegister(b, line.read(b, updates, j), element);
      return line.write(b, toStorage(b, combine(b, before, update), element),
                        current, index);
    });
  }

  Value updateVectors(const LineBlock &block, Value outer, Value row, Value j,
                      Value part) {
    OpFoldResult one = b.getIndexAttr(1), columns = block.sizes[kInner];
    std::array sizes{one, one, columns}, strides{one, one, one};
    auto rowType = RankedTensorType::get(
        getConstantIntValue(columns).value_or(ShapedType::kDynamic),
        ftensor::getStorageType(element));
    auto slice = [&](Value tensor, ArrayRef<OpFoldResult> offsets) {
      return LoopTensor{tensor::ExtractSliceOp::create(b, rowType, tensor,
                                                       offsets, sizes, strides),
                        {kInner},
                        element};
    };
    std::array<OpFoldResult, 3> place{row, readIndex(j), b.getIndexAttr(0)};
    LoopTensor terms = slice(updates, {outer, j, block.offsets[kInner]});
    Value updated =
        function
            .update(kInner, terms, slice(part, place),
                    [&](Emitter &at, ValueRange values) {
                      return Values{combine(at, values[1], values[0])};
                    })[0]
            .tensor;
    ftensor::ScheduleBuilder(updated.getDefiningOp(), 0)
        .attachVectorLoops(strategy.getVector());
    return tensor::InsertSliceOp::create(b, updated, part, place, sizes,
                                         strides);
  }

  fgraph::ScatterOp op;
  ftensor::LineStrategyAttr strategy;
  ftensor::Kernel nest;
  Type element;
  /// The number of updates in each line.
  Extent count;
  KernelFunction function;
  Emitter &b;
  Value input, indices, updates;
};
} // namespace

func::CallOp fuse::lowerScatter(fgraph::ScatterOp op,
                                ftensor::LineStrategyAttr strategy,
                                Lowering &lowering) {
  return ScatterLowering(op, strategy).lower(lowering);
}
