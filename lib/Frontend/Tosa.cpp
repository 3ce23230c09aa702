// The ops of TOSA as graph ops, after the pseudocode of its specification.

#include "Converters.h"
#include "Formulas.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::fgraph;

template <typename OpTy>
static bool ignoresNan(OpTy op) {
  return op.getNanMode() == tosa::NanPropagationMode::IGNORE;
}

/// TOSA lists both pads of one axis, and then those of the next.
template <typename Range>
static auto everyOther(const Range &pads, size_t first) {
  SmallVector<llvm::remove_cvref_t<decltype(pads[0])>> chosen;
  for (size_t position = first; position < pads.size(); position += 2)
    chosen.push_back(pads[position]);
  return chosen;
}

namespace {
class TosaConverter {
public:
  TosaConverter(Draft &graph, Operation *op)
      : graph(graph), op(op), element(getElementTypeOrSelf(op->getResult(0))),
        wide(IntegerType::get(op->getContext(), 64)) {
    for (Value operand : op->getOperands())
      if (isa<TensorType>(operand.getType()))
        inputs.push_back(graph.read(operand));
    if (!inputs.empty())
      x = inputs.front();
  }

  Value convert() {
    if (graph.hasFailed())
      return {};
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](tosa::IdentityOp) { return x; })
        .Case([&](tosa::AbsOp) { return graph.create<AbsOp>(x); })
        .Case([&](tosa::CeilOp) { return graph.create<CeilOp>(x); })
        .Case([&](tosa::CosOp) { return graph.create<CosOp>(x); })
        .Case([&](tosa::ErfOp) { return graph.create<ErfOp>(x); })
        .Case([&](tosa::ExpOp) { return graph.create<ExpOp>(x); })
        .Case([&](tosa::FloorOp) { return graph.create<FloorOp>(x); })
        .Case([&](tosa::LogOp) { return graph.create<LogOp>(x); })
        .Case([&](tosa::ReciprocalOp) { return graph.create<ReciprocalOp>(x); })
        .Case([&](tosa::RsqrtOp) { return graph.create<RsqrtOp>(x); })
        .Case([&](tosa::SigmoidOp) { return graph.create<SigmoidOp>(x); })
        .Case([&](tosa::SinOp) { return graph.create<SinOp>(x); })
        .Case([&](tosa::TanhOp) { return graph.create<TanhOp>(x); })
        .Case<tosa::BitwiseNotOp, tosa::LogicalNotOp>(
            [&](Operation *) { return graph.create<NotOp>(x); })
        .Case([&](tosa::AddOp) { return binary<AddOp>(); })
        .Case([&](tosa::SubOp) { return binary<SubOp>(); })
        .Case([&](tosa::IntDivOp) { return binary<DivOp>(); })
        .Case([&](tosa::PowOp) { return binary<PowOp>(); })
        .Case<tosa::BitwiseAndOp, tosa::LogicalAndOp>(
            [&](Operation *) { return binary<AndOp>(); })
        .Case<tosa::BitwiseOrOp, tosa::LogicalOrOp>(
            [&](Operation *) { return binary<OrOp>(); })
        .Case<tosa::BitwiseXorOp, tosa::LogicalXorOp>(
            [&](Operation *) { return binary<XorOp>(); })
        .Case([&](tosa::EqualOp) { return holds(x, Predicate::eq, inputs[1]); })
        .Case(
            [&](tosa::GreaterOp) { return holds(x, Predicate::gt, inputs[1]); })
        .Case([&](tosa::GreaterEqualOp) {
          return holds(x, Predicate::ge, inputs[1]);
        })
        .Case([&](tosa::SelectOp) {
          return graph.select(x, inputs[1], inputs[2]);
        })
        .Case([&](tosa::LogicalLeftShiftOp) {
          return graph.create<ShiftLeftOp>(x, inputs[1]);
        })
        .Case([&](tosa::LogicalRightShiftOp) {
          return graph.cast(
              graph.create<ShiftRightOp>(asUnsigned(graph, x),
                                         asUnsigned(graph, inputs[1])),
              element);
        })
        .Case<tosa::MaximumOp, tosa::MinimumOp>([&](auto typed) {
          return Extremum{isa<tosa::MaximumOp>(op), ignoresNan(typed)}.of(
              graph, x, inputs[1]);
        })
        .Case<tosa::ReduceMaxOp, tosa::ReduceMinOp>([&](auto typed) {
          return Extremum{isa<tosa::ReduceMaxOp>(op), ignoresNan(typed)}.along(
              graph, x, typed.getAxis(), /*keepDims=*/true);
        })
        .Case<tosa::ReduceAnyOp, tosa::ReduceAllOp>([&](auto typed) {
          return Extremum{isa<tosa::ReduceAnyOp>(op)}.along(
              graph, x, typed.getAxis(), /*keepDims=*/true);
        })
        .Case([&](tosa::ReduceSumOp sum) {
          int64_t axis = sum.getAxis();
          return graph.create<SumOp>(x, ArrayRef(axis), /*keepDims=*/true);
        })
        .Case([&](tosa::ConcatOp concat) {
          return graph.create<ConcatOp>(inputs, concat.getAxis());
        })
        .Case([&](tosa::TransposeOp transpose) {
          return graph.transpose(
              x, llvm::to_vector_of<int64_t>(transpose.getPerms()));
        })
        .Case<tosa::Conv2DOp, tosa::Conv3DOp, tosa::DepthwiseConv2DOp>(
            [&](auto conv) {
              return convolve(getSliding(conv.getStride(), conv.getDilation(),
                                         conv.getPad()));
            })
        .Case<tosa::ArgMaxOp, tosa::ArithmeticRightShiftOp, tosa::AvgPool2dOp,
              tosa::CastOp, tosa::ClampOp, tosa::ConstOp, tosa::GatherOp,
              tosa::MatMulOp, tosa::MaxPool2dOp, tosa::MulOp, tosa::NegateOp,
              tosa::PadOp, tosa::RescaleOp, tosa::ReshapeOp, tosa::ReverseOp,
              tosa::SliceOp, tosa::TableOp, tosa::TileOp>(
            [&](auto typed) { return convert(typed); })
        .Default([&](Operation *) { return graph.lack(op); });
  }

