// Extrema, products and padding in terms of graph ops.

#include "Formulas.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::fgraph;

Value fuse::asUnsigned(Draft &graph, Value x) {
  if (graph.hasFailed())
    return {};
  unsigned width = typeOf(x).getElementTypeBitWidth();
  if (width == 1)
    return x;
  return graph.cast(
      x, IntegerType::get(x.getContext(), width, IntegerType::Unsigned));
}

static bool canBeNan(Value x) {
  return x && isa<FloatType>(getElementTypeOrSelf(x));
}

Value Extremum::of(Draft &graph, Value a, Value b) const {
  Value result = isMax ? graph.create<MaxOp>(a, b) : graph.create<MinOp>(a, b);
  if (!ignoresNan || !canBeNan(result))
    return result;
  result = graph.select(graph.create<IsNanOp>(b), a, result);
  return graph.select(graph.create<IsNanOp>(a), b, result);
}

Value Extremum::along(Draft &graph, Value x, ArrayRef<int64_t> axes,
                      bool keepDims) const {
  return through(graph, x, [&](Value terms) {
    return isMax ? graph.create<ReduceMaxOp>(terms, axes, keepDims)
                 : graph.create<ReduceMinOp>(terms, axes, keepDims);
  });
}

Value Extremum::through(Draft &graph, Value x,
                        function_ref<Value(Value)> reduce) const {
  if (!ignoresNan || !canBeNan(x))
    return reduce(x);
  Value isNan = graph.create<IsNanOp>(x), zero = graph.like(x, 0);
  Value neutral = graph.like(x, isMax ? -INFINITY : INFINITY);
  Value best = reduce(graph.select(isNan, neutral, x));
  Value mark = reduce(graph.select(isNan, neutral, zero));
  Value hasNumber = graph.compare(Predicate::eq, mark, zero);
  return graph.select(hasNumber, best, graph.like(x, NAN));
}

Value fuse::multiplyMatrices(Draft &graph, Value lhs, Value rhs) {
  if (graph.hasFailed())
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

Value fuse::insertSlice(Draft &graph, Value inner, Value outer,
                        ArrayRef<Size> offsets) {
  if (graph.hasFailed())
    return {};
  // The block grows to the whole extent of one axis after the other.
  SymbolicShape starts(offsets), sizes = graph.getShape(inner);
  for (int64_t axis : llvm::reverse(llvm::seq(typeOf(outer).getRank()))) {
    Size extent = graph.getSize(outer, axis);
    Size end = sizes[axis] + offsets[axis];
    SmallVector<Value> parts;
    auto keep = [&](const Size &start, const Size &count) {
      starts[axis] = start;
      sizes[axis] = count;
      if (count != 0)
        parts.push_back(graph.extractSlice(outer, starts, sizes));
    };
    keep(0, offsets[axis]);
    parts.push_back(inner);
    keep(end, extent - end);
    if (parts.size() > 1)
      inner = graph.create<ConcatOp>(parts, axis);
    starts[axis] = 0;
    sizes[axis] = extent;
  }
  return inner;
}

Value fuse::pad(Draft &graph, Value tensor, Value filler, ArrayRef<Size> before,
                ArrayRef<Size> after) {
  for (auto [axis, low, high] : llvm::enumerate(before, after)) {
    if (graph.hasFailed())
      return {};
    SymbolicShape sizes = graph.getShape(tensor);
    SmallVector<Value> parts;
    auto fill = [&](Size &size, const Size &count) {
      size = count;
      if (count != 0)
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
