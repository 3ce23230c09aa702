// Attention for few queries. A task takes one group of queries through one span
// of the keys, block by block. With several spans, the tasks store their
// states, and a second function joins those.

#include "../TensorToLinalg/Scalars.h"
#include "DecodingProducts.h"
#include "KeyBounds.h"
#include "OnlineSoftmax.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

constexpr unsigned kSums = OnlineAttentionOp::kSums,
                   kMaxima = OnlineAttentionOp::kMaxima,
                   kTotals = OnlineAttentionOp::kTotals;

/// How many spans there are for so many `keys`.
static Extent emitSpans(OpBuilder &caller, const Extent &keys,
                        ArrayRef<int64_t> splitFrom) {
  if (keys.isStatic() || splitFrom.empty())
    return int64_t{1} << llvm::count_if(splitFrom, [&](int64_t least) {
             return keys.getFactor() >= least;
           });
  Emitter b(caller.getUnknownLoc(), caller);
  auto count = cast<Value>(keys.materialize(b, b.getLoc()));
  Value spans = arith::ConstantIndexOp::create(b, 1);
  for (auto [position, least] : llvm::enumerate(splitFrom)) {
    Value splits =
        arith::CmpIOp::create(b, arith::CmpIPredicate::sge, count,
                              arith::ConstantIndexOp::create(b, least));
    spans = arith::SelectOp::create(
        b, splits, arith::ConstantIndexOp::create(b, int64_t{2} << position),
        spans);
  }
  return Extent(spans);
}

namespace {
/// One task's work on its group of queries.
class Task {
public:
  Task(AttentionFunction &f, DecodingStrategyAttr strategy, unsigned group)
      : f(f), attention(f.attention), strategy(strategy), group(group),
        key(attention.key), feature(attention.feature),
        isGuarded(attention.kernel.anchor == Anchor::GuardedAttention) {}

  /// The state after the keys of `span`, which is a part of `all`, with its
  /// sums in `sums`.
  LoopTensors attend(KeyRange span, KeyRange all, const LoopTensor &sums) {
    LoopTensor queries = readQueries();
    LoopTensors state{vectorizeSums(f.start(sums, 0)),
                      f.start(f.allocate(group), -INFINITY),
                      f.start(f.allocate(group), 0)};
    // Equal blocks, since each prefetches only as many keys as it has.
    OpFoldResult length = f.apply<arith::MaxUIOp>(
        f.apply<arith::SubIOp>(span.end, span.begin), f.index(1));
    OpFoldResult blocks =
        f.apply<arith::CeilDivUIOp>(length, f.index(strategy.getKeys()));
    OpFoldResult step = f.roundUp(f.apply<arith::CeilDivUIOp>(length, blocks),
                                  strategy.getTileKeys());
    return f.emitLoop(span.begin, span.end, step, state,
                      [&](OpFoldResult first, LoopTensors carried) {
                        OpFoldResult size = f.getTileSize(first, span.end, step,
                                                          strategy.getKeys());
                        f.narrow(Cut{key, first, size});
                        return addBlock(queries, std::move(carried),
                                        findNextKeys(first, size, all));
                      });
  }

  /// The kernel's results from all keys in one block, which mapped
  /// probabilities need.
  LoopTensors attendAtOnce(LoopTensors results) {
    LoopTensor scores = emitScores(readQueries());
    LoopTensor powers =
        vectorize(f.update(scores.loops, findLargest(scores), scores,
                           [](Emitter &b, ValueRange values) {
                             return Values{emitPower(b, values[1], values[0])};
                           })[0]);
    LoopTensor totals = vectorize(f.update(
        scores.loops, powers, f.start(f.allocate(group), 0), addElements)[0]);
    LoopTensor weights = vectorize(f.update(
        scores.loops, totals, powers, [](Emitter &b, ValueRange values) {
          return Values{arith::DivFOp::create(b, values[1], values[0])};
        })[0]);
    emitEpilogue(weights, results);
    if (attention.weight != attention.probability)
      weights = vectorize(f.update(
          scores.loops, {}, weights, [&](Emitter &b, ValueRange values) {
            return Values{f.evaluate(b, attention.weight, {}, values[0])};
          })[0]);
    LoopTensor sums = vectorizeSums(f.start(f.allocate({group, feature}), 0));
    emitEpilogue(addWeightedValues(weights, sums, {}), results);
    return results;
  }

