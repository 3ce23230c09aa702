// The attention of com.microsoft, written out in primitives. Where its schemas
// are silent, the meaning is that of ONNX Runtime's CPU kernels.

#include "Attention.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

namespace {
/// All are [batch, heads, length, depth]. Keys and values start with the past.
struct Heads {
  Tensor query, key, value;
  Size pastKeys = 0;
};
} // namespace

static void refuseFlag(Node &node, OnnxBuilder &b, StringRef name) {
  if (node.flag(name))
    b.fail("the attribute '{0}' is not supported; optimize the model for a CPU",
           name);
}

static void refuseInput(Node &node, OnnxBuilder &b, size_t index,
                        StringRef name) {
  if (node.optionalInput(index))
    b.fail("the input '{0}' is not supported; export the model without a "
           "buffer that past and present share",
           name);
}

/// A vector has each row's end, then perhaps its start, or else sums of lengths
/// that only a GPU reads.
static Tensor selectKeysByRange(OnnxBuilder &b, const Tensor &bounds,
                                const Size &batch, const Size &keys) {
  Size count = bounds.getDim(0);
  size_t form = b.getChecks().choose(
      {equal(count, batch), equal(count, 2 * batch),
       equal(count, 3 * batch + 2)},
      [] {
        return std::string("a mask of rank 1 must have batch, 2 * batch or "
                           "3 * batch + 2 elements");
      });
  auto getPart = [&](const Size &start) {
    return b.reshape(b.slice(bounds, 0, {start, batch}), {batch, 1, 1, 1});
  };
  Tensor key = b.iota(keys, bounds.getElementType());
  Tensor isBeforeEnd = b.compare(Predicate::lt, key, getPart(0));
  if (form != 1)
    return isBeforeEnd;
  return b.binary<AndOp>(isBeforeEnd,
                         b.compare(Predicate::ge, key, getPart(batch)));
}

/// Where `mask` lets a query see a key, unless that is everywhere.
static std::optional<Tensor> selectKeys(OnnxBuilder &b, const Tensor &mask,
                                        const Heads &heads) {
  Size batch = heads.query.getDim(0), queries = heads.query.getDim(2);
  Size keys = heads.key.getDim(2);
  if (!mask.getElementType().isSignlessInteger(32))
    return b.fail("the mask must be i32, not {0}", mask.getElementType());
  if (mask.getRank() == 1)
    return selectKeysByRange(b, mask, batch, keys);
  if (mask.getRank() != 2 && mask.getRank() != 3)
    return b.fail("the mask has rank {0}, not 1, 2 or 3", mask.getRank());
  // One number for all keys is no mask.
  if (mask.getRank() == 2 &&
      b.getChecks().choose(
          {equal(mask.getDim(1), keys), equal(mask.getDim(1), 1)}, [] {
            return std::string("the mask must have a column for each key");
          }) == 1)
    return std::nullopt;
  b.unify(mask.getDim(0), batch, "the batches of the mask and the input");
  b.unify(mask.getDim(-1), keys, "the numbers of keys and of their masks");
  Size rows = mask.getRank() == 2
                  ? 1
                  : b.unify(mask.getDim(1), queries,
                            "the numbers of queries and of their masks");
  return b.compare(Predicate::gt, b.reshape(mask, {batch, 1, rows, keys}), 0);
}

/// A query sees the past, and the new keys up to its own position. The last one
/// sees all, even if there are more new keys than queries.
static Tensor selectEarlierKeys(OnnxBuilder &b, const Heads &heads) {
  Size queries = heads.query.getDim(2), keys = heads.key.getDim(2);
  Type i64 = b.getTypes().getI64Type();
  Tensor query = b.reshape(b.iota(queries, i64), {queries, 1});
  Tensor last = b.binary<AddOp>(query, b.fromSize(heads.pastKeys));
  if (!b.getChecks().assume(atMost(keys, heads.pastKeys + queries)))
    last = b.select(b.compare(Predicate::eq, query, b.fromSize(queries - 1)),
                    b.fromSize(keys), last);
  return b.compare(Predicate::le, b.iota(keys, i64), last);
}

