// Places an entry's buffers: in one workspace if their sizes are known before
// the call, and else in blocks that are allocated as it runs.

#include "Buffers.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Support/ControlFlow.h"
#include "Fuse/Support/Simplify.h"
#include "Lifetimes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

namespace mlir::fexec {
#define GEN_PASS_DEF_PLANMEMORY
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"
} // namespace mlir::fexec

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fuse;

/// Fails unless each buffer can be followed from its allocation to its uses.
static LogicalResult checkTraceable(func::FuncOp function) {
  if (!llvm::all_of(function.getArgumentTypes(), llvm::IsaPred<MemRefType>) ||
      !llvm::all_of(function.getResultTypes(), llvm::IsaPred<MemRefType>))
    return function.emitError("has tensors: run fuse-bufferize first");
  if (!function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()))
    return function.emitError("an entry must be one block that returns");
  for (Operation *op : getProgramOps(function.getBody())) {
    if (isControlFlow(op))
      continue;
    if (op->getNumRegions() > 0)
      return op->emitError(
          "an entry's control flow is scf.if, scf.for and scf.while");
    if (auto alloc = dyn_cast<memref::AllocOp>(op);
        alloc && failed(checkPlaceable(alloc)))
      return failure();
    if (isa<memref::DeallocOp>(op) ||
        (!isa<memref::AllocOp, ViewLikeOpInterface, WeightOp, arith::SelectOp>(
             op) &&
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>)))
      return op->emitOpError("hides the lifetime of a buffer from the plan");
  }
  return success();
}

/// The input that `op` is a known dimension of, or null.
static Value getMeasuredInput(Operation *op) {
  auto dim = dyn_cast_if_present<memref::DimOp>(op);
  if (!dim || !dim.getConstantIndex())
    return nullptr;
  auto input = dyn_cast<BlockArgument>(dim.getSource());
  return input && isa<func::FuncOp>(input.getOwner()->getParentOp()) ? input
                                                                     : nullptr;
}

static void hoistInputDimensions(func::FuncOp function) {
  for (Operation *op : getProgramOps(function.getBody())) {
    if (op->getParentOp() == function || !getMeasuredInput(op))
      continue;
    Operation *outermost = function.front().findAncestorOpInBlock(*op);
    Operation *axis = op->getOperand(1).getDefiningOp();
    if (outermost->isAncestor(axis))
      axis->moveBefore(outermost);
    op->moveBefore(outermost);
  }
}

/// Whether an input's size limits `bytes`. Even a region that does not run may
/// then have that much of the workspace.
static bool isBoundedByInput(const Extent &bytes) {
  ArrayRef<Value> factors = bytes.getSymbols();
  return llvm::all_of(factors, [&](Value factor) {
    Value input = getMeasuredInput(factor.getDefiningOp());
    return input && llvm::count(factors, factor) == 1 &&
           input == getMeasuredInput(factors.front().getDefiningOp());
  });
}

static Value materialize(OpBuilder &builder, const Extent &extent) {
  Location loc = builder.getUnknownLoc();
  return getValueOrCreateConstantIndexOp(builder, loc,
                                         extent.materialize(builder, loc));
}

static void replaceWithBytes(memref::AllocOp alloc, Value memory,
                             Value offset) {
  IRRewriter(alloc).replaceOpWithNewOp<memref::ViewOp>(
      alloc, alloc.getType(), memory, offset, alloc.getDynamicSizes());
}

/// The first of `offsets` in `memory` at which no holder of `buffer` starts.
static Value chooseFree(const Lifetime &buffer, Value memory,
                        ArrayRef<Value> offsets) {
  ImplicitLocOpBuilder b(buffer.alloc->getLoc(), buffer.alloc);
  auto getAddress = [&](Value of) -> Value {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, of);
  };
  Value chosen = offsets.back();
  for (Value offset : llvm::reverse(offsets.drop_back())) {
    Value address = arith::AddIOp::create(b, getAddress(memory), offset);
    for (Value holder : buffer.holders) {
      Value isHeld = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                           getAddress(holder), address);
      offset = arith::SelectOp::create(b, isHeld, chosen, offset);
    }
    chosen = offset;
  }
  return chosen;
}

