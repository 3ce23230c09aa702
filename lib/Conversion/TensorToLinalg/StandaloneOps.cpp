// The graph ops that no kernel can hold, as scalar loops.

#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

namespace {
/// The function of an op, with a loop for each dimension of its results.
class Standalone {
public:
  Standalone(Operation *op, const Extents &shape, Lowering &lowering)
      : function(getKernelKind(op), op->getLoc(), toLoops(shape)), op(op),
        lowering(lowering) {}

  Value addInput(Value tensor, const Extents &shape) {
    Access access{stripViews(tensor), getElementTypeOrSelf(tensor), {}};
    for (const Extent &extent : shape)
      access.dims.push_back({extent});
    return function.addBuffer(access);
  }

  Operand addOutput(unsigned result = 0) {
    Access access{nullptr, getElementTypeOrSelf(op->getResult(result)), {}};
    for (auto [position, loop] : llvm::enumerate(function.getLoops()))
      access.dims.push_back({loop.extent, position});
    return function.addOutput(access);
  }

  /// Ends the function with a result that `compute` gives for each position.
  func::CallOp tabulate(function_ref<Value(Emitter &, Values)> compute) {
    Operand output = addOutput();
    return finish(function
                      .map(output.loops, {}, output,
                           [&](Emitter &b, ValueRange) {
                             Values indices;
                             for (unsigned loop : output.loops)
                               indices.push_back(
                                   linalg::IndexOp::create(b, loop));
                             return Values{compute(b, indices)};
                           })[0]
                      .tensor);
  }

  func::CallOp finish(ValueRange results) {
    return function.finish(results, lowering.library, lowering.caller);
  }

  KernelFunction function;

private:
  static SmallVector<Loop, 4> toLoops(const Extents &shape) {
    return llvm::map_to_vector<4>(shape,
                                  [](const Extent &e) { return Loop{e}; });
  }

  Operation *op;
  Lowering &lowering;
};

/// The best element so far of a search along an axis; index -1 if none yet.
struct Candidate {
  Value value, index;
};

/// The order of `top_k` and `arg_max`. NaN counts as the largest.
struct Order {
  Type element;
  bool smallestFirst, lastIndexFirst = false, nanFirst = true;

  Value precedes(Emitter &b, Candidate x, Candidate y) const {
    Value tie = lastIndexFirst
                    ? emitLess(b, y.index, x.index, b.getIndexType())
                    : emitLess(b, x.index, y.index, b.getIndexType());
    Value loses = beats(b, y.value, x.value);
    Value wins = beats(b, x.value, y.value);
    return arith::SelectOp::create(b, arith::OrIOp::create(b, wins, loses),
                                   wins, tie);
  }

  Value beats(Emitter &b, Value x, Value y) const {
    Value wins =
        smallestFirst ? emitLess(b, x, y, element) : emitLess(b, y, x, element);
    if (!isa<FloatType>(element))
      return wins;
    if (!nanFirst)
      std::swap(x, y);
    using Is = arith::CmpFPredicate;
    return arith::OrIOp::create(
        b, wins,
        arith::AndIOp::create(b, arith::CmpFOp::create(b, Is::UNO, x, x),
                              arith::CmpFOp::create(b, Is::ORD, y, y)));
  }
};
} // namespace

/// Counts from 0 to `end`, and returns the last values that `body` gave.
static Values loop(Emitter &b, Value end, ValueRange start,
                   function_ref<Values(Emitter &, Value, ValueRange)> body) {
  return scf::ForOp::create(
             b, arith::ConstantIndexOp::create(b, 0), end,
             arith::ConstantIndexOp::create(b, 1), start,
             [&](OpBuilder &nested, Location loc, Value i, ValueRange carried) {
               Emitter inner(loc, nested);
               scf::YieldOp::create(inner, body(inner, i, carried));
             })
      .getResults();
}

static Value read(Emitter &b, Value tensor, ValueRange indices, Type element) {
  return toRegister(b, tensor::ExtractOp::create(b, tensor, indices), element);
}

