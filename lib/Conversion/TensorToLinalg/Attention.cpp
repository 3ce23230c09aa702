// An attention kernel as ftensor.online_attention on whole tensors. Linalg ops
// before it compute its factors and start its state, and those after it divide
// the sums and run the epilogue. Tile-and-fuse shrinks each to one task's part,
// and the keys and values to one block.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "../AttentionToLinalg/AttentionSchedule.h"
#include "Lowering.h"
#include "Scalars.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

/// The levels of the schedules. An op whose own levels start at one of these is
/// fused into the loops of those before.
enum Level : uint8_t { kTasks, kPadding, kKeyBlocks, kWithinBlock };

/// (q k) * c = (q * c) k, and likewise for a division: once for each query
/// instead of once for each score. A query that grew could overflow where no
/// score does.
static void scaleQueriesInstead(KernelOp op) {
  if (op.getOver().size() != 2)
    return;
  Block &prologue = op.getPrologue().front();
  OpOperand &query = prologue.back().getOpOperand(Attention::kQuery);
  Value product = prologue.getArgument(0);
  while (product.hasOneUse() && isScaledDown(*product.use_begin())) {
    OpOperand &use = *product.use_begin();
    Operation *scaling = use.getOwner();
    scaling->getResult(0).replaceAllUsesWith(product);
    scaling->moveBefore(query.getOwner());
    use.set(query.get());
    query.set(scaling->getResult(0));
  }
}

namespace {
class AttentionLowering : Attention {
public:
  AttentionLowering(KernelOp op, AttentionStrategyAttr strategy)
      : Attention(op), op(op), strategy(strategy),
        function(getKernelKind(op), op.getLoc(), kernel.loops),
        b(function.getBuilder()) {
    for (const Access &source : kernel.sources)
      sources.push_back(function.addInput(source));
  }

  func::CallOp lower(Lowering &lowering) {
    function.addFlops(2, withBatch({query, feature, key}));
    function.addFlops(product ? 2 : 0, withBatch({query, key, depth}));
    Values results;
    if (llvm::none_of(withBatch({query, feature}),
                      [&](unsigned loop) { return getExtent(loop) == 0; }))
      results = emitResults();
    else
      for (const Access &output : kernel.outputs)
        results.push_back(function.addOutput(output).tensor);
    return function.finish(results, lowering.library, lowering.caller);
  }

private:
  LoopList withBatch(ArrayRef<unsigned> loops) const {
    return joinLoops({batch, loops});
  }

  const LoopTensor &getSource(unsigned argument) const {
    return sources[argument - kernel.prologueInputs.size()];
  }

  /// Ends the schedule of the linalg op that gives `result`.
  void finish(ScheduleBuilder schedule, Value result) const {
    attachAttentionLoops(std::move(schedule),
                         result.getDefiningOp<linalg::LinalgOp>(), strategy,
                         batch.size());
  }

  LoopTensor scheduleFrom(Level level, LoopTensor result) const {
    finish(ScheduleBuilder(result.tensor.getDefiningOp(), level),
           result.tensor);
    return result;
  }

  /// The product of `terms`, values of the prologue, at each point of `loops`.
  LoopTensor compute(ValueRange terms, ArrayRef<unsigned> loops) {
    SmallVector<unsigned> used = getUsedArguments(terms);
    auto inputs = llvm::map_to_vector(
        used, [&](unsigned argument) { return getSource(argument); });
    return function.map(
        loops, inputs, function.addTemporary(loops, type),
        [&](Emitter &at, ValueRange elements) {
          Values values = emitScalars(at, terms, [&](unsigned argument) {
            return elements[llvm::find(used, argument) - used.begin()];
          });
          for (Value value : llvm::drop_begin(values))
            values[0] = arith::MulFOp::create(at, values[0], value);
          return Values{values[0]};
        })[0];
  }

