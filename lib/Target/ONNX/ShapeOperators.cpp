// Operators that read a shape, make a tensor from one, or change only a shape.

#include "Limits.h"
#include "Node.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static Results importConstant(Node &node, OnnxBuilder &b) {
  auto make = [&](const auto &values, Type type, bool isScalar) {
    SmallVector<int64_t> shape(isScalar ? 0 : 1, values.size());
    return b.constant(DenseElementsAttr::get(RankedTensorType::get(shape, type),
                                             ArrayRef(values)));
  };
  Type f32 = b.getTypes().getF32Type(), i64 = b.getTypes().getI64Type();
  if (std::optional<Tensor> value = node.tensorAttr("value"))
    return *value;
  if (node.hasAttr("value_float"))
    return make(std::array{node.floatAttr("value_float", 0)}, f32, true);
  if (node.hasAttr("value_floats"))
    return make(node.floatsAttr("value_floats"), f32, false);
  if (node.hasAttr("value_int"))
    return make(std::array{node.intAttr("value_int")}, i64, true);
  if (std::optional<SmallVector<int64_t>> values = node.intsAttr("value_ints"))
    return make(*values, i64, false);
  return b.fail("the value must be dense and numeric");
}

static Results importShape(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  int64_t rank = input.getRank();
  auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = clamp(node.intAttr("start", 0));
  int64_t end = std::max(start, clamp(node.intAttr("end", rank)));
  return b.fromElements(Size(end - start),
                        ArrayRef(input.shape).slice(start, end - start),
                        b.getTypes().getI64Type());
}

static Results importSize(Node &node, OnnxBuilder &b) {
  return b.fromSize(product(node.input(0).shape));
}

static SymbolicShape getShapeInput(Node &node, OnnxBuilder &b, size_t index) {
  SymbolicShape shape = node.sizes(index);
  for (const Size &size : shape)
    b.requireNonNegative(size, "a size");
  return shape;
}

static Results importConstantOfShape(Node &node, OnnxBuilder &b) {
  std::optional<Tensor> value = node.tensorAttr("value");
  return b.broadcast(value ? b.reshape(*value, {})
                           : b.scalar(0, b.getTypes().getF32Type()),
                     getShapeInput(node, b, 0));
}

static Results importExpand(Node &node, OnnxBuilder &b) {
  Value input = node.input(0);
  SymbolicShape shape = getShapeInput(node, b, 1);
  b.stretchDataSizes(input, shape);
  return b.broadcast(input, b.broadcastShapes(b.wrap(input).shape, shape));
}

static Results importTile(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  SymbolicShape repeats = getShapeInput(node, b, 1);
  if (repeats.size() != input.shape.size())
    return b.fail("there are {0} repeats for rank {1}", repeats.size(),
                  input.getRank());
  // Each repetition is a new axis in front of the one that it repeats.
  SymbolicShape split, repeated, merged;
  for (auto [size, count] : llvm::zip_equal(input.shape, repeats)) {
    if (count != 1) {
      split.push_back(1);
      repeated.push_back(count);
    }
    split.push_back(size);
    repeated.push_back(size);
    merged.push_back(size * count);
  }
  return b.reshape(b.broadcast(b.reshape(input, split), repeated), merged);
}

/// The value of a float or integer constant.
static std::optional<double> getNumber(const Tensor &scalar, OnnxBuilder &b) {
  return b.cast(scalar, b.getTypes().getF64Type()).getFloatSplat();
}

static Size countRange(const Tensor &start, const Tensor &limit,
                       const Tensor &delta, OnnxBuilder &b) {
  auto getWhole = [&](const Tensor &scalar, StringRef name) {
    if (std::optional<SymbolicShape> elements = b.getElements(scalar))
      return elements->front();
    return scalar.isFloat() ? Size::invalid() : b.readSize(scalar, name);
  };
  Size end = getWhole(limit, "a range's limit");
  Size distance = end - getWhole(start, "a range's start");
  Size step = getWhole(delta, "a range's step");
  if (step.isValid())
    b.require(notEqual(step, 0), "the step is 0");
  if (distance.isValid() && step.getConstant() && !b.hasFailed())
    return b.getSizeTable().countSteps(distance, step.getOffset());

  Type f64 = b.getTypes().getF64Type();
  Tensor steps =
      b.binary<DivOp>(b.binary<SubOp>(b.cast(limit, f64), b.cast(start, f64)),
                      b.cast(delta, f64));
  if (std::optional<double> known = steps.getFloatSplat();
      known && !(*known <= kMaxElements))
    return Size::invalid();
  Tensor count = b.cast(b.create<CeilOp>(steps), b.getTypes().getI64Type());
  return b.getSizeTable().max(getWhole(count, "a range's length"), 0);
}