/// The shape of `tensor` as [before the axis, along it, after it].
static Extents aroundAxis(Value tensor, int64_t axis) {
  Extents shape = *getKnownExtents(tensor);
  return {Extent::product(ArrayRef(shape).take_front(axis)), shape[axis],
          Extent::product(ArrayRef(shape).drop_front(axis + 1))};
}

/// The first element of one line of `input` in `order`, of those after `after`.
static Candidate findBest(Emitter &b, Value input, Value outer, Value length,
                          Value inner, const Order &order,
                          std::optional<Candidate> after = std::nullopt) {
  Value none = arith::ConstantIndexOp::create(b, -1);
  auto isNone = [&](Emitter &at, Value index) {
    return arith::CmpIOp::create(at, arith::CmpIPredicate::eq, index, none);
  };
  Values start{emitConstant(b, 0, getRegisterType(order.element)), none};
  Values best =
      loop(b, length, start, [&](Emitter &at, Value i, ValueRange old) {
        Candidate next{read(at, input, {outer, i, inner}, order.element), i};
        Value take = arith::OrIOp::create(
            at, isNone(at, old[1]), order.precedes(at, next, {old[0], old[1]}));
        if (after)
          take = arith::AndIOp::create(
              at, take,
              arith::OrIOp::create(at, isNone(at, after->index),
                                   order.precedes(at, *after, next)));
        return Values{arith::SelectOp::create(at, take, next.value, old[0]),
                      arith::SelectOp::create(at, take, i, old[1])};
      });
  return {best[0], best[1]};
}

template <typename ArgOp>
static func::CallOp lowerArgReduce(ArgOp op, Lowering &lowering) {
  Extents shape = aroundAxis(op.getInput(), op.getAxis());
  Standalone kernel(op, {shape[0], shape[2]}, lowering);
  Value input = kernel.addInput(op.getInput(), shape);
  Value length = kernel.function.getSizeValue(shape[1]);
  Order order{getElementTypeOrSelf(op.getInput()), isa<fgraph::ArgMinOp>(*op),
              op.getLast()};
  return kernel.tabulate([&](Emitter &b, Values at) {
    return emitFromIndex(b,
                         findBest(b, input, at[0], length, at[1], order).index,
                         b.getI64Type());
  });
}

/// Runs `line` on each line along the middle of `shape`, carrying `tensors`.
static Values
forEachLine(KernelFunction &function, const Extents &shape, ValueRange tensors,
            function_ref<Values(Emitter &, Value, Value, ValueRange)> line) {
  Value outerSize = function.getSizeValue(shape[0]);
  Value innerSize = function.getSizeValue(shape[2]);
  return loop(function.getBuilder(), outerSize, tensors,
              [&](Emitter &b, Value outer, ValueRange carried) {
                return loop(b, innerSize, carried,
                            [&](Emitter &at, Value inner, ValueRange current) {
                              return line(at, outer, inner, current);
                            });
              });
}

static func::CallOp lower(fgraph::TopKOp op, Lowering &lowering) {
  Extents shape = aroundAxis(op.getInput(), op.getAxis());
  Standalone kernel(op, {shape[0], op.getK(), shape[2]}, lowering);
  Type element = getElementTypeOrSelf(op.getInput());
  Order order{element, op.getSmallest(), false, !op.getSmallest()};
  Value input = kernel.addInput(op.getInput(), shape);
  Value length = kernel.function.getSizeValue(shape[1]);
  Value k = kernel.function.getSizeValue(op.getK());
  Values outputs{kernel.addOutput(0).tensor, kernel.addOutput(1).tensor};
  auto line = [&](Emitter &b, Value outer, Value inner, ValueRange tensors) {
    Values start{tensors[0], tensors[1],
                 emitConstant(b, 0, getRegisterType(element)),
                 arith::ConstantIndexOp::create(b, -1)};
    Values end =
        loop(b, k, start, [&](Emitter &at, Value rank, ValueRange old) {
          Candidate best = findBest(at, input, outer, length, inner, order,
                                    Candidate{old[2], old[3]});
          Values position{outer, rank, inner};
          Value value = toStorage(at, best.value, element);
          Value index = emitFromIndex(at, best.index, at.getI64Type());
          return Values{tensor::InsertOp::create(at, value, old[0], position),
                        tensor::InsertOp::create(at, index, old[1], position),
                        best.value, best.index};
        });
    return Values{end[0], end[1]};
  };
  return kernel.finish(forEachLine(kernel.function, shape, outputs, line));
}

