// Another compiler's linalg op that the graph cannot express, as scalar loops
// around its own body.

#include "ForeignLinalg.h"
#include "Fuse/Support/ControlFlow.h"
#include "Scalars.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using linalg::LinalgOp;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

static SmallVector<OpFoldResult> getSizes(OpBuilder &builder, Value tensor) {
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return empty.getMixedSizes();
  return materializeSizes(builder, tensor);
}

static void exposeSizes(LinalgOp op) {
  OpBuilder builder(op);
  Location glue = builder.getUnknownLoc();
  for (OpOperand &use : op->getOpOperands())
    if (isTensor(use.get()) && !getKnownExtents(use.get()))
      use.set(ViewOp::create(builder, glue, use.get(),
                             getSizes(builder, use.get())));
  for (auto [result, init] : llvm::zip(op->getResults(), op.getDpsInits())) {
    builder.setInsertionPointAfter(op);
    SmallVector<OpFoldResult> sizes = materializeSizes(builder, init);
    auto view = ViewOp::create(builder, glue, result, sizes);
    result.replaceAllUsesExcept(view, view);
  }
}

void fuse::exposeLinalgSizes(func::FuncOp function) {
  for (Operation *op : getProgramOps(function.getBody()))
    if (auto structured = dyn_cast<LinalgOp>(op))
      exposeSizes(structured);
}

/// The extent of each loop. The call checks that all operands agree on them.
static SmallVector<Loop, 4> findLoops(LinalgOp op, OpBuilder &caller) {
  Location loc = op.getLoc();
  auto materialize = [&](const Extent &extent) {
    return getValueOrCreateConstantIndexOp(caller, loc,
                                           extent.materialize(caller, loc));
  };
  SmallVector<std::optional<Extent>> extents(op.getNumLoops());
  for (OpOperand &use : op->getOpOperands()) {
    if (!isTensor(use.get()))
      continue;
    Extents shape = *getKnownExtents(use.get());
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&use).getResults(), shape)) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop)
        continue;
      std::optional<Extent> &known = extents[loop.getPosition()];
      if (!known)
        known = size;
      if (*known == size)
        continue;
      Value first = materialize(*known);
      Value agrees = arith::CmpIOp::create(
          caller, loc, arith::CmpIPredicate::eq, first, materialize(size));
      cf::AssertOp::create(
          caller, loc, agrees,
          llvm::formatv(
              "{0} needs its operands to agree on the size of loop {1}",
              op->getName().getStringRef(), loop.getPosition())
              .str());
    }
  }
  // The op's verifier has seen to it that an operand walks each loop.
  return llvm::map_to_vector<4>(
      extents,
      [](const std::optional<Extent> &extent) { return Loop{*extent}; });
}

/// One point of the loops: reads the operands' elements from `tensors`, and
/// returns the outputs among them with their new elements.
static scf::ValueVector emitPoint(ImplicitLocOpBuilder &b, LinalgOp op,
                                  ValueRange point, ValueRange tensors) {
  auto locate = [&](OpOperand *use) {
    return llvm::map_to_vector(op.getMatchingIndexingMap(use).getResults(),
                               [&](AffineExpr index) -> Value {
                                 if (auto loop = dyn_cast<AffineDimExpr>(index))
                                   return point[loop.getPosition()];
                                 return arith::ConstantIndexOp::create(b, 0);
                               });
  };
  IRMapping mapping;
  for (OpOperand *use : op.getOpOperandsMatchingBBargs()) {
    BlockArgument argument = op.getMatchingBlockArgument(use);
    Value element = tensors[use->getOperandNumber()];
    if (isTensor(element))
      element = tensor::ExtractOp::create(b, element, locate(use));
    // Of the body's types, only a boolean is stored as another.
    if (element.getType() != argument.getType())
      element = toRegister(b, element, argument.getType());
    mapping.map(argument, element);
  }
  for (Operation &nested : *op.getBlock()) {
    for (Value operand : nested.getOperands())
      if (!mapping.contains(operand))
        b.clone(*operand.getDefiningOp(), mapping);
    if (auto index = dyn_cast<linalg::IndexOp>(nested))
      mapping.map(index.getResult(), point[index.getDim()]);
    else if (!isa<linalg::YieldOp>(nested))
      b.clone(nested, mapping);
  }

  scf::ValueVector outputs;
  for (OpOperand &use : op.getDpsInitsMutable()) {
    Value element = mapping.lookup(op.getMatchingYieldValue(&use)->get());
    if (element.getType().isInteger(1))
      element = toStorage(b, element, element.getType());
    outputs.push_back(tensor::InsertOp::create(
        b, element, tensors[use.getOperandNumber()], locate(&use)));
  }
  return outputs;
}

func::CallOp fuse::lowerForeignLinalg(Operation *foreign, Lowering &lowering) {
  auto op = cast<LinalgOp>(foreign);
  KernelFunction function(getKernelKind(op), op.getLoc(),
                          findLoops(op, lowering.caller));
  ImplicitLocOpBuilder &b = function.getBuilder();
  auto addBuffer = [&](Value like, Value buffer) {
    Access access{buffer, getElementTypeOrSelf(like), {}};
    Extents shape = *getKnownExtents(like);
    for (const Extent &extent : shape)
      access.dims.push_back({extent});
    return function.addBuffer(access);
  };

  SmallVector<Value> inputs, outputs;
  for (Value input : op.getDpsInputs())
    inputs.push_back(isTensor(input)
                         ? addBuffer(input, stripViews(input))
                         : b.clone(*input.getDefiningOp())->getResult(0));
  SmallVector<Value> starts;
  for (Value init : op.getDpsInits())
    starts.push_back(stripViews(init).getDefiningOp<tensor::EmptyOp>()
                         ? Value()
                         : addBuffer(init, stripViews(init)));
  for (auto [init, start] : llvm::zip(op.getDpsInits(), starts)) {
    Value output = addBuffer(init, nullptr);
    outputs.push_back(
        start ? linalg::CopyOp::create(b, start, output).getResult(0) : output);
  }

  unsigned count = op.getNumLoops();
  SmallVector<Value> zeros(count, arith::ConstantIndexOp::create(b, 0));
  SmallVector<Value> ones(count, arith::ConstantIndexOp::create(b, 1)), ends;
  for (const Loop &loop : function.getLoops())
    ends.push_back(function.getSizeValue(loop.extent));
  scf::LoopNest nest = scf::buildLoopNest(
      b, op.getLoc(), zeros, ends, ones, outputs,
      [&](OpBuilder &nested, Location loc, ValueRange point, ValueRange sofar) {
        ImplicitLocOpBuilder inside(loc, nested);
        SmallVector<Value> tensors = inputs;
        llvm::append_range(tensors, sofar);
        return emitPoint(inside, op, point, tensors);
      });
  function.addFlops(
      static_cast<int64_t>(op.getBlock()->getOperations().size()) - 1,
      llvm::to_vector(llvm::seq(count)));
  return function.finish(nest.results, lowering.library, lowering.caller);
}
