// Convolution and pooling. ONNX has channels first, so each result is
// transposed back; fgraph-arrange-convolutions cancels that.

#include "Windows.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;
using Integers = SmallVector<int64_t>;

/// Pads so that there is one position for each started stride.
static void padToSame(OnnxBuilder &b, Geometry &geometry, const Tensor &input,
                      bool isUpper) {
  for (auto [axis, stride] : llvm::enumerate(geometry.strides)) {
    std::optional<int64_t> size = input.shape[axis + 2].getConstant();
    if (!size && stride != 1)
      b.fail("auto_pad with a stride needs a fixed size along axis {0}",
             axis + 2);
    int64_t total = std::max<int64_t>(
        geometry.getSpan(axis) - 1 - (size.value_or(1) - 1) % stride, 0);
    geometry.pads[axis] = isUpper ? total / 2 : total - total / 2;
    geometry.padAfter(axis) = total - geometry.pads[axis];
  }
}

/// As the attributes state it, with no regard to `auto_pad`.
static std::optional<Geometry>
readStatedGeometry(Node &node, OnnxBuilder &b, const Tensor &input,
                   const Integers &defaultWindow) {
  if (input.getRank() < 3) {
    b.fail("the input {0} has no spatial axis",
           b.getSizeTable().print(input.shape));
    return std::nullopt;
  }
  size_t rank = input.getRank() - 2;
  auto read = [&](StringRef name, const Integers &fallback, size_t count,
                  int64_t least) {
    Integers values = node.intsAttr(name).value_or(fallback);
    if (values.size() != count || llvm::any_of(values, [&](int64_t value) {
          return value < least || !llvm::isInt<32>(value);
        }))
      b.fail("{0} must be {1} numbers from {2} to 2^31 - 1", name, count,
             least);
    return values;
  };
  Geometry geometry{read("kernel_shape", defaultWindow, rank, 1),
                    read("strides", Integers(rank, 1), rank, 1),
                    read("dilations", Integers(rank, 1), rank, 1),
                    read("pads", Integers(2 * rank, 0), 2 * rank, 0)};
  StringRef mode = node.stringAttr("auto_pad", "NOTSET");
  if (b.hasFailed())
    return std::nullopt;
  if (mode != "NOTSET" && llvm::sum_of(geometry.pads) != 0)
    b.fail("auto_pad {0} excludes pads", mode);
  else if (!llvm::is_contained({"NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID"},
                               mode))
    b.fail("auto_pad cannot be '{0}'", mode);
  return b.hasFailed() ? std::nullopt : std::optional(geometry);
}

static std::optional<Geometry> applyAutoPad(Node &node, OnnxBuilder &b,
                                            const Tensor &input,
                                            std::optional<Geometry> geometry) {
  StringRef mode = node.stringAttr("auto_pad", "NOTSET");
  if (geometry && mode.starts_with("SAME"))
    padToSame(b, *geometry, input, mode == "SAME_UPPER");
  return b.hasFailed() ? std::nullopt : geometry;
}

static std::optional<Geometry> readPoolGeometry(Node &node, OnnxBuilder &b,
                                                const Tensor &input) {
  return applyAutoPad(node, b, input, readStatedGeometry(node, b, input, {}));
}

std::optional<Geometry> readFilterGeometry(Node &node, OnnxBuilder &b,
                                           const Tensor &input,
                                           const Tensor &weights) {
  if (weights.getRank() != input.getRank() ||
      !llvm::all_of(weights.shape, std::mem_fn(&Size::getConstant))) {
    b.fail("the weights {0} need a fixed shape of the rank of {1}",
           b.getSizeTable().print(weights.shape),
           b.getSizeTable().print(input.shape));
    return std::nullopt;
  }
  Integers window;
  for (int64_t axis = 2; axis < weights.getRank(); ++axis)
    window.push_back(weights.shape[axis].getOffset());
  std::optional<Geometry> geometry = readStatedGeometry(node, b, input, window);
  if (!geometry || geometry->window == window)
    return geometry;
  b.fail("kernel_shape disagrees with the weights {0}",
         b.getSizeTable().print(weights.shape));
  return std::nullopt;
}

Tensor toChannelsFirst(OnnxBuilder &b, const Tensor &result) {
  if (b.hasFailed())
    return result;
  auto order = llvm::to_vector(llvm::seq(result.getRank()));
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return b.transpose(result, order);
}

/// The ops need an element along each spatial axis. If an empty one has enough
/// padding for a window, the padding becomes the input.
static Tensor fillEmptyAxes(OnnxBuilder &b, Tensor input, Geometry &geometry) {
  for (size_t axis : llvm::seq(geometry.getRank())) {
    int64_t padding = geometry.pads[axis] + geometry.padAfter(axis);
    if (padding < geometry.getSpan(axis) ||
        b.getChecks().assume(atMost(1, input.shape[axis + 2])))
      continue;
    SymbolicShape shape = input.shape;
    shape[axis + 2] = padding;
    geometry.pads[axis] = geometry.padAfter(axis) = 0;
    input = b.broadcast(b.scalar(0, input.getElementType()), shape);
  }
  return input;
}

