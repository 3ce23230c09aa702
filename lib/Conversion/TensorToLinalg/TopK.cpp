// `top_k` in time linear in the line, whatever k and the data are.
//
// The best elements of k groups are k elements, so the worst of them is a bound
// that the whole result meets. About k ln k random elements meet it. Those get
// integer keys, and a stable sort keeps equal ones in the order of the line.

#include "Lines.h"
#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;
using Is = arith::CmpIPredicate;

/// Up to this many candidates, comparing all pairs beats a radix sort.
constexpr int64_t kFewCandidates = 64;
constexpr int64_t kDigitBits = 8, kDigits = 1 << kDigitBits;

namespace {
class TopKLowering {
public:
  explicit TopKLowering(fgraph::TopKOp op)
      : op(op), k(static_cast<int64_t>(op.getK())),
        shape(ftensor::getLoopNest(op).sources.front().getExtents()),
        element(getElementTypeOrSelf(op.getInput())),
        type(getRegisterType(element)),
        keyType(
            IntegerType::get(op.getContext(), type.getIntOrFloatBitWidth())),
        function(getKernelKind(op), op.getLoc(),
                 {{shape[kOuter]}, {shape[kAlong]}, {shape[kInner]}}),
        b(function.getBuilder()) {}

  func::CallOp lower(ftensor::LineStrategyAttr strategy, Lowering &lowering) {
    // About what a core could multiply while it looks at one element.
    constexpr int64_t kFlopsPerElement = 64;
    Value input =
        function.addBuffer(ftensor::accessWhole(op.getInput(), element, shape));
    Values outputs;
    for (Value result : op.getResults()) {
      ftensor::Access access =
          ftensor::accessWhole(nullptr, getElementTypeOrSelf(result), shape);
      access.dims[kAlong] = {k};
      outputs.push_back(function.addBuffer(access));
    }
    function.addFlops(kFlopsPerElement, {kOuter, kAlong, kInner});
    outputs = forEachLine(function, outputs, strategy,
                          [&](const Line &line, ValueRange parts) {
                            return selectFrom(input, line, parts);
                          });
    return function.finish(outputs, lowering.library, lowering.caller);
  }

private:
  using Reader = function_ref<Value(Value)>;

  Values selectFrom(Value input, const Line &line, ValueRange parts) {
    Value length = function.getSizeValue(shape[kAlong]), copy;
    auto read = [&](Value i) {
      return copy ? load(copy, i)
                  : toRegister(b, line.read(b, input, i), element);
    };
    // A strided line would miss the cache in each pass.
    if (shape[kInner] != 1) {
      Value buffer = allocate({shape[kAlong]}, type);
      repeat(length, [&](Value i) { store(read(i), buffer, i); });
      copy = buffer;
    }

    // A sort goes back and forth between two halves.
    positions = allocate({2, shape[kAlong]}, b.getI64Type());
    keys = allocate({2, shape[kAlong]}, keyType);
    Value count = collect(read, length);
    repeat(count, [&](Value i) {
      store(getKey(read(loadIndex(positions, {index(0), i}))), keys,
            {index(0), i});
    });
    Value half = sort(count);
    return emitLoop(
        b, index(0), index(k), parts, [&](Value rank, ValueRange old) {
          Value position = load(positions, {half, rank});
          Value value = toStorage(b, read(toIndex(position)), element);
          return Values{line.write(b, value, old[0], rank),
                        line.write(b, position, old[1], rank)};
        });
  }

  /// False if either is NaN.
  Value beats(Value x, Value y) {
    return op.getSmallest() ? emitLess(b, x, y, element)
                            : emitLess(b, y, x, element);
  }

