// Attention and rotary position embedding, written out in primitives.

#include "Attention.h"
#include "Limits.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

Tensor splitHeads(OnnxBuilder &b, const Tensor &input, int64_t heads) {
  if (input.getRank() != 3)
    return b.fail("an input has rank {0}, not 3 or 4", input.getRank());
  if (heads <= 0)
    return b.fail("an input of rank 3 needs a number of heads");
  return b.reshape(input, {input.getDim(0), input.getDim(1), heads,
                           b.getSizeTable().divide(input.getDim(2), heads)});
}

Tensor toHeadsFirst(OnnxBuilder &b, const Tensor &input, int64_t heads) {
  if (input.getRank() == 4)
    return input;
  return b.transpose(splitHeads(b, input, heads), {0, 2, 1, 3});
}

Tensor mergeHeads(OnnxBuilder &b, const Tensor &input) {
  return b.reshape(
      b.transpose(input, {0, 2, 1, 3}),
      {input.getDim(0), input.getDim(2), input.getDim(1) * input.getDim(3)});
}

Tensor repeatHeads(OnnxBuilder &b, const Tensor &input, const Size &heads) {
  Size batch = input.getDim(0), groups = input.getDim(1);
  Size length = input.getDim(2), depth = input.getDim(3);
  if (groups == heads)
    return input;
  Size members = b.getSizeTable().divide(heads, groups);
  b.require(equal(members * groups, heads),
            llvm::formatv("{0} query heads do not form {1} groups",
                          b.getSizeTable().print(heads),
                          b.getSizeTable().print(groups)));
  Tensor grouped = b.reshape(input, {batch, groups, 1, length, depth});
  return b.reshape(
      b.broadcast(grouped, {batch, groups, members, length, depth}),
      {batch, heads, length, depth});
}

Tensor toBias(OnnxBuilder &b, const Tensor &isAllowed, Type type,
              double masked) {
  return b.select(isAllowed, b.scalar(0, type), b.scalar(masked, type));
}

Tensor getScores(OnnxBuilder &b, const Tensor &query, const Tensor &key,
                 double scale) {
  Tensor scores = b.matmul(
      query, b.transpose(repeatHeads(b, key, query.getDim(1)), {0, 1, 3, 2}));
  if (scale != 0)
    return b.binary<MulOp>(scores, scale);
  Size depth = b.getSizeTable().simplify(query.getDim(3));
  if (std::optional<int64_t> fixed = depth.getConstant())
    return b.binary<MulOp>(scores, 1 / std::sqrt(*fixed));
  Tensor real = b.cast(b.fromSize(depth), b.getTypes().getF64Type());
  return b.binary<MulOp>(
      scores, b.cast(b.create<RsqrtOp>(real), scores.getElementType()));
}

Tensor capScores(OnnxBuilder &b, const Tensor &scores, double cap) {
  if (cap > 0)
    return b.binary<MulOp>(b.create<TanhOp>(b.binary<DivOp>(scores, cap)), cap);
  return scores;
}

/// What the masks add to the scores, if there are any.
static std::optional<Tensor> getBias(Node &node, OnnxBuilder &b, Type type,
                                     const Size &queries, const Size &keys,
                                     const Size &pastKeys) {
  std::optional<Tensor> bias;
  auto add = [&](const Tensor &term) {
    bias = bias ? b.binary<AddOp>(*bias, term) : term;
  };
  if (std::optional<Tensor> mask = node.optionalInput(3)) {
    Tensor term = mask->getElementType().isInteger(1) ? toBias(b, *mask, type)
                                                      : b.cast(*mask, type);
    // From opset 24, the keys past the end of a short mask are masked.
    Size missing = b.getSizeTable().max(keys - term.getDim(-1), 0);
    if (node.getOpset() >= 24 && term.getRank() > 0 && missing != 0 &&
        (term.getDim(-1).getConstant() ||
         !b.getChecks().assume(atMost(keys, term.getDim(-1))))) {
      SymbolicShape shape = term.shape;
      shape.back() = missing;
      term = b.concat({term, b.broadcast(b.scalar(kMasked, type), shape)},
                      term.getRank() - 1);
    }
    add(term);
  }

  Type i64 = b.getTypes().getI64Type();
  Tensor key = b.iota(keys, i64), offset = b.fromSize(pastKeys);
  if (std::optional<Tensor> counts = node.optionalInput(6)) {
    Tensor validKeys = b.reshape(*counts, {product(counts->shape), 1, 1, 1});
    add(toBias(b, b.compare(Predicate::lt, key, validKeys), type));
    offset = b.binary<SubOp>(validKeys, b.fromSize(queries));
  }
  Tensor query =
      b.binary<AddOp>(b.reshape(b.iota(queries, i64), {queries, 1}), offset);
  auto limitDistance = [&](const Tensor &from, const Tensor &to, int64_t most) {
    if (most < 0)
      return;
    Tensor last =
        b.binary<AddOp>(from, b.fromSize(std::min(most, kMaxElements)));
    add(toBias(b, b.compare(Predicate::le, to, last), type));
  };
  int64_t ahead = node.intAttr("right_window_size", -1);
  limitDistance(query, key, node.flag("is_causal") ? 0 : ahead);
  limitDistance(key, query, node.intAttr("left_window_size", -1));
  return bias;
}