Tensor convolve(Node &node, OnnxBuilder &b, const Tensor &input,
                const Tensor &weights, const std::optional<Tensor> &bias) {
  std::optional<Geometry> geometry =
      applyAutoPad(node, b, input, readFilterGeometry(node, b, input, weights));
  if (!geometry)
    return input;
  auto order = llvm::to_vector(llvm::seq<int64_t>(2, weights.getRank()));
  order.append({1, 0});
  int64_t groups = node.intAttr("group", 1);
  Comparison hasChannels = equal(input.getDim(1), weights.getDim(1) * groups);
  if (b.getSizeTable().isCertain(!hasChannels))
    return b.failOnSizes(
        "the input {0} does not have the channels for {1} groups of "
        "the weights {2}",
        b.getSizeTable().print(input.shape), groups,
        b.getSizeTable().print(weights.shape));
  b.require(hasChannels);

  Tensor image = fillEmptyAxes(b, input, *geometry);
  Tensor result = b.create<ConvOp>(image, b.transpose(weights, order),
                                   geometry->strides, geometry->dilations,
                                   geometry->pads, /*channelsFirst=*/true);
  if (bias) {
    if (bias->getRank() != 1)
      return b.fail("the bias {0} is no vector",
                    b.getSizeTable().print(bias->shape));
    b.unify(bias->getDim(0), weights.getDim(0),
            "the numbers of biases and filters");
    result = b.binary<AddOp>(result, *bias);
  }
  return toChannelsFirst(b, result);
}

static Results importConv(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), weights = node.input(1);
  return convolve(node, b, input, weights, node.optionalInput(2));
}

/// `ceil_mode` as more padding: enough for a last partial window, but not for
/// one that starts beyond the input.
static Geometry applyCeilMode(Node &node, Geometry geometry) {
  if (!node.flag("ceil_mode") ||
      node.stringAttr("auto_pad", "NOTSET").starts_with("SAME"))
    return geometry;
  for (auto [axis, stride] : llvm::enumerate(geometry.strides))
    geometry.padAfter(axis) = std::min(geometry.padAfter(axis) + stride - 1,
                                       geometry.getSpan(axis) - 1);
  return geometry;
}

template <typename PoolOp>
static Tensor pool(OnnxBuilder &b, const Tensor &input, Geometry geometry) {
  if (b.hasFailed())
    return input;
  for (size_t axis : llvm::seq(geometry.getRank()))
    if (std::max(geometry.pads[axis], geometry.padAfter(axis)) >=
        geometry.getSpan(axis))
      return b.fail("a pad must be smaller than the window");
  return b.create<PoolOp>(input, geometry.window, geometry.strides,
                          geometry.dilations, geometry.pads,
                          /*channelsFirst=*/true);
}

/// Where along a spatial axis each tap lies, as [windows, taps]. A tap in the
/// padding repeats the window's first tap in the input.
static Tensor locateTaps(OnnxBuilder &b, const Geometry &geometry, size_t axis,
                         const Size &size, const Size &windows) {
  auto count = [&](const Size &length, int64_t step) {
    return b.binary<MulOp>(b.iota(length, b.getTypes().getI64Type()),
                           b.fromSize(step));
  };
  Tensor starts = b.binary<SubOp>(count(windows, geometry.strides[axis]),
                                  b.fromSize(geometry.pads[axis]));
  Tensor taps =
      b.binary<AddOp>(b.reshape(starts, {windows, 1}),
                      count(geometry.window[axis], geometry.dilations[axis]));
  Tensor last = b.fromSize(size - 1);
  Tensor isInside = b.binary<AndOp>(b.compare(Predicate::ge, taps, 0),
                                    b.compare(Predicate::le, taps, last));
  return b.select(isInside, taps,
                  b.reduce<ReduceMinOp>(b.select(isInside, taps, last), 1,
                                        /*keepDims=*/true));
}

/// The position of each window's first maximum in the flattened input.
static Tensor locateMaxima(OnnxBuilder &b, const Tensor &input,
                           const Geometry &geometry, ArrayRef<Size> shape,
                           bool isColumnMajor) {
  ArrayRef<Size> image = ArrayRef(input.shape).drop_front(2);
  ArrayRef<Size> windows = shape.drop_front(2);
  size_t rank = geometry.getRank();
  SymbolicShape all = {shape[0] * shape[1], product(windows),
                       product(llvm::to_vector_of<Size>(geometry.window))};
  auto flattenTaps = [&](bool byColumns) {
    Tensor flat = b.fromSize(0);
    for (size_t axis : llvm::seq(rank)) {
      SymbolicShape spread(2 * rank, 1);
      spread[axis] = windows[axis];
      spread[rank + axis] = geometry.window[axis];
      Tensor taps = b.reshape(
          locateTaps(b, geometry, axis, image[axis], windows[axis]), spread);
      Size stride = product(byColumns ? image.take_front(axis)
                                      : image.drop_front(axis + 1));
      flat = b.binary<AddOp>(flat, b.binary<MulOp>(taps, b.fromSize(stride)));
    }
    return b.reshape(flat, ArrayRef(all).drop_front());
  };
  Tensor values = b.gather(b.reshape(input, {all[0], product(image)}),
                           flattenTaps(false), 1);
  Tensor best = b.create<ArgMaxOp>(values, 2,
                                   /*keepDims=*/true, /*last=*/false);
  Tensor within = b.create<GatherElementsOp>(
      b.broadcast(flattenTaps(isColumnMajor), all), best, 2);
  Tensor images = b.binary<MulOp>(b.iota(all[0], best.getElementType()),
                                  b.fromSize(product(image)));
  return b.reshape(b.binary<AddOp>(within, b.reshape(images, {all[0], 1, 1})),
                   shape);
}

