// The graph ops that no kernel can hold, as functions of their own.

#include "Lines.h"
#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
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
  Standalone(Operation *op, const Extents &shape, Lowering &lowering)
      : function(getKernelKind(op), op->getLoc(), toLoops(shape)), op(op),
        shape(shape), lowering(lowering) {}

  Value addInput(Value tensor, const Extents &sizes) {
    Access access{stripViews(tensor), getElementTypeOrSelf(tensor), {}};
    for (const Extent &extent : sizes)
      access.dims.push_back({extent});
    return function.addBuffer(access);
  }

  /// Ends the function with a result that `compute` gives for each position.
  func::CallOp tabulate(function_ref<Value(Emitter &, Values)> compute) {
    LoopTensor output = function.addOutput(
        accessWhole(nullptr, getElementTypeOrSelf(op->getResult(0)), shape));
    auto body = [&](Emitter &b, ValueRange) {
      Values indices;
      for (unsigned loop : output.loops)
        indices.push_back(linalg::IndexOp::create(b, loop));
      return Values{compute(b, indices)};
    };
    Value result = function.map(output.loops, {}, output, body)[0].tensor;
    return function.finish(result, lowering.library, lowering.caller);
  }

  KernelFunction function;

private:
  static SmallVector<Loop, 4> toLoops(const Extents &shape) {
    return llvm::map_to_vector<4>(shape,
                                  [](const Extent &e) { return Loop{e}; });
  }

  Operation *op;
  Extents shape;
  Lowering &lowering;
};
} // namespace

static Value read(Emitter &b, Value tensor, ValueRange indices, Type element) {
  return toRegister(b, tensor::ExtractOp::create(b, tensor, indices), element);
}

/// Two reductions, which vectorize: the extreme, and then the first or last
/// position that has it. If a line has a NaN, that is its extreme.
template <typename ArgOp>
static func::CallOp lowerArgReduce(ArgOp op, Lowering &lowering) {
  constexpr bool kIsMax = std::is_same_v<ArgOp, fgraph::ArgMaxOp>;
  constexpr std::array<unsigned, 3> kAll{kOuter, kAlong, kInner};
  constexpr std::array<unsigned, 2> kLines{kOuter, kInner};
  Extents shape = aroundAxis(op.getInput(), op.getAxis());
  KernelFunction function(getKernelKind(op), op.getLoc(),
                          {{shape[kOuter]}, {shape[kAlong]}, {shape[kInner]}});
  Emitter &top = function.getBuilder();
  Type element = getElementTypeOrSelf(op.getInput()), wide = top.getI64Type();
  LoopTensor input =
      function.addInput(accessWhole(op.getInput(), element, shape));

  LoopTensor extreme =
      function.fill(function.addTemporary(kLines, getRegisterType(element)),
                    emitExtremeIdentity(top, element, kIsMax));
  extreme =
      function.update(kAll, input, extreme, [&](Emitter &b, ValueRange values) {
        return Values{emitExtreme(b, values[0], values[1], element, kIsMax)};
      })[0];

  // Narrow positions take as many lanes as the elements.
  bool isShort =
      shape[kAlong].isStatic() && shape[kAlong].getFactor() <= INT32_MAX;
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

  LoopTensor result = function.addOutput(
      {nullptr, wide, {{shape[kOuter], kOuter}, {shape[kInner], kInner}}});
  result =
      function.map(kLines, position, result, [&](Emitter &b, ValueRange found) {
        return Values{emitCast(b, found[0], counter, wide)};
      })[0];
  return function.finish(result.tensor, lowering.library, lowering.caller);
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
      .Case([&](CumsumOp sum) { return lowerCumsum(sum, lowering); })
      .Case([&](TopKOp top) { return lowerTopK(top, lowering); })
      .Case<FromSizeOp, IotaOp, SliceOp>(
          [&](auto typed) { return lower(typed, lowering); })
      .Default(func::CallOp());
}