static func::CallOp lower(fgraph::CumsumOp op, Lowering &lowering) {
  Extents shape = aroundAxis(op.getInput(), op.getAxis());
  Standalone kernel(op, shape, lowering);
  Type element = getElementTypeOrSelf(op.getInput());
  Value input = kernel.addInput(op.getInput(), shape);
  Value length = kernel.function.getSizeValue(shape[1]);
  auto line = [&](Emitter &b, Value outer, Value inner, ValueRange tensors) {
    Value last = emitAdd(b, length, arith::ConstantIndexOp::create(b, -1));
    Values start{tensors[0], emitConstant(b, 0, getRegisterType(element))};
    return Values{
        loop(b, length, start, [&](Emitter &at, Value i, ValueRange old) {
          if (op.getReverse())
            i = arith::SubIOp::create(at, last, i);
          Values position{outer, i, inner};
          Value sum = emitAdd(at, old[1], read(at, input, position, element));
          Value stored =
              toStorage(at, op.getExclusive() ? old[1] : sum, element);
          return Values{tensor::InsertOp::create(at, stored, old[0], position),
                        sum};
        })[0]};
  };
  return kernel.finish(
      forEachLine(kernel.function, shape, kernel.addOutput().tensor, line));
}

static func::CallOp lower(fgraph::SliceOp op, Lowering &lowering) {
  Standalone kernel(op, Extent::from(op.getMixedSizes()), lowering);
  Value input = kernel.addInput(op.getInput(), *getKnownExtents(op.getInput()));
  auto offsets =
      llvm::map_to_vector(op.getMixedOffsets(), [&](OpFoldResult offset) {
        return kernel.function.getSizeValue(Extent(offset));
      });
  return kernel.tabulate([&](Emitter &b, Values indices) {
    for (auto [index, offset, step] :
         llvm::zip(indices, offsets, op.getSteps()))
      index = emitAdd(b, offset,
                      arith::MulIOp::create(
                          b, index, arith::ConstantIndexOp::create(b, step)));
    return read(b, input, indices, getElementTypeOrSelf(op.getType()));
  });
}

static func::CallOp lower(fgraph::IotaOp op, Lowering &lowering) {
  return Standalone(op, Extent::from(op.getMixedSizes()), lowering)
      .tabulate([&](Emitter &b, Values indices) {
        return emitFromIndex(b, indices[0], getElementTypeOrSelf(op.getType()));
      });
}

static func::CallOp lower(fgraph::FromSizeOp op, Lowering &lowering) {
  Standalone kernel(op, {}, lowering);
  Value size = kernel.function.getSizeValue(Extent(OpFoldResult(op.getSize())));
  return kernel.tabulate([&](Emitter &b, const Values &) {
    return emitFromIndex(b, size, getElementTypeOrSelf(op.getType()));
  });
}

func::CallOp fuse::lowerStandaloneOp(Operation *op, Lowering &lowering) {
  using namespace fgraph;
  return TypeSwitch<Operation *, func::CallOp>(op)
      .Case<ArgMaxOp, ArgMinOp>(
          [&](auto typed) { return lowerArgReduce(typed, lowering); })
      .Case<CumsumOp, FromSizeOp, IotaOp, SliceOp, TopKOp>(
          [&](auto typed) { return lower(typed, lowering); })
      .Default(func::CallOp());
}