static Results importRange(Node &node, OnnxBuilder &b) {
  // Narrow floats are always computed in f32.
  node.ignoreAttrs({"stash_type"});
  auto getScalar = [&](size_t index) {
    return b.widen(b.reshape(node.input(index), {}));
  };
  Tensor start = getScalar(0), limit = getScalar(1), delta = getScalar(2);
  Tensor range =
      b.iota(countRange(start, limit, delta, b), start.getElementType());
  if (getNumber(delta, b) != 1)
    range = b.binary<MulOp>(range, delta);
  if (getNumber(start, b) != 0)
    range = b.binary<AddOp>(range, start);
  return b.cast(range, node.input(0).getElementType());
}

/// Has each 0 in `shape` copy the input's size, as it does in ONNX. A size that
/// is computed is taken as it is, with a guard for the calls that can tell: it
/// is 0, the input's size is not, and copying that gives a valid reshape.
static void copyForZeros(OnnxBuilder &b, ArrayRef<Size> input,
                         SymbolicShape &shape, bool infersSize) {
  SizeTable &sizes = b.getSizeTable();
  SmallVector<size_t> computed;
  SymbolicShape copied = shape;
  for (auto [axis, size, own] :
       llvm::enumerate(MutableArrayRef(shape).take_front(input.size()),
                       input.take_front(shape.size()))) {
    if (sizes.isAtMost(size, 0)) {
      copied[axis] = size = own;
    } else if (!sizes.isAtMost(1, size) && !own.divideExactly(size)) {
      copied[axis] = sizes.max(size, own * sizes.indicate(atMost(size, 0)));
      computed.push_back(axis);
    }
  }
  if (computed.empty())
    return;
  Size count = product(input), room = product(copied);
  SmallVector<Comparison> isInvalid = {notEqual(count, room)};
  if (infersSize)
    isInvalid = {equal(room, 0),
                 notEqual(count, sizes.divide(count, room) * room)};
  for (size_t axis : computed) {
    SmallVector<Comparison> isAsGiven = {notEqual(shape[axis], 0),
                                         equal(input[axis], 0)};
    isAsGiven.append(isInvalid);
    if (!b.getChecks().assumeTentatively(isAsGiven))
      shape[axis] = input[axis];
  }
}

/// Has the call itself tell which size is a 0 that copies, and which is -1.
static void resolveInCall(OnnxBuilder &b, ArrayRef<Size> input,
                          SymbolicShape &shape, bool zeroCopies) {
  SizeTable &sizes = b.getSizeTable();
  bool isInferredKnown = llvm::is_contained(shape, Size(-1));
  Size numInferred = 0;
  SymbolicShape factors;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    b.require(atMost(isInferredKnown && size != -1 ? 0 : -1, size),
              "a size is negative: " + sizes.print(size));
    numInferred = numInferred + sizes.indicate(atMost(size, -1));
    Size factor = b.selectSize(atMost(size, -1), 1, size);
    if (zeroCopies && axis < input.size())
      factor = b.selectSize(equal(size, 0), input[axis], factor);
    else if (zeroCopies)
      b.require(notEqual(size, 0), "a 0 has no size to copy");
    b.requireNonNegative(factor, "a size");
    factors.push_back(factor);
  }
  b.require(atMost(numInferred, 1), "more than one size is -1");
  Size rest = sizes.divide(product(input), product(factors));
  for (auto [size, factor] : llvm::zip_equal(shape, factors))
    size = b.selectSize(atMost(size, -1), rest, factor);
}

