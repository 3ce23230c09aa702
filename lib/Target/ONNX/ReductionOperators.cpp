// Operators that combine elements along axes: reductions, selections and
// normalizations.

#include "Windows.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static SmallVector<int64_t> getAxesFrom(int64_t first, const Tensor &tensor) {
  return llvm::to_vector_of<int64_t>(
      llvm::seq(std::min(first, tensor.getRank()), tensor.getRank()));
}

/// The axes to reduce, which are an input from the opset `inputSince` on.
static SmallVector<int64_t> readAxes(Node &node, int64_t rank,
                                     int64_t inputSince = 18) {
  SmallVector<int64_t> axes = node.toAxes(
      node.attrOrInput("axes", inputSince, 1).value_or(SmallVector<int64_t>()),
      rank);
  llvm::sort(axes);
  bool emptyIsNone =
      node.getOpset() >= inputSince && node.flag("noop_with_empty_axes");
  return axes.empty() && !emptyIsNone ? llvm::to_vector(llvm::seq(rank)) : axes;
}

template <typename OpTy, int64_t InputSince = 18>
static Tensor reduceOverAxes(Node &node, OnnxBuilder &b, const Tensor &input) {
  SmallVector<int64_t> axes = readAxes(node, input.getRank(), InputSince);
  bool keepDims = node.flag("keepdims", true);
  return axes.empty() ? input : b.reduce<OpTy>(input, axes, keepDims);
}

template <typename OpTy, int64_t InputSince = 18>
static Results reduction(Node &node, OnnxBuilder &b) {
  return reduceOverAxes<OpTy, InputSince>(node, b, node.input(0));
}

/// The sum of a function of each element.
template <typename OpTy>
static Results sumOf(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  return b.cast(reduceOverAxes<SumOp>(node, b, b.create<OpTy>(b.widen(input))),
                input.getElementType());
}

/// Computes a formula in at least f32, or in f64 for integers.
template <Tensor (*Formula)(Node &, OnnxBuilder &, const Tensor &)>
static Results onReals(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Tensor real = input.isFloat() ? b.widen(input)
                                : b.cast(input, b.getTypes().getF64Type());
  return b.cast(Formula(node, b, real), input.getElementType());
}

static Tensor euclideanNorm(Node &node, OnnxBuilder &b, const Tensor &x) {
  return b.create<SqrtOp>(
      reduceOverAxes<SumOp>(node, b, b.create<SquareOp>(x)));
}

static Tensor logSum(Node &node, OnnxBuilder &b, const Tensor &x) {
  return b.create<LogOp>(reduceOverAxes<SumOp>(node, b, x));
}

static Tensor logSumExp(Node &node, OnnxBuilder &b, const Tensor &x) {
  Tensor top = b.reduce<ReduceMaxOp>(x, readAxes(node, x.getRank()), true);
  // An infinite shift would make NaN of a result that is infinite.
  Tensor shift = b.select(b.create<IsInfOp>(top), b.like(x, 0), top);
  Tensor log = logSum(node, b, b.create<ExpOp>(b.binary<SubOp>(x, shift)));
  return b.binary<AddOp>(log, b.reshape(shift, log.shape));
}

template <typename OpTy>
static Results globalPool(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  return b.reduce<OpTy>(input, getAxesFrom(2, input), /*keepDims=*/true);
}

static Tensor globalLpPool(Node &node, OnnxBuilder &b, const Tensor &x) {
  return takeLpNorms(node, b, x, [&](const Tensor &terms) {
    return b.reduce<SumOp>(terms, getAxesFrom(2, terms), /*keepDims=*/true);
  });
}

template <typename OpTy>
static Results position(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  int64_t axis = node.axisOf(input, 0);
  bool keepDims = node.flag("keepdims", true);
  return b.create<OpTy>(input, axis, keepDims, node.flag("select_last_index"));
}

static Results importTopK(Node &node, OnnxBuilder &b) {
  // Sorted is one of the orders that an unsorted result may have.
  node.ignoreAttrs({"sorted"});
  Tensor input = node.input(0);
  int64_t axis = node.axisOf(input, -1);
  int64_t count = node.getOpset() < 10 ? node.intAttr("k") : node.integer(1);
  b.requireNonNegative(count, "k");
  if (b.hasFailed())
    return {};
  auto results = b.createResults<TopKOp, 2>(input, axis, count,
                                            !node.flag("largest", true));
  return {results[0], results[1]};
}

static Results importCumSum(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  return b.create<CumsumOp>(input,
                            node.toAxis(node.integer(1), input.getRank()),
                            node.flag("exclusive"), node.flag("reverse"));
}

