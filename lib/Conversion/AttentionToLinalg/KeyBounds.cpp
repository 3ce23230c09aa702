// The mask is evaluated as the graph has it, so its spelling does not matter.
// That happens once for all heads and layers, and stores two numbers for each
// query. A NaN or a huge product would show through the mask, so each layer
// also sums the squares of its queries, keys and values, and a head whose sum
// is not moderate takes all its keys.

#include "KeyBounds.h"
#include "../TensorToLinalg/Scalars.h"
#include "MaskedBlocks.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

/// Whether the same arithmetic makes both. Each kernel has its own.
static bool isSameValue(Value a, Value b) {
  if (a == b)
    return true;
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  return first && second && first->getNumResults() == 1 &&
         isa<arith::ArithDialect, tensor::TensorDialect, FTensorDialect>(
             first->getDialect()) &&
         first->getNumRegions() == 0 && isMemoryEffectFree(first) &&
         OperationEquivalence::isEquivalentTo(
             first, second,
             [](Value x, Value y) { return success(isSameValue(x, y)); },
             nullptr, OperationEquivalence::IgnoreLocations);
}

/// An earlier layer's call in place of `call`, if that computes the same.
static func::CallOp shareAmongLayers(func::CallOp call, bool isConstant,
                                     Lowering &lowering) {
  for (func::CallOp earlier : lowering.maskBounds) {
    if (earlier.getCallee() == call.getCallee() &&
        earlier->getBlock() == call->getBlock() &&
        earlier->hasAttr(kConstantAttr) == isConstant &&
        llvm::equal(earlier.getOperands(), call.getOperands(), isSameValue)) {
      call.erase();
      return earlier;
    }
  }
  lowering.maskBounds.push_back(call);
  lowering.preparations.push_back(call);
  return call;
}

/// Each query's first key that is not masked, and one past its last. If none of
/// its scores counts, the masked ones do, and it gets all keys.
static LoopTensors emitBounds(AttentionFunction &f, ArrayRef<LoopTensor> bounds,
                              int64_t lanes) {
  Value score = f.attention.yielded[Attention::kScore];
  ArrayRef<unsigned> rows = bounds.front().loops;
  Emitter &top = f.getBuilder();
  Type type = top.getI64Type();
  Value keys = arith::IndexCastOp::create(
      top, type, f.toValue(f.part.sizes[f.attention.key]));
  Value zero = emitConstant(top, 0, type);
  LoopTensors found{f.fill(bounds[0], keys), f.fill(bounds[1], zero),
                    f.fill(f.allocate(rows, type), zero)};
  found = f.update(
      joinLoops({rows, f.attention.key}), f.getSources(score), found,
      [&](Emitter &b, ValueRange values) {
        Value mask = f.evaluate(b, score, values);
        Value key = arith::IndexCastOp::create(
            b, type, linalg::IndexOp::create(b, rows.size()));
        Value isMasked = emitIsMasked(b, mask);
        Value begin = arith::SelectOp::create(b, isMasked, keys, key);
        Value end = arith::SelectOp::create(
            b, isMasked, zero, emitAdd(b, key, emitConstant(b, 1, type)));
        Value counts = arith::ExtUIOp::create(b, type, emitCounts(b, mask));
        ValueRange sofar = values.take_back(3);
        return Values{arith::MinSIOp::create(b, begin, sofar[0]),
                      arith::MaxSIOp::create(b, end, sofar[1]),
                      arith::OrIOp::create(b, counts, sofar[2])};
      });
  vectorizeLastLoop(found.front(), lanes);
  return f.update(rows, found.back(), ArrayRef(found).drop_back(),
                  [&](Emitter &b, ValueRange values) {
                    Value counts = emitLess(b, zero, values[0], type);
                    return Values{
                        arith::SelectOp::create(b, counts, values[1], zero),
                        arith::SelectOp::create(b, counts, values[2], keys)};
                  });
}

