// Operators that select, join and pad elements without computing on them.

#include "Limits.h"
#include "Node.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static Results importConcat(Node &node, OnnxBuilder &b) {
  SmallVector<Tensor> inputs = node.allInputs();
  return b.concat(inputs, node.axisOf(inputs.front(), std::nullopt));
}

static Results importGather(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  return b.gather(input, node.input(1), node.axisOf(input, 0));
}

static Results importGatherElements(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), indices = node.input(1);
  return b.create<GatherElementsOp>(input, indices, node.axisOf(input, 0));
}

static Results importGatherND(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), indices = node.input(1);
  int64_t batchDims = node.intAttr("batch_dims", 0);
  int64_t depth = indices.getDim(-1).getConstant().value_or(-1);
  if (batchDims < 0 || batchDims >= indices.getRank() || depth < 0 ||
      batchDims + depth > input.getRank())
    return b.fail("indices of shape {0} with {1} batch axes do not fit {2}",
                  b.getSizeTable().print(indices.shape), batchDims,
                  b.getSizeTable().print(input.shape));
  for (int64_t axis : llvm::seq(batchDims))
    b.unify(indices.shape[axis], input.shape[axis], "the batch sizes");
  return b.create<GatherNdOp>(input, indices, batchDims);
}

/// The part of an axis of `size` that `[start:end:step]` selects.
static SliceRange resolveSlice(const Size &start, const Size &end, int64_t step,
                               const Size &size, OnnxBuilder &b) {
  SizeTable &sizes = b.getSizeTable();
  // A negative bound counts from the end, and a huge one means no bound.
  auto resolve = [&](Size bound) -> Size {
    if (sizes.isAtMost(kMaxElements, bound))
      return size;
    if (sizes.isAtMost(bound, -kMaxElements))
      return -1;
    if (b.getChecks().dependsOnData(bound))
      bound = sizes.max(sizes.min(bound, 2 * kMaxElements), -2 * kMaxElements);
    return bound + size * sizes.indicate(atMost(bound, -1));
  };
  // Clamping only where it can shorten the range keeps its length simple.
  if (step > 0) {
    Size first = sizes.max(resolve(start), 0);
    Size count = sizes.countSteps(sizes.min(resolve(end), size) - first, step);
    return {sizes.min(first, size), count, step};
  }
  Size first = sizes.min(sizes.max(resolve(start), 0), size - 1);
  Size count = sizes.countSteps(sizes.max(resolve(end), -1) - first, step);
  return {sizes.max(first, 0), count, step};
}

static Results importSlice(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  auto getBounds = [&](StringRef name, size_t index) {
    if (node.getOpset() >= 10)
      return node.sizes(index);
    if (std::optional<SmallVector<int64_t>> bounds = node.intsAttr(name))
      return llvm::to_vector_of<Size>(*bounds);
    b.fail("the attribute '{0}' is missing", name);
    return SymbolicShape();
  };
  SymbolicShape starts = getBounds("starts", 1), ends = getBounds("ends", 2);
  auto leading = llvm::to_vector_of<int64_t>(llvm::seq(starts.size()));
  SmallVector<int64_t> axes = node.toAxes(
      node.attrOrInput("axes", 10, 3).value_or(leading), input.getRank());
  SmallVector<int64_t> steps =
      node.optionalIntegers(4).value_or(SmallVector<int64_t>(starts.size(), 1));
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    return b.fail("the starts, ends, axes and steps differ in number");
  if (llvm::is_contained(steps, 0))
    return b.fail("a step is 0");

  SmallVector<SliceRange> ranges;
  for (const Size &size : input.shape)
    ranges.push_back({0, size});
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps))
    ranges[axis] = resolveSlice(start, end, step, input.shape[axis], b);
  return b.slice(input, ranges);
}

static SymbolicShape getSplitLengths(Node &node, OnnxBuilder &b,
                                     const Size &size) {
  if (node.getOpset() >= 13 && node.optionalInput(1))
    return node.sizes(1);
  if (node.getOpset() < 13)
    if (std::optional<SmallVector<int64_t>> lengths = node.intsAttr("split"))
      return llvm::to_vector_of<Size>(*lengths);
  int64_t parts = node.getNumOutputs();
  if (parts == 0 || node.intAttr("num_outputs", parts) != parts)
    return {};
  if (node.getOpset() < 18)
    return SymbolicShape(parts, b.getSizeTable().divide(size, parts));
  SymbolicShape lengths(parts, b.getSizeTable().countSteps(size, parts));
  lengths.back() = size - lengths.front() * (parts - 1);
  return lengths;
}

static Results importSplit(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  int64_t axis = node.axisOf(input, 0);
  SymbolicShape lengths = getSplitLengths(node, b, input.getDim(axis));
  if (static_cast<int64_t>(lengths.size()) != node.getNumOutputs())
    return b.fail("the number of parts is not the number of outputs");
  Size total = std::accumulate(lengths.begin(), lengths.end(), Size(0));
  b.unify(total, input.getDim(axis), "the parts' total and the size");
  Results parts;
  Size start = 0;
  for (const Size &length : lengths) {
    b.requireNonNegative(length, "a part's length");
    parts.push_back(b.slice(input, axis, {start, length}));
    start = start + length;
  }
  return parts;
}

