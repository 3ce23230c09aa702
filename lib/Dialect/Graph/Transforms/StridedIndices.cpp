// Follows indices through the views and arithmetic that exporters put on them.

#include "StridedIndices.h"
#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Extent;
using MaybeIndices = std::optional<StridedIndices>;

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

/// The indices of `shape` that every `step`th element of `constant` forms, from
/// `first` on.
static MaybeIndices readConstant(ConstantOp constant, ArrayRef<int64_t> shape,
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

  StridedIndices indices;
  SmallVector<int64_t> distances = computeStrides(shape), strides;
  for (auto [size, distance] : llvm::zip_equal(shape, distances)) {
    strides.push_back(size == 1 ? 0 : read(distance));
    if (!isStride(strides.back()))
      return std::nullopt;
    indices.axes.push_back({size, strides.back()});
  }
  for (int64_t position : llvm::seq(count / step))
    if (read(position) != linearize(delinearize(position, distances), strides))
      return std::nullopt;
  return indices;
}

/// `indices` in a shape that differs from its own only by axes of size 1.
static MaybeIndices reshape(MaybeIndices indices, ArrayRef<Extent> shape) {
  if (!indices)
    return std::nullopt;
  llvm::erase_if(indices->axes,
                 [](StridedIndices::Axis &axis) { return axis.size == 1; });
  for (auto [position, size] : llvm::enumerate(shape)) {
    if (size == 1)
      indices->axes.insert(indices->axes.begin() + position, {size});
    else if (position == indices->axes.size() ||
             indices->axes[position].size != size)
      return std::nullopt;
  }
  return indices->axes.size() == shape.size() ? indices : std::nullopt;
}

/// `indices`, broadcast or cut short to `shape`.
static MaybeIndices resize(MaybeIndices indices, ArrayRef<Extent> shape) {
  if (!indices)
    return std::nullopt;
  indices->axes.insert(indices->axes.begin(),
                       shape.size() - indices->axes.size(), {});
  for (auto [axis, size] : llvm::zip_equal(indices->axes, shape))
    axis = {size, size == 1 ? 0 : axis.stride};
  return indices;
}

static MaybeIndices add(MaybeIndices sum, MaybeIndices other) {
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

static MaybeIndices scale(MaybeIndices indices, Value factor) {
  auto type = cast<ShapedType>(factor.getType());
  if (!indices || !type.hasStaticShape() || type.getNumElements() != 1 ||
      type.getRank() > static_cast<int64_t>(indices->axes.size()))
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
  for (StridedIndices::Axis &axis : indices->axes) {
    axis.stride = axis.stride * extent;
    if (!isStride(axis.stride))
      return std::nullopt;
  }
  return indices;
}

static MaybeIndices follow(Value value, unsigned steps) {
  if (steps == 0 || !value.getDefiningOp() || !holdsIndices(value))
    return std::nullopt;
  auto next = [&](Value operand) { return follow(operand, steps - 1); };
  auto getShape = [](auto op) { return Extent::from(op.getMixedSizes()); };
  return TypeSwitch<Operation *, MaybeIndices>(value.getDefiningOp())
      .Case([&](IotaOp op) {
        return resize(StridedIndices{{{1, 1}}}, getShape(op));
      })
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

MaybeIndices StridedIndices::of(Value value) {
  return follow(value, kMaxSteps);
}

std::optional<std::vector<StridedIndices>>
StridedIndices::ofComponents(Value tuples) {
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

  std::vector<StridedIndices> components;
  for (int64_t i : llvm::seq(shape.back())) {
    MaybeIndices indices =
        constant ? readConstant(constant, shape.drop_back(), i, shape.back())
                 : of(parts[i]);
    if (!indices || (!constant && indices->axes.pop_back_val().size != 1))
      return std::nullopt;
    components.push_back(*indices);
  }
  return components;
}

std::optional<Extent> StridedIndices::getCount() const {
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
