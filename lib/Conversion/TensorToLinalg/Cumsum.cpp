// Running sums: one line at a time if it is contiguous, and else a vector of
// neighbouring lines.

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
class CumsumLowering {
public:
  CumsumLowering(fgraph::CumsumOp op, ftensor::LineStrategyAttr strategy)
      : op(op), strategy(strategy), nest(ftensor::getLoopNest(op)),
        element(getElementTypeOrSelf(op.getType())),
        sumType(strategy.getWideSums() ? Float64Type::get(op.getContext())
                                       : getRegisterType(element)),
        function(getKernelKind(op), op.getLoc(), nest.loops),
        b(function.getBuilder()),
        input(function.addBuffer(nest.sources.front())) {}

  func::CallOp lower(Lowering &lowering) {
    Value output =
        function.addBuffer({nullptr, element, nest.sources.front().dims});
    function.addFlops(1, {kOuter, kAlong, kInner});
    Values results = strategy.getVector() != 0
                         ? forEachBlock(function, output, strategy,
                                        [&](const LineBlock &block) {
                                          return sumAcross(block);
                                        })
                         : forEachLine(function, output, strategy,
                                       [&](const Line &line, ValueRange parts) {
                                         return sumAlong(line, parts.front());
                                       });
    b.getBlock()->walk([&](linalg::LinalgOp step) {
      ftensor::ScheduleBuilder(step, 0).attachVectorLoops(strategy.getVector());
    });
    return function.finish(results, lowering.library, lowering.caller);
  }

private:
  Value add(Emitter &at, Value sum, Value term) {
    return emitAdd(at, sum, convert(at, term, sumType));
  }

  Value round(Emitter &at, Value sum) {
    return convert(at, sum, getRegisterType(element));
  }

  static Value convert(Emitter &at, Value value, Type type) {
    return convertScalarToDtype(at, at.getLoc(), value, type,
                                /*isUnsignedCast=*/false);
  }

  /// Carries sums and a part of the result along the axis. Returns the part.
  Value walk(Value sums, Value part,
             function_ref<Values(Value, ValueRange)> body) {
    Value length = function.getSizeValue(nest.loops[kAlong].extent);
    Value last = emitAdd(b, length, function.getSizeValue(-1));
    return emitLoop(b, function.getSizeValue(0), length, {sums, part},
                    [&](Value i, ValueRange carried) {
                      if (op.getReverse())
                        i = arith::SubIOp::create(b, last, i);
                      return body(i, carried);
                    })
        .back();
  }

  Values sumAlong(const Line &line, Value part) {
    return {walk(
        emitConstant(b, 0, sumType), part, [&](Value i, ValueRange carried) {
          Value term = toRegister(b, line.read(b, input, i), element);
          Value sum = add(b, carried[0], term);
          Value result = round(b, op.getExclusive() ? carried[0] : sum);
          return Values{
              sum, line.write(b, toStorage(b, result, element), carried[1], i)};
        })};
  }

  /// The new `sums`, and what `insert` makes of the new `results`.
  Values addRow(const LoopTensor &terms, const LoopTensor &sums,
                const LoopTensor &results, function_ref<Value(Value)> insert) {
    if (!op.getExclusive()) {
      SmallVector<LoopTensor> both = function.update(
          kInner, terms, {sums, results}, [&](Emitter &at, ValueRange values) {
            Value sum = add(at, values[1], values[0]);
            return Values{sum, round(at, sum)};
          });
      return {both[0].tensor, insert(both[1].tensor)};
    }
    // The old sums must be stored before they are overwritten in place.
    LoopTensor old = function.map(kInner, sums, results,
                                  [&](Emitter &at, ValueRange values) {
                                    return Values{round(at, values[0])};
                                  })[0];
    Value part = insert(old.tensor);
    LoopTensor next = function.update(
        kInner, terms, sums, [&](Emitter &at, ValueRange values) {
          return Values{add(at, values[1], values[0])};
        })[0];
    return {next.tensor, part};
  }

  Values sumAcross(const LineBlock &block) {
    OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
    OpFoldResult columns = block.sizes[kInner];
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
    auto sumRow = [&](Value row, ValueRange parts) {
      Value outer = emitAdd(b, cast<Value>(block.offsets[kOuter]), row);
      LoopTensor zeros = function.fill(
          {tensor::EmptyOp::create(b, columns, sumType), {kInner}, sumType},
          emitConstant(b, 0, sumType));
      return Values{
          walk(zeros.tensor, parts.front(), [&](Value i, ValueRange carried) {
            std::array<OpFoldResult, 3> place{row, i, zero};
            auto insert = [&](Value results) -> Value {
              return tensor::InsertSliceOp::create(b, results, carried[1],
                                                   place, sizes, strides);
            };
            return addRow(slice(input, {outer, i, block.offsets[kInner]}),
                          {carried[0], {kInner}, sumType},
                          slice(carried[1], place), insert);
          })};
    };
    return emitLoop(
        b, function.getSizeValue(0),
        getValueOrCreateConstantIndexOp(b, b.getLoc(), block.sizes[kOuter]),
        block.parts, sumRow);
  }

  fgraph::CumsumOp op;
  ftensor::LineStrategyAttr strategy;
  ftensor::Kernel nest;
  Type element, sumType;
  KernelFunction function;
  Emitter &b;
  Value input;
};
} // namespace

func::CallOp fuse::lowerCumsum(fgraph::CumsumOp op,
                               ftensor::LineStrategyAttr strategy,
                               Lowering &lowering) {
  return CumsumLowering(op, strategy).lower(lowering);
}