/// What the mask and causality add to the scores. Neither adds -inf, so a query
/// that sees no key still gets a mean of values.
static std::optional<Tensor> getMaskBias(Node &node, OnnxBuilder &b,
                                         const Heads &heads,
                                         const std::optional<Tensor> &mask) {
  auto type = cast<FloatType>(heads.query.getElementType());
  double lowest =
      APFloat::getLargest(type.getFloatSemantics(), /*Negative=*/true)
          .convertToDouble();
  double masked =
      std::max<double>(node.floatAttr("mask_filter_value", -10000), lowest);
  std::optional<Tensor> bias = mask ? selectKeys(b, *mask, heads) : mask;
  if (bias)
    bias = toBias(b, *bias, type, masked);
  if (node.intAttr("unidirectional", 0) != 1)
    return bias;
  return b.select(selectEarlierKeys(b, heads), bias ? *bias : b.scalar(0, type),
                  b.scalar(lowest, type));
}

/// The result with its heads merged, and the scores that the softmax takes.
static std::pair<Tensor, Tensor> attend(Node &node, OnnxBuilder &b,
                                        const Heads &heads,
                                        const std::optional<Tensor> &mask,
                                        const std::optional<Tensor> &addend) {
  const auto &[query, key, value, pastKeys] = heads;
  if (!query.isFloat())
    b.fail("the queries must be floating-point, not {0}",
           query.getElementType());
  for (const Tensor &other : {key, value}) {
    b.unify(other.getDim(0), query.getDim(0), "the inputs' batches");
    b.unify(other.getDim(1), query.getDim(1), "the numbers of heads");
  }
  if (b.hasFailed())
    return {query, query};
  std::optional<Tensor> bias = getMaskBias(node, b, heads, mask);
  Tensor scores = getScores(b, query, key, node.floatAttr("scale", 0));
  if (addend) {
    b.requireBroadcastsTo(addend->shape, scores.shape);
    scores = b.binary<AddOp>(scores, *addend);
  }
  if (bias)
    scores = b.binary<AddOp>(scores, *bias);
  return {mergeHeads(b, b.matmul(b.create<SoftmaxOp>(scores, 3), value)),
          scores};
}

/// The columns `range` of a packed parameter, unless one number serves all.
static std::optional<Tensor> takeColumns(OnnxBuilder &b,
                                         const std::optional<Tensor> &packed,
                                         const SliceRange &range,
                                         const Size &total) {
  if (!packed || packed->getRank() == 0 || packed->shape == SymbolicShape{1})
    return packed;
  b.unify(packed->getDim(-1), total,
          "the widths of a packed parameter and of Q, K and V together");
  return b.slice(*packed, packed->getRank() - 1, range);
}

/// Where Q, K and V lie among the columns of the packed weights.
static std::array<SliceRange, 3> locateParts(Node &node, OnnxBuilder &b,
                                             const Size &total) {
  SymbolicShape widths(3, b.getSizeTable().divide(total, 3));
  if (auto given = node.intsAttr("qkv_hidden_sizes")) {
    if (given->size() == 3 && llvm::all_of(*given, llvm::isUInt<31>))
      widths.assign(given->begin(), given->end());
    else
      b.fail("qkv_hidden_sizes must be 3 numbers from 0 to 2^31 - 1");
  }
  b.unify(widths[0] + widths[1] + widths[2], total,
          "the widths of Q, K and V together and of the weights");
  return {{{0, widths[0]},
           {widths[0], widths[1]},
           {widths[0] + widths[1], widths[2]}}};
}

/// Gives the columns that its argument takes from each packed parameter.
using Projection = function_ref<Tensor(
    function_ref<std::optional<Tensor>(const std::optional<Tensor> &)>)>;

