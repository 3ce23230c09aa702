// Shifts, extrema, products and padding in terms of graph ops.

#include "Formulas.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::fgraph;

Value fuse::asUnsigned(GraphEmitter &graph, Value x) {
  if (graph.hasRefused())
    return {};
  unsigned width = typeOf(x).getElementTypeBitWidth();
  if (width == 1)
    return x;
  return graph.convert(
      x, IntegerType::get(x.getContext(), width, IntegerType::Unsigned));
}

static Value twoToThe(GraphEmitter &graph, Value count) {
  return graph.create<PowOp>(graph.like(count, 2), count);
}

Value fuse::shiftLeft(GraphEmitter &graph, Value x, Value count) {
  return graph.create<MulOp>(x, twoToThe(graph, count));
}

Value fuse::shiftRightLogical(GraphEmitter &graph, Value x, Value count) {
  if (graph.hasRefused())
    return {};
  Value divisor = asUnsigned(graph, twoToThe(graph, count));
  return graph.convert(graph.create<DivOp>(asUnsigned(graph, x), divisor),
                       getElementTypeOrSelf(x));
}

Value fuse::shiftRightArithmetic(GraphEmitter &graph, Value x, Value count) {
  // Flipping the bits of a negative number makes division round down.
  Value isNegative =
      graph.create<CompareOp>(Predicate::lt, x, graph.like(x, 0));
  Value flip =
      graph.create<SelectOp>(isNegative, graph.like(x, -1), graph.like(x, 0));
  Value shifted = shiftRightLogical(graph, graph.create<XorOp>(x, flip), count);
  return graph.create<XorOp>(shifted, flip);
}

static bool canBeNan(Value x) {
  return x && isa<FloatType>(getElementTypeOrSelf(x));
}

Value Extremum::of(GraphEmitter &graph, Value a, Value b) const {
  Value result = isMax ? graph.create<MaxOp>(a, b) : graph.create<MinOp>(a, b);
  if (!ignoresNan || !canBeNan(result))
    return result;
  result = graph.create<SelectOp>(graph.create<IsNanOp>(b), a, result);
  return graph.create<SelectOp>(graph.create<IsNanOp>(a), b, result);
}

Value Extremum::along(GraphEmitter &graph, Value x, ArrayRef<int64_t> axes,
                      bool keepDims) const {
  return through(graph, x, [&](Value terms) {
    return isMax ? graph.create<ReduceMaxOp>(terms, axes, keepDims)
                 : graph.create<ReduceMinOp>(terms, axes, keepDims);
  });
}

Value Extremum::through(GraphEmitter &graph, Value x,
                        function_ref<Value(Value)> reduce) const {
  if (!ignoresNan || !canBeNan(x))
    return reduce(x);
  Value isNan = graph.create<IsNanOp>(x), zero = graph.like(x, 0);
  Value neutral = graph.like(x, isMax ? -INFINITY : INFINITY);
  Value best = reduce(graph.create<SelectOp>(isNan, neutral, x));
  Value mark = reduce(graph.create<SelectOp>(isNan, neutral, zero));
  Value hasNumber = graph.create<CompareOp>(Predicate::eq, mark, zero);
  return graph.create<SelectOp>(hasNumber, best, graph.like(x, NAN));
}

Value fuse::multiplyMatrices(GraphEmitter &graph, Value lhs, Value rhs) {
  if (graph.hasRefused())
    return {};
  Value weights = rhs;
  if (auto repeated = rhs.getDefiningOp<BroadcastOp>())
    weights = repeated.getInput();
  ArrayRef<int64_t> shape = typeOf(weights).getShape();
  if (shape.take_back(2) != typeOf(rhs).getShape().take_back(2) ||
      llvm::any_of(shape.drop_back(2), [](int64_t size) { return size != 1; }))
    return graph.create<MatmulOp>(lhs, rhs);
  return graph.create<DenseOp>(
      lhs, graph.mergeAxes(weights, {shape.size() - 1, 1}), false);
}

Value fuse::insertSlice(GraphEmitter &graph, Value inner, Value outer,
                        ArrayRef<OpFoldResult> offsets) {
  if (graph.hasRefused())
    return {};
  // The block grows to the whole extent of one axis after the other.
  Sizes starts(offsets), sizes = graph.getSizes(inner);
  for (int64_t axis : llvm::reverse(llvm::seq(typeOf(outer).getRank()))) {
    OpFoldResult extent = graph.getSize(outer, axis);
    OpFoldResult end = graph.combine<arith::AddIOp>(sizes[axis], offsets[axis]);
    SmallVector<Value> parts;
    auto keep = [&](OpFoldResult start, OpFoldResult count) {
      starts[axis] = start;
      sizes[axis] = count;
      if (!isZeroInteger(count))
        parts.push_back(graph.slice(outer, starts, sizes));
    };
    keep(graph.index(0), offsets[axis]);
    parts.push_back(inner);
    keep(end, graph.combine<arith::SubIOp>(extent, end));
    if (parts.size() > 1)
      inner = graph.create<ConcatOp>(parts, axis);
    starts[axis] = graph.index(0);
    sizes[axis] = extent;
  }
  return inner;
}

Value fuse::pad(GraphEmitter &graph, Value tensor, Value filler,
                ArrayRef<OpFoldResult> before, ArrayRef<OpFoldResult> after) {
  for (auto [axis, low, high] : llvm::enumerate(before, after)) {
    if (graph.hasRefused())
      return {};
    Sizes sizes = graph.getSizes(tensor);
    SmallVector<Value> parts;
    auto fill = [&](OpFoldResult &size, OpFoldResult count) {
      size = count;
      if (!isZeroInteger(count))
        parts.push_back(graph.broadcast(filler, sizes));
    };
    fill(sizes[axis], low);
    parts.push_back(tensor);
    fill(sizes[axis], high);
    if (parts.size() > 1)
      tensor = graph.create<ConcatOp>(parts, axis);
  }
  return tensor;
}

Value Sliding::absorbPadding(Value image, ArrayRef<int64_t> axes,
                             bool isMaxPool) {
  auto concat = image ? image.getDefiningOp<ConcatOp>() : ConcatOp();
  if (!concat || !llvm::is_contained(axes, concat.getAxis()))
    return image;
  auto getLength = [&](Value part) {
    return typeOf(part).getDimSize(concat.getAxis());
  };
  auto isPadding = [&](Value part) {
    return ShapedType::isStatic(getLength(part)) &&
           (isMaxPool ? isExtremeSplat(part, /*lowest=*/true)
                      : isZeroSplat(part));
  };
  if (llvm::count_if(concat.getInputs(), std::not_fn(isPadding)) != 1)
    return image;
  Value bare = *llvm::find_if_not(concat.getInputs(), isPadding);
  if (getLength(bare) == 0)
    return image;

  size_t side = llvm::find(axes, concat.getAxis()) - axes.begin();
  for (Value part : concat.getInputs()) {
    if (part == bare)
      side += axes.size();
    else
      pads[side] += getLength(part);
  }
  return absorbPadding(bare, axes, isMaxPool);
}