/// The elements that `mode` puts at `positions` outside of an axis.
static Tensor gatherBeyond(OnnxBuilder &b, const Tensor &input, int64_t axis,
                           const Tensor &positions, StringRef mode) {
  Size size = input.getDim(axis);
  if (mode == "edge")
    return b.gather(
        input,
        b.binary<MinOp>(b.binary<MaxOp>(positions, 0), b.fromSize(size - 1)),
        axis);
  Tensor period =
      b.fromSize(b.getSizeTable().max(mode == "wrap" ? size : 2 * size - 2, 1));
  // A negative remainder is right for wrapping, since a gather wraps it again.
  Tensor phase = b.binary<RemOp>(positions, period);
  if (mode == "reflect") {
    phase = b.create<AbsOp>(phase);
    phase = b.binary<MinOp>(phase, b.binary<SubOp>(period, phase));
  }
  return b.gather(input, phase, axis);
}

/// Only the borders are looked up, so that the rest is a plain copy.
static Tensor padAxis(OnnxBuilder &b, const Tensor &input, int64_t axis,
                      const Size &before, const Size &after, StringRef mode,
                      const Tensor &value) {
  auto getBorder = [&](const Size &start, const Size &width) {
    if (mode != "constant")
      return gatherBeyond(
          b, input, axis,
          b.binary<AddOp>(b.iota(width, b.getTypes().getI64Type()),
                          b.fromSize(start)),
          mode);
    SymbolicShape shape = input.shape;
    shape[axis] = width;
    return b.broadcast(value, shape);
  };
  SmallVector<Tensor> parts = {input};
  if (before != 0)
    parts.insert(parts.begin(), getBorder(Size(0) - before, before));
  if (after != 0)
    parts.push_back(getBorder(input.getDim(axis), after));
  return b.concat(parts, axis);
}

static Results importPad(Node &node, OnnxBuilder &b) {
  Tensor result = node.input(0);
  Type type = result.getElementType();
  StringRef mode = node.stringAttr("mode", "constant");
  if (!llvm::is_contained({"constant", "edge", "reflect", "wrap"}, mode))
    return b.fail("the mode '{0}' is unknown", mode);
  SymbolicShape pads;
  Tensor value = b.scalar(0, type);
  if (node.getOpset() >= 11) {
    pads = node.sizes(1);
    value = b.reshape(node.optionalInput(2).value_or(value), {});
  } else if (std::optional<SmallVector<int64_t>> list = node.intsAttr("pads")) {
    pads.assign(list->begin(), list->end());
    value = b.cast(
        b.scalar(node.floatAttr("value", 0), b.getTypes().getF32Type()), type);
  }
  auto all = llvm::to_vector_of<int64_t>(llvm::seq(result.getRank()));
  SmallVector<int64_t> axes =
      node.toAxes(node.optionalIntegers(3).value_or(all), result.getRank());
  if (pads.size() != 2 * axes.size())
    return b.fail("there are {0} pads for {1} axes", pads.size(), axes.size());

  SizeTable &sizes = b.getSizeTable();
  for (auto [index, axis] : llvm::enumerate(axes)) {
    if (b.hasFailed())
      break;
    // Negative pads crop.
    const Size &front = pads[index], &back = pads[axes.size() + index];
    Size before = sizes.max(front, 0), after = sizes.max(back, 0);
    Size kept = result.getDim(axis) + (front - before) + (back - after);
    Size first = before - front;
    if (mode == "constant" && b.getChecks().dependsOnData(kept) &&
        !sizes.isAtMost(0, kept)) {
      // Cropping more than there is takes from the padding at the other end.
      Size total = before + kept + after;
      b.requireNonNegative(total, "the padded size");
      first = sizes.min(first, result.getDim(axis));
      kept = sizes.max(kept, 0);
      before = sizes.min(before, total);
      after = total - before - kept;
    } else if (mode == "constant" && !b.getChecks().assume(atMost(0, kept))) {
      SymbolicShape shape = result.shape;
      shape[axis] = before + kept + after;
      b.requireNonNegative(shape[axis], "the padded size");
      result = b.broadcast(value, shape);
      continue;
    }
    b.requireNonNegative(kept, "the size after cropping");
    result = b.slice(result, axis, {first, kept});
    if (b.hasFailed() || (before == 0 && after == 0))
      continue;
    result = padAxis(b, result, axis, before, after, mode, value);
  }
  return result;
}