static std::pair<Access, Access> callForBounds(const Attention &attention,
                                               int64_t lanes,
                                               const Extent &isTaken,
                                               Lowering &lowering) {
  Value score = attention.yielded[Attention::kScore];
  AttentionFunction f(attention, "attention_bounds", score);
  LoopList rows;
  Tile steps;
  for (unsigned loop : joinLoops({attention.batch, attention.query})) {
    if (attention.kernel.dependsOn(score, loop)) {
      rows.push_back(loop);
      // Tasks then write cache lines of their own.
      steps.push_back(loop == attention.query ? lanes : 0);
    }
  }
  Access begins = f.describe(rows, f.getBuilder().getI64Type()), ends = begins;
  Values results = f.emitTasks(
      rows, steps, {f.addOutput(begins), f.addOutput(ends)},
      [&](ArrayRef<OpFoldResult>, const LoopTensors &bounds) {
        return emitBounds(f, bounds, lanes);
      },
      isTaken);
  f.scaleWork(isTaken);
  func::CallOp call =
      shareAmongLayers(f.finish(results, lowering.library, lowering.caller),
                       attention.op->hasAttr(kConstantAttr), lowering);
  begins.buffer = call.getResult(0);
  ends.buffer = call.getResult(1);
  return {begins, ends};
}

/// One sum for each head of keys and values, with all the queries that read it.
static Access callForSquares(const Attention &attention, int64_t lanes,
                             const Extent &isTaken, Lowering &lowering) {
  AttentionFunction f(attention, "attention_squares",
                      attention.yielded.drop_front());
  auto heads = llvm::filter_to_vector(attention.batch, [&](unsigned loop) {
    return attention.hasOwnKeys(loop);
  });
  Attention::Factors factors = attention.getFactors();
  Access squares = f.describe(heads, attention.type);
  Values results = f.emitTasks(
      heads, Tile(heads.size(), 0), f.addOutput(squares),
      [&](ArrayRef<OpFoldResult>, LoopTensors outputs) {
        LoopTensor total = f.start(outputs.front(), 0);
        for (const Values &terms :
             {factors.queries, Values{factors.keys},
              Values{attention.yielded[Attention::kValue]}}) {
          total = addSquares(
              f, f.getSources(terms),
              [&](Emitter &b, ValueRange elements) {
                return f.evaluate(b, terms, elements);
              },
              total);
          // Several vectors of sums hide the latency of each.
          vectorizeLastLoop(total, 4 * lanes);
        }
        return LoopTensors{total};
      },
      isTaken);
  f.scaleWork(isTaken);
  lowering.preparations.push_back(
      f.finish(results, lowering.library, lowering.caller));
  squares.buffer = lowering.preparations.back().getResult(0);
  return squares;
}

KeyBounds::KeyBounds(AttentionFunction &function, int64_t lanes,
                     const Extent &isTaken, Lowering &lowering)
    : function(function) {
  const Attention &attention = function.attention;
  // Without the test of their squares, every variant has the same bounds.
  bool isUnread = attention.mayLeaveMaskedUnread();
  auto [first, second] =
      callForBounds(attention, lanes, isUnread ? 1 : isTaken, lowering);
  begins = function.addToPart(first);
  ends = function.addToPart(second);
  if (!isUnread)
    squares =
        function.addToPart(callForSquares(attention, lanes, isTaken, lowering));
}

KeyRange KeyBounds::emitRange() const {
  AttentionFunction &f = function;
  Emitter &top = f.getBuilder();
  Type type = top.getI64Type();
  auto readFirst = [&](const LoopTensor &tensor) -> Value {
    return tensor::ExtractOp::create(
        top, tensor.tensor, Values(tensor.loops.size(), f.toValue(f.index(0))));
  };
  auto findExtreme = [&](size_t input, bool isMax) -> Value {
    const LoopTensor &bounds = f.part.inputs[input];
    LoopTensor extreme = f.update(
        bounds.loops, bounds,
        f.fill(f.allocate({}, type), emitExtremeIdentity(top, type, isMax)),
        [&](Emitter &b, ValueRange values) {
          return Values{emitExtreme(b, values[0], values[1], type, isMax)};
        })[0];
    return arith::IndexCastOp::create(top, top.getIndexType(),
                                      readFirst(extreme));
  };
  Value begin = findExtreme(begins, false), end = findExtreme(ends, true);
  if (!squares)
    return {begin, end};
  Value isModerate = emitIsModerate(top, readFirst(f.part.inputs[*squares]));
  Value zero = f.toValue(f.index(0));
  Value keys = f.toValue(f.part.sizes[f.attention.key]);
  begin = arith::SelectOp::create(top, isModerate, begin, zero);
  end = arith::SelectOp::create(top, isModerate, end, keys);
  return {begin, end};
}
