// Operators that write elements at given places, or find the places of some.

#include "Node.h"

#include "llvm/ADT/StringSwitch.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// The mean of each element of `data` and its updates, rounded down for
/// integers.
static Tensor scatterMean(OnnxBuilder &b, const Tensor &data,
                          const Tensor &indices, const Tensor &updates,
                          int64_t axis) {
  Tensor one = b.like(data, 1);
  Tensor sums =
      b.create<ScatterOp>(Combiner::add, data, indices, updates, axis);
  Tensor counts =
      b.create<ScatterOp>(Combiner::add, b.broadcast(one, data.shape), indices,
                          b.broadcast(one, updates.shape), axis);
  Tensor mean = b.binary<DivOp>(sums, counts);
  if (mean.isFloat())
    return mean;
  Tensor isAbove = b.compare(Predicate::lt, b.binary<RemOp>(sums, counts), 0);
  return b.binary<SubOp>(mean, b.cast(isAbove, mean.getElementType()));
}

/// `fgraph.scatter`, with the node's reduction.
static Tensor scatter(Node &node, OnnxBuilder &b, const Tensor &data,
                      const Tensor &indices, const Tensor &updates,
                      int64_t axis) {
  Type type = data.getElementType();
  if (updates.getElementType() != type)
    return b.fail("the updates are {0}, but the data is {1}",
                  updates.getElementType(), type);
  StringRef reduction = node.stringAttr("reduction", "none");
  bool isBoolean = type.isInteger(1);
  if (reduction == "mean" && !isBoolean) {
    auto widen = [&](const Tensor &x) {
      return x.isFloat() || type.isInteger(64)
                 ? b.widen(x)
                 : b.cast(x, b.getTypes().getI64Type());
    };
    Tensor wide = widen(data);
    return b.cast(scatterMean(b, wide, indices, widen(updates), axis), type);
  }
  auto combiner = llvm::StringSwitch<std::optional<Combiner>>(reduction)
                      .Case("none", Combiner::replace)
                      .Case("add", isBoolean ? Combiner::max : Combiner::add)
                      .Case("mul", isBoolean ? Combiner::min : Combiner::mul)
                      .Case("max", Combiner::max)
                      .Case("min", Combiner::min)
                      .Default(std::nullopt);
  if (!combiner)
    return b.fail("there is no reduction '{0}' of {1}", reduction, type);
  if (combiner != Combiner::add && combiner != Combiner::mul)
    return b.create<ScatterOp>(*combiner, data, indices, updates, axis);
  Tensor wide = b.widen(data);
  return b.cast(
      b.create<ScatterOp>(*combiner, wide, indices, b.widen(updates), axis),
      type);
}

/// Along the axes from `first` on, the updates may cover only a part of `data`.
static Tensor scatterIntoCorner(Node &node, OnnxBuilder &b, const Tensor &data,
                                const Tensor &indices, const Tensor &updates,
                                int64_t axis, int64_t first = 0) {
  for (int64_t other = first; other < data.getRank(); ++other) {
    Size size = data.getDim(other), covered = updates.getDim(other);
    if (other == axis || b.getChecks().assume(equal(covered, size)))
      continue;
    b.requireNonNegative(size - covered,
                         "the data's size less that of the updates");
    Tensor corner =
        scatterIntoCorner(node, b, b.slice(data, other, {0, covered}), indices,
                          updates, axis, other + 1);
    return b.concat({corner, b.slice(data, other, {covered, size - covered})},
                    other);
  }
  return scatter(node, b, data, indices, updates, axis);
}

static void requireShape(OnnxBuilder &b, const Tensor &updates,
                         ArrayRef<Size> shape) {
  if (updates.shape.size() != shape.size())
    b.fail("the updates are {0}, but the indices call for {1}",
           b.getSizeTable().print(updates.shape),
           b.getSizeTable().print(shape));
  for (auto [own, wanted] : llvm::zip(updates.shape, shape))
    b.unify(own, wanted, "the updates' size and the one that is called for");
}

static Results importScatterElements(Node &node, OnnxBuilder &b) {
  Tensor data = node.input(0), indices = node.input(1), updates = node.input(2);
  requireShape(b, updates, indices.shape);
  if (indices.getRank() != data.getRank())
    return b.fail("the data and the indices differ in rank");
  return scatterIntoCorner(node, b, data, indices, updates,
                           node.axisOf(data, 0));
}