  /// The keys or the values, whose loop besides the keys is `other`: in place
  /// if they need no arithmetic.
  LoopTensor readFactor(Value factor, unsigned other) {
    if (auto argument = dyn_cast<BlockArgument>(factor);
        argument && factor.getType() == type) {
      const LoopTensor &source = getSource(argument.getArgNumber());
      if (llvm::is_contained(source.loops, key) &&
          llvm::is_contained(source.loops, other))
        return source;
    }
    return scheduleFrom(kWithinBlock, compute(factor, withBatch({key, other})));
  }

  /// The queries and the keys. The keys' factors that are the same for all keys
  /// go to the queries, where they are applied once.
  SmallVector<LoopTensor> readQueriesAndKeys() {
    Values terms{yielded[kQuery]};
    Value keys = yielded[kKey];
    while (auto scaling = keys.getDefiningOp<fgraph::MulOp>()) {
      bool isRight = !kernel.dependsOn(scaling.getRhs(), key);
      if (!isRight && kernel.dependsOn(scaling.getLhs(), key))
        break;
      terms.push_back(scaling->getOperand(isRight));
      keys = scaling->getOperand(!isRight);
    }
    LoopTensor queries =
        scheduleFrom(kKeyBlocks, compute(terms, withBatch({depth, query})));
    return {queries, readFactor(keys, depth)};
  }

  LoopTensor startState(ArrayRef<unsigned> loops, double value) {
    return scheduleFrom(
        kKeyBlocks, function.fill(function.addTemporary(withBatch(loops), type),
                                  emitConstant(b, value, type)));
  }

  /// Fills the op's region. `used` are the arguments of the prologue that are
  /// its inputs.
  void emitScore(OnlineAttentionOp attention, ArrayRef<unsigned> used) {
    OpBuilder::InsertionGuard guard(b);
    Block *body = b.createBlock(&attention.getScore());
    Value sum =
        attention.hasProduct() ? body->addArgument(type, b.getLoc()) : Value();
    DenseMap<unsigned, Value> inputs;
    for (unsigned argument : used) {
      Type element = getSource(argument).element;
      inputs[argument] = toRegister(
          b, body->addArgument(getStorageType(element), b.getLoc()), element);
    }
    YieldOp::create(b, emitScalars(b, yielded[kScore], [&](unsigned argument) {
                      if (Value input = inputs.lookup(argument))
                        return input;
                      return sum ? sum : emitConstant(b, 0, type);
                    }));
  }

  void emitWeight(OnlineAttentionOp attention) {
    OpBuilder::InsertionGuard guard(b);
    Value argument =
        b.createBlock(&attention.getWeight())->addArgument(type, b.getLoc());
    YieldOp::create(b,
                    emitScalars(b, weight, [&](unsigned) { return argument; }));
  }

  /// The level that gives the last task as many queries as the others, so that
  /// no lane needs a mask. They are the loop at `position` of `count`.
  ScheduleBuilder padQueries(Operation *padded, size_t count,
                             size_t position) const {
    int64_t lanes = strategy.hasRegisterTiles() ? strategy.getQueries() : 0;
    return ScheduleBuilder(padded, kPadding)
        .add(Tiling::Padded, makeTile(count, 0, {{position, lanes}}));
  }

