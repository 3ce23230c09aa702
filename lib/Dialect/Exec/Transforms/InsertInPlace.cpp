// Gives each insertion a destination that it may overwrite, and a kernel whose
// stores do that.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Support/ControlFlow.h"
#include "Ownership.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fexec {
#define GEN_PASS_DEF_INSERTINPLACE
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"
} // namespace mlir::fexec

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fuse;
using namespace mlir::ftensor;

static void copyOperand(OpOperand &use, Location loc,
                        const Extent &rowLength = 1) {
  OpBuilder builder(use.getOwner());
  use.set(createCopy(builder, loc, use.get(), rowLength));
}

/// A cache needs no analysis: `fuse-carry` has made sure that no reader of its
/// argument looks at what the call writes.
static void ownDestination(fgraph::InsertOp op) {
  if (getCacheNumber(op.getDest()))
    return;
  SmallVector<OpOperand *> toCopy;
  if (!mayOverwrite(op.getDestMutable(), toCopy))
    toCopy = {&op.getDestMutable()};
  for (OpOperand *use : toCopy)
    copyOperand(*use, op.getLoc());
}

namespace {
/// Where the source's elements go in the flat destination.
struct Layout {
  Layout(OpBuilder &builder, fgraph::InsertOp op) {
    Location glue = builder.getUnknownLoc();
    Extents whole = Extent::from(materializeSizes(builder, op.getDest()));
    Extents part = Extent::from(materializeSizes(builder, op.getSource()));
    Extents steps(part.size());
    offset = arith::ConstantIndexOp::create(builder, glue, 0);
    Extents starts = Extent::from(op.getMixedOffsets());
    for (size_t each : llvm::reverse(llvm::seq(whole.size()))) {
      steps[op.getPermutation()[each]] = count;
      offset = builder.createOrFold<arith::AddIOp>(
          glue, offset, toValue(builder, count * starts[each]));
      count = count * whole[each];
    }
    if (op.getPositions())
      limit = toValue(builder, whole[op.getAxis()]);

    // Fewer axes take fewer divisions, and make longer rows.
    for (auto [own, size, step] : llvm::enumerate(part, steps)) {
      bool isScattered = limit && op.getPermutation()[op.getAxis()] ==
                                      static_cast<int64_t>(own);
      bool isApart =
          limit && (own <= 1 || isScattered || axis + 1 == sizes.size());
      if (own > 0 && !isApart && strides.back() == size * step) {
        sizes.back() = sizes.back() * size;
        strides.back() = step;
        continue;
      }
      axis = isScattered ? sizes.size() : axis;
      sizes.push_back(size);
      strides.push_back(step);
    }
    if (sizes.empty())
      sizes = strides = {1};
  }

  static Value toValue(OpBuilder &builder, const Extent &extent) {
    Location glue = builder.getUnknownLoc();
    return getValueOrCreateConstantIndexOp(builder, glue,
                                           extent.materialize(builder, glue));
  }

  /// Of the destination's elements.
  Extent count;
  Value offset, limit;
  Extents sizes, strides;
  size_t axis = 0;
};
} // namespace

static ftensor::InsertOp flatten(fgraph::InsertOp op) {
  IRRewriter rewriter(op);
  Location glue = rewriter.getUnknownLoc();
  Layout layout(rewriter, op);
  auto toValues = [&](ArrayRef<Extent> extents) {
    return llvm::map_to_vector(extents, [&](const Extent &extent) {
      return Layout::toValue(rewriter, extent);
    });
  };
  SmallVector<OpFoldResult> shape = materializeSizes(rewriter, op.getDest());
  SmallVector<Value> sizes = toValues(layout.sizes),
                     strides = toValues(layout.strides);
  Value flat = ViewOp::create(rewriter, glue, op.getDest(),
                              layout.count.materialize(rewriter, glue));
  auto insert = ftensor::InsertOp::create(
      rewriter, op.getLoc(), flat.getType(), op.getSource(), flat,
      op.getPositions(), layout.offset, sizes, strides, layout.limit,
      layout.axis);
  rewriter.replaceOpWithNewOp<ViewOp>(op, insert.getResult(), shape);
  return insert;
}

