// Places an entry's buffers in one workspace, by their lifetimes.

#include "Buffers.h"
#include "Fuse/Analysis/Sizes/Extent.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Support/Simplify.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

#include <map>
#include <numeric>

namespace mlir::fexec {
#define GEN_PASS_DEF_PLANMEMORY
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"
} // namespace mlir::fexec

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fuse;

namespace {
struct Buffer {
  memref::AllocOp alloc;
  Extent bytes;
  /// The first and the last kernel that use it.
  size_t first = 0, last = 0;
};

/// A part of the workspace whose buffers are never live together.
struct Slot {
  bool isFree(const Buffer &buffer) const {
    auto next = buffers.lower_bound(buffer.first);
    return next == buffers.end() || buffer.last < next->second->first;
  }

  /// By the last kernel that uses each.
  std::map<size_t, Buffer *> buffers;
};
} // namespace

/// A wrong guess costs some memory: a slot is always as large as its largest
/// buffer.
static double estimate(const Extent &extent) {
  return static_cast<double>(extent.getTypical());
}

/// Largest first, each buffer takes the smallest slot that is free in its time.
static SmallVector<Slot> assignSlots(SmallVector<Buffer *> buffers) {
  llvm::sort(buffers, [](Buffer *a, Buffer *b) {
    return std::pair(-estimate(a->bytes), a->first) <
           std::pair(-estimate(b->bytes), b->first);
  });
  SmallVector<Slot> slots;
  for (Buffer *buffer : buffers) {
    auto free = llvm::find_if(llvm::reverse(slots), [&](const Slot &slot) {
      return slot.isFree(*buffer);
    });
    (free == slots.rend() ? slots.emplace_back() : *free)
        .buffers.emplace(buffer->last, buffer);
  }
  return slots;
}

/// Fails unless each buffer's lifetime can be read off a list of ops.
static LogicalResult checkStraightLine(func::FuncOp function) {
  if (!llvm::all_of(function.getArgumentTypes(), llvm::IsaPred<MemRefType>) ||
      !llvm::all_of(function.getResultTypes(), llvm::IsaPred<MemRefType>))
    return function.emitError("has tensors: run fuse-bufferize first");
  if (!function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()))
    return function.emitError("an entry must be one block that returns");
  for (Operation &op : function.front()) {
    if (op.getNumRegions() > 0)
      return op.emitError("an entry has no control flow: put it in a kernel");
    if (auto alloc = dyn_cast<memref::AllocOp>(op);
        alloc && failed(checkPlaceable(alloc)))
      return failure();
    if (isa<memref::DeallocOp>(op) ||
        (!isa<memref::AllocOp, ViewLikeOpInterface, WeightOp>(op) &&
         llvm::any_of(op.getResultTypes(), llvm::IsaPred<BaseMemRefType>)))
      return op.emitOpError("hides the lifetime of a buffer from the plan");
  }
  return success();
}

/// Moves the arithmetic on sizes, and its checks, before all work on buffers.
/// Returns the first op after them.
static FailureOr<Operation *> hoistSizes(func::FuncOp function) {
  auto isBuffer = llvm::IsaPred<BaseMemRefType>;
  Operation *firstOther = nullptr;
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    bool usesBuffer = llvm::any_of(op.getOperands(), [&](Value operand) {
      return isBuffer(operand.getType()) && !isa<BlockArgument>(operand);
    });
    if (usesBuffer && !llvm::all_of(op.getResultTypes(), isBuffer))
      return op.emitOpError("gives a value that is not known before the call");
    if (usesBuffer || isa<InvokeOp, LaunchOp, func::ReturnOp>(op) ||
        llvm::any_of(op.getResultTypes(), isBuffer))
      firstOther = firstOther ? firstOther : &op;
    else if (firstOther)
      op.moveBefore(firstOther);
  }
  return firstOther;
}

static void replaceWithBytes(memref::AllocOp alloc, Value memory,
                             Value offset) {
  IRRewriter(alloc).replaceOpWithNewOp<memref::ViewOp>(
      alloc, alloc.getType(), memory, offset, alloc.getDynamicSizes());
}

