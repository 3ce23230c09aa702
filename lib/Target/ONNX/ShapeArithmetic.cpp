// Follows one element back through the graph. Coordinates are sizes too, so the
// last element of a range is known whatever its length.

#include "ShapeArithmetic.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;
using Point = ArrayRef<Size>;

/// These bound the stack and the time of one query.
constexpr unsigned kMaxDepth = 200;
constexpr int64_t kMaxSteps = 1 << 16;

static SymbolicShape getPoint(int64_t position, ArrayRef<int64_t> shape) {
  return SymbolicShape(
      ArrayRef<int64_t>(delinearize(position, computeStrides(shape))));
}

/// The result of a reduction along an empty axis.
static Attribute reduceNothing(Operation *op, Type type) {
  if (isa<ReduceProdOp>(op))
    return Builder(op->getContext()).getOneAttr(type);
  bool isMax = isa<ReduceMaxOp>(op), isMin = isa<ReduceMinOp>(op);
  if (isa<FloatType>(type))
    return FloatAttr::get(type, isMax             ? -INFINITY
                                : isMin           ? INFINITY
                                : isa<MeanOp>(op) ? NAN
                                                  : 0);
  unsigned width = type.getIntOrFloatBitWidth();
  bool isUnsigned = type.isUnsignedInteger() || width == 1;
  return IntegerAttr::get(type,
                          isMax   ? llvm::APSInt::getMinValue(width, isUnsigned)
                          : isMin ? llvm::APSInt::getMaxValue(width, isUnsigned)
                                  : llvm::APSInt(width));
}

class ShapeArithmetic::Query {
public:
  Query(ShapeArithmetic &owner, bool mayAssume, Reader reader)
      : known(owner.memory.known), read(owner.memory.read), reader(reader),
        sizes(owner.checks.getAnalysis()), table(sizes.getTable()),
        scalars(owner.checks, mayAssume) {}

  Scalar get(Value tensor, Point at);

private:
  Scalar getOrRead(Value tensor, Point at);
  Scalar compute(Operation *op, Point at);
  /// The element that broadcasting puts at `at`.
  Scalar getStretched(Value tensor, Point at);
  Scalar getConstant(ConstantOp constant, Point at);
  Scalar getElementwise(Operation *op, Point at);
  Scalar getReshaped(ReshapeOp reshape, Point at);
  Scalar getJoined(ConcatOp concat, Point at);
  /// The element of `input` at `at`, with the value of `index` along `axis`.
  Scalar lookUp(Value input, SymbolicShape at, int64_t axis, const Size &index);
  /// What a reduction combines for one result, unless that is unknown or empty.
  SmallVector<Scalar> getTerms(Value input, ArrayRef<int64_t> axes,
                               bool keepDims, Point at);
  template <typename ReduceOp>
  Scalar getReduced(ReduceOp reduce, Point at);
  template <typename ArgOp>
  Scalar getPosition(ArgOp op, Point at);
  Scalar getRunningSum(CumsumOp cumsum, Point at);

  Elements &known, &read;
  Reader reader;
  SizeAnalysis &sizes;
  SizeTable &table;
  ScalarArithmetic scalars;
  unsigned depth = 0;
  int64_t steps = 0;
};

Scalar ShapeArithmetic::Query::get(Value tensor, Point at) {
  if (reader)
    return getOrRead(tensor, at);
  if (!tensor.getDefiningOp() || depth == kMaxDepth || ++steps > kMaxSteps ||
      !llvm::all_of(at, std::mem_fn(&Size::isValid)))
    return {};
  std::pair<const void *, SymbolicShape> key(tensor.getAsOpaquePointer(), at);
  if (auto entry = known.find(key); entry != known.end())
    return {table.simplify(entry->second.whole), entry->second.real};
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Scalar element = compute(tensor.getDefiningOp(), at);
  if (element)
    known.try_emplace(key, element);
  return element;
}

