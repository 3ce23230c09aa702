// Turns a kernel's function into one task of its parallel loop, with no
// allocation, and its calls into launches.

#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Runtime/Runtime.h"
#include "RepeatedCopies.h"
#include "Simplify.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_OUTLINETASKS
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

/// LLVM keeps a stack buffer of this size in registers where it can.
constexpr int64_t kMaxStackBytes = 4096;

/// Computes `value` again at the builder from the function's arguments, or
/// gives null if it depends on a loop or on memory. `mapping` has the
/// arguments.
static Value recompute(OpBuilder &builder, Value value, IRMapping &mapping) {
  if (Value known = mapping.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (!op || !isMemoryEffectFree(op) || op->getNumRegions() > 0 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return recompute(builder, operand, mapping);
      }))
    return nullptr;
  builder.clone(*op, mapping);
  return mapping.lookup(value);
}

/// What is left of a tile that only moves elements. It must not become a call
/// of MLIR's runtime.
static void expandCopy(memref::CopyOp copy) {
  constexpr int64_t kMaxVectorElements = 256;
  IRRewriter rewriter(copy);
  auto type = cast<ShapedType>(copy.getSource().getType());
  if (!type.hasStaticShape() || type.getNumElements() < 2 ||
      type.getNumElements() > kMaxVectorElements ||
      failed(linalg::vectorizeCopy(rewriter, copy)))
    rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                copy.getTarget());
}

namespace {
/// Rewrites one kernel's function, and then each call of it.
class TaskFunction {
public:
  explicit TaskFunction(func::FuncOp function)
      : function(function), loc(function.getLoc()), top(function.getBody()) {
    arguments.map(function.getArguments(), function.getArguments());
  }

  LogicalResult rewrite() {
    if (failed(dropResults()))
      return failure();
    task = addArgument(top.getIndexType());
    scratch =
        addArgument(MemRefType::get(ShapedType::kDynamic, top.getI8Type()));
    numTasks = arith::ConstantIndexOp::create(top, loc, 1);
    // The first op of the body may be an allocation, which is replaced.
    top.setInsertionPoint(numTasks.getDefiningOp());
    scratchBytes = firstOffset = arith::ConstantIndexOp::create(top, loc, 0);

    SmallVector<memref::AllocOp> allocations;
    function.walk([&](memref::AllocOp alloc) { allocations.push_back(alloc); });
    for (memref::AllocOp alloc : allocations)
      if (failed(place(alloc)))
        return failure();
    function.walk(expandCopy);
    for (auto forall : llvm::to_vector(function.getOps<scf::ForallOp>()))
      if (failed(selectTask(forall)))
        return failure();
    return success();
  }

  void launch(func::CallOp call) {
    IRRewriter rewriter(call);
    IRMapping mapping;
    mapping.map(function.getArguments().drop_back(2), call.getOperands());
    AffineMap work =
        function->getAttrOfType<AffineMapAttr>(kWorkAttr).getValue();
    auto measure = [&](unsigned which) -> Value {
      return affine::AffineApplyOp::create(
          rewriter, call.getLoc(), work.getSubMap(which),
          call.getOperands().take_front(work.getNumSymbols()));
    };
    Value tasks = recompute(rewriter, numTasks, mapping);
    Value ownBytes = recompute(rewriter, scratchBytes, mapping);
    Value flops = measure(0), bytes = measure(1);
    ftensor::LaunchOp::create(rewriter, call.getLoc(), call.getCalleeAttr(),
                              call.getOperands(), tasks, ownBytes, flops,
                              bytes);
    rewriter.replaceOp(
        call, llvm::map_to_vector(destinations, [&](unsigned position) {
          return call.getOperand(position);
        }));
  }

private:
  Value addArgument(Type type) {
    unsigned position = function.getNumArguments();
    (void)function.insertArgument(position, type, {}, loc);
    return function.getArgument(position);
  }

  /// Each result must have been written in place, to one of the arguments.
  LogicalResult dropResults() {
    Operation *exit = function.front().getTerminator();
    for (Value result : exit->getOperands()) {
      auto argument = dyn_cast<BlockArgument>(getRootBuffer(result));
      if (!argument ||
          function.getArgAttr(
              argument.getArgNumber(),
              bufferization::BufferizationDialect::kWritableAttrName))
        return function.emitError(
            "a kernel does not write its result in place");
      destinations.push_back(argument.getArgNumber());
    }
    exit->setOperands({});
    function.setType(top.getFunctionType(function.getArgumentTypes(), {}));
    return success();
  }

  /// The most that `size` can be in any task.
  Value bound(Value size) {
    FailureOr<int64_t> constant =
        ValueBoundsConstraintSet::computeConstantBound(
            presburger::BoundType::UB, size, nullptr, /*closedUB=*/true);
    if (succeeded(constant))
      return arith::ConstantIndexOp::create(top, loc, *constant);
    return recompute(top, size, arguments);
  }

