// The operators that write new positions into a cache of keys or values.

#include "Attention.h"
#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Limits.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// An input with an integer for each row, as an i64 column.
static Tensor getColumn(OnnxBuilder &b, const Tensor &input, const Size &rows,
                        const Twine &name) {
  if (!input.getElementType().isInteger())
    return b.fail("{0} must be integers", name.str());
  b.unify(product(input.shape), rows, "the batch and the length of " + name);
  return b.reshape(b.cast(input, b.getTypes().getI64Type()), {rows, 1});
}

static Results importTensorScatter(Node &node, OnnxBuilder &b) {
  Tensor cache = node.input(0), update = node.input(1);
  int64_t axis = node.axisOf(cache, -2);
  StringRef mode = node.stringAttr("mode", "linear");
  if (mode != "linear" && mode != "circular")
    return b.fail("the mode '{0}' is unknown", mode);
  if (axis == 0 || update.getRank() != cache.getRank())
    return b.fail("the update needs the cache's rank, and an axis after the "
                  "batch");
  for (int64_t other : llvm::seq(cache.getRank()))
    if (other != axis)
      b.unify(cache.shape[other], update.shape[other],
              "the sizes of axis " + Twine(other));
  Size rows = cache.getDim(0), count = update.getDim(axis);
  b.require(atMost(count, cache.getDim(axis)));

  Type i64 = b.getTypes().getI64Type();
  Tensor positions = b.iota(count, i64);
  if (std::optional<Tensor> starts = node.optionalInput(2))
    positions = b.binary<AddOp>(
        getColumn(b, *starts, rows, "the write indices"), positions);
  if (mode == "circular")
    positions = b.binary<RemOp>(
        positions, b.fromSize(b.getSizeTable().max(cache.getDim(axis), 1)));
  positions = b.broadcast(positions, {rows, count});

  // Dense layers make keys with the positions before the heads.
  auto order = llvm::to_vector(llvm::seq(cache.getRank()));
  std::rotate(&order[1], &order[axis], &order[axis] + 1);
  return b.create<InsertOp>(b.transpose(update, order).value, cache.value,
                            positions.value, ValueRange(),
                            SmallVector<int64_t>(order.size(), 0),
                            invertPermutationVector(order), axis);
}

namespace {
/// GroupQueryAttention. Each row of the batch has its own length, and its new
/// positions end there, but for the padding on the right of a prompt.
class GroupedAttention {
public:
  GroupedAttention(Node &node, OnnxBuilder &b)
      : node(node), b(b), i64(b.getTypes().getI64Type()) {}

  Results import() {
    refuseOtherCaches();
    readProjections();
    if (b.hasFailed())
      return {};
    Tensor pastKey = getPast(kPastKey), pastValue = getPast(kPastValue);
    Size past = b.unify(pastKey.getDim(2), pastValue.getDim(2),
                        "the lengths of the past keys and values");
    locateRows(past);
    if (node.flag("do_rotary"))
      rotate();
    else
      node.ignoreAttrs({"rotary_interleaved"});
    Tensor presentKey = append(pastKey, key),
           presentValue = append(pastValue, value);
    Tensor shown;
    Tensor output = attend(b.slice(presentKey, 2, {0, total}),
                           b.slice(presentValue, 2, {0, total}), shown);
    Results results{output, presentKey, presentValue};
    if (shown.value)
      results.push_back(shown);
    return results;
  }

private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotal,
    kCos,
    kSin,
    kPositionIds,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryCounts
  };

  void refuseOtherCaches() {
    node.ignoreAttrs({"kv_cache_bit_width", "k_norm_epsilon", "q_norm_epsilon",
                      "qk_norm_epsilon"});
    if (node.optionalInput(kKeyScale) || node.optionalInput(kValueScale) ||
        node.stringAttr("k_quant_type", "NONE") != "NONE" ||
        node.stringAttr("v_quant_type", "NONE") != "NONE")
      b.fail("a quantized cache is not supported; export it in floats");
    if (node.flag("sliding_window_cache"))
      b.fail("sliding_window_cache is not supported; export the model with "
             "caches of full length");
    if (node.optionalInput(kQueryNorm) || node.optionalInput(kKeyNorm))
      b.fail("norms of the queries and keys are not supported as inputs; "
             "export the model for the CPU");
  }