  /// The state after all keys, from those that `span` indexes.
  LoopTensors join(ArrayRef<LoopTensor> spans, unsigned span) {
    LoopTensor maxima = f.update(
        {group, span}, spans[kMaxima], f.start(f.allocate(group), -INFINITY),
        [](Emitter &b, ValueRange values) {
          return Values{emitLarger(b, values[0], values[1])};
        })[0];
    LoopTensors weighed = f.update(
        {group, span}, {spans[kMaxima], spans[kTotals], maxima},
        {f.start(f.allocate(group), 0), f.allocate({group, span})},
        [&](Emitter &b, ValueRange values) {
          Value decay = emitPower(b, values[0], emitShift(b, values[2]));
          return Values{emitMultiplyAdd(b, decay, values[1], values[3]),
                        isGuarded ? emitGuard(b, decay) : decay};
        });
    LoopTensor sums = vectorize(f.start(f.allocate({group, feature}), 0));
    sums = f.update({group, span, feature}, {weighed[1], spans[kSums]}, sums,
                    addProducts)[0];
    return {vectorize(sums), maxima, weighed[0]};
  }

  LoopTensors finish(ArrayRef<LoopTensor> state, LoopTensors results) {
    emitEpilogue(vectorize(f.emitMeans(state[kSums], state[kTotals])), results);
    return results;
  }

private:
  LoopTensor vectorize(LoopTensor result) const {
    return vectorizeLastLoop(std::move(result), strategy.getVector(),
                             strategy.getSumBlock());
  }

  /// Sums and queries are stored in the vectors that their product loads. LLVM
  /// would forward a part of a wider store lane by lane.
  LoopTensor vectorizeSums(LoopTensor sums) const {
    return vectorizeLastLoop(std::move(sums), strategy.getFeatureVector(), 0);
  }

  LoopTensor readQueries() {
    return vectorizeLastLoop(
        f.compute(attention.getFactors().queries, {group, attention.depth}),
        strategy.getDepthVector(), 0);
  }

  /// The keys or the values, whose loop besides the keys is `other`.
  LoopTensor readFactor(Value factor, unsigned other) {
    std::optional<LoopTensor> source = f.findInPlace(factor, other);
    return source ? *source : vectorize(f.compute(factor, {key, other}));
  }

  LoopTensor emitScores(const LoopTensor &queries) {
    NextBlock values{attention.yielded[Attention::kValue], feature, f.index(0)};
    LoopTensor products = DecodingProducts{f, strategy, group}.multiplyKeys(
        queries, readFactor(attention.getFactors().keys, attention.depth),
        values);
    Value score = attention.yielded[Attention::kScore];
    if (score == attention.product)
      return products;
    return vectorize(f.update(products.loops, f.getSources(score), products,
                              [&](Emitter &b, ValueRange elements) {
                                return Values{f.evaluate(b, score, elements,
                                                         elements.back())};
                              })[0]);
  }

  /// Skips a NaN, which reaches the total all the same.
  LoopTensor findLargest(const LoopTensor &scores) {
    return vectorize(f.update(
        scores.loops, scores, f.start(f.allocate(group), -INFINITY),
        [](Emitter &b, ValueRange values) {
          return Values{arith::MaxNumFOp::create(b, values[0], values[1])};
        })[0]);
  }

  LoopTensor addWeightedValues(const LoopTensor &weights,
                               const LoopTensor &sums, const NextBlock &next) {
    auto add = [&](const LoopTensor &part, const LoopTensor &to,
                   const NextBlock &then) {
      return DecodingProducts{f, strategy, group}.addWeightedValues(
          part, readFactor(attention.yielded[Attention::kValue], feature), to,
          then);
    };
    int64_t block = strategy.getValueBlock(), keys = strategy.getKeys();
    if (keys != 0 && keys <= block)
      return add(weights, sums, next);
    OpFoldResult count = f.part.sizes[key], step = f.index(block);
    return f.emitLoop(
        f.index(0), count, step, sums,
        [&](OpFoldResult first, LoopTensors carried) {
          Cut cut{key, first, f.getTileSize(first, count, step, block)};
          f.narrow(cut);
          return LoopTensors{add(f.take(weights, cut), carried.front(), {})};
        })[0];
  }