  LogicalResult place(memref::AllocOp alloc) {
    IRRewriter rewriter(alloc);
    MemRefType type = alloc.getType();
    int64_t staticBytes = ftensor::getStorageBytes(type.getElementType());
    for (int64_t size : type.getShape())
      staticBytes *= ShapedType::isStatic(size) ? size : 1;
    if (type.hasStaticShape() && staticBytes <= kMaxStackBytes) {
      rewriter.replaceOp(
          alloc, memref::AllocaOp::create(
                     top, loc, type, top.getI64IntegerAttr(FUSE_ALIGNMENT)));
      return success();
    }

    Value bytes = arith::ConstantIndexOp::create(top, loc, staticBytes);
    for (Value size : alloc.getDynamicSizes()) {
      Value most = bound(size);
      if (!most)
        return alloc.emitError("a kernel has a temporary of unbounded size");
      bytes = arith::MulIOp::create(top, loc, bytes, most);
    }
    rewriter.replaceOpWithNewOp<memref::ViewOp>(
        alloc, type, scratch, scratchBytes, alloc.getDynamicSizes());
    scratchBytes = arith::AddIOp::create(top, loc, scratchBytes,
                                         alignSize(top, loc, bytes));
    return success();
  }

  /// Makes a thread do `copies` only in its first task of each `group`. It
  /// notes the group in the first word of its scratch, which a launch clears.
  void skipIfKept(RewriterBase &rewriter, ArrayRef<Operation *> copies,
                  Value group) {
    firstOffset.setValueAttr(rewriter.getIndexAttr(FUSE_ALIGNMENT));
    ImplicitLocOpBuilder b(loc, rewriter);
    Value note = memref::ViewOp::create(
        b, MemRefType::get({}, b.getIndexType()), scratch,
        arith::ConstantIndexOp::create(b, 0), ValueRange());
    Value mark =
        arith::AddIOp::create(b, group, arith::ConstantIndexOp::create(b, 1));
    Value isNew = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, mark,
                                        memref::LoadOp::create(b, note));
    memref::StoreOp::create(b, mark, note);
    for (Operation *copy : copies) {
      b.setInsertionPoint(copy);
      copy->moveBefore(
          scf::IfOp::create(b, isNew, /*withElseRegion=*/false).thenYield());
    }
  }

  /// Replaces the loop by its iteration number `task`. What precedes it writes
  /// only temporaries, so each task repeats that for itself.
  LogicalResult selectTask(scf::ForallOp forall) {
    for (Operation &other : function.front()) {
      if (&other == forall || isMemoryEffectFree(&other))
        continue;
      auto effects = getEffectsRecursively(&other);
      if (forall->isBeforeInBlock(&other) || !effects ||
          llvm::any_of(
              *effects, [&](const MemoryEffects::EffectInstance &effect) {
                return isa<MemoryEffects::Write>(effect.getEffect()) &&
                       effect.getValue() &&
                       arguments.contains(getRootBuffer(effect.getValue())) &&
                       isa<BlockArgument>(getRootBuffer(effect.getValue()));
              }))
        return other.emitError("a kernel has work outside its parallel loop");
    }

    SmallVector<Operation *> copies = findRepeatedCopies(forall, scratch);
    IRRewriter rewriter(forall);
    SmallVector<Value> starts = forall.getLowerBound(rewriter);
    SmallVector<Value> ends = forall.getUpperBound(rewriter);
    SmallVector<Value> steps = forall.getStep(rewriter);
    SmallVector<Value> indices(forall.getRank());
    Value rest = task;
    for (size_t i = indices.size(); i-- > 0;) {
      Value span =
          rewriter.createOrFold<arith::SubIOp>(loc, ends[i], starts[i]);
      Value count =
          rewriter.createOrFold<arith::CeilDivUIOp>(loc, span, steps[i]);
      numTasks = rewriter.createOrFold<arith::MulIOp>(loc, numTasks, count);
      Value index =
          i == 0 ? rest : arith::RemUIOp::create(rewriter, loc, rest, count);
      rest = arith::DivUIOp::create(rewriter, loc, rest, count);
      if (i + 1 == indices.size() && !copies.empty())
        skipIfKept(rewriter, copies, rest);
      indices[i] = arith::AddIOp::create(
          rewriter, loc, starts[i],
          arith::MulIOp::create(rewriter, loc, index, steps[i]));
    }
    rewriter.eraseOp(forall.getTerminator());
    rewriter.inlineBlockBefore(forall.getBody(), forall, indices);
    rewriter.eraseOp(forall);
    return success();
  }

  func::FuncOp function;
  Location loc;
  /// Points before the function's first op, where sizes are computed.
  OpBuilder top;
  IRMapping arguments;
  Value task, scratch, numTasks, scratchBytes;
  /// Where the temporaries start in the scratch.
  arith::ConstantOp firstOffset;
  /// For each former result, the argument that it is written to.
  SmallVector<unsigned> destinations;
};

struct OutlineTasks : fuse::impl::OutlineTasksBase<OutlineTasks> {
  void runOnOperation() override {
    llvm::StringMap<SmallVector<func::CallOp>> calls;
    getOperation().walk(
        [&](func::CallOp call) { calls[call.getCallee()].push_back(call); });
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!isKernel(function))
        continue;
      TaskFunction task(function);
      if (failed(task.rewrite()))
        return signalPassFailure();
      for (func::CallOp call : calls[function.getName()])
        task.launch(call);
    }
  }
};
} // namespace