  /// Each becomes [batch, length, heads, depth].
  void readProjections() {
    int64_t heads = node.intAttr("num_heads"),
            groups = node.intAttr("kv_num_heads");
    if (heads <= 0 || groups <= 0 || heads > kMaxElements || heads % groups) {
      b.fail("{0} query heads do not form {1} groups", heads, groups);
      return;
    }
    if (node.optionalInput(kKey) || node.optionalInput(kValue)) {
      query = splitHeads(b, node.input(kQuery), heads);
      key = splitHeads(b, node.input(kKey), groups);
      value = splitHeads(b, node.input(kValue), groups);
    } else {
      Tensor packed = node.input(kQuery);
      Size depth = splitHeads(b, packed, heads + 2 * groups).getDim(3);
      auto take = [&](int64_t first, int64_t count) {
        return splitHeads(b, b.slice(packed, 2, {first * depth, count * depth}),
                          count);
      };
      query = take(0, heads);
      key = take(heads, groups);
      value = take(heads + groups, groups);
    }
    if (!query.isFloat())
      b.fail("the queries must be floating-point");
    for (const Tensor &other : {key, value}) {
      b.unify(query.getDim(0), other.getDim(0), "the batches");
      b.unify(query.getDim(3), other.getDim(3), "the depths of the heads");
    }
    rows = query.getDim(0);
    queries = query.getDim(1);
    added = b.unify(key.getDim(1), value.getDim(1),
                    "the lengths of the keys and the values");
    // A layer that shares another's cache brings no keys.
    b.getChecks().choose({equal(added, queries), equal(added, 0)}, [] {
      return "there must be a key for each query, or none";
    });
  }

  Tensor getPast(Input input) {
    SymbolicShape shape{rows, key.getDim(2), 0, key.getDim(3)};
    std::optional<Tensor> past = node.optionalInput(input);
    if (!past)
      return b.broadcast(b.like(key, 0), shape);
    if (past->getRank() != 4)
      return b.fail("a past has rank {0}, not 4", past->getRank());
    for (int64_t axis : {0, 1, 3})
      b.unify(past->getDim(axis), shape[axis],
              "the past's and the new sizes of axis " + Twine(axis));
    return *past;
  }

  /// `tensor`, in a call that fails unless `holds` is true everywhere.
  Tensor require(const Tensor &holds, const Tensor &tensor) {
    Tensor zero = b.integer(0, i64);
    Tensor index = b.select(holds, zero, b.integer(1, i64));
    return b.binary<AddOp>(tensor,
                           b.gather(b.reshape(zero, Size(1)), index, 0));
  }

  Tensor isWithin(const Tensor &x, const Tensor &most) {
    return b.binary<AndOp>(b.compare(Predicate::ge, x, 0.0),
                           b.compare(Predicate::le, x, most));
  }

  void locateRows(const Size &past) {
    total = b.readSize(node.input(kTotal), "the total length");
    b.requireNonNegative(total, "the total length");
    // A shared buffer is as long as it will ever be.
    b.require({atMost(total, past), equal(total, past + added)},
              "the total length must be the past's plus the new keys', or fit "
              "in the past");
    length = b.getSizeTable().max(past, total);

    lastKeys = getColumn(b, node.input(kLastPositions), rows, "seqlens_k");
    Tensor ends = b.binary<AddOp>(lastKeys, 1.0);
    Tensor counts = b.binary<MinOp>(ends, b.fromSize(queries));
    Tensor isValid = isWithin(ends, b.fromSize(total));
    if (std::optional<Tensor> real = node.optionalInput(kQueryCounts)) {
      Tensor most =
          std::exchange(counts, getColumn(b, *real, rows, "query_seqlens"));
      isValid = b.binary<AndOp>(isValid, isWithin(counts, most));
    }
    Tensor first = b.binary<SubOp>(ends, counts);
    bool appends = b.getSizeTable().simplify(added) != 0;
    starts = appends ? first : ends;
    Size latest = b.getSizeTable().min(past, length - added);
    isValid = b.binary<AndOp>(isValid, isWithin(starts, b.fromSize(latest)));
    starts = require(isValid, starts);
    positions = b.binary<AddOp>(appends ? starts : require(isValid, first),
                                b.iota(queries, i64));
  }

  Tensor getRotaryPositions() {
    std::optional<Tensor> given = node.optionalInput(kPositionIds);
    if (!given)
      return positions;
    if (given->getRank() != 2)
      return b.fail("the position ids have rank {0}, not 2", given->getRank());
    Tensor ids = b.broadcast(b.cast(*given, i64), {rows, queries});
    if (node.optionalInput(kQueryCounts))
      return ids;
    // ONNX Runtime counts a first prompt up from its first id.
    Tensor first = b.slice(b.reshape(ids, rows * queries), 0,
                           {0, b.getSizeTable().min(rows * queries, 1)});
    first = b.reduce<SumOp>(first, 0, /*keepDims=*/true);
    Tensor isPrompt =
        b.compare(Predicate::eq, b.fromSize(total), b.fromSize(queries));
    return b.select(isPrompt, b.binary<AddOp>(first, b.iota(queries, i64)),
                    ids);
  }

  void rotate() {
    Tensor ids = getRotaryPositions();
    auto getTable = [&](Input input) {
      Tensor table = node.input(input);
      if (table.getRank() != 2)
        return b.fail("a rotary table has rank {0}, not 2", table.getRank());
      return b.reshape(b.gather(table, ids, 0),
                       {rows, queries, 1, table.getDim(1)});
    };
    Tensor cos = getTable(kCos), sin = getTable(kSin);
    b.unify(cos.getDim(3), sin.getDim(3), "the widths of the rotary tables");
    b.require(atMost(2 * cos.getDim(3), query.getDim(3)));
    bool isInterleaved = node.flag("rotary_interleaved");
    query = rotateFeatures(b, query, cos, sin, isInterleaved);
    if (b.getSizeTable().simplify(added) != 0)
      key = rotateFeatures(b, key, cos, sin, isInterleaved);
  }