/// Before opset 13, these operators treat `axis` and all later axes as one.
template <Tensor (*Formula)(OnnxBuilder &, const Tensor &, int64_t)>
static Results alongAxis(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  if (node.getOpset() >= 13)
    return Formula(b, input, node.axisOf(input, -1));
  int64_t axis = node.axisOf(input, 1);
  SymbolicShape shape(ArrayRef(input.shape).take_front(axis));
  shape.push_back(product(ArrayRef(input.shape).drop_front(axis)));
  return b.reshape(Formula(b, b.reshape(input, shape), axis), input.shape);
}

static Tensor softmax(OnnxBuilder &b, const Tensor &input, int64_t axis) {
  return b.create<SoftmaxOp>(input, axis);
}

static Tensor logSoftmax(OnnxBuilder &b, const Tensor &input, int64_t axis) {
  Tensor x = b.widen(input);
  Tensor shifted = b.binary<SubOp>(x, b.reduce<ReduceMaxOp>(x, axis, true));
  Tensor total = b.reduce<SumOp>(b.create<ExpOp>(shifted), axis, true);
  return b.cast(b.binary<SubOp>(shifted, b.create<LogOp>(total)),
                input.getElementType());
}

static Tensor hardmax(OnnxBuilder &b, const Tensor &input, int64_t axis) {
  SymbolicShape line(std::max<int64_t>(input.getRank() - axis, 1), 1);
  line.front() = input.getDim(axis);
  if (!b.getChecks().assume(atMost(1, line.front())))
    return input;
  Tensor best = b.create<ArgMaxOp>(input, axis, /*keepDims=*/true,
                                   /*last=*/false);
  Tensor places = b.reshape(b.iota(line.front(), best.getElementType()), line);
  return b.cast(b.compare(Predicate::eq, places, best), input.getElementType());
}

/// Minus the weighted entry of `scores` for each class that input 1 names.
static Tensor takeLoss(Node &node, OnnxBuilder &b, const Tensor &scores) {
  Tensor labels = b.cast(node.input(1), b.getTypes().getI64Type());
  std::optional<Tensor> weights = node.optionalInput(2);
  StringRef reduction = node.stringAttr("reduction", "mean");
  if (!llvm::is_contained({"mean", "none", "sum"}, reduction))
    return b.fail("the reduction '{0}' is unknown", reduction);
  if (scores.getRank() < 2 || labels.getRank() != scores.getRank() - 1)
    return b.fail("the labels {0} do not fit the scores {1}",
                  b.getSizeTable().print(labels.shape),
                  b.getSizeTable().print(scores.shape));
  SymbolicShape column = scores.shape;
  column[1] = 1;
  for (auto [axis, size] : llvm::enumerate(labels.shape))
    b.unify(size, column[axis + (axis > 0)], "the sizes of labels and scores");

  std::optional<Tensor> isIgnored;
  if (node.hasAttr("ignore_index"))
    isIgnored = b.compare(
        Predicate::eq, labels,
        b.integer(node.intAttr("ignore_index"), labels.getElementType()));
  auto zeroIfIgnored = [&](const Tensor &x) {
    return isIgnored ? b.select(*isIgnored, b.like(x, 0), x) : x;
  };
  Tensor classes = zeroIfIgnored(labels);
  Tensor shares = b.broadcast(b.like(scores, 1), labels.shape);
  if (weights)
    shares =
        b.gather(b.reshape(b.widen(*weights), scores.shape[1]), classes, 0);
  Tensor picked = b.reshape(
      b.create<GatherElementsOp>(scores, b.reshape(classes, column), 1),
      labels.shape);
  Tensor loss = zeroIfIgnored(b.binary<MulOp>(b.create<NegOp>(picked), shares));
  if (reduction == "none")
    return loss;
  SmallVector<int64_t> all = getAxesFrom(0, labels);
  loss = b.reduce<SumOp>(loss, all, /*keepDims=*/false);
  if (reduction == "sum")
    return loss;
  return b.binary<DivOp>(
      loss, b.reduce<SumOp>(zeroIfIgnored(shares), all, /*keepDims=*/false));
}

static Results importSoftmaxCrossEntropyLoss(Node &node, OnnxBuilder &b) {
  Tensor scores = node.input(0);
  Tensor logs = logSoftmax(b, b.widen(scores), 1);
  return {b.cast(takeLoss(node, b, logs), scores.getElementType()),
          b.cast(logs, scores.getElementType())};
}

/// The type that a normalization's statistics are to be computed in.
static Type getStashType(Node &node, OnnxBuilder &b) {
  return node.hasAttr("stash_type") ? node.typeAttr("stash_type")
                                    : b.getTypes().getF32Type();
}