  /// The state after all keys.
  SmallVector<LoopTensor> emitAttention() {
    // Mapped probabilities are final, so their sums are divided by 1.
    SmallVector<LoopTensor> state{startState({feature, query}, 0),
                                  startState(query, -INFINITY),
                                  startState(query, weight ? 1 : 0)};
    if (getExtent(key) == 0)
      return state;

    SmallVector<unsigned> used = getUsedArguments(yielded[kScore]);
    LoopList loops = withBatch({query, feature, key});
    SmallVector<LoopTensor> operands;
    if (product && llvm::is_contained(used, 0)) {
      used.erase(used.begin());
      if (getExtent(depth) != 0) {
        operands = readQueriesAndKeys();
        loops.push_back(depth);
      }
    }
    size_t numFactors = operands.size();
    operands.push_back(readFactor(yielded[kValue], feature));
    for (unsigned argument : used)
      operands.push_back(getSource(argument));
    operands.append(state);

    Values tensors;
    SmallVector<AffineMap> maps;
    for (const LoopTensor &operand : operands) {
      tensors.push_back(operand.tensor);
      maps.push_back(function.getMap(loops, operand));
    }
    ValueRange all = tensors, inits = all.take_back(state.size());
    auto attention = OnlineAttentionOp::create(
        b, inits.getTypes(), all.take_front(numFactors), all[numFactors],
        all.slice(numFactors + 1, used.size()), inits,
        b.getAffineMapArrayAttr(maps), isGuarded());
    emitScore(attention, used);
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

  bool isGuarded() const { return kernel.anchor == Anchor::GuardedAttention; }

  /// Divides the sums by the totals, in place.
  LoopTensor emitMeans(const LoopTensor &sums, const LoopTensor &totals) {
    // With no keys at all, the sum is empty and nothing is divided.
    Value hasNoKeys = arith::CmpIOp::create(
        b, arith::CmpIPredicate::eq, function.getSizeValue(getExtent(key)),
        function.getSizeValue(0));
    LoopTensor means = function.update(
        sums.loops, totals, sums, [&](Emitter &at, ValueRange values) {
          Value total = values[0], sum = values[1];
          Value zero = emitConstant(at, 0, type),
                one = emitConstant(at, 1, type);
          // Only scores that are all -inf have a total of 0.
          Value keeps = kernel.anchor != Anchor::Attention
                            ? arith::CmpFOp::create(
                                  at, arith::CmpFPredicate::OEQ, total, zero)
                            : hasNoKeys;
          Value scale = arith::DivFOp::create(
              at, one, arith::SelectOp::create(at, keeps, one, total));
          Value mean = arith::MulFOp::create(at, sum, scale);
          if (!isGuarded())
            return Values{mean};
          Value isNan = arith::CmpFOp::create(at, arith::CmpFPredicate::UNO,
                                              total, total);
          return Values{arith::SelectOp::create(
              at, isNan, arith::MulFOp::create(at, sum, zero), mean)};
        })[0];
    size_t count = sums.loops.size();
    finish(padQueries(means.tensor.getDefiningOp(), count, count - 1),
           means.tensor);
    return means;
  }

  Values emitResults() {
    SmallVector<LoopTensor> state = emitAttention();
    LoopTensor means = emitMeans(state[OnlineAttentionOp::kSums],
                                 state[OnlineAttentionOp::kTotals]);
    // Queries follow the batches, so that neighbouring tasks share their keys
    // and values.
    const Access &output = kernel.outputs.front();
    bool queriesFirst = output.find(query) < output.find(feature);
    LoopList loops = queriesFirst ? withBatch({query, feature})
                                  : withBatch({feature, query});
    ResultRange results = emitEpilogue(
        function, op, kernel, loops, means,
        [](Emitter &, ValueRange values) { return Values(values); });
    Tile tasks(batch.size(), 1);
    tasks.append({0, 0});
    tasks[batch.size() + !queriesFirst] = strategy.getQueries();
    finish(ScheduleBuilder(results[0].getOwner(), kTasks)
               .add(Tiling::Tasks, tasks),
           results[0]);
    return Values(results.begin(), results.end());
  }

  KernelOp op;
  AttentionStrategyAttr strategy;
  KernelFunction function;
  Emitter &b;
  SmallVector<LoopTensor> sources;
};
} // namespace

func::CallOp fuse::lowerAttention(KernelOp op, AttentionStrategyAttr strategy,
                                  Lowering &lowering) {
  scaleQueriesInstead(op);
  return AttentionLowering(op, strategy).lower(lowering);
}