/// Attention on three projections of input 0. The weights are cut, and not
/// their product, so these are the dense layers that the optimizer packed.
static Results attendToSelf(Node &node, OnnxBuilder &b, Projection project,
                            const std::optional<Tensor> &mask,
                            const std::optional<Tensor> &past,
                            const std::optional<Tensor> &addend) {
  refuseFlag(node, b, "do_rotary");
  refuseFlag(node, b, "past_present_share_buffer");
  node.ignoreAttrs({"rotary_embedding_dim"}); // It concerns do_rotary alone.
  Tensor input = node.input(0), weights = node.input(1);
  if (input.getRank() != 3 || weights.getRank() != 2)
    return b.fail(
        "the input and the weights have ranks {0} and {1}, not 3 and 2",
        input.getRank(), weights.getRank());
  Size total = weights.getDim(1);
  SmallVector<Tensor, 3> parts;
  for (const SliceRange &range : locateParts(node, b, total))
    parts.push_back(
        toHeadsFirst(b, project([&](const std::optional<Tensor> &packed) {
                       return takeColumns(b, packed, range, total);
                     }),
                     node.intAttr("num_heads")));
  Heads heads{parts[0], parts[1], parts[2]};
  if (!past && !node.hasOutput(1))
    return attend(node, b, heads, mask, addend).first;

  // One tensor has the keys and then the values, and attention reads it.
  auto addAxis = [&](const Tensor &part) {
    SymbolicShape shape = part.shape;
    shape.insert(shape.begin(), 1);
    return b.reshape(part, shape);
  };
  Tensor present = b.concat({addAxis(heads.key), addAxis(heads.value)}, 0);
  if (past) {
    present = b.concat({*past, present}, 3);
    if (b.hasFailed())
      return present;
    auto getHalf = [&](int64_t index) {
      return b.reshape(b.slice(present, 0, {index, 1}),
                       ArrayRef(present.shape).drop_front());
    };
    heads = {heads.query, getHalf(0), getHalf(1), past->getDim(3)};
  }
  return {attend(node, b, heads, mask, addend).first, present};
}

static Results importAttention(Node &node, OnnxBuilder &b) {
  refuseInput(node, b, 6, "past_sequence_length");
  auto project = [&](auto take) {
    return node.expand("Gemm", {node.input(0), take(node.input(1)),
                                take(node.optionalInput(2))})[0];
  };
  return attendToSelf(node, b, project, node.optionalInput(3),
                      node.optionalInput(4), node.optionalInput(5));
}

static Results importQAttention(Node &node, OnnxBuilder &b) {
  auto project = [&](auto take) {
    return node.expand("com.microsoft.MatMulIntegerToFloat",
                       {node.input(0), take(node.input(1)), node.scalarInput(3),
                        take(node.input(4)), node.optionalInput(6),
                        take(node.optionalInput(7)), take(node.input(2))})[0];
  };
  return attendToSelf(node, b, project, node.optionalInput(5),
                      node.optionalInput(8), std::nullopt);
}

