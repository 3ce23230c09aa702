// Maps, gathers, reductions and normalizations as linalg ops on whole tensors.
// Tile-and-fuse later shrinks each temporary to a row or a scalar.

#include "BlockedMatrix.h"
#include "Fuse/Dialect/Tensor/IR/Pairs.h"
#include "Fuse/Support/Provenance.h"
#include "Lowering.h"
#include "PackWeights.h"
#include "Scalars.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

LoopTensor fuse::emitPrologue(KernelFunction &function,
                              ArrayRef<LoopTensor> sources, Value yielded,
                              ArrayRef<unsigned> dims) {
  SmallVector<unsigned> used = getUsedArguments(yielded);
  auto inputs = llvm::map_to_vector(
      used, [&](unsigned number) { return sources[number]; });
  Type element = yielded.getType();
  if (isa<FloatType>(element))
    element = getRegisterType(element);
  return function.map(
      dims, inputs, function.addTemporary(dims, element),
      [&](Emitter &b, ValueRange values) {
        return emitScalars(b, yielded, [&](unsigned number) {
          return values[llvm::find(used, number) - used.begin()];
        });
      })[0];
}

ResultRange fuse::emitEpilogue(KernelFunction &function, KernelOp op,
                               const Kernel &kernel, ArrayRef<unsigned> domain,
                               ArrayRef<LoopTensor> inputs,
                               KernelFunction::Body anchor) {
  SmallVector<LoopTensor> operands(inputs), outputs;
  for (const Access &extra : kernel.extras)
    operands.push_back(function.addInput(extra));
  for (const Access &output : kernel.outputs)
    outputs.push_back(function.addOutput(output));
  // A product's schedule leaves this last loop whole, so both columns of a pair
  // read one tile of sums.
  LoopList loops = joinLoops({domain, getPairLoop(kernel)});
  outputs = function.map(
      loops, operands, outputs, [&](Emitter &b, ValueRange values) {
        Values arguments = anchor(b, values.take_front(inputs.size()));
        llvm::append_range(arguments, values.drop_front(inputs.size()));
        return emitScalars(b, op.getEpilogue().front().back().getOperands(),
                           [&](unsigned number) { return arguments[number]; });
      });
  return outputs.front().tensor.getDefiningOp()->getResults();
}

std::pair<Value, Value> fuse::emitIndexCheck(Emitter &b, Value index,
                                             Type element, Value size,
                                             const Extent &extent,
                                             Operation *op) {
  Type type = b.getIndexType();
  if (element.isUnsignedInteger()) {
    index = arith::IndexCastUIOp::create(b, type, index);
  } else {
    index = arith::IndexCastOp::create(b, type, index);
    Value isNegative = emitLess(b, index, emitConstant(b, 0, type), type);
    index =
        arith::SelectOp::create(b, isNegative, emitAdd(b, index, size), index);
  }
  std::string message = llvm::join(getSourceNodes(op->getLoc()), ", ") +
                        ": an index is out of range";
  if (extent.isStatic())
    message += " for a dimension of size " + std::to_string(extent.getFactor());
  Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, index, size);
  cf::AssertOp::create(b, fits, message);
  return {index, fits};
}

namespace {
class KernelLowering {
public:
  KernelLowering(KernelOp op, StrategyAttrInterface strategy,
                 Lowering &lowering)
      : op(op), strategy(strategy), lowering(lowering), kernel(getLoopNest(op)),
        function(getKernelKind(op), op.getLoc(), kernel.loops) {
    for (auto [position, loop] : llvm::enumerate(kernel.loops)) {
      all.push_back(position);
      if (loop.reduced)
        rowLength = rowLength * loop.extent;
      else
        rows.push_back(position);
    }
    for (const Access &source : kernel.sources)
      sources.push_back(function.addInput(source));
  }

  func::CallOp lower() {
    switch (kernel.anchor) {
    case Anchor::Map:
      return finish(all, {}, [](Emitter &, ValueRange) { return Values(); });
    case Anchor::Gather:
      return lowerGather();
    case Anchor::LayerNorm:
    case Anchor::RmsNorm:
      return lowerNorm();
    case Anchor::Softmax:
    case Anchor::SafeSoftmax:
      return lowerSoftmax();
    case Anchor::Sum:
    case Anchor::Mean:
    case Anchor::Prod:
    case Anchor::Max:
    case Anchor::Min:
      return lowerReduction();
    default:
      llvm::reportFatalInternalError("there is no lowering for the anchor " +
                                     stringifyAnchor(kernel.anchor));
    }
  }

private:
  /// Computes one value from an element of each input.
  using Term = function_ref<Value(Emitter &, ValueRange)>;