static Results importReshape(Node &node, OnnxBuilder &b) {
  SymbolicShape shape = node.sizes(1);
  Tensor input = node.input(0);
  SizeTable &sizes = b.getSizeTable();
  auto mismatch = [&, asked = shape] {
    return b.failOnSizes("cannot reshape {0} to {1}", sizes.print(input.shape),
                         sizes.print(asked));
  };
  bool zeroCopies = !node.flag("allowzero");
  // A dimension is rarely a 0 that copies, but a number from data is anything.
  auto isOpen = [&](const Size &size) {
    return !sizes.isAtMost(b.isVariant() ? 1 : 0, size) &&
           b.getChecks().dependsOnData(size);
  };
  if (shape.size() <= kMaxRank && llvm::any_of(shape, isOpen)) {
    resolveInCall(b, input.shape, shape, zeroCopies);
    return b.reshape(input, shape);
  }
  Size *inferred = nullptr;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size == 0 && zeroCopies && axis >= input.shape.size())
      return mismatch();
    if (b.getChecks().assume(atMost(0, size), sizes.getTypical(size) != -1))
      continue;
    b.require(inferred ? atMost(0, size) : equal(size, -1),
              "a size is negative: " + sizes.print(size));
    inferred = &size;
    size = 1;
  }
  if (zeroCopies)
    copyForZeros(b, input.shape, shape, inferred != nullptr);
  Size count = product(input.shape);
  if (inferred)
    *inferred = sizes.divide(count, product(shape));
  if (Comparison fits = equal(count, product(shape));
      !fits.isValid() || sizes.isCertain(!fits))
    return mismatch();
  return b.reshape(input, shape);
}

static Results importFlatten(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  int64_t axis = node.intAttr("axis", 1);
  if (axis != input.getRank())
    axis = node.toAxis(axis, input.getRank());
  ArrayRef<Size> shape = input.shape;
  return b.reshape(input, {product(shape.take_front(axis)),
                           product(shape.drop_front(axis))});
}

static Results importSqueeze(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  std::optional<SmallVector<int64_t>> listed = node.attrOrInput("axes", 13, 1);
  if (listed && !listed->empty()) {
    SmallVector<int64_t> axes = node.toAxes(*listed, input.getRank());
    llvm::sort(axes, std::greater());
    SymbolicShape shape = input.shape;
    for (int64_t axis : axes) {
      b.unify(shape[axis], 1, "a squeezed size and 1");
      shape.erase(shape.begin() + axis);
    }
    return b.reshape(input, shape);
  }
  if (!llvm::all_of(input.shape, std::mem_fn(&Size::getConstant)))
    return b.fail("without axes, the rank depends on the sizes in {0}; fix the "
                  "inputs' shapes",
                  b.getSizeTable().print(input.shape));
  SymbolicShape shape = input.shape;
  llvm::erase(shape, Size(1));
  return b.reshape(input, shape);
}

static Results importUnsqueeze(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  std::optional<SmallVector<int64_t>> listed = node.attrOrInput("axes", 13, 1);
  if (!listed)
    return b.fail("the axes are missing");
  if (listed->size() > kMaxRank)
    return b.fail("the rank would be above the limit of {0}", kMaxRank);
  SmallVector<int64_t> axes = node.toAxes(
      *listed, input.getRank() + static_cast<int64_t>(listed->size()));
  llvm::sort(axes);
  SymbolicShape shape = input.shape;
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  return b.reshape(input, shape);
}

static Results importTranspose(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  auto reversed =
      llvm::to_vector_of<int64_t>(llvm::reverse(llvm::seq(input.getRank())));
  return b.transpose(
      input,
      node.toAxes(node.intsAttr("perm").value_or(reversed), input.getRank()));
}

ArrayRef<Operator> getShapeOperators() {
  static constexpr Operator operators[] = {
      {"Constant", 1, importConstant},
      {"ConstantOfShape", 9, importConstantOfShape},
      {"Expand", 8, importExpand},
      {"Flatten", 1, importFlatten},
      {"Range", 11, importRange},
      {"Reshape", 5, importReshape},
      {"Shape", 1, importShape},
      {"Size", 1, importSize},
      {"Squeeze", 1, importSqueeze},
      {"Tile", 6, importTile},
      {"Transpose", 1, importTranspose},
      {"Unsqueeze", 1, importUnsqueeze},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