  /// What this thread likely reads after the block of `size` keys from `first`:
  /// the next block of `all`, or else the first of the next head.
  NextBlock findNextKeys(OpFoldResult first, OpFoldResult size, KeyRange all) {
    Value keys = attention.getFactors().keys;
    OpFoldResult afterLast = f.index(0);
    if (std::optional<Extent> pitch = findHeadPitch(f, keys, attention.depth))
      afterLast = f.apply<arith::SubIOp>(
          f.apply<arith::AddIOp>(f.getSize(*pitch), all.begin), first);
    Values ends{f.toValue(f.apply<arith::AddIOp>(first, size)),
                f.toValue(all.end)};
    Values distances{f.toValue(afterLast), f.toValue(size)};
    Value isLast = arith::CmpIOp::create(
        f.getBuilder(), arith::CmpIPredicate::eq, ends[0], ends[1]);
    Value ahead = arith::SelectOp::create(f.getBuilder(), isLast, distances[0],
                                          distances[1]);
    return {keys, attention.depth, ahead};
  }

  LoopTensors addBlock(const LoopTensor &queries, LoopTensors state,
                       const NextBlock &next) {
    LoopTensor scores = emitScores(queries);
    LoopTensors rescaled = f.update(
        group, findLargest(scores),
        {state[kMaxima], state[kTotals], f.allocate(group), f.allocate(group)},
        [&](Emitter &b, ValueRange values) {
          return emitRescaling(b, values[0], values[1], values[2], isGuarded);
        });
    LoopTensor &totals = rescaled[1], &shift = rescaled[2],
               &decay = rescaled[3];

    // The total takes the powers, and the sums take them behind their guard.
    LoopTensors powers{scores};
    if (isGuarded)
      powers.push_back(f.allocate(scores.loops));
    powers = f.update(
        scores.loops, shift, powers, [&](Emitter &b, ValueRange values) {
          Value power = emitPower(b, values[1], values[0]);
          return isGuarded ? Values{power, emitGuard(b, power)} : Values{power};
        });
    vectorize(powers.front());
    totals = vectorize(
        f.update(scores.loops, powers.front(), totals, addElements)[0]);

    LoopTensor sums = vectorizeSums(f.update(
        {group, feature}, decay, state[kSums],
        [](Emitter &b, ValueRange values) {
          return Values{arith::MulFOp::create(b, values[0], values[1])};
        })[0]);
    return {addWeightedValues(powers.back(), sums, next), rescaled[0], totals};
  }

  /// Stores what comes of the means or of the probabilities.
  void emitEpilogue(LoopTensor value, LoopTensors &results) {
    // The results lack a loop that stands in for a group.
    if (!llvm::is_contained(results.front().loops, group))
      value = f.take(value, Cut{group, f.index(0)});
    if (Operation *epilogue = f.emitEpilogue(
            value.loops, value, value.loops.back() == key, results))
      vectorize({epilogue->getResult(0), value.loops, value.element});
  }

  AttentionFunction &f;
  const Attention &attention;
  DecodingStrategyAttr strategy;
  unsigned group, key, feature;
  bool isGuarded;
};

class Decoding : Attention {
public:
  Decoding(Attention attention, DecodingStrategyAttr strategy,
           const Launching &launching, Lowering &lowering)
      : Attention(std::move(attention)), strategy(strategy),
        launching(launching), lowering(lowering) {
    std::optional<unsigned> found = findGroup();
    group = found ? *found : addLoop(1);
    for (unsigned loop : joinLoops({batch, query}))
      if (loop != group)
        (hasOwnKeys(loop) ? heads : readers).push_back(loop);
  }

  func::CallOp lower() {
    Extent spans =
        emitSpans(lowering.caller, getExtent(key), strategy.getSplitFrom());
    if (spans == 1)
      return lowerWhole();
    // A call that takes another variant needs no memory for the states.
    span = addLoop(spans * launching.isTaken);
    return lowerJoin(callForSpans());
  }

private:
  unsigned addLoop(const Extent &extent) {
    kernel.loops.push_back({extent});
    return kernel.loops.size() - 1;
  }

  /// Records the work of the products, and prepares the bounds of the keys.
  std::optional<KeyBounds> prepare(AttentionFunction &f) const {
    for (unsigned loop : {feature, depth})
      f.addFlops(2, joinLoops({batch, query, key, loop}));
    if (!strategy.getBoundKeys())
      return std::nullopt;
    return KeyBounds(f, strategy.getDepthVector(), launching.isTaken, lowering);
  }