/// A causal mask alone leaves each query the first key.
static bool mayMaskAllKeys(Node &node) {
  return node.optionalInput(3) || node.optionalInput(6) ||
         node.intAttr("left_window_size", -1) >= 0;
}

/// What the queries and the keys are each multiplied by.
static Tensor getRootOfScale(Node &node, OnnxBuilder &b, const Tensor &query) {
  Type type = query.getElementType();
  if (node.hasAttr("scale"))
    return b.scalar(std::sqrt(double{node.floatAttr("scale", 1)}), type);
  Size depth = query.getDim(3);
  if (std::optional<int64_t> fixed = depth.getConstant())
    return b.scalar(std::sqrt(1 / std::sqrt(*fixed)), type);
  Tensor real = b.cast(b.fromSize(depth), b.getTypes().getF64Type());
  return b.cast(b.create<RsqrtOp>(b.create<SqrtOp>(real)), type);
}

static Results importAttention(Node &node, OnnxBuilder &b) {
  int64_t groups = node.intAttr("kv_num_heads", 0);
  Tensor query = toHeadsFirst(b, node.input(0), node.intAttr("q_num_heads", 0));
  Tensor key = toHeadsFirst(b, node.input(1), groups);
  Tensor value = toHeadsFirst(b, node.input(2), groups);
  Type type = query.getElementType();
  if (!query.isFloat())
    return b.fail("the queries must be floating-point, not {0}", type);
  std::optional<Tensor> pastKey = node.optionalInput(4);
  std::optional<Tensor> pastValue = node.optionalInput(5);
  if (pastKey.has_value() != pastValue.has_value() ||
      (pastKey && node.optionalInput(6)))
    return b.fail("past keys go with past values, and not with key counts");
  if (pastKey && pastValue) {
    key = b.concat({*pastKey, key}, 2);
    value = b.concat({*pastValue, value}, 2);
  }

  Tensor root = getRootOfScale(node, b, query);
  // Before the scores, since a sum joins the last kernel that it reads.
  std::optional<Tensor> bias =
      getBias(node, b, type, query.getDim(2), key.getDim(2),
              pastKey ? pastKey->getDim(2) : 0);
  Size heads = query.getDim(1);
  Tensor columns = b.transpose(repeatHeads(b, key, heads), {0, 1, 3, 2});
  // The values that the fourth output can show, in the order of its modes.
  SmallVector<Tensor, 4> stages;
  stages.push_back(
      b.matmul(b.binary<MulOp>(query, root), b.binary<MulOp>(columns, root)));
  Tensor scores = capScores(b, stages.back(), node.floatAttr("softcap", 0));
  stages.push_back(scores);
  if (bias)
    scores = b.binary<AddOp>(scores, *bias);
  stages.push_back(scores);

  if (node.hasAttr("softmax_precision"))
    scores = b.cast(scores, node.typeAttr("softmax_precision"));
  Tensor weights = b.cast(b.create<SoftmaxOp>(scores, 3), type);
  if (bias && bias->getRank() > 0 && mayMaskAllKeys(node)) {
    Tensor best = b.reduce<ReduceMaxOp>(*bias, bias->getRank() - 1, true);
    weights = b.select(b.compare(Predicate::eq, best, kMasked),
                       b.scalar(0, type), weights);
  }
  stages.push_back(weights);

  Tensor output = b.matmul(weights, b.cast(repeatHeads(b, value, heads), type));
  if (node.input(0).getRank() == 3)
    output = mergeHeads(b, output);
  int64_t mode = node.intAttr("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3)
    return b.fail("the output mode {0} is unknown", mode);
  return {output, key, value, stages[mode]};
}

/// Rotates the pairs that features i and `pairs` + i form.
static Tensor rotateHalves(OnnxBuilder &b, const Tensor &x, const Size &pairs,
                           const Tensor &cos, const Tensor &sin) {
  Tensor first = b.slice(x, 3, {0, pairs});
  Tensor second = b.slice(x, 3, {pairs, pairs});
  return b.concat({b.binary<SubOp>(b.binary<MulOp>(cos, first),
                                   b.binary<MulOp>(sin, second)),
                   b.binary<AddOp>(b.binary<MulOp>(sin, first),
                                   b.binary<MulOp>(cos, second))},
                  3);
}

/// The same for features 2i and 2i + 1. With an axis for the pair, that is
/// first * (cos, sin) + second * (-sin, cos), which is one pass over `x`.
static Tensor rotateNeighbours(OnnxBuilder &b, const Tensor &x,
                               const Size &pairs, const Tensor &cos,
                               const Tensor &sin) {
  auto join = [&](const Tensor &even, const Tensor &odd) {
    SymbolicShape shape = even.shape;
    shape.push_back(1);
    return b.concat({b.reshape(even, shape), b.reshape(odd, shape)}, 4);
  };
  Tensor part = b.slice(x, 3, {0, 2 * pairs});
  Tensor paired =
      b.reshape(part, {x.getDim(0), x.getDim(1), x.getDim(2), pairs, 2});
  Tensor first = b.slice(paired, 4, {0, 1}),
         second = b.slice(paired, 4, {1, 1});
  return b.reshape(
      b.binary<AddOp>(b.binary<MulOp>(first, join(cos, sin)),
                      b.binary<MulOp>(second, join(b.create<NegOp>(sin), cos))),
      part.shape);
}

Tensor rotateFeatures(OnnxBuilder &b, const Tensor &x, const Tensor &cos,
                      const Tensor &sin, bool isInterleaved) {
  Size pairs = cos.getDim(-1);
  Tensor result = isInterleaved ? rotateNeighbours(b, x, pairs, cos, sin)
                                : rotateHalves(b, x, pairs, cos, sin);
  if (b.getSizeTable().isAtMost(x.getDim(3), 2 * pairs))
    return result;
  return b.concat({result, b.slice(x, 3, {2 * pairs, x.getDim(3) - 2 * pairs})},
                  3);
}

static Results importRotaryEmbedding(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  int64_t heads = node.intAttr("num_heads", 0);
  bool hasHeadsFirst = input.getRank() == 4;
  Tensor x = hasHeadsFirst ? input : splitHeads(b, input, heads);
  int64_t asked = node.intAttr("rotary_embedding_dim", 0);
  Size rotated = asked == 0 ? x.getDim(3) : asked;
  Size pairs = b.getSizeTable().divide(rotated, 2);
  b.require(equal(b.getSizeTable().max(2 * pairs, 0), rotated),
            "cannot rotate " + b.getSizeTable().print(rotated) +
                " features in pairs");

  auto getTable = [&](size_t index) {
    Tensor table = node.input(index);
    std::optional<Tensor> positions = node.optionalInput(3);
    if (table.getRank() != (positions ? 2 : 3))
      return b.fail("a table has rank 2 with positions, and 3 without");
    if (positions)
      table = b.gather(table, *positions, 0);
    SymbolicShape shape = {table.getDim(0), table.getDim(1), pairs};
    shape.insert(shape.begin() + (hasHeadsFirst ? 1 : 2), 1);
    return b.reshape(table, shape);
  };
  Tensor cos = getTable(1), sin = getTable(2);
  return b.reshape(rotateFeatures(b, x, cos, sin, node.flag("interleaved")),
                   input.shape);
}

ArrayRef<Operator> getAttentionOperators() {
  static constexpr Operator operators[] = {
      {"Attention", 23, importAttention},
      {"RotaryEmbedding", 23, importRotaryEmbedding},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