/// Has each result written to the caller's memory, and returns nothing instead.
static LogicalResult placeResults(func::FuncOp function, OpBuilder &builder) {
  Operation *exit = function.front().getTerminator();
  Location loc = exit->getLoc();
  Value zero = arith::ConstantIndexOp::create(builder, loc, 0);
  for (auto [position, result] : llvm::enumerate(exit->getOperands())) {
    auto alloc = getRootBuffer(result).getDefiningOp<memref::AllocOp>();
    Value shaped = result;
    while (auto cast = shaped.getDefiningOp<memref::CastOp>())
      shaped = cast.getSource();
    auto view = shaped.getDefiningOp<memref::ReinterpretCastOp>();
    if (!alloc || (!view && shaped != alloc.getResult()))
      return exit->emitError("result ")
             << position << " has no buffer of its own";
    Value memory = OutputOp::create(
        builder, loc, getBytesType(builder.getContext()), position,
        getValueOrCreateConstantIndexOp(
            builder, loc, view ? view.getMixedSizes() : alloc.getMixedSizes()));
    replaceWithBytes(alloc, memory, zero);
  }
  exit->setOperands({});
  function.setType(builder.getFunctionType(function.getArgumentTypes(), {}));
  function.removeResAttrsAttr();
  return success();
}

static void placeIntermediates(func::FuncOp function, OpBuilder &builder) {
  Location loc = builder.getUnknownLoc();
  Value zero = arith::ConstantIndexOp::create(builder, loc, 0);
  auto max = [&](Value a, Value b) {
    return builder.createOrFold<arith::MaxUIOp>(loc, a, b);
  };

  llvm::MapVector<Operation *, Buffer> buffers;
  SetVector<Value> scratchSizes;
  for (auto [time, op] : llvm::enumerate(function.front())) {
    if (auto launch = dyn_cast<LaunchOp>(op))
      scratchSizes.insert(launch.getScratchBytes());
    else if (isa<ViewLikeOpInterface>(op))
      continue;
    for (Value argument : op.getOperands()) {
      auto alloc = getRootBuffer(argument).getDefiningOp<memref::AllocOp>();
      if (!alloc)
        continue;
      Extent bytes = Extent::product(Extent::from(alloc.getMixedSizes())) *
                     ftensor::getStorageBytes(alloc.getType().getElementType());
      buffers.insert({alloc, Buffer{alloc, bytes, time}}).first->second.last =
          time;
    }
  }

  SmallVector<Slot> slots = assignSlots(llvm::map_to_vector<6>(
      buffers, [](auto &entry) { return &entry.second; }));
  SmallVector<Value> offsets{zero};
  for (const Slot &slot : slots) {
    SmallVector<Extent> sizes;
    Value bytes = zero;
    for (Buffer *buffer : llvm::make_second_range(slot.buffers)) {
      if (llvm::is_contained(sizes, buffer->bytes))
        continue;
      sizes.push_back(buffer->bytes);
      bytes = max(bytes,
                  getValueOrCreateConstantIndexOp(
                      builder, loc, buffer->bytes.materialize(builder, loc)));
    }
    offsets.push_back(builder.createOrFold<arith::AddIOp>(
        loc, offsets.back(), alignSize(builder, loc, bytes)));
  }

  Value scratchBytes =
      std::accumulate(scratchSizes.begin(), scratchSizes.end(), zero, max);
  Value workspace =
      WorkspaceOp::create(builder, loc, getBytesType(builder.getContext()),
                          offsets.back(), scratchBytes);
  for (auto [slot, offset] : llvm::zip(slots, offsets))
    for (Buffer *buffer : llvm::make_second_range(slot.buffers))
      replaceWithBytes(buffer->alloc, workspace, offset);
}

namespace {
struct PlanMemory : fexec::impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!isEntry(function) || !function.getOps<WorkspaceOp>().empty())
      return;
    if (failed(checkStraightLine(function)))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    populateSimplifications(patterns);
    FrozenRewritePatternSet simplifications(std::move(patterns));
    simplify(function, simplifications);

    FailureOr<Operation *> body = hoistSizes(function);
    if (failed(body))
      return signalPassFailure();
    // The first op of the body may be replaced, so a constant marks its place.
    OpBuilder builder(*body);
    builder.setInsertionPoint(
        arith::ConstantIndexOp::create(builder, function.getLoc(), 0));
    if (failed(placeResults(function, builder)))
      return signalPassFailure();
    placeIntermediates(function, builder);
    simplify(function, simplifications);
  }
};
} // namespace
