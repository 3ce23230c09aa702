// A transposed convolution as plain ones, which multiply by no inserted zero.
//
// Along each axis, tap t of input i lands at i * stride + t * dilation. Write
// that as q * stride + phase. Each phase then has its own taps, and is a
// convolution over q with a stride of 1. Phases whose taps reach the same
// inputs are further channels of one convolution, so there is only one if the
// stride divides the window. With channels last, the phases already lie in
// order.

#include "Windows.h"

#include <map>
#include <numeric>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

using Integers = SmallVector<int64_t>;

/// These bound the compile time, and are far above what models have.
constexpr int64_t kMaxConvolutions = 1024, kMaxPhases = 1 << 16;

namespace {
/// Neighbouring phases of one axis, whose taps reach the same inputs.
struct Phases {
  int64_t count;
  /// How many taps each has. Phases without any hold only the bias.
  int64_t taps = 0;
  /// The first tap of the first phase, which takes input i to q = i + shift.
  int64_t firstTap = 0, shift = 0;
};

struct AxisPlan {
  SmallVector<Phases> phases;
  /// From one tap of a phase to the next, in the weights and in the input.
  int64_t tapStep, dilation;
  /// The convolutions compute q from `first` to the input's size plus `extra`.
  int64_t first, extra;
  /// The part of those positions' phases that the node wants.
  SliceRange wanted;

  int64_t getReach(const Phases &some) const {
    return some.shift + (some.taps - 1) * dilation;
  }
};

class PhaseConvolver {
public:
  /// `weights` are `[groups, inputs, outputs, window...]`, and `bias` is
  /// `[groups, 1, outputs]`.
  PhaseConvolver(OnnxBuilder &b, Tensor input, Tensor weights,
                 std::optional<Tensor> bias, ArrayRef<AxisPlan> axes)
      : b(b), input(std::move(input)), weights(std::move(weights)),
        bias(std::move(bias)), axes(axes) {}

  /// `[batch, q, phase, q, phase, ..., groups, outputs]`, with the `chosen`
  /// phases of the first axes and all those of the others.
  Tensor build(ArrayRef<Phases> chosen = {}) {
    if (chosen.size() == axes.size())
      return convolve(chosen);
    SmallVector<Tensor> parts;
    for (const Phases &next : axes[chosen.size()].phases) {
      SmallVector<Phases> longer(chosen);
      longer.push_back(next);
      parts.push_back(build(longer));
    }
    return b.concat(parts, 2 + 2 * static_cast<int64_t>(chosen.size()));
  }

private:
  /// `[taps..., inputs, groups * phases * outputs]`, with the taps reversed.
  Tensor getFilters(ArrayRef<Phases> chosen) {
    Type i64 = b.getTypes().getI64Type();
    Tensor filters = weights;
    Integers taps, phases;
    for (auto [some, plan] : llvm::zip_equal(chosen, axes)) {
      int64_t axis = 3 + 2 * static_cast<int64_t>(taps.size());
      Tensor back =
          b.binary<MulOp>(b.iota(some.taps, i64), b.integer(plan.tapStep, i64));
      Tensor last = b.binary<AddOp>(
          b.iota(some.count, i64),
          b.integer(some.firstTap + (some.taps - 1) * plan.tapStep, i64));
      filters = b.gather(filters,
                         b.binary<SubOp>(last, b.reshape(back, {some.taps, 1})),
                         axis);
      taps.push_back(axis);
      phases.push_back(axis + 1);
    }
    Integers order = taps;
    order.append({1, 0});
    order.append(phases);
    order.push_back(2);
    SmallVector<size_t> counts(axes.size() + 1, 1);
    counts.push_back(axes.size() + 2);
    return b.mergeAxes(b.transpose(filters, order), counts);
  }

  Tensor convolve(ArrayRef<Phases> chosen) {
    auto rank = static_cast<int64_t>(axes.size());
    Size groups = weights.getDim(0), outputs = weights.getDim(2);
    SymbolicShape positions = {input.getDim(0)}, channels = {groups};
    Integers dilations, pads(2 * rank), order = {0};
    for (int64_t axis : llvm::seq(rank)) {
      const AxisPlan &plan = axes[axis];
      positions.push_back(input.getDim(axis + 2) + plan.extra - plan.first);
      channels.push_back(chosen[axis].count);
      dilations.push_back(plan.dilation);
      pads[axis] = plan.getReach(chosen[axis]) - plan.first;
      pads[rank + axis] = plan.extra - chosen[axis].shift;
      order.append({1 + axis, 2 + rank + axis});
    }
    channels.push_back(outputs);
    order.append({1 + rank, 2 + 2 * rank});

    Size phases = product(ArrayRef(channels).slice(1, rank));
    Tensor result = b.like(input, 0);
    if (bias)
      result = b.mergeAxes(b.broadcast(*bias, {groups, phases, outputs}), 3);
    if (llvm::all_of(chosen,
                     [](const Phases &some) { return some.taps > 0; })) {
      Tensor sums =
          b.create<ConvOp>(input, getFilters(chosen), Integers(rank, 1),
                           dilations, pads, /*channelsFirst=*/true);
      result = bias ? b.binary<AddOp>(sums, result) : sums;
    }
    SymbolicShape merged = positions;
    merged.push_back(product(channels));
    positions.append(channels);
    return b.transpose(b.reshape(b.broadcast(result, merged), positions),
                       order);
  }

  OnnxBuilder &b;
  Tensor input, weights;
  std::optional<Tensor> bias;
  ArrayRef<AxisPlan> axes;
};
} // namespace