  /// The best number in each of `groups` interleaved groups of the first
  /// `count` elements. Interleaved, they also bound a sorted line tightly.
  Value findBests(Reader read, Value count, int64_t groups) {
    Value bests = allocate({groups}, type);
    Value worst = emitExtremeIdentity(b, element, !op.getSmallest());
    repeat(index(groups), [&](Value group) { store(worst, bests, group); });
    repeat(arith::DivUIOp::create(b, count, index(groups)), [&](Value round) {
      Value start = arith::MulIOp::create(b, round, index(groups));
      repeat(index(groups), [&](Value group) {
        Value x = read(emitAdd(b, start, group)), best = load(bests, group);
        store(select(beats(x, best), x, best), bests, group);
      });
    });
    return bests;
  }

  Value findBound(Reader read, Value length) {
    // Fewer groups would wait for their own stores.
    constexpr int64_t kMinGroups = 16;
    int64_t groups = k;
    if (!isAtMost(kMinGroups * kMinGroups))
      groups *= llvm::divideCeilSigned(kMinGroups, k);
    Value bests = findBests(read, length, groups);
    if (groups != k)
      bests =
          findBests([&](Value i) { return load(bests, i); }, index(groups), k);
    return emitLoop(b, index(1), index(k), load(bests, index(0)),
                    [&](Value group, ValueRange bound) {
                      Value best = load(bests, group);
                      return Values{
                          select(beats(bound[0], best), best, bound[0])};
                    })[0];
  }

  /// Lists the positions of at least k elements, of which the result is part.
  /// Every NaN is among them. Returns their number.
  Value collect(Reader read, Value length) {
    Value bound = isAtMost(2 * k - 1) ? Value() : findBound(read, length);
    return emitLoop(b, index(0), length, index(0),
                    [&](Value i, ValueRange count) {
                      storeIndex(i, positions, {index(0), count[0]});
                      Value kept = index(1);
                      if (bound)
                        kept = select(beats(bound, read(i)), index(0), kept);
                      return Values{emitAdd(b, count[0], kept)};
                    })[0];
  }

  /// Bits whose order as unsigned numbers is that of the result. Zeros are
  /// equal, and NaN is the largest number.
  Value getKey(Value x) {
    auto constant = [&](const APInt &bits) -> Value {
      return arith::ConstantOp::create(b, b.getIntegerAttr(keyType, bits));
    };
    Value sign = constant(APInt::getSignMask(keyType.getWidth()));
    Value ones = constant(APInt::getAllOnes(keyType.getWidth()));
    Value key = x;
    if (isa<FloatType>(type)) {
      Value bits = arith::BitcastOp::create(b, keyType, x);
      key = select(emitLess(b, x, emitConstant(b, 0, type), type),
                   arith::XOrIOp::create(b, bits, ones),
                   arith::OrIOp::create(b, bits, sign));
      key = select(arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, x, x),
                   ones, key);
    } else if (!element.isUnsignedInteger()) {
      key = arith::XOrIOp::create(b, x, sign);
    }
    return op.getSmallest() ? key : arith::XOrIOp::create(b, key, ones);
  }

  /// Sorts the first half of `positions`. Returns the half that has the result.
  Value sort(Value count) {
    if (isAtMost(kFewCandidates))
      return sortByRanks(count);
    if (k > kFewCandidates)
      return sortByDigits(count);
    Value areFew =
        arith::CmpIOp::create(b, Is::sle, count, index(kFewCandidates));
    auto branch = scf::IfOp::create(b, b.getIndexType(), areFew,
                                    /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(b, sortByRanks(count));
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, sortByDigits(count));
    return branch.getResult(0);
  }

  /// Counts the keys that precede each.
  Value sortByRanks(Value count) {
    repeat(count, [&](Value i) {
      Value key = load(keys, {index(0), i}), rank = index(0);
      auto addThose = [&](Is predicate, Value begin, Value end) {
        rank = emitLoop(b, begin, end, rank, [&](Value j, ValueRange sofar) {
          Value precedes = arith::CmpIOp::create(
              b, predicate, load(keys, {index(0), j}), key);
          return Values{
              emitAdd(b, sofar[0], select(precedes, index(1), index(0)))};
        })[0];
      };
      addThose(Is::ule, index(0), i);
      addThose(Is::ult, i, count);
      store(load(positions, {index(0), i}), positions, {index(1), rank});
    });
    return index(1);
  }

