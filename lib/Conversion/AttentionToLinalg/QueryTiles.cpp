// Each task is an ftensor.online_attention. Linalg ops before it compute its
// factors and start its state, and those after it divide the sums and run the
// epilogue. Tile-and-fuse shrinks the keys and values to one block.

#include "../TensorToLinalg/Scalars.h"
#include "AttentionSchedule.h"
#include "KeyBounds.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

/// The levels of the schedules. An op whose own levels start at one of these is
/// fused into the loops of those before.
enum Level : uint8_t { kPadding, kKeyBlocks, kWithinBlock };

namespace {
class QueryTiles : Attention {
public:
  QueryTiles(const Attention &attention, AttentionStrategyAttr strategy)
      : Attention(attention), strategy(strategy),
        f(*this, getKernelKind(op), yielded), b(f.getBuilder()) {}

  func::CallOp lower(const Launching &launching, Lowering &lowering) {
    f.addFlops(2, withBatch({query, feature, key}));
    f.addFlops(product ? 2 : 0, withBatch({query, key, depth}));
    if (strategy.getBoundKeys())
      bounds.emplace(f, strategy.getTranspose(), launching.isTaken, lowering);
    LoopTensors outputs = f.addResults();
    Values results;
    if (llvm::any_of(withBatch({query, feature}),
                     [&](unsigned loop) { return getExtent(loop) == 0; })) {
      for (const LoopTensor &output : outputs)
        results.push_back(output.tensor);
    } else {
      // Queries follow the batches, so that neighbouring tasks share their keys
      // and values.
      Tile steps(batch.size(), 1);
      steps.push_back(strategy.getQueries());
      results = f.emitTasks(withBatch(query), steps, outputs,
                            [&](ArrayRef<OpFoldResult>, LoopTensors pieces) {
                              return emitTask(std::move(pieces));
                            });
    }
    f.scaleWork(launching.worksLast);
    return f.finish(results, lowering.library, lowering.caller);
  }

private:
  LoopList withBatch(ArrayRef<unsigned> loops) const {
    return joinLoops({batch, loops});
  }

  /// Ends the schedule of `scheduled`, a linalg op.
  void finish(ScheduleBuilder schedule, Operation *scheduled) const {
    attachAttentionLoops(std::move(schedule), cast<linalg::LinalgOp>(scheduled),
                         strategy, batch.size());
  }

  LoopTensor scheduleFrom(Level level, LoopTensor result) const {
    Operation *maker = result.tensor.getDefiningOp();
    finish(ScheduleBuilder(maker, level), maker);
    return result;
  }

  /// The keys or the values, whose loop besides the keys is `other`.
  LoopTensor readFactor(Value factor, unsigned other) {
    bool isCopied = strategy.getCopyKeys();
    std::optional<LoopTensor> source = f.findInPlace(factor, other);
    if (source && !isCopied)
      return *source;
    return scheduleFrom(isCopied ? kKeyBlocks : kWithinBlock,
                        f.compute(factor, withBatch({key, other})));
  }

  LoopTensor startState(ArrayRef<unsigned> loops, double value) {
    return scheduleFrom(kKeyBlocks,
                        f.start(f.allocate(withBatch(loops)), value));
  }

  void emitScore(OnlineAttentionOp attention, Value score,
                 ArrayRef<LoopTensor> inputs) {
    OpBuilder::InsertionGuard guard(b);
    Block *body = b.createBlock(&attention.getScore());
    Value sum =
        attention.hasProduct() ? body->addArgument(type, b.getLoc()) : Value();
    Values elements;
    for (const LoopTensor &input : inputs)
      elements.push_back(toRegister(
          b, body->addArgument(getStorageType(input.element), b.getLoc()),
          input.element));
    YieldOp::create(b, f.evaluate(b, score, elements, sum));
  }

  void emitWeight(OnlineAttentionOp attention) {
    OpBuilder::InsertionGuard guard(b);
    Value argument =
        b.createBlock(&attention.getWeight())->addArgument(type, b.getLoc());
    YieldOp::create(b, f.evaluate(b, weight, {}, argument));
  }

  /// The level that gives the last task as many queries as the others, so that
  /// no lane needs a mask. They are the loop at `position` of `count`.
  ScheduleBuilder padQueries(Operation *padded, size_t count,
                             size_t position) const {
    int64_t lanes = strategy.hasRegisterTiles() ? strategy.getQueries() : 0;
    return ScheduleBuilder(padded, kPadding)
        .add(Tiling::Padded, makeTile(count, 0, {{position, lanes}}));
  }

  /// The state after all keys, and then the probabilities if they are stored.
  LoopTensors emitAttention() {
    // Mapped probabilities are final, so their sums are divided by 1.
    LoopTensors state{startState({feature, query}, 0),
                      startState(query, -INFINITY),
                      startState(query, weight ? 1 : 0)};
    if (getExtent(key) == 0)
      return state;
    // Slices of an empty tensor would become tensors of their own.
    if (storesProbabilities(op))
      state.push_back(startState({key, query}, -INFINITY));
    if (usesProduct() && getExtent(depth) != 0)
      queries = scheduleFrom(kKeyBlocks, f.compute(getFactors().queries,
                                                   withBatch({depth, query})));
    return bounds ? addVisibleKeys(std::move(state))
                  : addKeys(std::move(state), yielded[kScore]);
  }