namespace {
/// A value is early if `plan` can compute it: it depends on the inputs'
/// dimensions alone, and on no branch.
class Planner {
public:
  explicit Planner(func::FuncOp function)
      : function(function), top(function.getContext()) {}

  LogicalResult run() {
    // The first op of the body may be replaced, so a constant marks its place.
    top.setInsertionPoint(hoistSizes());
    top.setInsertionPoint(
        arith::ConstantIndexOp::create(top, function.getLoc(), 0));
    if (failed(placeResults()))
      return failure();
    placeIntermediates();
    return success();
  }

private:
  bool isEarly(OpFoldResult size) const {
    auto value = dyn_cast<Value>(size);
    return !value || matchPattern(value, m_Constant()) ||
           early.contains(value.getDefiningOp());
  }
  bool areEarly(ArrayRef<OpFoldResult> sizes) const {
    return llvm::all_of(sizes,
                        [&](OpFoldResult size) { return isEarly(size); });
  }

  std::optional<Extent> findEarlyBound(const Extent &size) const;
  Operation *hoistSizes();
  void requireNonNegative(ArrayRef<OpFoldResult> sizes);
  void reserve(memref::AllocOp alloc, int32_t block, ValueRange holders = {});
  LogicalResult placeResult(OpOperand &result, Value zero);
  LogicalResult placeResults();
  Value planScratch(Value zero);
  void placeInWorkspace(SmallVector<Lifetime *> buffers);
  void placeIntermediates();

  func::FuncOp function;
  /// Points between the early ops and all others.
  OpBuilder top;
  DenseSet<Operation *> early;
  bool readsData = false;
  int32_t numBlocks = 0;
};
} // namespace

/// A size that depends on data has a bound if it is a minimum with an early
/// one.
std::optional<Extent> Planner::findEarlyBound(const Extent &size) const {
  Extent bound = size.getFactor();
  for (Value factor : size.getSymbols()) {
    if (auto least = factor.getDefiningOp<arith::MinUIOp>();
        least && !isEarly(factor))
      factor = least.getRhs();
    if (!isEarly(factor))
      return std::nullopt;
    bound = bound * Extent(factor);
  }
  return bound;
}

/// Moves the early arithmetic, and its checks, before all work on buffers.
/// Returns the first op after them.
Operation *Planner::hoistSizes() {
  auto isEarlyOp = [&](Operation *op) {
    if (getMeasuredInput(op))
      return true;
    // It may be safe only because of a check that stays behind.
    if (readsData && !isa<cf::AssertOp>(op) && !isSpeculatable(op))
      return false;
    return op->getNumRegions() == 0 &&
           !isa<InvokeOp, LaunchOp, fgraph::EntropyOp, func::ReturnOp>(op) &&
           llvm::none_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return early.contains(operand.getDefiningOp());
           });
  };
  Operation *firstOther = nullptr;
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (!isEarlyOp(&op)) {
      firstOther = firstOther ? firstOther : &op;
      readsData |= isControlFlow(&op) || isa<memref::LoadOp>(op);
      continue;
    }
    early.insert(&op);
    if (firstOther)
      op.moveBefore(firstOther);
  }
  return firstOther;
}

/// The check that rules a negative size out may depend on data, or stand in a
/// region. The layout of memory cannot wait for that.
void Planner::requireNonNegative(ArrayRef<OpFoldResult> sizes) {
  ImplicitLocOpBuilder b(function.getLoc(), top);
  for (OpFoldResult size : sizes) {
    auto value = dyn_cast<Value>(size);
    if (!readsData || !value || getMeasuredInput(value.getDefiningOp()))
      continue;
    Value holds = arith::CmpIOp::create(b, arith::CmpIPredicate::sge, value,
                                        arith::ConstantIndexOp::create(b, 0));
    cf::AssertOp::create(b, holds,
                         "the dimensions of the inputs give a tensor a "
                         "negative size");
  }
}

