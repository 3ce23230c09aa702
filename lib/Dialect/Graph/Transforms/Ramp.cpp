// Finds ramps through the views and the arithmetic that exporters put on them.

#include "Ramp.h"
#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Extent;
using MaybeRamp = std::optional<Ramp>;

/// Exporters need half as many steps.
constexpr unsigned kMaxSteps = 12;
/// With these, no stride overflows and no large constant is read.
constexpr int64_t kMaxElements = 1 << 20;
constexpr int64_t kMaxStride = 1 << 30;

static bool holdsIndices(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getElementType().isSignlessInteger(64);
}

static bool isStride(const Extent &stride) {
  return stride.getFactor() >= 0 && stride.getFactor() <= kMaxStride;
}

/// The ramp of `shape` that every `step`th element of `constant` forms, from
/// `first` on.
static MaybeRamp readConstant(ConstantOp constant, ArrayRef<int64_t> shape,
                              int64_t first = 0, int64_t step = 1) {
  int64_t count = cast<ShapedType>(constant.getType()).getNumElements();
  if (count == 0 || count > kMaxElements)
    return std::nullopt;
  FailureOr<ConstantData> data =
      ConstantData::load(constant.getValue(), constant.getLoc());
  if (failed(data))
    return std::nullopt;
  auto read = [&](int64_t position) {
    return static_cast<int64_t>(llvm::support::endian::read64le(
        &data->bytes()[(first + position * step) * sizeof(int64_t)]));
  };

  Ramp ramp;
  SmallVector<int64_t> distances = computeStrides(shape), strides;
  for (auto [size, distance] : llvm::zip_equal(shape, distances)) {
    strides.push_back(size == 1 ? 0 : read(distance));
    if (!isStride(strides.back()))
      return std::nullopt;
    ramp.axes.push_back({size, strides.back()});
  }
  for (int64_t position : llvm::seq(count / step))
    if (read(position) != linearize(delinearize(position, distances), strides))
      return std::nullopt;
  return ramp;
}

/// `ramp` in a shape that differs from its own only by axes of size 1.
static MaybeRamp reshape(MaybeRamp ramp, ArrayRef<Extent> shape) {
  if (!ramp)
    return std::nullopt;
  llvm::erase_if(ramp->axes, [](Ramp::Axis &axis) { return axis.size == 1; });
  for (auto [position, size] : llvm::enumerate(shape)) {
    if (size == 1)
      ramp->axes.insert(ramp->axes.begin() + position, {size});
    else if (position == ramp->axes.size() || ramp->axes[position].size != size)
      return std::nullopt;
  }
  return ramp->axes.size() == shape.size() ? ramp : std::nullopt;
}

/// `ramp`, broadcast or cut short to `shape`.
static MaybeRamp resize(MaybeRamp ramp, ArrayRef<Extent> shape) {
  if (!ramp)
    return std::nullopt;
  ramp->axes.insert(ramp->axes.begin(), shape.size() - ramp->axes.size(), {});
  for (auto [axis, size] : llvm::zip_equal(ramp->axes, shape))
    axis = {size, size == 1 ? 0 : axis.stride};
  return ramp;
}

static MaybeRamp add(MaybeRamp sum, MaybeRamp other) {
  if (!sum || !other)
    return std::nullopt;
  if (sum->axes.size() < other->axes.size())
    std::swap(sum, other);
  for (auto [axis, term] :
       llvm::zip(llvm::reverse(sum->axes), llvm::reverse(other->axes))) {
    if (axis.stride != 0 && term.stride != 0)
      return std::nullopt;
    if (axis.size == 1 || term.stride != 0)
      axis = term;
  }
  return sum;
}

static MaybeRamp scale(MaybeRamp ramp, Value factor) {
  auto type = cast<ShapedType>(factor.getType());
  if (!ramp || !type.hasStaticShape() || type.getNumElements() != 1 ||
      type.getRank() > static_cast<int64_t>(ramp->axes.size()))
    return std::nullopt;
  if (auto view = factor.getDefiningOp<ReshapeOp>())
    factor = view.getInput();
  Extent extent = -1;
  if (APInt constant; matchPattern(factor, m_ConstantInt(&constant)))
    extent = constant.getSExtValue();
  else if (auto size = factor.getDefiningOp<FromSizeOp>())
    extent = Extent(OpFoldResult(size.getSize()));
  if (!isStride(extent))
    return std::nullopt;
  for (Ramp::Axis &axis : ramp->axes) {
    axis.stride = axis.stride * extent;
    if (!isStride(axis.stride))
      return std::nullopt;
  }
  return ramp;
}

static MaybeRamp follow(Value value, unsigned steps) {
  if (steps == 0 || !value.getDefiningOp() || !holdsIndices(value))
    return std::nullopt;
  auto next = [&](Value operand) { return follow(operand, steps - 1); };
  auto getShape = [](auto op) { return Extent::from(op.getMixedSizes()); };
  return TypeSwitch<Operation *, MaybeRamp>(value.getDefiningOp())
      .Case([&](IotaOp op) { return resize(Ramp{{{1, 1}}}, getShape(op)); })
      .Case([&](ConstantOp op) {
        return readConstant(op, cast<ShapedType>(op.getType()).getShape());
      })
      .Case([&](ReshapeOp op) {
        return reshape(next(op.getInput()), getShape(op));
      })
      .Case([&](BroadcastOp op) {
        return resize(next(op.getInput()), getShape(op));
      })
      .Case([&](SliceOp op) {
        bool isPrefix =
            areAllConstantIntValue(op.getMixedOffsets(), 0) &&
            llvm::all_of(op.getSteps(), [](int64_t step) { return step == 1; });
        return isPrefix ? resize(next(op.getInput()), getShape(op))
                        : std::nullopt;
      })
      .Case([&](AddOp op) { return add(next(op.getLhs()), next(op.getRhs())); })
      .Case([&](MulOp op) { return scale(next(op.getLhs()), op.getRhs()); })
      .Default([](Operation *) { return std::nullopt; });
}

MaybeRamp Ramp::of(Value value) { return follow(value, kMaxSteps); }

std::optional<std::vector<Ramp>> Ramp::ofComponents(Value tuples) {
  if (!holdsIndices(tuples))
    return std::nullopt;
  ArrayRef<int64_t> shape = cast<ShapedType>(tuples.getType()).getShape();
  auto constant = tuples.getDefiningOp<ConstantOp>();
  ValueRange parts = tuples;
  if (auto concat = tuples.getDefiningOp<ConcatOp>();
      concat && concat.getAxis() == concat.getType().getRank() - 1)
    parts = concat.getInputs();
  if (!constant && static_cast<int64_t>(parts.size()) != shape.back())
    return std::nullopt;

  std::vector<Ramp> components;
  for (int64_t i : llvm::seq(shape.back())) {
    MaybeRamp ramp =
        constant ? readConstant(constant, shape.drop_back(), i, shape.back())
                 : of(parts[i]);
    if (!ramp || (!constant && ramp->axes.pop_back_val().size != 1))
      return std::nullopt;
    components.push_back(*ramp);
  }
  return components;
}

std::optional<Extent> Ramp::getCount() const {
  Extent count;
  for (const Axis &axis : llvm::reverse(axes)) {
    if (axis.stride == 0)
      continue;
    if (axis.stride != count)
      return std::nullopt;
    count = count * axis.size;
  }
  return count;
}