  func::CallOp finish(ArrayRef<unsigned> domain, ArrayRef<LoopTensor> inputs,
                      KernelFunction::Body anchor) {
    return scheduleAndFinish(
        function, emitEpilogue(function, op, kernel, domain, inputs, anchor),
        strategy, lowering);
  }

  ValueRange getYielded() {
    return op.getPrologue().front().back().getOperands();
  }

  /// What the anchor works on: the source itself, if the prologue is empty.
  LoopTensor getInput() {
    auto argument = dyn_cast<BlockArgument>(getYielded().front());
    if (argument && sources[argument.getArgNumber()].loops.size() == all.size())
      return sources[argument.getArgNumber()];
    return emitPrologue(function, sources, getYielded().front(), all);
  }

  /// One value for each row, from `start` by repeating `step`.
  LoopTensor reduce(ArrayRef<LoopTensor> inputs, Value start, Term step) {
    LoopTensor total =
        function.fill(function.addTemporary(rows, start.getType()), start);
    return function.update(all, inputs, total,
                           [&](Emitter &b, ValueRange values) {
                             return Values{step(b, values)};
                           })[0];
  }

  LoopTensor sum(ArrayRef<LoopTensor> inputs, Type element, Term term) {
    Type type = getRegisterType(element);
    return reduce(inputs, emitConstant(function.getBuilder(), 0, type),
                  [&](Emitter &b, ValueRange values) {
                    Value total = emitAdd(b, term(b, values), values.back());
                    allowContraction(total);
                    return total;
                  });
  }

  LoopTensor sum(const LoopTensor &input) {
    return sum(input, input.element,
               [](Emitter &, ValueRange values) { return values[0]; });
  }

  LoopTensor multiply(ArrayRef<LoopTensor> inputs, Type element, Term term) {
    Type type = getRegisterType(element);
    return reduce(inputs, emitConstant(function.getBuilder(), 1, type),
                  [&](Emitter &b, ValueRange values) {
                    return emitMul(b, term(b, values), values.back());
                  });
  }

  /// Lets a product and the sum that it joins become one instruction.
  static void allowContraction(Value value) {
    if (auto op = value.getDefiningOp<arith::ArithFastMathInterface>())
      op->setAttr(op.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(
                      value.getContext(), arith::FastMathFlags::contract));
  }

  LoopTensor perRow(const LoopTensor &input,
                    function_ref<Value(Emitter &, Value)> compute) {
    return function.map(rows, input, function.addTemporary(rows, input.element),
                        [&](Emitter &b, ValueRange values) {
                          return Values{compute(b, values[0])};
                        })[0];
  }

  Value getRowLength(Type element) {
    return emitFromIndex(function.getBuilder(),
                         function.getSizeValue(rowLength), element);
  }

  /// The variance comes from a second pass over the centred row, which is in
  /// cache by then. The mean of squares less the squared mean would cancel.
  func::CallOp lowerNorm() {
    SmallVector<LoopTensor> inputs{getInput()};
    Value length = getRowLength(inputs.front().element);
    bool centres = kernel.anchor == Anchor::LayerNorm;
    if (centres)
      inputs.push_back(
          perRow(sum(inputs.front()), [&](Emitter &b, Value total) {
            return arith::DivFOp::create(b, total, length);
          }));
    auto centre = [&](Emitter &b, ValueRange values) -> Value {
      return centres ? arith::SubFOp::create(b, values[0], values[1])
                     : values[0];
    };
    LoopTensor squares =
        sum(inputs, inputs.front().element, [&](Emitter &b, ValueRange values) {
          Value centred = centre(b, values);
          Value square = arith::MulFOp::create(b, centred, centred);
          allowContraction(square);
          return square;
        });
    inputs.push_back(perRow(squares, [&](Emitter &b, Value total) {
      Value epsilon =
          emitConstant(b, kernel.epsilon.getValueAsDouble(), total.getType());
      return math::RsqrtOp::create(
          b, emitAdd(b, arith::DivFOp::create(b, total, length), epsilon));
    }));
    return finish(all, inputs, [&](Emitter &b, ValueRange values) {
      return Values{arith::MulFOp::create(b, centre(b, values), values.back())};
    });
  }

