// The graph ops that no kernel can hold, as functions of their own.

#include "BlockedMatrix.h"
#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

namespace {
/// The function of an op, with a loop for each dimension of its result.
class Standalone {
public:
  Standalone(Operation *op, StrategyAttrInterface strategy, Lowering &lowering)
      : nest(getLoopNest(op)),
        function(getKernelKind(op), op->getLoc(), nest.loops),
        strategy(strategy), lowering(lowering) {}

  /// Ends the function with a result that `compute` gives for each position.
  func::CallOp tabulate(function_ref<Value(Emitter &, Values)> compute) {
    LoopTensor output = function.addOutput(nest.outputs.front());
    auto body = [&](Emitter &b, ValueRange) {
      Values indices;
      for (unsigned loop : output.loops)
        indices.push_back(linalg::IndexOp::create(b, loop));
      return Values{compute(b, indices)};
    };
    Value result = function.map(output.loops, {}, output, body)[0].tensor;
    return scheduleAndFinish(function, result, strategy, lowering);
  }

  Kernel nest;
  KernelFunction function;

private:
  StrategyAttrInterface strategy;
  Lowering &lowering;
};
} // namespace

/// Two reductions, which vectorize: the extreme, and then the first or last
/// position that has it. If a line has a NaN, that is its extreme.
template <typename ArgOp>
static func::CallOp lowerArgReduce(ArgOp op, StrategyAttrInterface strategy,
                                   Lowering &lowering) {
  constexpr bool kIsMax = std::is_same_v<ArgOp, fgraph::ArgMaxOp>;
  constexpr std::array<unsigned, 3> kAll{kOuter, kAlong, kInner};
  constexpr std::array<unsigned, 2> kLines{kOuter, kInner};
  Kernel nest = getLoopNest(op);
  KernelFunction function(getKernelKind(op), op.getLoc(), nest.loops);
  Emitter &top = function.getBuilder();
  Type element = getElementTypeOrSelf(op.getInput()), wide = top.getI64Type();
  LoopTensor input = function.addInput(nest.sources.front());

  LoopTensor extreme =
      function.fill(function.addTemporary(kLines, getRegisterType(element)),
                    emitExtremeIdentity(top, element, kIsMax));
  extreme =
      function.update(kAll, input, extreme, [&](Emitter &b, ValueRange values) {
        return Values{emitExtreme(b, values[0], values[1], element, kIsMax)};
      })[0];

  // Narrow positions take as many lanes as the elements.
  const Extent &length = nest.loops[kAlong].extent;
  bool isShort = length.isStatic() && length.getFactor() <= INT32_MAX;
  Type counter = isShort ? top.getI32Type() : wide;
  // This is the least signed position, and the greatest unsigned one.
  auto none = [&](Emitter &b) { return emitConstant(b, -1, counter); };
  auto search = [&](Emitter &b, ValueRange values) -> Values {
    Value x = values[0], matches;
    if (isa<FloatType>(element))
      matches = arith::OrIOp::create(
          b, arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, values[1]),
          arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, x, x));
    else
      matches =
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, values[1]);
    Value here = arith::IndexCastOp::create(b, counter,
                                            linalg::IndexOp::create(b, kAlong));
    Value found = arith::SelectOp::create(b, matches, here, none(b));
    if (op.getLast())
      return {arith::MaxSIOp::create(b, found, values[2])};
    return {arith::MinUIOp::create(b, found, values[2])};
  };
  LoopTensor position = function.update(
      kAll, {input, extreme},
      function.fill(function.addTemporary(kLines, counter), none(top)),
      search)[0];

  LoopTensor result = function.addOutput(nest.outputs.front());
  result =
      function.map(kLines, position, result, [&](Emitter &b, ValueRange found) {
        return Values{emitCast(b, found[0], counter, wide)};
      })[0];
  return scheduleAndFinish(function, result.tensor, strategy, lowering);
}

static func::CallOp lower(fgraph::IotaOp op, StrategyAttrInterface strategy,
                          Lowering &lowering) {
  return Standalone(op, strategy, lowering)
      .tabulate([&](Emitter &b, Values indices) {
        return emitFromIndex(b, indices[0], getElementTypeOrSelf(op.getType()));
      });
}

static func::CallOp lower(fgraph::FromSizeOp op, StrategyAttrInterface strategy,
                          Lowering &lowering) {
  Standalone kernel(op, strategy, lowering);
  Value size = kernel.function.getSizeValue(Extent(OpFoldResult(op.getSize())));
  return kernel.tabulate([&](Emitter &b, const Values &) {
    return emitFromIndex(b, size, getElementTypeOrSelf(op.getType()));
  });
}

static func::CallOp lower(fgraph::DequantizeBlocksOp op,
                          StrategyAttrInterface strategy, Lowering &lowering) {
  Standalone kernel(op, strategy, lowering);
  BlockedMatrix matrix(kernel.function, op, lowering);
  auto sizes = llvm::map_to_vector(kernel.nest.loops, [&](const Loop &loop) {
    return kernel.function.getSizeValue(loop.extent);
  });
  return kernel.tabulate([&](Emitter &b, const Values &indices) {
    return matrix.read(b, indices, sizes);
  });
}

func::CallOp fuse::lowerStandaloneOp(Operation *op,
                                     StrategyAttrInterface strategy,
                                     Lowering &lowering) {
  using namespace fgraph;
  return TypeSwitch<Operation *, func::CallOp>(op)
      .Case<ArgMaxOp, ArgMinOp>(
          [&](auto typed) { return lowerArgReduce(typed, strategy, lowering); })
      .Case([&](CumsumOp sum) {
        return lowerCumsum(sum, cast<LineStrategyAttr>(strategy), lowering);
      })
      .Case([&](ScatterOp scatter) {
        return lowerScatter(scatter, cast<LineStrategyAttr>(strategy),
                            lowering);
      })
      .Case([&](TopKOp top) {
        return lowerTopK(top, cast<LineStrategyAttr>(strategy), lowering);
      })
      .Case<DequantizeBlocksOp, FromSizeOp, IotaOp>(
          [&](auto typed) { return lower(typed, strategy, lowering); });
}