/// The row-major position in `shape` of each row of `tuples`. It is out of
/// range if any index in the row is.
static Tensor linearize(OnnxBuilder &b, const Tensor &tuples,
                        ArrayRef<Size> shape) {
  Size count = tuples.getDim(0);
  if (shape.size() == 1)
    return b.reshape(tuples, count);
  Tensor flat = b.fromSize(0), fits = b.scalar(1, b.getTypes().getI1Type());
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    Tensor size = b.fromSize(extent);
    Tensor index = b.cast(b.slice(tuples, 1, {static_cast<int64_t>(axis), 1}),
                          size.getElementType());
    Tensor wrapped = b.binary<AddOp>(index, size);
    fits = b.binary<AndOp>(fits, b.compare(Predicate::ge, wrapped, 0));
    fits = b.binary<AndOp>(fits, b.compare(Predicate::lt, index, size));
    index = b.select(b.compare(Predicate::lt, index, 0), wrapped, index);
    flat =
        axis == 0 ? index : b.binary<AddOp>(b.binary<MulOp>(flat, size), index);
  }
  flat = b.select(fits, flat, b.fromSize(product(shape)));
  return b.reshape(b.broadcast(flat, {count, 1}), count);
}

static Results importScatterND(Node &node, OnnxBuilder &b) {
  Tensor data = node.input(0), indices = node.input(1), updates = node.input(2);
  int64_t depth = b.getChecks().settle(indices.getDim(-1)).value_or(-1);
  if (indices.getRank() == 0 || indices.isFloat() || depth < 0 ||
      depth > data.getRank())
    return b.fail("indices of shape {0} and type {1} do not fit {2}",
                  b.getSizeTable().print(indices.shape),
                  indices.getElementType(), b.getSizeTable().print(data.shape));
  ArrayRef<Size> indexed = ArrayRef(data.shape).take_front(depth);
  ArrayRef<Size> slice = ArrayRef(data.shape).drop_front(depth);
  SymbolicShape shape(ArrayRef(indices.shape).drop_back());
  Size count = product(shape);
  llvm::append_range(shape, slice);
  requireShape(b, updates, shape);

  Tensor rows = b.reshape(data, {product(indexed), product(slice)});
  Tensor places = linearize(b, b.reshape(indices, {count, depth}), indexed);
  return b.reshape(scatter(node, b, rows, places,
                           b.reshape(updates, {count, product(slice)}), 0),
                   data.shape);
}

/// The row-major positions of the elements that are not 0.
static Tensor findNonZero(OnnxBuilder &b, const Tensor &input) {
  Size size = product(input.shape);
  Type i64 = b.getTypes().getI64Type();
  Tensor marks =
      b.cast(b.cast(b.reshape(input, size), b.getTypes().getI1Type()), i64);
  // Each position goes to the slot of the next marked one, which comes last.
  Tensor slots =
      b.create<CumsumOp>(marks, 0, /*exclusive=*/true, /*reverse=*/false);
  Tensor all = b.iota(size, i64);
  Tensor found = b.create<ScatterOp>(Combiner::replace, all, slots, all, 0);
  Size count = b.readSize(b.reduce<SumOp>(marks, int64_t{0}, false),
                          "a count of elements that are not 0");
  return b.slice(found, 0, {0, count});
}

static Results importNonZero(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), rest = findNonZero(b, input);
  Size count = rest.getDim(0);
  if (input.getRank() == 0)
    return b.broadcast(b.like(rest, 0), {0, count});
  rest = b.reshape(rest, {1, count});
  SmallVector<Tensor> rows(input.getRank());
  for (int64_t axis = input.getRank() - 1; axis > 0; --axis) {
    Tensor size = b.fromSize(input.shape[axis]);
    Tensor outer = b.binary<DivOp>(rest, size);
    rows[axis] = b.binary<SubOp>(rest, b.binary<MulOp>(outer, size));
    rest = outer;
  }
  rows.front() = rest;
  return b.concat(rows, 0);
}

static Results importCompress(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), condition = node.input(1);
  if (condition.getRank() != 1 || !condition.getElementType().isInteger(1))
    return b.fail("the condition must be a vector of booleans");
  if (!node.hasAttr("axis"))
    input = b.reshape(input, product(input.shape));
  return b.gather(input, findNonZero(b, condition), node.axisOf(input, 0));
}

ArrayRef<Operator> getScatterOperators() {
  static constexpr Operator operators[] = {
      {"Compress", 9, importCompress},
      {"NonZero", 9, importNonZero},
      {"Scatter", 9, importScatterElements},
      {"ScatterElements", 11, importScatterElements},
      {"ScatterND", 11, importScatterND},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