  func::CallOp lowerSoftmax() {
    LoopTensor input = getInput();
    Type type = getRegisterType(input.element);
    // The maximum may skip a NaN, since the sum will not.
    LoopTensor max =
        reduce(input, emitConstant(function.getBuilder(), -INFINITY, type),
               [](Emitter &b, ValueRange values) {
                 return arith::MaxNumFOp::create(b, values[0], values[1]);
               });
    if (op.getAnchorValues().size() == 2)
      return lowerLogSoftmax(input, max);
    // A row of -inf that is not shifted has powers of 0, and a total of 0.
    bool isSafe = kernel.anchor == Anchor::SafeSoftmax;
    auto replace = [&](Emitter &b, Value x, double from, double to) -> Value {
      Value matches = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x,
                                            emitConstant(b, from, type));
      return arith::SelectOp::create(b, matches, emitConstant(b, to, type), x);
    };
    if (isSafe)
      max = perRow(max, [&](Emitter &b, Value largest) {
        return replace(b, largest, -INFINITY, 0);
      });
    LoopTensor powers =
        function.map(all, {input, max}, function.addTemporary(all, type),
                     [](Emitter &b, ValueRange values) {
                       return Values{emitExpOfTerm(
                           b, arith::SubFOp::create(b, values[0], values[1]))};
                     })[0];
    LoopTensor scale = perRow(sum(powers), [&](Emitter &b, Value total) {
      if (isSafe)
        total = replace(b, total, 0, 1);
      return arith::DivFOp::create(b, emitConstant(b, 1, type), total);
    });
    return finish(all, {powers, scale}, [](Emitter &b, ValueRange values) {
      return Values{arith::MulFOp::create(b, values[0], values[1])};
    });
  }

  /// The largest terms, which are 1, are counted apart from the others. In one
  /// sum they would round away a log-probability near 0.
  func::CallOp lowerLogSoftmax(const LoopTensor &input, const LoopTensor &max) {
    Type type = max.element;
    auto sumTerms = [&](bool largest) {
      return sum(
          {input, max}, type, [&](Emitter &b, ValueRange values) -> Value {
            Value shifted = arith::SubFOp::create(b, values[0], values[1]);
            Value zero = emitConstant(b, 0, type);
            Value isLargest = arith::CmpFOp::create(
                b, arith::CmpFPredicate::OEQ, shifted, zero);
            return arith::SelectOp::create(
                b, isLargest, largest ? emitConstant(b, 1, type) : zero,
                largest ? zero : emitExpOfTerm(b, shifted));
          });
    };
    LoopTensor ties = sumTerms(true), rest = sumTerms(false);
    LoopTensor log = function.map(
        rows, {ties, rest}, function.addTemporary(rows, type),
        [&](Emitter &b, ValueRange values) {
          Value others = emitAdd(b, values[0], emitConstant(b, -1, type));
          return Values{
              math::Log1pOp::create(b, emitAdd(b, others, values[1]))};
        })[0];
    return finish(all, {input, max, log}, [&](Emitter &b, ValueRange values) {
      Value result = arith::SubFOp::create(
          b, arith::SubFOp::create(b, values[0], values[1]), values[2]);
      bool isLogOnly = op.getAnchorValues().front().use_empty();
      return Values{isLogOnly ? Value() : emitExpOfTerm(b, result), result};
    });
  }

  /// A reduction reads its input once, so it runs the prologue itself. That
  /// needs a source which has every loop, and which then comes first.
  SmallVector<unsigned> getSourcesToReduce() {
    SmallVector<unsigned> used = getUsedArguments(getYielded().front());
    auto *whole = llvm::find_if(used, [&](unsigned number) {
      return sources[number].loops.size() == all.size();
    });
    if (whole == used.end())
      return {};
    std::swap(*whole, used.front());
    return used;
  }

