// The mask is evaluated as the graph has it, so its spelling does not matter.
// That happens once for all heads and layers, and stores three numbers for each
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

namespace {
/// The numbers for each query. It sees the keys from the first up to the
/// second, and those up to the third as if there were no mask.
enum Bound : uint8_t { kBegin, kEnd, kUnmaskedEnd, kNumBounds };

/// A score as a value that needs only the product, and masks around that.
struct Masking {
  /// Whether the masks leave that value as it is.
  Value emitIsNeutral(const AttentionFunction &f, Emitter &b,
                      ValueRange elements) const;

  /// Null if anything but masks needs a source.
  Value unmasked;
  /// The operands through which it passes on its way to the score.
  SmallVector<OpOperand *> path;
};
} // namespace

static Masking findMasking(const Attention &attention) {
  Masking masking{attention.yielded[Attention::kScore], {}};
  while (getUsedArguments(masking.unmasked).size() > 1) {
    Operation *op = masking.unmasked.getDefiningOp();
    OpOperand &use = *llvm::find_if(op->getOpOperands(), [&](OpOperand &each) {
      return getSlice(each.get()).contains(attention.product);
    });
    if (!isa<fgraph::AddOp>(op) &&
        !(use.getOperandNumber() == 0 ? isa<fgraph::SubOp>(op)
                                      : isa<fgraph::SelectOp>(op)))
      return {};
    masking.path.push_back(&use);
    masking.unmasked = use.get();
  }
  return masking;
}

Value Masking::emitIsNeutral(const AttentionFunction &f, Emitter &b,
                             ValueRange elements) const {
  auto evaluate = [&](Value value) {
    return f.evaluateFrom(b, f.attention.yielded[Attention::kScore], value,
                          elements);
  };
  Value all = emitConstant(b, unmasked ? 1 : 0, b.getI1Type());
  for (OpOperand *use : path) {
    Operation *op = use->getOwner();
    unsigned position = use->getOperandNumber();
    Value isNeutral =
        isa<fgraph::SelectOp>(op)
            ? Value(arith::CmpIOp::create(
                  b, arith::CmpIPredicate::eq, evaluate(op->getOperand(0)),
                  emitConstant(b, position == 1, b.getI1Type())))
            : arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ,
                                    evaluate(op->getOperand(1 - position)),
                                    emitConstant(b, 0, f.attention.type));
    all = arith::AndIOp::create(b, all, isNeutral);
  }
  return all;
}

static LoopTensors emitBounds(AttentionFunction &f, ArrayRef<LoopTensor> bounds,
                              int64_t lanes) {
  Value score = f.attention.yielded[Attention::kScore];
  ArrayRef<unsigned> rows = bounds.front().loops;
  Emitter &top = f.getBuilder();
  Type type = top.getI64Type();
  Value keys = arith::IndexCastOp::create(
      top, type, f.toValue(f.part.sizes[f.attention.key]));
  Value zero = emitConstant(top, 0, type);
  // The third is first the number of keys, in which unmasked ones count twice:
  // a term that is always 0 would fold the reduction away. The last tells
  // whether any score counts.
  LoopTensors found{f.fill(bounds[kBegin], keys), f.fill(bounds[kEnd], zero),
                    f.fill(bounds[kUnmaskedEnd], zero),
                    f.fill(f.allocate(rows, type), zero)};
  found = f.update(
      joinLoops({rows, f.attention.key}), f.getSources(score), found,
      [&](Emitter &b, ValueRange values) {
        Value mask = f.evaluate(b, score, values);
        Value key = arith::IndexCastOp::create(
            b, type, linalg::IndexOp::create(b, rows.size()));
        Value isMasked = emitIsMasked(b, mask);
        Value begin = arith::SelectOp::create(b, isMasked, keys, key);
        Value one = emitConstant(b, 1, type);
        Value end =
            arith::SelectOp::create(b, isMasked, zero, emitAdd(b, key, one));
        Value unmasked = arith::SelectOp::create(
            b, findMasking(f.attention).emitIsNeutral(f, b, values),
            emitConstant(b, 2, type), one);
        Value counts = arith::ExtUIOp::create(b, type, emitCounts(b, mask));
        ValueRange sofar = values.take_back(kNumBounds + 1);
        return Values{arith::MinSIOp::create(b, begin, sofar[kBegin]),
                      arith::MaxSIOp::create(b, end, sofar[kEnd]),
                      emitAdd(b, unmasked, sofar[kUnmaskedEnd]),
                      arith::MaxSIOp::create(b, counts, sofar.back())};
      });
  vectorizeLastLoop(found.front(), lanes);
  return f.update(
      rows, found.back(), ArrayRef(found).drop_back(),
      [&](Emitter &b, ValueRange values) {
        // If no score counts, the masked ones do.
        Value counts = emitLess(b, zero, values.front(), type);
        ValueRange own = values.drop_front();
        Value begin = arith::SelectOp::create(b, counts, own[kBegin], zero);
        Value end = arith::SelectOp::create(b, counts, own[kEnd], keys);
        Value hasNoGap = arith::CmpIOp::create(
            b, arith::CmpIPredicate::eq, emitAdd(b, begin, own[kUnmaskedEnd]),
            emitAdd(b, end, keys));
        return Values{begin, end,
                      arith::SelectOp::create(b, hasNoGap, end, begin)};
      });
}