/// Whether an element of the result of `op` follows, with no guard, from those
/// at constant positions of its integer operands.
static bool isTransparent(Operation *op) {
  auto holdsIntegers = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.hasStaticShape() &&
           (tensor.getElementType().isSignlessInteger(64) ||
            tensor.getElementType().isSignlessInteger(32));
  };
  if (!op || !llvm::all_of(op->getOperandTypes(), holdsIntegers))
    return false;
  if (auto gather = dyn_cast<GatherOp>(op))
    return matchPattern(gather.getIndices(), m_Constant());
  return isa<ReshapeOp, BroadcastOp, TransposeOp, SliceOp, ConcatOp>(op) ||
         (isa<AddOp, SubOp, MulOp, MinOp, MaxOp, CastOp>(op) &&
          getElementTypeOrSelf(op->getResult(0)).isInteger(64));
}

/// Reads as early in the graph as it can, so that a number which reaches two
/// shapes is one size in both.
Scalar ShapeArithmetic::Query::getOrRead(Value tensor, Point at) {
  {
    llvm::SaveAndRestore<Reader> withoutData(reader, nullptr);
    if (Scalar element = get(tensor, at); element.whole.isValid())
      return element;
  }
  Elements::key_type key(tensor.getAsOpaquePointer(), at);
  if (auto entry = read.find(key); entry != read.end())
    return {table.simplify(entry->second.whole)};
  Scalar element;
  if (isTransparent(tensor.getDefiningOp()) && depth < kMaxDepth &&
      steps < kMaxSteps) {
    llvm::SaveAndRestore deeper(depth, depth + 1);
    element = compute(tensor.getDefiningOp(), at);
  }
  if (!element.whole.isValid())
    element = {reader(tensor, at)};
  return read[key] = element;
}

Scalar ShapeArithmetic::Query::getStretched(Value tensor, Point at) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  SymbolicShape own(at.take_back(shape.size()));
  for (auto [coordinate, size] : llvm::zip_equal(own, shape))
    if (size == 1)
      coordinate = 0;
  return get(tensor, own);
}

Scalar ShapeArithmetic::Query::getConstant(ConstantOp constant, Point at) {
  auto values = dyn_cast<DenseElementsAttr>(constant.getValue());
  if (!values || values.empty())
    return {};
  if (values.isSplat())
    return scalars.read(values.getSplatValue<Attribute>());
  int64_t position = 0;
  for (auto [coordinate, size] :
       llvm::zip_equal(at, values.getType().getShape())) {
    int64_t settled = scalars.settle(coordinate).value_or(-1);
    if (settled < 0 || settled >= size)
      return {};
    position = position * size + settled;
  }
  return scalars.read(values.getValues<Attribute>()[position]);
}

Scalar ShapeArithmetic::Query::getElementwise(Operation *op, Point at) {
  SmallVector<Scalar, 3> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(getStretched(operand, at)))
      return {};
  return scalars.apply(op, operands);
}

Scalar ShapeArithmetic::Query::getReshaped(ReshapeOp reshape, Point at) {
  Size position = 0;
  for (auto [coordinate, size] : llvm::zip_equal(at, sizes.getShape(reshape)))
    position = position * size + coordinate;
  SymbolicShape source = sizes.getShape(reshape.getInput());
  for (Size &size : llvm::reverse(llvm::drop_begin(source, !source.empty()))) {
    Size outer = table.divide(position, size);
    size = std::exchange(position, outer) - outer * size;
  }
  if (!source.empty())
    source.front() = position;
  return get(reshape.getInput(), source);
}

Scalar ShapeArithmetic::Query::getJoined(ConcatOp concat, Point at) {
  SymbolicShape within(at);
  Size &coordinate = within[concat.getAxis()];
  for (Value input : concat.getInputs()) {
    Size size = sizes.getSize(input, concat.getAxis());
    if (scalars.holds(atMost(coordinate + 1, size)))
      return get(input, within);
    if (!scalars.holds(atMost(size, coordinate)))
      break;
    coordinate = coordinate - size;
  }
  return {};
}