static Results importCenterCropPad(Node &node, OnnxBuilder &b) {
  Tensor result = node.input(0), zero = b.like(result, 0);
  SymbolicShape shape = node.sizes(1);
  auto all = llvm::to_vector(llvm::seq(result.getRank()));
  SmallVector<int64_t> axes =
      node.toAxes(node.intsAttr("axes").value_or(all), result.getRank());
  if (shape.size() != axes.size())
    return b.fail("there are {0} sizes for {1} axes", shape.size(),
                  axes.size());
  SizeTable &sizes = b.getSizeTable();
  for (auto [axis, wanted] : llvm::zip_equal(axes, shape)) {
    b.requireNonNegative(wanted, "a size");
    Size size = result.getDim(axis), kept = sizes.min(size, wanted);
    Size before = sizes.divide(wanted - kept, 2);
    result = b.slice(result, axis, {sizes.divide(size - kept, 2), kept});
    if (!b.hasFailed())
      result = padAxis(b, result, axis, before, wanted - kept - before,
                       "constant", zero);
  }
  return result;
}

static Results importReverseSequence(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  int64_t batch = node.intAttr("batch_axis", 1);
  int64_t time = node.intAttr("time_axis", 0);
  if (input.getRank() < 2 || batch < 0 || batch > 1 || time != 1 - batch)
    return b.fail("the batch and the time must be the input's first two axes");
  auto order = llvm::to_vector(llvm::seq(input.getRank()));
  std::swap(order[0], order[batch]);
  Tensor lengths = b.reshape(node.input(1), {input.shape[batch], 1, 1});
  Tensor steps = b.reshape(b.iota(input.shape[time], lengths.getElementType()),
                           {input.shape[time], 1});
  Tensor mirrored = b.binary<SubOp>(b.binary<SubOp>(lengths, 1), steps);
  Tensor sources =
      b.select(b.compare(Predicate::lt, steps, lengths), mirrored, steps);
  return b.transpose(
      b.create<GatherNdOp>(b.transpose(input, order), sources, /*batchDims=*/1),
      order);
}

/// Moves square blocks of pixels into the channels, or with `ToSpace` back.
template <bool ToSpace>
static Results moveBlocks(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Size side = node.intAttr("blocksize");
  StringRef mode = node.stringAttr("mode", "DCR");
  if (mode != "DCR" && mode != "CRD")
    return b.fail("the mode '{0}' is unknown", mode);
  if (input.getRank() != 4 || side.getOffset() < 1 || !(side * side).isValid())
    return b.fail("the input must have rank 4, and the blocks a positive size");
  auto divide = [&](int64_t axis, const Size &divisor) {
    Size quotient = b.getSizeTable().divide(input.shape[axis], divisor);
    b.require(equal(quotient * divisor, input.shape[axis]),
              "axis " + Twine(axis) + " does not divide into blocks");
    return quotient;
  };
  Size batch = input.shape[0];
  Size channels = ToSpace ? divide(1, side * side) : input.shape[1];
  Size rows = ToSpace ? input.shape[2] : divide(2, side);
  Size columns = ToSpace ? input.shape[3] : divide(3, side);

  SymbolicShape blocks = {batch, channels, rows, side, columns, side};
  SmallVector<int64_t> toDepth = {0, 3, 5, 1, 2, 4};
  if (mode == "CRD")
    toDepth = {0, 1, 3, 5, 2, 4};
  if (!ToSpace)
    return b.mergeAxes(b.transpose(b.reshape(input, blocks), toDepth),
                       {1, 3, 1, 1});
  Tensor deep = b.reshape(input, applyPermutation(blocks, toDepth));
  return b.mergeAxes(b.transpose(deep, invertPermutationVector(toDepth)),
                     {1, 1, 2, 2});
}

static Results importTrilu(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  if (input.getRank() < 2)
    return b.fail("the input must have rank 2 or more");
  Type i64 = b.getTypes().getI64Type();
  Tensor rows = b.reshape(b.iota(input.getDim(-2), i64), {input.getDim(-2), 1});
  Tensor diagonals = b.binary<SubOp>(b.iota(input.getDim(-1), i64), rows);
  Tensor first = b.reshape(node.optionalInput(1).value_or(b.fromSize(0)), {});
  Tensor isKept =
      b.compare(node.flag("upper", true) ? Predicate::ge : Predicate::le,
                diagonals, first);
  return b.select(isKept, input, b.scalar(0, input.getElementType()));
}

ArrayRef<Operator> getIndexingOperators() {
  static constexpr Operator operators[] = {
      {"CenterCropPad", 18, importCenterCropPad},
      {"Concat", 4, importConcat},
      {"DepthToSpace", 1, moveBlocks<true>},
      {"Gather", 1, importGather},
      {"GatherElements", 11, importGatherElements},
      {"GatherND", 11, importGatherND},
      {"Pad", 2, importPad},
      {"ReverseSequence", 10, importReverseSequence},
      {"Slice", 1, importSlice},
      {"SpaceToDepth", 1, moveBlocks<false>},
      {"Split", 2, importSplit},
      {"Trilu", 14, importTrilu},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