/// The ops after `kernel` that the operands of `insert` need, but for its
/// source, last one first. Fails unless all of them can precede `kernel`, and
/// the write can follow it at once.
static FailureOr<SmallVector<Operation *>>
findOpsToHoist(KernelOp kernel, ftensor::InsertOp insert) {
  DenseSet<Operation *> needed;
  auto need = [&](ValueRange values) {
    for (Value value : values)
      needed.insert(value.getDefiningOp());
  };
  need(insert->getOperands().drop_front());
  Value dest = stripViews(insert.getDest());
  auto readsDest = [&](Operation *op) {
    return !isa<ViewOp>(op) && !getCacheNumber(dest) &&
           llvm::any_of(op->getOperands(), [&](Value operand) {
             return stripViews(operand) == dest;
           });
  };
  SmallVector<Operation *> hoisted;
  for (Operation *op = insert->getPrevNode(); op != kernel;
       op = op->getPrevNode()) {
    // What follows a check may rely on it.
    if (isa<cf::AssertOp>(op) || isControlFlow(op) || readsDest(op))
      return failure();
    if (!needed.contains(op))
      continue;
    if (!isMemoryEffectFree(op))
      return failure();
    need(op->getOperands());
    hoisted.push_back(op);
  }
  if (needed.contains(kernel) || readsDest(kernel))
    return failure();
  return hoisted;
}

/// Moves `insert` to the kernel that makes its source, if that can store it.
static KernelOp joinProducer(ftensor::InsertOp insert) {
  Value source = stripViews(insert.getSource());
  auto kernel = source.getDefiningOp<KernelOp>();
  if (!kernel || kernel->getBlock() != insert->getBlock() ||
      isConstant(source) || takesSeveralCalls(kernel) ||
      hasManyReaders(source) || getReaders(source).size() != 1)
    return nullptr;
  FailureOr<SmallVector<Operation *>> hoisted = findOpsToHoist(kernel, insert);
  if (failed(hoisted))
    return nullptr;
  for (Operation *op : llvm::reverse(*hoisted))
    op->moveBefore(kernel);
  insert->moveAfter(kernel);
  OpBuilder builder(insert);
  insert.getSourceMutable().set(builder.createOrFold<ViewOp>(
      builder.getUnknownLoc(), source, materializeSizes(builder, source),
      getElementTypeOrSelf(insert.getDest())));
  kernel->setLoc(builder.getFusedLoc({kernel.getLoc(), insert.getLoc()}));
  return kernel;
}

static void insertInPlace(fgraph::InsertOp op) {
  ownDestination(op);
  ftensor::InsertOp insert = flatten(op);
  KernelOp kernel = joinProducer(insert);
  if (!kernel) {
    copyOperand(insert.getSourceMutable(), insert.getLoc(),
                Extent(OpFoldResult(insert.getSizes().back())));
    kernel = stripViews(insert.getSource()).getDefiningOp<KernelOp>();
  }
  std::optional<int64_t> cache = getCacheNumber(insert.getDest());
  if (cache && insert.getPositions()) {
    OpBuilder builder(kernel);
    SaveOp::create(builder, insert.getLoc(), insert.getPositions(), *cache);
  }
}

namespace {
struct InsertInPlace : fexec::impl::InsertInPlaceBase<InsertInPlace> {
  void runOnOperation() override {
    for (Operation *op : getProgramOps(getOperation().getBody())) {
      if (auto insert = dyn_cast<fgraph::InsertOp>(op))
        insertInPlace(insert);
      else if (isa<KeepOp>(op))
        op->erase();
    }
  }
};
} // namespace