  /// A radix sort, from the least significant digit.
  Value sortByDigits(Value count) {
    int64_t passes = keyType.getWidth() / kDigitBits;
    Value starts = allocate({kDigits}, b.getI64Type());
    repeat(index(passes), [&](Value pass) {
      Value from = arith::RemUIOp::create(b, pass, index(2));
      Value to = arith::SubIOp::create(b, index(1), from);
      Value shift = arith::IndexCastOp::create(
          b, keyType, arith::MulIOp::create(b, pass, index(kDigitBits)));
      // Takes the next place of the key's digit.
      auto advance = [&](Value key) {
        Value digit = arith::IndexCastUIOp::create(
            b, b.getIndexType(),
            convertScalarToDtype(
                b, b.getLoc(), arith::ShRUIOp::create(b, key, shift),
                b.getIntegerType(kDigitBits), /*isUnsignedCast=*/true));
        Value place = loadIndex(starts, digit);
        storeIndex(emitAdd(b, place, index(1)), starts, digit);
        return place;
      };

      repeat(index(kDigits),
             [&](Value digit) { storeIndex(index(0), starts, digit); });
      repeat(count, [&](Value i) { advance(load(keys, {from, i})); });
      emitLoop(b, index(0), index(kDigits), index(0),
               [&](Value digit, ValueRange total) {
                 Value own = loadIndex(starts, digit);
                 storeIndex(total[0], starts, digit);
                 return Values{emitAdd(b, total[0], own)};
               });
      repeat(count, [&](Value i) {
        Value key = load(keys, {from, i}), place = advance(key);
        store(key, keys, {to, place});
        store(load(positions, {from, i}), positions, {to, place});
      });
    });
    return index(passes % 2);
  }

  /// Whether a line is known to be no longer than that.
  bool isAtMost(int64_t length) const {
    return shape[kAlong].isStatic() && shape[kAlong].getFactor() <= length;
  }

  Value index(int64_t value) { return function.getSizeValue(value); }
  Value toIndex(Value wide) {
    return arith::IndexCastOp::create(b, b.getIndexType(), wide);
  }
  Value select(Value condition, Value onTrue, Value onFalse) {
    return arith::SelectOp::create(b, condition, onTrue, onFalse);
  }
  void repeat(Value count, function_ref<void(Value)> body) {
    emitLoop(b, index(0), count, {}, [&](Value i, ValueRange) {
      body(i);
      return Values();
    });
  }

  /// Scattered stores gain nothing from tensors, so these are buffers already.
  Value allocate(ArrayRef<Extent> extents, Type stored) {
    auto sizes = llvm::map_to_vector(
        extents, [&](const Extent &size) { return function.getSize(size); });
    return memref::AllocOp::create(b, sizes, stored);
  }
  Value load(Value buffer, ValueRange at) {
    return memref::LoadOp::create(b, buffer, at);
  }
  void store(Value value, Value buffer, ValueRange at) {
    memref::StoreOp::create(b, value, buffer, at);
  }
  Value loadIndex(Value buffer, ValueRange at) {
    return toIndex(load(buffer, at));
  }
  void storeIndex(Value value, Value buffer, ValueRange at) {
    store(emitFromIndex(b, value, b.getI64Type()), buffer, at);
  }

  fgraph::TopKOp op;
  int64_t k;
  Extents shape;
  Type element, type;
  IntegerType keyType;
  KernelFunction function;
  Emitter &b;
  Value positions, keys;
};
} // namespace

func::CallOp fuse::lowerTopK(fgraph::TopKOp op,
                             ftensor::LineStrategyAttr strategy,
                             Lowering &lowering) {
  return TopKLowering(op).lower(strategy, lowering);
}