Scalar ShapeArithmetic::Query::lookUp(Value input, SymbolicShape at,
                                      int64_t axis, const Size &index) {
  Size size = sizes.getSize(input, axis);
  at[axis] = index + size * table.indicate(atMost(index, -1));
  // An index that is out of range stays, to be an error at run time.
  if (!scalars.holds(atMost(0, at[axis])) ||
      !scalars.holds(atMost(at[axis] + 1, size)))
    return {};
  return get(input, at);
}

SmallVector<Scalar> ShapeArithmetic::Query::getTerms(Value input,
                                                     ArrayRef<int64_t> axes,
                                                     bool keepDims, Point at) {
  SymbolicShape source(at);
  SmallVector<int64_t> extents;
  int64_t count = 1;
  for (int64_t axis : axes) {
    if (!keepDims)
      source.insert(source.begin() + axis, 0);
    extents.push_back(scalars.settle(sizes.getSize(input, axis)).value_or(0));
    if (llvm::MulOverflow(count, extents.back(), count))
      return {};
  }
  SmallVector<Scalar> terms;
  for (int64_t position = 0; position < count; ++position) {
    for (auto [axis, coordinate] : llvm::zip(axes, getPoint(position, extents)))
      source[axis] = coordinate;
    if (!terms.emplace_back(get(input, source)))
      return {};
  }
  return terms;
}

template <typename ReduceOp>
Scalar ShapeArithmetic::Query::getReduced(ReduceOp reduce, Point at) {
  Type type = getElementTypeOrSelf(reduce.getType());
  SmallVector<Scalar> terms =
      getTerms(reduce.getInput(), reduce.getAxes(), reduce.getKeepDims(), at);
  if (llvm::any_of(reduce.getAxes(), [&](int64_t axis) {
        return sizes.getSize(reduce.getInput(), axis) == 0;
      }))
    return scalars.read(reduceNothing(reduce, type));
  if (terms.empty())
    return {};
  // Kernels sum narrow floats in f32, and round once.
  Type wide = isa<Float16Type, BFloat16Type>(type)
                  ? Float32Type::get(type.getContext())
                  : type;
  Scalar result = terms.front();
  for (const Scalar &term : llvm::drop_begin(terms))
    result = isa<ReduceMaxOp>(*reduce)    ? scalars.max(result, term, wide)
             : isa<ReduceMinOp>(*reduce)  ? scalars.min(result, term, wide)
             : isa<ReduceProdOp>(*reduce) ? scalars.multiply(result, term, wide)
                                          : scalars.add(result, term, wide);
  if (isa<MeanOp>(*reduce))
    result = scalars.divide(result, {static_cast<int64_t>(terms.size())}, wide);
  return wide == type ? result : scalars.cast(result, wide, type);
}

template <typename ArgOp>
Scalar ShapeArithmetic::Query::getPosition(ArgOp op, Point at) {
  Type type = getElementTypeOrSelf(op.getInput());
  SmallVector<Scalar> terms =
      getTerms(op.getInput(), op.getAxis(), op.getKeepDims(), at);
  if (terms.empty())
    return {};
  Predicate beats = op.getLast() ? Predicate::ge : Predicate::gt;
  Scalar best = terms.front(), position{0};
  for (int64_t index : llvm::seq<int64_t>(1, terms.size())) {
    const Scalar &term = terms[index];
    Scalar wins = isa<ArgMaxOp>(*op) ? scalars.compare(beats, term, best, type)
                                     : scalars.compare(beats, best, term, type);
    position = scalars.select(wins, {index}, position, type);
    best = isa<ArgMaxOp>(*op) ? scalars.max(best, term, type)
                              : scalars.min(best, term, type);
  }
  return position;
}

