// Running sums: one line at a time if it is contiguous, and else a vector of
// neighbouring lines.

#include "Fuse/Codegen/Grain.h"
#include "Lines.h"
#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

/// Each partial sum is a result, so a long line cannot be summed in blocks.
static Type chooseSumType(Type element, const Extent &length) {
  bool isLong = !length.isStatic() || length.getFactor() > kLongestChain;
  return isa<FloatType>(element) && isLong
             ? Float64Type::get(element.getContext())
             : getRegisterType(element);
}

/// A task's run is at least a page. Threads that shared pages would prefetch
/// each other's results, and be slower than one.
constexpr int64_t kColumnsPerTask = 1024;

namespace {
class CumsumLowering {
public:
  explicit CumsumLowering(fgraph::CumsumOp op)
      : op(op), shape(aroundAxis(op.getInput(), op.getAxis())),
        element(getElementTypeOrSelf(op.getType())),
        sumType(chooseSumType(element, shape[kAlong])),
        function(getKernelKind(op), op.getLoc(),
                 {{shape[kOuter]}, {shape[kAlong]}, {shape[kInner]}}),
        b(function.getBuilder()),
        input(function.addBuffer(accessWhole(op.getInput(), element, shape))) {}

  func::CallOp lower(Lowering &lowering) {
    Value output = function.addBuffer(accessWhole(nullptr, element, shape));
    function.addFlops(1, {kOuter, kAlong, kInner});
    Values results = lowering.packFor && shape[kInner] != 1
                         ? forEachBlock(function, output, kColumnsPerTask,
                                        [&](const LineBlock &block) {
                                          return sumAcross(block);
                                        })
                         : forEachLine(function, output,
                                       [&](const Line &line, ValueRange parts) {
                                         return sumAlong(line, parts.front());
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
    Value length = function.getSizeValue(shape[kAlong]);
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
  Values addRun(const LoopTensor &terms, const LoopTensor &sums,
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
    auto run = RankedTensorType::get(
        getConstantIntValue(columns).value_or(ShapedType::kDynamic),
        ftensor::getStorageType(element));
    auto slice = [&](Value tensor, ArrayRef<OpFoldResult> offsets) {
      return LoopTensor{tensor::ExtractSliceOp::create(b, run, tensor, offsets,
                                                       sizes, strides),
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
            return addRun(slice(input, {outer, i, block.offsets[kInner]}),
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
  Extents shape;
  Type element, sumType;
  KernelFunction function;
  Emitter &b;
  Value input;
};
} // namespace

func::CallOp fuse::lowerCumsum(fgraph::CumsumOp op, Lowering &lowering) {
  return CumsumLowering(op).lower(lowering);
}
