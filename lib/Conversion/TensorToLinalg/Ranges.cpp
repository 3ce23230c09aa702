// This happens while lowering, and not among the rules of fusion, because a
// kernel that has gone to a library cannot gather anything.

#include "Ranges.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/PatternMatch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Values = SmallVector<Value>;

/// Whether `op` is a minimum or maximum that reads each element of `tensor`,
/// and nothing else, as it is.
static bool takesExtremeOf(KernelOp op, Value tensor) {
  if (!op || (op.getAnchor() != Anchor::Min && op.getAnchor() != Anchor::Max) ||
      op.getSources().size() != 1 ||
      !llvm::hasSingleElement(op.getPrologue().front()))
    return false;
  Kernel kernel(op);
  const Access &source = kernel.sources.front();
  return source.buffer == tensor && kernel.isWhole(source) &&
         source.dims.size() == kernel.loops.size();
}

/// The kernels from `first` on that reduce `tensor` to one extreme in steps,
/// such as rows and then the rest. Only the last has an epilogue.
static SmallVector<KernelOp> findSteps(Operation *first, Value tensor) {
  SmallVector<KernelOp> steps;
  for (auto op = dyn_cast<KernelOp>(first);
       takesExtremeOf(op, tensor) &&
       (steps.empty() || op.getAnchor() == steps.back().getAnchor());) {
    steps.push_back(op);
    if (op.getOver().size() == op.getStaticSizes().size())
      return steps;
    tensor = op.getResult(0);
    SmallVector<Operation *> readers = getReaders(tensor);
    if (op.getNumResults() != 1 || !op.getExtras().empty() ||
        !llvm::hasSingleElement(op.getEpilogue().front()) ||
        readers.size() != 1)
      break;
    op = dyn_cast<KernelOp>(readers.front());
  }
  return {};
}

static KernelOp createStart(KernelOp producer, Location loc) {
  OpBuilder builder(producer);
  Kernel start;
  start.outputs.assign(2, Access{nullptr, builder.getF32Type(), {}});
  return start.create(
      builder, loc, {}, nullptr, [&](OpBuilder &nested, ValueRange) {
        Values identities;
        for (float identity : {INFINITY, -INFINITY})
          identities.push_back(
              fgraph::ConstantOp::create(nested, loc, nested.getF32Type(),
                                         nested.getF32FloatAttr(identity)));
        return identities;
      });
}

/// Leaves of `steps` just the epilogue, which reads `extreme`.
static void keepEpilogue(ArrayRef<KernelOp> steps, Value extreme) {
  KernelOp last = steps.back();
  IRRewriter rewriter(last);
  Kernel map(last);
  map.anchor = Anchor::Map;
  map.loops.clear();
  map.sources.clear();
  map.extras.insert(map.extras.begin(), {extreme, rewriter.getF32Type(), {}});
  KernelOp rest =
      map.create(rewriter, last.getLoc(), {}, nullptr,
                 [&](OpBuilder &nested, ValueRange arguments) {
                   return inlineBody(nested, last.getEpilogue(), arguments);
                 });
  for (auto [old, result] : llvm::zip(last.getResults(), rest.getResults()))
    replaceWithView(rewriter, old, result);
  for (KernelOp step : llvm::reverse(steps))
    eraseWithViews(rewriter, step);
}

SmallVector<GatheredRange> fuse::planRanges(KernelOp producer) {
  SmallVector<GatheredRange> ranges;
  // A reduction's result is small, and its readers may be steps of another.
  if (producer->hasAttr(kConstantAttr) || producer.getAnchor() == Anchor::Min ||
      producer.getAnchor() == Anchor::Max || producer.getStaticSizes().empty())
    return ranges;
  for (OpResult result : producer.getResults()) {
    if (!getElementTypeOrSelf(result).isF32())
      continue;
    KernelOp start;
    for (Operation *reader : getReaders(result)) {
      SmallVector<KernelOp> steps = findSteps(reader, result);
      if (steps.empty())
        continue;
      Location loc = steps.front().getLoc();
      if (!start) {
        start = createStart(producer, loc);
        ranges.push_back({result.getResultNumber(), start});
      }
      producer->setLoc(withRule(
          FusedLoc::get(loc.getContext(), {producer.getLoc(), loc}), "range"));
      keepEpilogue(steps, start.getResult(steps[0].getAnchor() == Anchor::Max));
    }
  }
  return ranges;
}

/// Gives `function` two more arguments and results, for the range of `result`.
static void appendRange(func::FuncOp function, unsigned result) {
  Operation *exit = function.front().getTerminator();
  ImplicitLocOpBuilder b(function.getLoc(), exit);
  Value tensor = exit->getOperand(result);
  unsigned rank = cast<ShapedType>(tensor.getType()).getRank();
  for (int i = 0; i < 2; ++i)
    (void)function.insertArgument(function.getNumArguments(),
                                  RankedTensorType::get({}, b.getF32Type()), {},
                                  b.getLoc());
  ValueRange scalars = function.getArguments().take_back(2);
  AffineMap none = AffineMap::get(rank, 0, b.getContext());
  auto range = linalg::GenericOp::create(
      b, scalars.getTypes(), tensor, scalars,
      ArrayRef{b.getMultiDimIdentityMap(rank), none, none},
      SmallVector(rank, utils::IteratorType::reduction),
      [](OpBuilder &nested, Location loc, ValueRange values) {
        Value low =
            arith::MinimumFOp::create(nested, loc, values[0], values[1]);
        Value high =
            arith::MaximumFOp::create(nested, loc, values[0], values[2]);
        linalg::YieldOp::create(nested, loc, ValueRange{low, high});
      });
  range->setAttr(kRangeAttr, b.getUnitAttr());
  exit->insertOperands(exit->getNumOperands(), range.getResults());
  function.setType(
      b.getFunctionType(function.getArgumentTypes(), exit->getOperandTypes()));
}

func::CallOp fuse::addRange(func::CallOp call, unsigned result,
                            ValueRange scalars, KernelLibrary &library) {
  func::FuncOp function = library.lookup(call).clone();
  appendRange(function, result);
  Values operands = call.getOperands();
  llvm::append_range(operands, scalars);
  OpBuilder builder(call);
  auto extended = func::CallOp::create(builder, call.getLoc(),
                                       library.intern(function), operands);
  for (auto [start, range] :
       llvm::zip(scalars, extended.getResults().take_back(2)))
    start.replaceAllUsesExcept(range, extended);
  // Those of an earlier range have their readers already.
  call.replaceAllUsesWith(extended.getResults().drop_back(2));
  call.erase();
  return extended;
}