Scalar ShapeArithmetic::Query::getRunningSum(CumsumOp cumsum, Point at) {
  SmallVector<Scalar> terms =
      getTerms(cumsum.getInput(), cumsum.getAxis(), /*keepDims=*/true, at);
  int64_t own = scalars.settle(at[cumsum.getAxis()]).value_or(-1);
  auto count = static_cast<int64_t>(terms.size());
  if (own < 0 || own >= count)
    return {};
  if (cumsum.getReverse()) {
    std::reverse(terms.begin(), terms.end());
    own = count - 1 - own;
  }
  Scalar sum{0};
  for (const Scalar &term :
       ArrayRef(terms).take_front(own + !cumsum.getExclusive()))
    sum = scalars.add(sum, term, getElementTypeOrSelf(cumsum.getType()));
  return sum;
}

Scalar ShapeArithmetic::Query::compute(Operation *op, Point at) {
  if (op->hasTrait<ElementwiseOpTrait>())
    return getElementwise(op, at);
  Type type = getElementTypeOrSelf(op->getResult(0));
  return TypeSwitch<Operation *, Scalar>(op)
      .Case([&](ConstantOp constant) { return getConstant(constant, at); })
      .Case([&](IotaOp) { return scalars.convert(at.front(), type); })
      .Case([&](FromSizeOp size) {
        return scalars.convert(sizes.getSize(size.getSize()), type);
      })
      .Case([&](ReshapeOp view) { return getReshaped(view, at); })
      .Case([&](BroadcastOp view) { return getStretched(view.getInput(), at); })
      .Case([&](TransposeOp view) {
        return get(view.getInput(),
                   applyPermutation(
                       at, invertPermutationVector(view.getPermutation())));
      })
      .Case([&](SliceOp view) {
        SymbolicShape source;
        for (auto [coordinate, offset, step] :
             llvm::zip_equal(at, view.getMixedOffsets(), view.getSteps()))
          source.push_back(sizes.getSize(offset) + coordinate * step);
        return get(view.getInput(), source);
      })
      .Case([&](ConcatOp concat) { return getJoined(concat, at); })
      .Case([&](GatherOp gather) {
        int64_t axis = gather.getAxis();
        int64_t rank = gather.getIndices().getType().getRank();
        SymbolicShape source(at.take_front(axis));
        source.push_back(0);
        llvm::append_range(source, at.drop_front(axis + rank));
        return lookUp(gather.getInput(), source, axis,
                      get(gather.getIndices(), at.slice(axis, rank)).whole);
      })
      .Case([&](GatherElementsOp gather) {
        return lookUp(gather.getInput(), SymbolicShape(at), gather.getAxis(),
                      get(gather.getIndices(), at).whole);
      })
      .Case<SumOp, MeanOp, ReduceProdOp, ReduceMaxOp, ReduceMinOp>(
          [&](auto reduce) { return getReduced(reduce, at); })
      .Case<ArgMaxOp, ArgMinOp>([&](auto arg) { return getPosition(arg, at); })
      .Case([&](CumsumOp cumsum) { return getRunningSum(cumsum, at); })
      .Default(Scalar());
}

std::optional<SmallVector<Size>>
ShapeArithmetic::evaluate(Value tensor, bool mayAssume, Reader reader) {
  auto type = cast<ShapedType>(tensor.getType());
  if (!type.hasStaticShape())
    return std::nullopt;
  Query query(*this, mayAssume, reader);
  SmallVector<Size> elements;
  for (int64_t position : llvm::seq(type.getNumElements())) {
    elements.push_back(
        query.get(tensor, getPoint(position, type.getShape())).whole);
    if (!elements.back().isValid())
      return std::nullopt;
  }
  return elements;
}

void ShapeArithmetic::remember(Value tensor, ArrayRef<Size> elements) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  for (auto [position, element] : llvm::enumerate(elements))
    memory.known.try_emplace(
        {tensor.getAsOpaquePointer(), getPoint(position, shape)},
        Scalar{element});
}

} // namespace mlir::fuse::onnx_import