private:
  template <typename OpTy>
  Value binary() {
    return graph.create<OpTy>(x, inputs[1]);
  }

  Value holds(Value lhs, Predicate predicate, Value rhs) {
    return graph.compare(predicate, lhs, rhs);
  }

  Value convert(tosa::ConstOp constant) {
    return graph.constant(constant.getValues());
  }

  //===--------------------------------------------------------------------===//
  // Arithmetic
  //===--------------------------------------------------------------------===//

  /// A tensor of one element, with rank 0 so that it widens no result.
  Value asScalar(Value parameter, Type type) {
    return graph.cast(graph.reshape(parameter, {}), type);
  }

  Value subtractZeroPoint(Value tensor, Value zeroPoint, Type type) {
    tensor = graph.cast(tensor, type);
    return isZeroSplat(zeroPoint)
               ? tensor
               : graph.create<SubOp>(tensor, asScalar(zeroPoint, type));
  }

  /// The nearest integer of the result's width, to one of 64 bits.
  Value saturate(Value value, bool isUnsigned = false) {
    unsigned width = element.getIntOrFloatBitWidth();
    if (width < 64) {
      int64_t lowest = isUnsigned ? 0 : llvm::minIntN(width);
      int64_t highest = llvm::maxIntN(width + isUnsigned);
      value = graph.create<MaxOp>(value, graph.integer(lowest, wide));
      value = graph.create<MinOp>(value, graph.integer(highest, wide));
    }
    return graph.cast(value, element);
  }

  /// `value / 2^shift` in 64 bits, with halves rounded up.
  Value shiftAndRound(Value value, Value shift) {
    Value unit = graph.create<ShiftLeftOp>(graph.integer(1, wide), shift);
    Value half = graph.create<DivOp>(unit, graph.integer(2, wide));
    return graph.create<ShiftRightOp>(graph.create<AddOp>(value, half), shift);
  }

  Value convert(tosa::MulOp) {
    // Only a product of i32 may have a shift.
    Value shift = inputs[2];
    bool isShifted =
        getElementTypeOrSelf(x).isInteger(32) && !isZeroSplat(shift);
    Type type = isShifted ? wide : element;
    Value lhs = graph.cast(x, type), rhs = graph.cast(inputs[1], type);
    Value product = graph.create<MulOp>(lhs, rhs);
    if (isShifted)
      product = shiftAndRound(product, asScalar(shift, wide));
    return graph.cast(product, element);
  }

  Value convert(tosa::ArithmeticRightShiftOp shift) {
    if (!shift.getRound())
      return graph.create<ShiftRightOp>(x, inputs[1]);
    // The last bit that is shifted out is added back.
    Value one = graph.like(x, 1);
    Value fewer = graph.create<MaxOp>(graph.create<SubOp>(inputs[1], one),
                                      graph.like(x, 0));
    Value lost = graph.create<AndOp>(graph.create<ShiftRightOp>(x, fewer),
                                     graph.create<MinOp>(inputs[1], one));
    return graph.create<AddOp>(graph.create<ShiftRightOp>(x, inputs[1]), lost);
  }

  Value convert(tosa::NegateOp) {
    if (isa<FloatType>(element))
      return graph.create<NegOp>(x);
    Value centred = subtractZeroPoint(x, inputs[1], wide);
    return saturate(graph.create<SubOp>(asScalar(inputs[2], wide), centred));
  }

  Value convert(tosa::RescaleOp rescale) {
    auto withSign = [&](Value value, bool isUnsigned) {
      return isUnsigned ? asUnsigned(graph, value) : value;
    };
    auto perChannel = [&](Value parameter) {
      return rescale.getPerChannel() ? graph.cast(parameter, wide)
                                     : asScalar(parameter, wide);
    };
    Value value = withSign(x, rescale.getInputUnsigned());
    value = subtractZeroPoint(
        value, withSign(inputs[3], rescale.getInputUnsigned()), wide);
    Value product = graph.create<MulOp>(value, perChannel(inputs[1]));
    Value shift = perChannel(inputs[2]);
    if (rescale.getRoundingMode() == tosa::RoundingMode::DOUBLE_ROUND) {
      Value isTwice = holds(shift, Predicate::gt, graph.integer(31, wide));
      Value zero = graph.integer(0, wide);
      Value nudge = graph.select(isTwice, graph.integer(1 << 30, wide), zero);
      Value isNegative = holds(value, Predicate::lt, zero);
      product = graph.create<AddOp>(
          product, graph.select(isNegative, graph.create<NegOp>(nudge), nudge));
    }
    bool isUnsigned =
        rescale.getOutputUnsigned() || element.isUnsignedInteger();
    Value scaled = shiftAndRound(product, shift);
    return saturate(
        graph.create<AddOp>(scaled,
                            asScalar(withSign(inputs[4], isUnsigned), wide)),
        isUnsigned);
  }

  Value convert(tosa::ClampOp clamp) {
    Value lowest = graph.constant(cast<TypedAttr>(clamp.getMinVal()));
    Value highest = graph.constant(cast<TypedAttr>(clamp.getMaxVal()));
    Value result = isZeroSplat(lowest) && !ignoresNan(clamp)
                       ? graph.create<ReluOp>(x)
                       : Extremum{true, ignoresNan(clamp)}.of(graph, x, lowest);
    if (isExtremeSplat(highest, /*lowest=*/false))
      return result;
    return graph.create<MinOp>(result, highest);
  }

  Value convert(tosa::CastOp) {
    if (!isa<FloatType>(getElementTypeOrSelf(x)) || isa<FloatType>(element) ||
        element.isInteger(1))
      return graph.cast(x, element);
    // A float rounds to the nearest integer that the type has.
    unsigned bits = element.getIntOrFloatBitWidth();
    bool hasSign = !element.isUnsignedInteger();
    double end = std::ldexp(1.0, static_cast<int>(bits) - hasSign);
    int64_t lowest = hasSign ? llvm::minIntN(bits) : 0;
    Value whole = graph.create<RoundOp>(x);
    Value isLow =
        holds(whole, Predicate::le, graph.like(x, hasSign ? -end : 0));
    Value isHigh = holds(whole, Predicate::ge, graph.like(x, end));
    Value result = graph.cast(whole, element);
    result = graph.select(isLow, graph.integer(lowest, element), result);
    return graph.select(isHigh, graph.integer(~lowest, element), result);
  }

  Value convert(tosa::ArgMaxOp argMax) {
    int64_t axis = argMax.getAxis();
    Value scores = x;
    if (ignoresNan(argMax) && isa<FloatType>(getElementTypeOrSelf(x))) {
      Value best = Extremum{true, true}.along(graph, x, axis, true);
      scores = graph.cast(holds(x, Predicate::eq, best),
                          IntegerType::get(op->getContext(), 8));
    }
    return graph.cast(graph.create<ArgMaxOp>(scores, axis, false, false),
                      element);
  }

  //===--------------------------------------------------------------------===//
  // Products and windows
  //===--------------------------------------------------------------------===//

  Value convert(tosa::MatMulOp) {
    Value lhs = subtractZeroPoint(x, inputs[2], element);
    return multiplyMatrices(graph, lhs,
                            subtractZeroPoint(inputs[1], inputs[3], element));
  }

  static Sliding getSliding(ArrayRef<int64_t> strides,
                            ArrayRef<int64_t> dilations,
                            ArrayRef<int64_t> pads) {
    Sliding sliding{llvm::to_vector(strides), llvm::to_vector(dilations),
                    everyOther(pads, 0)};
    sliding.pads.append(everyOther(pads, 1));
    return sliding;
  }

  Value convolve(Sliding sliding) {
    // The graph convolves floats. In f64, sums of narrow integers are exact.
    Type type =
        isa<FloatType>(element) ? element : Float64Type::get(op->getContext());
    int64_t rank = typeOf(x).getRank();
    auto spatial = llvm::to_vector(llvm::seq<int64_t>(1, rank - 1));
    Value image = isZeroSplat(inputs[3])
                      ? sliding.absorbPadding(x, spatial, /*isMaxPool=*/false)
                      : x;
    image = subtractZeroPoint(image, inputs[3], type);
    Value weights = subtractZeroPoint(inputs[1], inputs[4], type);
    if (isa<tosa::DepthwiseConv2DOp>(op)) {
      weights = graph.mergeAxes(weights, {1, 1, 0, 2});
    } else {
      spatial.append({rank - 1, 0});
      weights = graph.transpose(weights, spatial);
    }
    Value sums = sliding.create<ConvOp>(graph, image, weights);
    return graph.create<AddOp>(graph.cast(sums, element),
                               graph.cast(inputs[2], element));
  }

  Value convert(tosa::MaxPool2dOp pool) {
    Sliding sliding = getSliding(pool.getStride(), {1, 1}, pool.getPad());
    return Extremum{true, ignoresNan(pool)}.through(graph, x, [&](Value image) {
      return sliding.create<MaxPoolOp>(graph, image, pool.getKernel());
    });
  }

  Value convert(tosa::AvgPool2dOp pool) {
    Sliding sliding = getSliding(pool.getStride(), {1, 1}, pool.getPad());
    auto average = [&](Value image) {
      return sliding.create<MeanPoolOp>(graph, image, pool.getKernel());
    };
    if (!isa<FloatType>(element))
      return graph.fail("it averages integers");
    if (llvm::all_of(sliding.pads, [](int64_t pad) { return pad == 0; }))
      return average(x);
    // Padding counts in the graph's mean, but not in TOSA's.
    Value mean = average(x);
    Value ones = graph.broadcast(
        graph.like(x, 1), {1, graph.getSize(x, 1), graph.getSize(x, 2), 1});
    return graph.create<DivOp>(mean, average(ones));
  }

  //===--------------------------------------------------------------------===//
  // Moving elements
  //===--------------------------------------------------------------------===//

  /// The entries of a `!tosa.shape`, unless it fails.
  SymbolicShape readShape(Value shape) {
    SymbolicShape sizes;
    if (auto constant = shape.getDefiningOp<tosa::ConstShapeOp>()) {
      for (const APInt &size : constant.getValues())
        sizes.push_back(size.getSExtValue());
      // The shape of rank 0 is written with one value.
      sizes.truncate(std::min<size_t>(
          sizes.size(), cast<tosa::shapeType>(shape.getType()).getRank()));
    } else if (auto concat = shape.getDefiningOp<tosa::ConcatShapeOp>()) {
      for (Value part : concat.getInput())
        sizes.append(readShape(part));
    } else if (auto dim = shape.getDefiningOp<tosa::DimOp>();
               dim && isa<RankedTensorType>(dim.getInput1().getType())) {
      sizes.push_back(graph.getSize(dim.getInput1(), dim.getAxis()));
    } else {
      graph.fail("a shape is not made of const_shape, dim and concat_shape");
    }
    return sizes;
  }

  /// The same, for a shape with `count` entries for each axis of the input.
  std::optional<SymbolicShape> readPerAxis(Value shape, int64_t count = 1) {
    SymbolicShape sizes = readShape(shape);
    if (static_cast<int64_t>(sizes.size()) != count * typeOf(x).getRank())
      graph.fail("a shape does not have the input's rank");
    return graph.hasFailed() ? std::nullopt : std::optional(sizes);
  }

  static bool isInferred(const Size &size) { return size == -1; }

  Value convert(tosa::ReshapeOp reshape) {
    SymbolicShape sizes = readShape(reshape.getShape());
    if (auto *open = llvm::find_if(sizes, isInferred); open != sizes.end()) {
      *open = 1;
      // At run time, the reshape's own check then catches a size of 0.
      SizeTable &table = graph.getSizeTable();
      *open = table.divide(product(graph.getShape(x)),
                           table.max(product(sizes), 1));
    }
    return graph.reshape(x, sizes);
  }

  Value convert(tosa::SliceOp slice) {
    std::optional<SymbolicShape> starts = readPerAxis(slice.getStart());
    std::optional<SymbolicShape> sizes = readPerAxis(slice.getSize());
    if (!starts || !sizes)
      return {};
    for (auto [axis, start, size] : llvm::enumerate(*starts, *sizes))
      if (isInferred(size))
        size = graph.getSize(x, axis) - start;
    return graph.extractSlice(x, *starts, *sizes);
  }

  Value convert(tosa::ReverseOp reverse) {
    SymbolicShape sizes = graph.getShape(x), starts(sizes.size(), 0);
    SmallVector<int64_t> steps(sizes.size(), 1);
    unsigned axis = reverse.getAxis();
    if (axis >= sizes.size())
      return graph.fail("the input has no such axis");
    starts[axis] = sizes[axis] - 1;
    steps[axis] = -1;
    return graph.extractSlice(x, starts, sizes, steps);
  }

  Value convert(tosa::PadOp padding) {
    std::optional<SymbolicShape> pads = readPerAxis(padding.getPadding(), 2);
    if (!pads)
      return {};
    return pad(graph, x, asScalar(inputs[1], element), everyOther(*pads, 0),
               everyOther(*pads, 1));
  }

  Value convert(tosa::TileOp tile) {
    std::optional<SymbolicShape> multiples = readPerAxis(tile.getMultiples());
    if (!multiples)
      return {};
    SymbolicShape before, after;
    SmallVector<size_t> counts;
    for (auto [size, multiple] : llvm::zip(graph.getShape(x), *multiples)) {
      bool isSplit = size != 1 && multiple != 1;
      counts.push_back(1 + isSplit);
      if (isSplit) {
        before.push_back(1);
        after.push_back(multiple);
      }
      before.push_back(size);
      after.push_back(size == 1 ? multiple : size);
    }
    return graph.mergeAxes(graph.broadcast(graph.reshape(x, before), after),
                           counts);
  }

  Value convert(tosa::GatherOp) {
    if (typeOf(x).getDimSize(0) == 1)
      return graph.gather(graph.mergeAxes(x, {2, 1}), inputs[1], 0);
    return graph.create<GatherNdOp>(x, graph.mergeAxes(inputs[1], {1, 1, 0}),
                                    1);
  }

  Value convert(tosa::TableOp) {
    if (!getElementTypeOrSelf(x).isSignlessInteger(8))
      return graph.fail("it interpolates, where a table for i8 only looks up");
    Value entries =
        graph.create<AddOp>(graph.cast(x, wide), graph.integer(128, wide));
    return graph.gather(inputs[1], entries, 0);
  }

  Draft &graph;
  Operation *op;
  /// The result's element type, and i64.
  Type element, wide;
  /// The operands that are tensors, and the first of those.
  SmallVector<Value> inputs;
  Value x;
};
} // namespace

Value fuse::convertTosaOp(Draft &graph, Operation *op) {
  return TosaConverter(graph, op).convert();
}