static SmallVector<Access, kNumBounds> callForBounds(const Attention &attention,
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
  SmallVector<Access, kNumBounds> bounds(
      kNumBounds, f.describe(rows, f.getBuilder().getI64Type()));
  LoopTensors outputs;
  for (const Access &bound : bounds)
    outputs.push_back(f.addOutput(bound));
  Values results = f.emitTasks(
      rows, steps, outputs,
      [&](ArrayRef<OpFoldResult>, const LoopTensors &pieces) {
        return emitBounds(f, pieces, lanes);
      },
      isTaken);
  f.scaleWork(isTaken);
  func::CallOp call =
      shareAmongLayers(f.finish(results, lowering.library, lowering.caller),
                       attention.op->hasAttr(kConstantAttr), lowering);
  for (auto [bound, result] : llvm::zip_equal(bounds, call.getResults()))
    bound.buffer = result;
  return bounds;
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
    : function(function), unmasked(findMasking(function.attention).unmasked),
      firstBound(function.part.inputs.size()) {
  const Attention &attention = function.attention;
  // Every variant can use the bounds of such a mask, so one call serves all.
  bool isUnread = attention.mayLeaveMaskedUnread();
  for (const Access &bound :
       callForBounds(attention, lanes, isUnread ? 1 : isTaken, lowering))
    function.addToPart(bound);
  if (!isUnread)
    squares =
        function.addToPart(callForSquares(attention, lanes, isTaken, lowering));
}

static Value readFirst(AttentionFunction &f, const LoopTensor &tensor) {
  return tensor::ExtractOp::create(
      f.getBuilder(), tensor.tensor,
      Values(tensor.loops.size(), f.toValue(f.index(0))));
}

Value KeyBounds::findExtreme(size_t bound, bool isMax) const {
  AttentionFunction &f = function;
  Emitter &top = f.getBuilder();
  Type type = top.getI64Type();
  const LoopTensor &bounds = f.part.inputs[firstBound + bound];
  LoopTensor extreme = f.update(
      bounds.loops, bounds,
      f.fill(f.allocate({}, type), emitExtremeIdentity(top, type, isMax)),
      [&](Emitter &b, ValueRange values) {
        return Values{emitExtreme(b, values[0], values[1], type, isMax)};
      })[0];
  return arith::IndexCastOp::create(top, top.getIndexType(),
                                    readFirst(f, extreme));
}

KeyRange KeyBounds::emitRange() const {
  AttentionFunction &f = function;
  Emitter &b = f.getBuilder();
  Value begin = findExtreme(kBegin, /*isMax=*/false);
  Value end = findExtreme(kEnd, /*isMax=*/true);
  if (!squares)
    return {begin, end};
  Value isModerate = emitIsModerate(b, readFirst(f, f.part.inputs[*squares]));
  Value zero = f.toValue(f.index(0));
  Value keys = f.toValue(f.part.sizes[f.attention.key]);
  begin = arith::SelectOp::create(b, isModerate, begin, zero);
  end = arith::SelectOp::create(b, isModerate, end, keys);
  return {begin, end};
}

OpFoldResult KeyBounds::emitUnmaskedEnd(OpFoldResult begin) const {
  Emitter &b = function.getBuilder();
  Value first = function.toValue(begin);
  Value allBeginThere = arith::CmpIOp::create(
      b, arith::CmpIPredicate::eq, findExtreme(kBegin, /*isMax=*/true), first);
  return Value(arith::SelectOp::create(
      b, allBeginThere, findExtreme(kUnmaskedEnd, /*isMax=*/false), first));
}