static Results importLayerNormalization(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), scale = node.input(1);
  std::optional<Tensor> shift = node.optionalInput(2);
  int64_t axis = node.axisOf(input, -1);
  double epsilon = node.floatAttr("epsilon", 1e-5F);
  b.requireBroadcastsTo(scale.shape, input.shape);
  if (shift)
    b.requireBroadcastsTo(shift->shape, input.shape);
  Type stash = getStashType(node, b);
  Tensor wide = stash.isF64() ? b.cast(input, stash) : input;
  auto widened = [&](const Tensor &operand) {
    return (stash.isF64() ? b.cast(operand, stash) : operand).value;
  };
  Tensor normed = b.create<LayerNormOp>(wide, widened(scale),
                                        shift ? widened(*shift) : Value(), axis,
                                        APFloat(epsilon));
  normed = b.cast(normed, input.getElementType());
  if (!node.hasOutput(1) && !node.hasOutput(2))
    return normed;

  SmallVector<int64_t> axes = getAxesFrom(axis, input);
  Tensor x = b.widen(wide), mean = b.reduce<MeanOp>(x, axes, true);
  Tensor variance = b.reduce<MeanOp>(
      b.create<SquareOp>(b.binary<SubOp>(x, mean)), axes, true);
  Tensor inverse = b.create<RsqrtOp>(b.binary<AddOp>(variance, epsilon));
  return {normed, b.cast(mean, stash), b.cast(inverse, stash)};
}

static Results importRMSNormalization(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), scale = node.input(1);
  int64_t axis = node.axisOf(input, -1);
  APFloat epsilon(static_cast<double>(node.floatAttr("epsilon", 1e-5F)));
  b.requireBroadcastsTo(scale.shape, input.shape);
  if (Type stash = getStashType(node, b); stash.isF64())
    input = b.cast(input, stash);
  if (input.getElementType() == scale.getElementType())
    return b.create<RmsNormOp>(input, scale, axis, epsilon);
  Tensor normed = b.create<RmsNormOp>(b.widen(input), Value(), axis, epsilon);
  return b.binary<MulOp>(b.cast(normed, scale.getElementType()), scale);
}

static Results importBatchNormalization(Node &node, OnnxBuilder &b) {
  node.ignoreAttrs({"momentum"});
  if (node.flag("training_mode") ||
      llvm::any_of(llvm::seq(1, 5), [&](int i) { return node.hasOutput(i); }))
    return b.fail("training mode is not supported");
  Tensor input = node.input(0), x = b.widen(input);
  SymbolicShape perChannel(std::max<int64_t>(input.getRank() - 1, 1), 1);
  perChannel.front() = input.getDim(1);
  auto getParameter = [&](size_t index) {
    return b.reshape(b.cast(node.input(index), x.getElementType()), perChannel);
  };
  Tensor variance =
      b.binary<AddOp>(getParameter(4), node.floatAttr("epsilon", 1e-5F));
  Tensor scale = b.binary<DivOp>(getParameter(1), b.create<SqrtOp>(variance));
  Tensor scaled = b.binary<MulOp>(b.binary<SubOp>(x, getParameter(3)), scale);
  return b.cast(b.binary<AddOp>(scaled, getParameter(2)),
                input.getElementType());
}

ArrayRef<Operator> getReductionOperators() {
  static constexpr Operator operators[] = {
      {"ArgMax", 1, position<ArgMaxOp>},
      {"ArgMin", 1, position<ArgMinOp>},
      {"BatchNormalization", 9, importBatchNormalization},
      {"CumSum", 11, importCumSum},
      {"GlobalAveragePool", 1, globalPool<MeanOp>},
      {"GlobalLpPool", 2, onReals<globalLpPool>},
      {"GlobalMaxPool", 1, globalPool<ReduceMaxOp>},
      {"Hardmax", 1, alongAxis<hardmax>},
      // ONNX Runtime's optimizer writes it in any opset.
      {"LayerNormalization", 1, importLayerNormalization},
      {"LogSoftmax", 1, alongAxis<logSoftmax>},
      {"NegativeLogLikelihoodLoss", 12, onReals<takeLoss>},
      {"RMSNormalization", 23, importRMSNormalization},
      {"ReduceL1", 1, sumOf<AbsOp>},
      {"ReduceL2", 1, onReals<euclideanNorm>},
      {"ReduceLogSum", 1, onReals<logSum>},
      {"ReduceLogSumExp", 1, onReals<logSumExp>},
      {"ReduceMax", 1, reduction<ReduceMaxOp>},
      {"ReduceMean", 1, reduction<MeanOp>},
      {"ReduceMin", 1, reduction<ReduceMinOp>},
      {"ReduceProd", 1, reduction<ReduceProdOp>},
      {"ReduceSum", 1, reduction<SumOp, 13>},
      {"ReduceSumSquare", 1, sumOf<SquareOp>},
      {"Softmax", 1, alongAxis<softmax>},
      {"SoftmaxCrossEntropyLoss", 12, importSoftmaxCrossEntropyLoss},
      {"TopK", 1, importTopK},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
