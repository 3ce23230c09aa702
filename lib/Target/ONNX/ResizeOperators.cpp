// Resizing, as one axis after the other.

#include "Interpolation.h"
#include "Node.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

namespace {
struct ResizedAxis {
  int64_t axis;
  Size from, to;
  /// Scalars. The last two are the region of `tf_crop_and_resize`.
  Tensor scale, start = {}, end = {};
};

class Resizer {
public:
  Resizer(Node &node, OnnxBuilder &b, bool isLegacy);
  Tensor run();

private:
  StringRef choose(StringRef name, ArrayRef<StringRef> choices);
  std::optional<Tensor> getList(size_t index);
  Tensor getElement(const Tensor &list, size_t index) {
    return b.reshape(b.slice(list, 0, {static_cast<int64_t>(index), 1}), {});
  }
  Tensor fromSize(const Size &size) { return b.cast(b.fromSize(size), real); }

  SmallVector<ResizedAxis, 2> readAxes();
  void applyScales(MutableArrayRef<ResizedAxis> axes, const Tensor &scales);
  void applySizes(MutableArrayRef<ResizedAxis> axes, ArrayRef<Size> sizes);
  Tensor locate(const ResizedAxis &along);
  Tensor stayIfUnscaled(const Tensor &indices, const ResizedAxis &along);
  Tensor repeat(const Tensor &x, const ResizedAxis &along);
  Tensor takeNearest(const Tensor &x, const ResizedAxis &along);
  Tensor interpolate(const Tensor &x, const ResizedAxis &along);
  Tensor extrapolate(const Tensor &x, const ResizedAxis &along);

  Node &node;
  OnnxBuilder &b;
  /// Upsample, and Resize in opset 10, have only a mode and scales.
  bool isLegacy;
  Tensor input;
  StringRef mode, transform = "asymmetric", rounding;
  /// Of coordinates. Those of `nearest` are f32, to break ties as ONNX Runtime
  /// does.
  Type real;
};
} // namespace

/// The first choice is the default.
StringRef Resizer::choose(StringRef name, ArrayRef<StringRef> choices) {
  StringRef chosen = node.stringAttr(name, choices.front());
  if (!llvm::is_contained(choices, chosen))
    b.fail("{0} cannot be '{1}'", name, chosen);
  return chosen;
}

Resizer::Resizer(Node &node, OnnxBuilder &b, bool isLegacy)
    : node(node), b(b), isLegacy(isLegacy), input(node.input(0)),
      mode(choose("mode", {"nearest", "linear", "cubic"})),
      real(mode == "nearest" ? b.getTypes().getF32Type()
                             : b.getTypes().getF64Type()) {
  if (isLegacy)
    return;
  transform = choose("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric",
                      "pytorch_half_pixel", "align_corners", "asymmetric",
                      "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  rounding = choose("nearest_mode", {"round_prefer_floor", "round_prefer_ceil",
                                     "floor", "ceil"});
  // Each of these is read where it has an effect.
  node.ignoreAttrs({"antialias", "cubic_coeff_a", "exclude_outside",
                    "extrapolation_value", "keep_aspect_ratio_policy"});
}

/// An empty list stands for none.
std::optional<Tensor> Resizer::getList(size_t index) {
  std::optional<Tensor> list = node.optionalInput(index);
  if (!list || product(list->shape) == 0)
    return std::nullopt;
  return list;
}

void Resizer::applyScales(MutableArrayRef<ResizedAxis> axes,
                          const Tensor &scales) {
  for (auto [index, along] : llvm::enumerate(axes)) {
    Tensor scale = getElement(scales, index);
    std::optional<double> known = scale.getFloatSplat();
    if (known && !(*known > 0 && std::isfinite(*known)))
      b.fail("a scale must be positive, not {0}", *known);
    along.scale = b.cast(scale, real);
    if (known == 1)
      continue;
    Tensor size = b.cast(b.fromSize(along.from), scale.getElementType());
    along.to = node.toSize(b.binary<MulOp>(size, scale), "a scaled size");
  }
}