void Planner::reserve(memref::AllocOp alloc, int32_t block,
                      ValueRange holders) {
  ImplicitLocOpBuilder b(alloc.getLoc(), alloc);
  Value bytes =
      materialize(b, countBytes(alloc.getType(), alloc.getMixedSizes()));
  Value memory =
      ReserveOp::create(b, getBytesType(b.getContext()), bytes, block, holders);
  replaceWithBytes(alloc, memory, arith::ConstantIndexOp::create(b, 0));
}

/// Adds the allocation that `buffer` is: one for each branch, if it is the
/// result of an `scf.if`. Fails unless all are made in `region`.
static LogicalResult findAllocations(Value buffer, Region &region,
                                     SmallVectorImpl<memref::AllocOp> &allocs) {
  auto root = dyn_cast<OpResult>(getRootBuffer(buffer));
  if (!root || root.getParentRegion() != &region)
    return failure();
  if (auto alloc = dyn_cast<memref::AllocOp>(root.getOwner())) {
    allocs.push_back(alloc);
    return success();
  }
  if (!isa<scf::IfOp>(root.getOwner()))
    return failure();
  for (Region &branch : root.getOwner()->getRegions())
    if (failed(findAllocations(
            branch.front().back().getOperand(root.getResultNumber()), branch,
            allocs)))
      return failure();
  return success();
}

LogicalResult Planner::placeResult(OpOperand &result, Value zero) {
  Operation *exit = result.getOwner();
  unsigned position = result.getOperandNumber();
  SmallVector<memref::AllocOp> allocs;
  Value shaped = result.get();
  while (auto cast = shaped.getDefiningOp<memref::CastOp>())
    shaped = cast.getSource();
  auto view = shaped.getDefiningOp<memref::ReinterpretCastOp>();
  if (failed(findAllocations(shaped, function.getBody(), allocs)) ||
      (!view && shaped != getRootBuffer(shaped)))
    return exit->emitError("result ")
           << position << " has no buffer of its own";

  auto type = cast<MemRefType>(result.get().getType());
  // Only the return may follow a hand-over.
  OpBuilder measure(function.getContext()), end(exit);
  measure.setInsertionPointAfterValue(shaped);
  SmallVector<OpFoldResult> sizes =
      view ? view.getMixedSizes()
      : shaped == allocs.front().getResult()
          ? allocs.front().getMixedSizes()
          : memref::getMixedSizes(measure, exit->getLoc(), shaped);
  for (auto [size, stated] : llvm::zip_equal(sizes, type.getShape()))
    if (!isEarly(size) && ShapedType::isStatic(stated))
      size = top.getIndexAttr(stated);
  if (!areEarly(sizes)) {
    auto [staticSizes, dynamicSizes] = decomposeMixedValues(sizes);
    HandOverOp::create(end, exit->getLoc(), position, numBlocks, dynamicSizes,
                       staticSizes);
    for (memref::AllocOp alloc : allocs)
      reserve(alloc, numBlocks);
    ++numBlocks;
    return success();
  }

  requireNonNegative(sizes);
  Extent room = countBytes(type, sizes);
  Value memory = OutputOp::create(
      top, exit->getLoc(), getBytesType(top.getContext()), position,
      getValueOrCreateConstantIndexOp(top, exit->getLoc(), sizes));
  for (memref::AllocOp alloc : allocs) {
    Extent written = countBytes(alloc.getType(), alloc.getMixedSizes());
    // The reshape's own check may come only after the kernel that writes.
    if (readsData && written != room) {
      ImplicitLocOpBuilder b(alloc.getLoc(), alloc);
      Value bytes = materialize(b, written);
      cf::AssertOp::create(b,
                           arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                                 bytes, materialize(b, room)),
                           "the elements of result " +
                               std::to_string(position) +
                               " do not fit its shape");
    }
    replaceWithBytes(alloc, memory, zero);
  }
  return success();
}

/// Has each result written to the caller's memory, and returns nothing instead.
LogicalResult Planner::placeResults() {
  Operation *exit = function.front().getTerminator();
  Value zero = arith::ConstantIndexOp::create(top, exit->getLoc(), 0);
  for (OpOperand &result : exit->getOpOperands())
    if (failed(placeResult(result, zero)))
      return failure();
  exit->setOperands({});
  function.setType(top.getFunctionType(function.getArgumentTypes(), {}));
  function.removeResAttrsAttr();
  return success();
}