  Tensor append(const Tensor &past, const Tensor &heads) {
    Tensor headsFirst = b.transpose(heads, {0, 2, 1, 3});
    Tensor flat = b.reshape(starts, rows);
    if (b.hasFailed())
      return flat;
    return b.create<AppendOp>(past.value, headsFirst.value, flat.value,
                              b.getChecks().getAnalysis().materialize(length),
                              2);
  }

  /// The last key that each query sees, and the last one before its window.
  std::pair<Tensor, std::optional<Tensor>> getVisible() {
    int64_t window = node.intAttr("local_window_size", -1);
    if (window == 0)
      b.fail("a window of 0 holds no key");
    if (!node.flag("causal", true)) {
      if (window >= 0)
        b.fail("a window needs causal attention");
      return {b.reshape(lastKeys, {rows, 1, 1, 1}), std::nullopt};
    }
    SymbolicShape shape{rows, 1, queries, 1};
    Tensor last = b.reshape(b.binary<MinOp>(positions, lastKeys), shape);
    if (window < 0)
      return {last, std::nullopt};
    Tensor width = b.integer(std::min(window, kMaxElements), i64);
    return {last, b.binary<SubOp>(last, width)};
  }

  /// A sink is a score without a value. It is 0 in a smooth softmax.
  Tensor softmax(const Tensor &scores) {
    std::optional<Tensor> sinks = node.optionalInput(kSinks);
    if (!node.flag("smooth_softmax") && !sinks)
      return b.create<SoftmaxOp>(scores, 3);
    SymbolicShape shape = scores.shape;
    shape.back() = 1;
    Tensor sink = sinks ? b.reshape(b.cast(*sinks, scores.getElementType()),
                                    {scores.getDim(1), 1, 1})
                        : b.like(scores, 0);
    Tensor all = b.concat({scores, b.broadcast(sink, shape)}, 3);
    return b.slice(b.create<SoftmaxOp>(all, 3), 3, {0, total});
  }

  /// `shown` gets what the fourth output shows, if there is one.
  Tensor attend(const Tensor &keys, const Tensor &values, Tensor &shown) {
    auto [last, beforeWindow] = getVisible();
    Tensor position = b.iota(total, i64);
    Tensor isVisible = b.compare(Predicate::le, position, last);
    if (beforeWindow)
      isVisible = b.binary<AndOp>(
          isVisible, b.compare(Predicate::gt, position, *beforeWindow));
    std::optional<Tensor> bias = node.optionalInput(kBias);
    if (bias && bias->getRank() != 4)
      return b.fail("the bias has rank {0}, not 4", bias->getRank());

    Tensor scores = capScores(b,
                              getScores(b, b.transpose(query, {0, 2, 1, 3}),
                                        keys, node.floatAttr("scale", 0)),
                              node.floatAttr("softcap", 0));
    if (bias) {
      bias = b.slice(*bias, 3, {0, total});
      b.requireBroadcastsTo(bias->shape, scores.shape);
      scores = b.binary<AddOp>(scores, *bias);
    }
    Tensor zero = b.like(scores, 0);
    Tensor masked = b.select(isVisible, scores, b.like(scores, kMasked));
    // The operator does not read the keys that a query cannot see.
    if (!b.hasFailed())
      if (auto mask = masked.value.getDefiningOp<SelectOp>())
        mask->setAttr(ftensor::kUnreadAttr, UnitAttr::get(mask.getContext()));
    Tensor weights = softmax(masked);
    int64_t mode = node.intAttr("qk_output", 0);
    if (mode < 0 || mode > 2)
      return b.fail("the output mode {0} is unknown", mode);
    if (mode != 0)
      shown = b.select(isVisible, mode == 1 ? scores : weights, zero);

    Tensor output = b.matmul(weights, repeatHeads(b, values, query.getDim(2)));
    return mergeHeads(b, output);
  }

  Node &node;
  OnnxBuilder &b;
  Type i64;
  Tensor query, key, value;
  /// `total` keys are attended to, of the `length` that the presents hold.
  Size rows, queries, added, total, length;
  /// Columns: the position of each row's last key, and of its first new one.
  Tensor lastKeys, starts;
  /// Of each query, as [rows, queries].
  Tensor positions;
};
} // namespace

static Results importGroupQueryAttention(Node &node, OnnxBuilder &b) {
  return GroupedAttention(node, b).import();
}

ArrayRef<Operator> getCacheOperators() {
  static constexpr Operator operators[] = {
      {"TensorScatter", 24, importTensorScatter},
      {"com.microsoft.GroupQueryAttention", 1, importGroupQueryAttention},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