void Resizer::applySizes(MutableArrayRef<ResizedAxis> axes,
                         ArrayRef<Size> sizes) {
  for (auto [along, size] : llvm::zip(axes, sizes)) {
    b.requireNonNegative(size, "a size");
    along.to = b.getSizeTable().simplify(size);
    Size factor =
        along.to == along.from
            ? 1
            : along.to.divideExactly(along.from).value_or(Size::invalid());
    along.scale = fromSize(factor.getConstant() ? factor : along.to);
    if (!factor.getConstant())
      along.scale = b.binary<DivOp>(along.scale, fromSize(along.from));
  }
  StringRef policy = choose("keep_aspect_ratio_policy",
                            {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || b.hasFailed())
    return;
  Tensor scale = axes.front().scale;
  for (const ResizedAxis &along : axes.drop_front())
    scale = policy == "not_larger" ? b.binary<MinOp>(scale, along.scale)
                                   : b.binary<MaxOp>(scale, along.scale);
  for (ResizedAxis &along : axes) {
    along.scale = scale;
    Tensor size = b.binary<MulOp>(fromSize(along.from), scale);
    along.to = node.toSize(b.binary<AddOp>(size, 0.5), "a scaled size");
  }
}

/// Those that change.
SmallVector<ResizedAxis, 2> Resizer::readAxes() {
  auto listed = llvm::to_vector(llvm::seq(input.getRank()));
  if (!isLegacy)
    listed =
        node.toAxes(node.intsAttr("axes").value_or(listed), input.getRank());
  auto axes = llvm::map_to_vector<2>(listed, [&](int64_t axis) {
    return ResizedAxis{axis, input.shape[axis], input.shape[axis], {}};
  });
  auto count = static_cast<int64_t>(axes.size());
  auto withLength = [&](const Tensor &list, int64_t length, StringRef name) {
    b.unify(product(list.shape), length,
            "the length of " + name + " and what the axes call for");
    return b.reshape(list, Size(length));
  };
  std::optional<Tensor> scales = getList(isLegacy ? 1 : 2);
  std::optional<Tensor> sizes = isLegacy ? std::nullopt : getList(3);
  if (scales.has_value() == sizes.has_value())
    b.fail("there must be either scales or sizes");
  else if (scales)
    applyScales(axes, withLength(*scales, count, "scales"));
  else if (withLength(*sizes, count, "sizes").value)
    applySizes(axes, node.sizes(3));
  if (b.hasFailed())
    return {};

  bool crops = transform == "tf_crop_and_resize";
  if (crops) {
    Tensor region = b.cast(withLength(node.input(1), 2 * count, "roi"), real);
    for (auto [index, along] : llvm::enumerate(axes)) {
      along.start = getElement(region, index);
      along.end = getElement(region, axes.size() + index);
    }
  }
  SmallVector<ResizedAxis, 2> changing;
  for (const ResizedAxis &along : axes)
    if (along.to != along.from || along.scale.getFloatSplat() != 1 ||
        (crops &&
         (along.start.getFloatSplat() != 0 || along.end.getFloatSplat() != 1)))
      changing.push_back(along);
  return changing;
}

/// Where each position of the result lies in the input.
Tensor Resizer::locate(const ResizedAxis &along) {
  Tensor x = b.iota(along.to, real);
  if (transform == "asymmetric")
    return b.binary<DivOp>(x, along.scale);
  auto unlessSingle = [&](const Tensor &usual, const Tensor &single) {
    return b.select(b.compare(Predicate::eq, fromSize(along.to), 1), single,
                    usual);
  };
  if (transform == "align_corners" || transform == "tf_crop_and_resize") {
    Tensor last = fromSize(along.from - 1), steps = fromSize(along.to - 1);
    if (transform == "align_corners")
      return unlessSingle(b.binary<DivOp>(b.binary<MulOp>(x, last), steps),
                          b.like(x, 0));
    Tensor width = b.binary<SubOp>(along.end, along.start);
    Tensor spread = b.binary<MulOp>(b.binary<MulOp>(x, width), last);
    Tensor middle = b.binary<MulOp>(b.binary<MulOp>(width, last), 0.5);
    Tensor within = unlessSingle(b.binary<DivOp>(spread, steps), middle);
    return b.binary<AddOp>(within, b.binary<MulOp>(along.start, last));
  }
  x = b.binary<DivOp>(b.binary<AddOp>(x, 0.5), along.scale);
  if (transform == "tf_half_pixel_for_nn")
    return x;
  if (transform == "half_pixel_symmetric") {
    Tensor covered = b.binary<DivOp>(fromSize(along.to), along.scale);
    Tensor left = b.binary<SubOp>(fromSize(along.from), covered);
    x = b.binary<AddOp>(x, b.binary<MulOp>(left, 0.5));
  }
  x = b.binary<SubOp>(x, 0.5);
  return transform == "pytorch_half_pixel" ? unlessSingle(x, b.like(x, 0)) : x;
}

/// An axis whose scale turns out to be 1, as a dynamic batch's does, must not
/// mix its elements any more than one that is known to stay.
Tensor Resizer::stayIfUnscaled(const Tensor &indices,
                               const ResizedAxis &along) {
  if (along.scale.getFloatSplat() || transform == "tf_crop_and_resize")
    return indices;
  return b.select(b.compare(Predicate::eq, along.scale, 1),
                  b.iota(along.to, indices.getElementType()), indices);
}

/// A broadcast, if each element is the nearest to equally many. Else null.
Tensor Resizer::repeat(const Tensor &x, const ResizedAxis &along) {
  std::optional<Size> times = along.to.divideExactly(along.from);
  bool isCentred =
      transform.starts_with("half_pixel") || transform == "pytorch_half_pixel";
  bool isEven = isLegacy ||
                (transform == "asymmetric" && rounding == "floor") ||
                (isCentred && rounding.starts_with("round"));
  if (!isEven || !times || !times->getConstant() ||
      along.scale.getFloatSplat() != static_cast<double>(times->getOffset()))
    return {};
  ArrayRef<Size> shape = x.shape;
  Size outer = product(shape.take_front(along.axis + 1));
  Size inner = product(shape.drop_front(along.axis + 1));
  SymbolicShape resized = x.shape;
  resized[along.axis] = along.to;
  return b.reshape(
      b.broadcast(b.reshape(x, {outer, 1, inner}), {outer, *times, inner}),
      resized);
}

Tensor Resizer::takeNearest(const Tensor &x, const ResizedAxis &along) {
  if (Tensor repeated = repeat(x, along); repeated.value)
    return repeated;
  Tensor points = locate(along);
  if (rounding.starts_with("round"))
    points = b.binary<AddOp>(points, rounding.ends_with("ceil") ? 0.5 : -0.5);
  Tensor down = b.create<FloorOp>(points), up = b.create<CeilOp>(points);
  Tensor nearest =
      isLegacy ? b.select(b.compare(Predicate::lt, along.scale, 1), up, down)
      : rounding == "ceil" || rounding == "round_prefer_floor" ? up
                                                               : down;
  Tensor indices =
      stayIfUnscaled(b.cast(nearest, b.getTypes().getI64Type()), along);
  return b.gather(x, clampIndices(b, indices, along.from), along.axis);
}

Tensor Resizer::interpolate(const Tensor &x, const ResizedAxis &along) {
  Filter filter;
  if (mode == "cubic")
    filter.cubic = node.floatAttr("cubic_coeff_a", -0.75F);
  Size radius = filter.getRadius();
  std::optional<Tensor> scale;
  if (node.flag("antialias")) {
    // A lower scale leaves no position, and must not make the radius overflow.
    Tensor least = b.create<ReciprocalOp>(fromSize(2 * along.from + 1));
    scale = b.binary<MinOp>(b.binary<MaxOp>(along.scale, least), 1);
    radius = b.getSizeTable().max(
        node.toSize(b.create<CeilOp>(b.binary<DivOp>(fromSize(radius), *scale)),
                    "the width of the filter"),
        1);
  }
  auto [indices, weights] = filter.place(b, locate(along), radius, scale);
  Tensor inside = clampIndices(b, indices, along.from);
  bool excludes = node.flag("exclude_outside");
  if (excludes)
    weights = b.select(b.compare(Predicate::eq, indices, inside), weights,
                       b.like(weights, 0));
  if (excludes || scale) {
    Tensor total = b.reduce<SumOp>(weights, int64_t{0}, /*keepDims=*/true);
    weights =
        b.binary<DivOp>(weights, b.select(b.compare(Predicate::eq, total, 0),
                                          b.like(total, 1), total));
  }
  return sumTaps(b, x, along.axis, {stayIfUnscaled(inside, along), weights});
}

Tensor Resizer::extrapolate(const Tensor &x, const ResizedAxis &along) {
  SymbolicShape line(input.getRank() - along.axis, 1);
  line.front() = along.to;
  Tensor points = b.reshape(locate(along), line);
  Tensor isAfter = b.compare(Predicate::gt, points, fromSize(along.from - 1));
  Tensor isOutside =
      b.binary<OrOp>(b.compare(Predicate::lt, points, 0), isAfter);
  Tensor value = b.scalar(node.floatAttr("extrapolation_value", 0),
                          b.getTypes().getF32Type());
  return b.select(isOutside, b.cast(value, x.getElementType()), x);
}

Tensor Resizer::run() {
  SmallVector<ResizedAxis, 2> axes = readAxes();
  if (axes.empty())
    return input;
  // Only along the last axis are elements looked up one by one. So its turn is
  // when there are fewest: after the axes that shrink, and before the others.
  llvm::sort(axes, [&](const ResizedAxis &lhs, const ResizedAxis &rhs) {
    auto getTurn = [&](const ResizedAxis &along) {
      return along.axis + 1 == input.getRank()             ? 1
             : along.scale.getFloatSplat().value_or(1) < 1 ? 0
                                                           : 2;
    };
    return std::pair(getTurn(lhs), lhs.axis) <
           std::pair(getTurn(rhs), rhs.axis);
  });
  bool copies = mode == "nearest";
  Tensor x = copies ? input : toReal(b, input);
  for (const ResizedAxis &along : axes)
    if (!b.hasFailed())
      x = copies ? takeNearest(x, along) : interpolate(x, along);
  if (transform == "tf_crop_and_resize")
    for (const ResizedAxis &along : axes)
      x = extrapolate(x, along);
  if (!copies && !input.isFloat())
    x = b.create<RoundOp>(x);
  return b.cast(x, input.getElementType());
}

static Results importResize(Node &node, OnnxBuilder &b) {
  return Resizer(node, b, /*isLegacy=*/node.getOpset() < 11).run();
}

static Results importUpsample(Node &node, OnnxBuilder &b) {
  return Resizer(node, b, /*isLegacy=*/true).run();
}

ArrayRef<Operator> getResizeOperators() {
  static constexpr Operator operators[] = {
      {"Resize", 10, importResize},
      {"Upsample", 9, importUpsample},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