  /// Comparing positions would take a tenth of the time, so the keys that every
  /// query sees go first, without the mask. Both parts are whole register tiles
  /// where they can be.
  LoopTensors addVisibleKeys(LoopTensors state) {
    int64_t rows = std::max<int64_t>(strategy.getTileRows(), 1);
    auto [begin, end] = bounds->emitRange();
    if (Value unmasked = bounds->getUnmaskedScore()) {
      OpFoldResult count =
          f.apply<arith::SubIOp>(bounds->emitUnmaskedEnd(begin), begin);
      count = f.apply<arith::SubIOp>(
          count, f.apply<arith::RemUIOp>(count, f.index(rows)));
      llvm::SaveAndRestore saved(f.part);
      f.narrow(Cut{key, begin, count});
      state = addKeys(std::move(state), unmasked);
      begin = f.apply<arith::AddIOp>(begin, count);
    }
    OpFoldResult count = f.apply<arith::SubIOp>(end, begin);
    // Only the sums of squares show that hidden values are safe to multiply.
    if (!mayLeaveMaskedUnread())
      count = f.apply<arith::MinUIOp>(
          f.roundUp(count, rows),
          f.apply<arith::SubIOp>(f.part.sizes[key], begin));
    f.narrow(Cut{key, begin, count});
    return addKeys(std::move(state), yielded[kScore]);
  }

  /// Adds the keys of the part to the state.
  LoopTensors addKeys(LoopTensors state, Value score) {
    LoopList loops = withBatch({query, feature, key});
    LoopTensors operands;
    if (queries) {
      operands = {*queries, readFactor(getFactors().keys, depth)};
      loops.push_back(depth);
    }
    size_t numFactors = operands.size();
    operands.push_back(readFactor(yielded[kValue], feature));
    LoopTensors inputs = f.getSources(score);
    operands.append(inputs);
    operands.append(state);

    Values tensors;
    SmallVector<AffineMap> maps;
    for (const LoopTensor &operand : operands) {
      tensors.push_back(operand.tensor);
      maps.push_back(f.getMap(loops, operand));
    }
    ValueRange all = tensors, inits = all.take_back(state.size());
    auto attention = OnlineAttentionOp::create(
        b, inits.getTypes(), all.take_front(numFactors), all[numFactors],
        all.slice(numFactors + 1, inputs.size()), inits,
        b.getAffineMapArrayAttr(maps),
        kernel.anchor == Anchor::GuardedAttention);
    emitScore(attention, score, inputs);
    if (weight)
      emitWeight(attention);
    attention->setAttr(kStrategyAttr, strategy);
    padQueries(attention, loops.size(),
               batch.size() + OnlineAttentionOp::kQuery)
        .add(Tiling::Loops, makeTile(loops.size(), 0,
                                     {{batch.size() + OnlineAttentionOp::kKey,
                                       strategy.getKeys()}}))
        .attach();
    for (auto [part, result] : llvm::zip(state, attention.getResults()))
      part.tensor = result;
    return state;
  }

  /// Stores what comes of `value`, whose loop besides the queries is `other`.
  void emitEpilogue(const LoopTensor &value, unsigned other,
                    LoopTensors &results) {
    const auto *first = llvm::find_if(results, [&](const LoopTensor &result) {
      return llvm::is_contained(result.loops, other);
    });
    if (first == results.end())
      return;
    bool queriesFirst =
        llvm::find(first->loops, query) < llvm::find(first->loops, other);
    Operation *epilogue = f.emitEpilogue(
        queriesFirst ? withBatch({query, other}) : withBatch({other, query}),
        value, /*ofProbabilities=*/other == key, results);
    finish(ScheduleBuilder(epilogue, kPadding), epilogue);
  }

  LoopTensors emitTask(LoopTensors results) {
    LoopTensors state = emitAttention();
    LoopTensor means = f.emitMeans(state[OnlineAttentionOp::kSums],
                                   state[OnlineAttentionOp::kTotals]);
    Operation *division = means.tensor.getDefiningOp();
    size_t count = means.loops.size();
    finish(padQueries(division, count, count - 1), division);
    emitEpilogue(means, feature, results);
    emitEpilogue(state.back(), key, results);
    return results;
  }

  AttentionStrategyAttr strategy;
  AttentionFunction f;
  Emitter &b;
  std::optional<KeyBounds> bounds;
  /// Those of the task, if there is a product.
  std::optional<LoopTensor> queries;
};
} // namespace

func::CallOp fuse::lowerQueryTiles(const Attention &attention,
                                   AttentionStrategyAttr strategy,
                                   const Launching &launching,
                                   Lowering &lowering) {
  return QueryTiles(attention, strategy).lower(launching, lowering);
}