static Results importMultiHeadAttention(Node &node, OnnxBuilder &b) {
  refuseInput(node, b, 8, "past_sequence_length");
  refuseInput(node, b, 9, "cache_indirection");
  if (node.input(0).getRank() != 3 || !node.optionalInput(2))
    return b.fail("packed queries, keys and values are not supported; optimize "
                  "the model for a CPU");
  int64_t count = node.intAttr("num_heads");
  auto getWidth = [&](size_t index) {
    Tensor part = node.input(index);
    return part.getRank() == 4 ? part.getDim(1) * part.getDim(3)
                               : part.getDim(2);
  };
  Size start = 0, total = getWidth(0) + getWidth(1) + getWidth(2);
  SmallVector<Tensor, 3> parts;
  for (size_t index : llvm::seq<size_t>(3)) {
    Tensor part = node.input(index);
    // Keys and values that come as heads are from a cache, and have their bias.
    if (std::optional<Tensor> bias = takeColumns(
            b, node.optionalInput(3), {start, getWidth(index)}, total);
        bias && part.getRank() == 3) {
      b.requireBroadcastsTo(bias->shape, part.getDim(2));
      part = b.binary<AddOp>(part, *bias);
    }
    parts.push_back(toHeadsFirst(b, part, count));
    start = start + getWidth(index);
  }

  Heads heads{parts[0], parts[1], parts[2]};
  if (node.optionalInput(6) || node.optionalInput(7)) {
    // ONNX Runtime would leave the past out, which its schema does not say.
    if (!node.hasOutput(1) || !node.hasOutput(2))
      return b.fail("a past needs the outputs present_key and present_value");
    heads.pastKeys = node.input(6).getDim(2);
    heads.key = b.concat({node.input(6), heads.key}, 2);
    heads.value = b.concat({node.input(7), heads.value}, 2);
  }
  auto [output, scores] =
      attend(node, b, heads, node.optionalInput(4), node.optionalInput(5));
  return {output, heads.key, heads.value, scores};
}

/// The position of each token, as [batch or 1, length].
static Tensor readPositions(Node &node, OnnxBuilder &b, const Size &batch,
                            const Size &length) {
  Tensor positions = node.input(1);
  if (positions.getRank() == 2) {
    b.unify(positions.getDim(1), length, "the numbers of positions and tokens");
    b.requireBroadcastsTo(positions.getDim(0), batch);
    return b.wrap(positions);
  }
  Tensor first = node.scalarInput(1);
  return b.reshape(
      b.binary<AddOp>(b.iota(length, first.getElementType()), first),
      {1, length});
}

static Results importRotaryEmbedding(Node &node, OnnxBuilder &b) {
  refuseFlag(node, b, "is_packed_batching");
  if (node.floatAttr("scale", 1) != 1)
    return b.fail("the attribute 'scale' is not supported; scale the tables");
  Tensor input = node.input(0), x = input;
  int64_t heads = node.intAttr("num_heads", 0);
  int64_t asked = node.intAttr("rotary_embedding_dim", 0);
  Size pairs = node.input(2).getDim(1);
  bool hasHeadsFirst = input.getRank() == 4;
  if (input.getRank() == 3 && heads == 0 && asked == 0)
    x = b.reshape(input, {input.getDim(0), input.getDim(1),
                          b.getSizeTable().divide(input.getDim(2), 2 * pairs),
                          2 * pairs});
  else if (!hasHeadsFirst)
    x = splitHeads(b, input, heads);
  b.unify(2 * pairs, asked == 0 ? x.getDim(3) : asked,
          "the features that the tables rotate and those to be rotated");
  b.require(atMost(2 * pairs, x.getDim(3)));

  Tensor positions =
      readPositions(node, b, x.getDim(0), x.getDim(hasHeadsFirst ? 2 : 1));
  auto getTable = [&](size_t index) {
    Tensor table = node.input(index);
    if (table.getRank() != 2)
      return b.fail("a table has rank {0}, not 2", table.getRank());
    SymbolicShape shape = {positions.getDim(0), positions.getDim(1), pairs};
    shape.insert(shape.begin() + (hasHeadsFirst ? 1 : 2), 1);
    return b.reshape(b.gather(table, positions, 0), shape);
  };
  Tensor cos = getTable(2), sin = getTable(3);
  return b.reshape(
      rotateFeatures(b, x, cos, sin, node.intAttr("interleaved", 0) == 1),
      input.shape);
}

ArrayRef<Operator> getFusedAttentionOperators() {
  static constexpr Operator operators[] = {
      {"com.microsoft.Attention", 1, importAttention},
      {"com.microsoft.MultiHeadAttention", 1, importMultiHeadAttention},
      {"com.microsoft.QAttention", 1, importQAttention},
      {"com.microsoft.RotaryEmbedding", 1, importRotaryEmbedding},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