/// The most that a thread needs of the workspace.
Value Planner::planScratch(Value zero) {
  SetVector<Value> sizes;
  function.walk([&](LaunchOp launch) {
    if (isEarly(launch.getScratchBytes()))
      sizes.insert(launch.getScratchBytes());
    else
      launch.setOwnScratch(true);
  });
  return std::accumulate(
      sizes.begin(), sizes.end(), zero, [&](Value a, Value b) {
        return top.createOrFold<arith::MaxUIOp>(top.getUnknownLoc(), a, b);
      });
}

void Planner::placeInWorkspace(SmallVector<Lifetime *> buffers) {
  Location loc = top.getUnknownLoc();
  Value zero = arith::ConstantIndexOp::create(top, loc, 0), end = zero;
  llvm::MapVector<Lifetime *, SmallVector<Value, 1>> offsets;
  for (const Slot &slot : assignSlots(std::move(buffers))) {
    SmallVector<Extent> sizes;
    Value bytes = zero;
    for (Lifetime *buffer : slot) {
      offsets[buffer].push_back(end);
      if (llvm::is_contained(sizes, buffer->bytes))
        continue;
      sizes.push_back(buffer->bytes);
      bytes = top.createOrFold<arith::MaxUIOp>(loc, bytes,
                                               materialize(top, buffer->bytes));
    }
    end = top.createOrFold<arith::AddIOp>(loc, end, alignSize(top, loc, bytes));
  }
  Value workspace = WorkspaceOp::create(
      top, loc, getBytesType(top.getContext()), end, planScratch(zero));
  for (auto &[buffer, places] : offsets)
    replaceWithBytes(buffer->alloc, workspace,
                     chooseFree(*buffer, workspace, places));
}

void Planner::placeIntermediates() {
  SmallVector<Lifetime, 0> lifetimes = findLifetimes(function);
  SmallVector<Lifetime *> inWorkspace, inBlocks, carried;
  for (Lifetime &buffer : lifetimes) {
    SmallVector<OpFoldResult> sizes = buffer.alloc.getMixedSizes();
    bool isNested = buffer.alloc->getParentOp() != function;
    if (isNested ? isBoundedByInput(buffer.bytes) : areEarly(sizes)) {
      if (!isNested)
        requireNonNegative(sizes);
      inWorkspace.append(buffer.holders.size() + 1, &buffer);
      continue;
    }
    if (std::optional<Extent> bound = findEarlyBound(buffer.bytes);
        bound && !isNested) {
      requireNonNegative(llvm::to_vector_of<OpFoldResult>(bound->getSymbols()));
      buffer.bytes = *bound;
      inWorkspace.append(buffer.holders.size() + 1, &buffer);
      continue;
    }
    // A block loses its contents when it is reserved, not when it is written.
    buffer.first = std::min(buffer.first, buffer.allocated);
    (buffer.holders.empty() ? inBlocks : carried).push_back(&buffer);
  }
  placeInWorkspace(std::move(inWorkspace));
  for (const Slot &slot : assignSlots(std::move(inBlocks))) {
    for (Lifetime *buffer : slot)
      reserve(buffer->alloc, numBlocks);
    ++numBlocks;
  }
  for (Lifetime *buffer : carried) {
    reserve(buffer->alloc, numBlocks, buffer->holders);
    numBlocks += static_cast<int32_t>(buffer->holders.size()) + 1;
  }
}

namespace {
struct PlanMemory : fexec::impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!isEntry(function) || !function.getOps<WorkspaceOp>().empty())
      return;
    if (failed(checkTraceable(function)))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    populateSimplifications(patterns);
    FrozenRewritePatternSet simplifications(std::move(patterns));
    hoistInputDimensions(function);
    simplify(function, simplifications);
    if (failed(Planner(function).run()))
      return signalPassFailure();
    simplify(function, simplifications);
  }
};
} // namespace