static SmallVector<Phases> groupPhases(int64_t window, int64_t stride,
                                       int64_t dilation, int64_t tapStep) {
  std::map<int64_t, Phases> reached;
  for (int64_t tap : llvm::seq(std::min(window, tapStep)))
    reached[tap * dilation % stride] = {
        1, llvm::divideCeilSigned(window - tap, tapStep), tap,
        tap * dilation / stride};
  SmallVector<Phases> groups;
  int64_t next = 0;
  for (const auto &[phase, own] : reached) {
    if (phase > next)
      groups.push_back({phase - next});
    if (!groups.empty() && dilation == 1 && groups.back().taps == own.taps)
      ++groups.back().count;
    else
      groups.push_back(own);
    next = phase + 1;
  }
  if (next < stride)
    groups.push_back({stride - next});
  return groups;
}

/// The result has `size * stride + growth` positions, from `start` on.
static AxisPlan planAxis(const Geometry &geometry, size_t axis,
                         const Size &size, int64_t start, int64_t growth) {
  int64_t stride = geometry.strides[axis], dilation = geometry.dilations[axis];
  int64_t common = std::gcd(stride, dilation);
  AxisPlan plan{
      groupPhases(geometry.window[axis], stride, dilation, stride / common),
      stride / common,
      dilation / common,
      start / stride,
      llvm::divideCeilSigned(start + growth, stride),
      {}};
  // A convolution's pads cannot crop.
  for (const Phases &some : plan.phases) {
    if (some.taps == 0)
      continue;
    plan.first = std::min(plan.first, plan.getReach(some));
    plan.extra = std::max(plan.extra, some.shift);
  }
  plan.wanted = {start - plan.first * stride, size * stride + growth};
  return plan;
}

static SmallVector<AxisPlan> planAxes(Node &node, OnnxBuilder &b,
                                      const Tensor &input, Geometry geometry) {
  size_t rank = geometry.getRank();
  auto read = [&](StringRef name) {
    Integers values = node.intsAttr(name).value_or(Integers(rank, 0));
    if (values.size() != rank || llvm::any_of(values, [](int64_t value) {
          return !llvm::isUInt<31>(value);
        }))
      b.fail("{0} must be {1} numbers from 0 to 2^31 - 1", name, rank);
    return values;
  };
  Integers padding = read("output_padding"), shape = read("output_shape");
  StringRef mode = node.stringAttr("auto_pad", "NOTSET");
  bool hasShape = node.hasAttr("output_shape");

  SmallVector<AxisPlan> axes;
  int64_t convolutions = 1;
  for (size_t axis : llvm::seq(rank)) {
    const Size &size = input.shape[axis + 2];
    int64_t stride = geometry.strides[axis];
    if (hasShape && !llvm::isUInt<31>(size.getConstant().value_or(-1)))
      b.fail("output_shape needs a fixed size along axis {0}; fix the inputs' "
             "shapes",
             axis + 2);
    if (std::min(geometry.window[axis], stride) > kMaxPhases)
      b.fail("the window and the stride are too long along axis {0}", axis + 2);
    if (b.hasFailed())
      return {};
    int64_t uncropped = geometry.getSpan(axis) + padding[axis] - stride;
    int64_t start = geometry.pads[axis];
    int64_t growth = uncropped - start - geometry.padAfter(axis);
    if (hasShape || mode.starts_with("SAME")) {
      growth = hasShape ? shape[axis] - size.getOffset() * stride
                        : std::min<int64_t>(uncropped, 0);
      int64_t cropped = std::max<int64_t>(uncropped - growth, 0);
      start = mode == "SAME_UPPER" ? cropped / 2 : cropped - cropped / 2;
    }
    axes.push_back(planAxis(geometry, axis, size, start, growth));
    b.require(atMost(1, axes.back().wanted.count),
              "the pads leave nothing of axis " + Twine(axis + 2));
    convolutions *= static_cast<int64_t>(axes.back().phases.size());
    if (convolutions > kMaxConvolutions)
      b.fail("the strides and dilations would take more than {0} convolutions",
             kMaxConvolutions);
  }
  return axes;
}

Results importConvTranspose(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), weights = node.input(1);
  std::optional<Tensor> bias = node.optionalInput(2);
  std::optional<Geometry> geometry =
      readFilterGeometry(node, b, input, weights);
  if (!geometry)
    return input;
  int64_t groups = node.intAttr("group", 1);
  int64_t channels = weights.shape[0].getOffset();
  if (groups < 1 || channels % groups != 0)
    return b.fail("the weights {0} do not divide into {1} groups",
                  b.getSizeTable().print(weights.shape), groups);
  b.unify(input.shape[1], channels,
          "the channels of the input and the weights");
  SymbolicShape grouped = weights.shape;
  grouped.front() = channels / groups;
  grouped.insert(grouped.begin(), groups);
  if (bias)
    bias = b.reshape(*bias, {groups, 1, weights.shape[1]});
  SmallVector<AxisPlan> axes = planAxes(node, b, input, *geometry);
  if (b.hasFailed())
    return input;

  Tensor phases =
      PhaseConvolver(b, input, b.reshape(weights, grouped), bias, axes).build();
  SmallVector<size_t> counts(axes.size() + 2, 2);
  counts.front() = 1;
  SmallVector<SliceRange> wanted = {{0, input.shape[0]}};
  for (const AxisPlan &axis : axes)
    wanted.push_back(axis.wanted);
  wanted.push_back({0, weights.shape[1] * groups});
  return toChannelsFirst(b, b.slice(b.mergeAxes(phases, counts), wanted));
}

} // namespace mlir::fuse::onnx_import