static Results importMaxPool(Node &node, OnnxBuilder &b) {
  bool isColumnMajor = node.flag("storage_order");
  Tensor input = node.input(0);
  std::optional<Geometry> geometry = readPoolGeometry(node, b, input);
  if (!geometry)
    return input;
  geometry = applyCeilMode(node, *geometry);
  Tensor maxima = toChannelsFirst(b, pool<MaxPoolOp>(b, input, *geometry));
  if (!node.hasOutput(1) || b.hasFailed())
    return maxima;
  return {maxima,
          locateMaxima(b, input, *geometry, maxima.shape, isColumnMajor)};
}

static Results importAveragePool(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  std::optional<Geometry> stated = readPoolGeometry(node, b, input);
  if (!stated)
    return input;
  Geometry geometry = applyCeilMode(node, *stated);
  Tensor means = pool<MeanPoolOp>(b, input, geometry);
  if (b.hasFailed())
    return means;

  // The same pooling of ones gives the share of each window that counts.
  SymbolicShape counted = input.shape;
  counted[0] = counted[1] = 1;
  if (node.flag("count_include_pad")) {
    for (size_t axis : llvm::seq(geometry.getRank())) {
      int64_t after = std::min(stated->padAfter(axis), geometry.padAfter(axis));
      counted[axis + 2] =
          counted[axis + 2] + std::exchange(geometry.pads[axis], 0) + after;
      geometry.padAfter(axis) -= after;
    }
  }
  if (llvm::sum_of(geometry.pads) != 0) {
    Tensor ones = b.broadcast(b.scalar(1, input.getElementType()), counted);
    means = b.binary<DivOp>(means, pool<MeanPoolOp>(b, ones, geometry));
  }
  return toChannelsFirst(b, means);
}

Tensor takeLpNorms(Node &node, OnnxBuilder &b, const Tensor &x,
                   function_ref<Tensor(const Tensor &)> sum) {
  auto p = static_cast<double>(node.intAttr("p", 2));
  if (p < 1)
    return b.fail("p must be positive");
  if (p == 2)
    return b.create<SqrtOp>(sum(b.create<SquareOp>(x)));
  Tensor magnitudes = b.create<AbsOp>(x);
  if (p == 1)
    return sum(magnitudes);
  return b.binary<PowOp>(sum(b.binary<PowOp>(magnitudes, p)), 1 / p);
}

static Results importLpPool(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  std::optional<Geometry> geometry = readPoolGeometry(node, b, input);
  if (!geometry)
    return input;
  double taps = 1;
  for (int64_t size : geometry->window)
    taps *= static_cast<double>(size);
  Tensor norms = takeLpNorms(node, b, b.widen(input), [&](const Tensor &terms) {
    return b.binary<MulOp>(
        pool<MeanPoolOp>(b, terms, applyCeilMode(node, *geometry)), taps);
  });
  return toChannelsFirst(b, b.cast(norms, input.getElementType()));
}

/// Pools an image whose rows are the input's channels.
static Results importLRN(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), x = b.widen(input);
  int64_t size = node.intAttr("size");
  if (input.getRank() < 2 || size < 1)
    return b.fail("the input must have channels, and the size be positive");
  Tensor squares =
      b.mergeAxes(b.create<SquareOp>(x), {1, 0, 1, input.shape.size() - 2});
  Tensor means = pool<MeanPoolOp>(
      b, squares,
      {{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0, size / 2, 0}});
  Tensor energy = b.binary<MulOp>(b.reshape(means, input.shape),
                                  node.floatAttr("alpha", 1e-4F));
  Tensor divisor =
      b.binary<PowOp>(b.binary<AddOp>(energy, node.floatAttr("bias", 1)),
                      node.floatAttr("beta", 0.75F));
  return b.cast(b.binary<DivOp>(x, divisor), input.getElementType());
}

ArrayRef<Operator> getWindowOperators() {
  static constexpr Operator operators[] = {
      {"AveragePool", 1, importAveragePool},
      {"Conv", 1, importConv},
      {"ConvTranspose", 1, importConvTranspose},
      {"LRN", 1, importLRN},
      {"LpPool", 2, importLpPool},
      {"MaxPool", 1, importMaxPool},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