  func::CallOp lowerReduction() {
    Value yielded = getYielded().front();
    Type element = yielded.getType();
    SmallVector<unsigned> used = getSourcesToReduce();
    auto inputs = llvm::map_to_vector(
        used, [&](unsigned number) { return sources[number]; });
    if (used.empty())
      inputs.push_back(getInput());
    auto term = [&](Emitter &b, ValueRange values) -> Value {
      if (used.empty())
        return values[0];
      return emitScalars(b, yielded, [&](unsigned number) {
        return values[llvm::find(used, number) - used.begin()];
      })[0];
    };

    Anchor anchor = kernel.anchor;
    Value length = anchor == Anchor::Mean ? getRowLength(element) : Value();
    LoopTensor total = anchor == Anchor::Max || anchor == Anchor::Min
                           ? findExtreme(inputs, element, term)
                       : anchor == Anchor::Prod
                           ? multiply(inputs, element, term)
                           : sum(inputs, element, term);
    return finish(rows, total, [&](Emitter &b, ValueRange values) {
      return Values{length ? emitDiv(b, values[0], length, element)
                           : values[0]};
    });
  }

  LoopTensor findExtreme(ArrayRef<LoopTensor> inputs, Type element, Term term) {
    bool isMax = kernel.anchor == Anchor::Max, isBoolean = element.isInteger(1);
    Emitter &top = function.getBuilder();
    // Booleans are compared as the bytes that they are stored in.
    Type compared =
        isBoolean ? top.getIntegerType(8, /*isSigned=*/false) : element;
    LoopTensor extreme =
        reduce(inputs, emitExtremeIdentity(top, compared, isMax),
               [&](Emitter &b, ValueRange values) {
                 Value x = term(b, values);
                 return emitExtreme(b, isBoolean ? toStorage(b, x, element) : x,
                                    values.back(), compared, isMax);
               });
    if (isBoolean)
      extreme.element = element;
    return extreme;
  }

  Value checkIndex(Emitter &b, Value given, Type element, Value size,
                   const Extent &extent) {
    auto [index, fits] = emitIndexCheck(b, given, element, size, extent, op);
    if (isa<ScalarStrategyAttr>(strategy))
      return index;
    // A vector's read may move out of a loop that its check stays in.
    return arith::SelectOp::create(b, fits, index,
                                   emitConstant(b, 0, index.getType()));
  }

  func::CallOp lowerGather() {
    const Access &access = *kernel.table;
    std::optional<BlockedMatrix> blocks;
    if (fgraph::DequantizeBlocksOp matrix = getBlocks(access))
      blocks.emplace(function, matrix, lowering);
    // A gather that runs once need not wait for the packing.
    std::optional<Access> panels = blocks || op->hasAttr(kConstantAttr)
                                       ? std::nullopt
                                       : findPanels(access, lowering);
    Value table =
        blocks ? Value() : function.addBuffer(panels.value_or(access));
    auto sizes = llvm::map_to_vector(access.dims, [&](const Dim &dim) {
      return function.getSizeValue(dim.extent);
    });
    return finish(all, sources, [&](Emitter &b, ValueRange values) {
      Values lookups = emitScalars(
          b, getYielded(), [&](unsigned number) { return values[number]; });
      Values indices;
      for (auto [dim, size] : llvm::zip(access.dims, sizes)) {
        Value index = arith::ConstantIndexOp::create(b, dim.offset);
        if (dim.loop)
          index = emitAdd(b, linalg::IndexOp::create(b, *dim.loop), index);
        if (dim.lookup)
          index =
              checkIndex(b, lookups[*dim.lookup],
                         getYielded()[*dim.lookup].getType(), size, dim.extent);
        indices.push_back(index);
      }
      if (blocks)
        return Values{blocks->read(b, indices, sizes)};
      if (panels)
        indices = locateInPanels(b, access, *panels, indices);
      return Values{toRegister(b, tensor::ExtractOp::create(b, table, indices),
                               access.elementType)};
    });
  }

  KernelOp op;
  StrategyAttrInterface strategy;
  Lowering &lowering;
  Kernel kernel;
  KernelFunction function;
  SmallVector<LoopTensor> sources;
  /// Every loop, and those that the anchor does not work across.
  SmallVector<unsigned> all, rows;
  Extent rowLength;
};
} // namespace

func::CallOp fuse::lowerKernel(KernelOp op, StrategyAttrInterface strategy,
                               Lowering &lowering) {
  if (isAttention(op.getAnchor()))
    return lowerAttention(op, strategy, lowering);
  if (auto blocked = dyn_cast<BlockedProductStrategyAttr>(strategy))
    return lowerBlockedProduct(op, blocked, lowering);
  if (isWindowed(op.getAnchor()))
    return lowerWindowed(op, strategy, lowering);
  if (isContraction(op.getAnchor()))
    return lowerProduct(op, strategy, lowering);
  return KernelLowering(op, strategy, lowering).lower();
}