  KeyRange getRange(AttentionFunction &f,
                    const std::optional<KeyBounds> &bounds) const {
    return bounds ? bounds->emitRange()
                  : KeyRange{f.index(0), f.part.sizes[key]};
  }

  /// Ends the kernel's last function, whose tasks give its results.
  func::CallOp emitResults(AttentionFunction &f,
                           function_ref<LoopTensors(Task, LoopTensors)> body) {
    LoopList loops = joinLoops({heads, readers});
    Values results =
        f.emitTasks(loops, Tile(loops.size(), 0), f.addResults(),
                    [&](ArrayRef<OpFoldResult>, LoopTensors pieces) {
                      return body(Task(f, strategy, group), std::move(pieces));
                    });
    f.scaleWork(launching.worksLast);
    return f.finish(results, lowering.library, lowering.caller);
  }

  func::CallOp lowerWhole() {
    AttentionFunction f(*this, getKernelKind(op), yielded);
    std::optional<KeyBounds> bounds = prepare(f);
    return emitResults(f, [&](Task task, LoopTensors results) {
      if (weight)
        return task.attendAtOnce(std::move(results));
      KeyRange all = getRange(f, bounds);
      return task.finish(task.attend(all, all, f.allocate({group, feature})),
                         std::move(results));
    });
  }

  /// Returns the state of each span.
  SmallVector<Access, 3> callForSpans() {
    AttentionFunction f(*this, "attention_spans", yielded);
    std::optional<KeyBounds> bounds = prepare(f);
    // Neighbouring tasks read the same span, or else the next one.
    LoopList loops = joinLoops({heads, span, readers});
    Access numbers = f.describe(joinLoops({loops, group}), type);
    SmallVector<Access, 3> states{
        f.describe(joinLoops({loops, group, feature}), type), numbers, numbers};
    LoopTensors outputs;
    for (const Access &state : states)
      outputs.push_back(f.addOutput(state));

    OpFoldResult spans = f.part.sizes[span];
    Values results = f.emitTasks(
        loops, Tile(loops.size(), 0), outputs,
        [&](ArrayRef<OpFoldResult> offsets, LoopTensors pieces) {
          KeyRange all = getRange(f, bounds);
          OpFoldResult length =
              f.roundUp(f.apply<arith::CeilDivUIOp>(
                            f.apply<arith::SubIOp>(all.end, all.begin), spans),
                        strategy.getTileKeys());
          auto advance = [&](OpFoldResult from, OpFoldResult keys) {
            return f.apply<arith::MinUIOp>(f.apply<arith::AddIOp>(from, keys),
                                           all.end);
          };
          OpFoldResult begin = advance(
              all.begin, f.apply<arith::MulIOp>(offsets[heads.size()], length));
          return Task(f, strategy, group)
              .attend({begin, advance(begin, length)}, all, pieces[kSums]);
        });
    f.scaleWork(launching.isTaken);
    func::CallOp call = f.finish(results, lowering.library, lowering.caller);
    lowering.preparations.push_back(call);
    for (auto [state, result] : llvm::zip_equal(states, call.getResults()))
      state.buffer = result;
    return states;
  }

  func::CallOp lowerJoin(ArrayRef<Access> states) {
    AttentionFunction f(*this, getKernelKind(op), {});
    size_t first = f.part.inputs.size();
    for (const Access &state : states)
      f.addToPart(state);
    return emitResults(f, [&](Task task, LoopTensors results) {
      return task.finish(
          task.join(ArrayRef(f.part.inputs).slice(first, states.size()), span),
          std::move(results));
    });
  }

  DecodingStrategyAttr strategy;
  const Launching &launching;
  Lowering &lowering;
  unsigned group = 0, span = 0;
  /// The other loops of the tasks: those along which the keys or values vary,
  /// and those whose queries read the same.
  LoopList heads, readers;
};
} // namespace

func::CallOp fuse::lowerDecoding(Attention attention,
                                 DecodingStrategyAttr strategy,
                                 const Launching &launching,
                                 Lowering &lowering) {
  return Decoding(std::move(attention), strategy, launching, lowering).lower();
}
