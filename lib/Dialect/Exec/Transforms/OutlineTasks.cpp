// Turns a kernel's function into one task of its parallel loop, with no
// allocation, and its calls into launches.

#include "Buffers.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/Simplify.h"
#include "KernelVariants.h"
#include "RepeatedCopies.h"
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

namespace mlir::fexec {
#define GEN_PASS_DEF_OUTLINETASKS
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"
} // namespace mlir::fexec

using namespace mlir;
using namespace mlir::fexec;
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
/// Rewrites one variant of a kernel, and tells what a launch of it needs.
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
    scratch = addArgument(getBytesType(top.getContext()));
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
    function->removeAttr(kKernelAttr);
    function->setAttr(kTaskAttr, top.getUnitAttr());
    return success();
  }

  /// The number of tasks and the bytes of scratch, for a call with `operands`.
  FailureOr<std::pair<Value, Value>> computeNeeds(OpBuilder &builder,
                                                  ValueRange operands) {
    IRMapping mapping;
    mapping.map(function.getArguments().drop_back(2), operands);
    Value tasks = recompute(builder, numTasks, mapping);
    if (!tasks)
      return function.emitError(
          "the number of a kernel's tasks is not known before it runs");
    return std::pair(tasks, recompute(builder, scratchBytes, mapping));
  }

  /// For each former result, the argument that it is written to.
  ArrayRef<unsigned> getDestinations() const { return destinations; }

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
      if (!argument || !isa<MemRefType>(argument.getType()) ||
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

  /// Not counting the dynamic sizes.
  static int64_t countStaticBytes(MemRefType type) {
    int64_t bytes = ftensor::getStorageBytes(type.getElementType());
    for (int64_t size : type.getShape())
      bytes *= ShapedType::isStatic(size) ? size : 1;
    return bytes;
  }

  /// Returns the offset of so many more bytes of scratch.
  Value reserve(Value bytes) {
    Value end = arith::AddIOp::create(top, loc, scratchBytes,
                                      alignSize(top, loc, bytes));
    return std::exchange(scratchBytes, end);
  }

  LogicalResult place(memref::AllocOp alloc) {
    IRRewriter rewriter(alloc);
    if (failed(checkPlaceable(alloc)))
      return failure();
    MemRefType type = alloc.getType();
    int64_t staticBytes = countStaticBytes(type);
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
        alloc, type, scratch, reserve(bytes), alloc.getDynamicSizes());
    return success();
  }

  void moveToScratch(memref::AllocaOp alloca) {
    MemRefType type = alloca.getType();
    Value offset = reserve(
        arith::ConstantIndexOp::create(top, loc, countStaticBytes(type)));
    IRRewriter(alloca).replaceOp(
        alloca,
        memref::ViewOp::create(top, loc, type, scratch, offset, ValueRange()));
  }

  /// Makes a thread do `copies` only in its first task of each `group`. It
  /// keeps that number, plus one, at the start of its scratch, which a launch
  /// clears.
  void copyOncePerGroup(RewriterBase &rewriter, ArrayRef<Operation *> copies,
                        Value group) {
    firstOffset.setValueAttr(rewriter.getIndexAttr(FUSE_ALIGNMENT));
    ImplicitLocOpBuilder b(loc, rewriter);
    Value lastGroup = memref::ViewOp::create(
        b, MemRefType::get({}, b.getIndexType()), scratch,
        arith::ConstantIndexOp::create(b, 0), ValueRange());
    Value thisGroup =
        arith::AddIOp::create(b, group, arith::ConstantIndexOp::create(b, 1));
    Value isNew = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, thisGroup,
                                        memref::LoadOp::create(b, lastGroup));
    memref::StoreOp::create(b, thisGroup, lastGroup);
    for (Operation *copy : copies) {
      b.setInsertionPoint(copy);
      copy->moveBefore(
          scf::IfOp::create(b, isNew, /*withElseRegion=*/false).thenYield());
    }
  }

  /// Replaces the loop by its iteration number `task`. What precedes it writes
  /// only temporaries, so each task repeats that for itself.
  LogicalResult selectTask(scf::ForallOp forall) {
    if (forall.getNumResults() > 0)
      return forall.emitError("has tensors: run fuse-bufferize first");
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

    RepeatedCopies copies = findRepeatedCopies(forall);
    for (memref::AllocaOp alloca : copies.onStack)
      moveToScratch(alloca);
    IRRewriter rewriter(forall);
    SmallVector<Value> starts = forall.getLowerBound(rewriter);
    SmallVector<Value> ends = forall.getUpperBound(rewriter);
    SmallVector<Value> steps = forall.getStep(rewriter);
    SmallVector<Value> indices(forall.getRank());
    Value rest = task;
    for (size_t i = indices.size(); i-- > 0;) {
      Value span =
          rewriter.createOrFold<arith::SubIOp>(loc, ends[i], starts[i]);
      // A launch computes this even where another variant runs.
      Value step = steps[i];
      if (!getConstantIntValue(step))
        step = arith::MaxUIOp::create(
            rewriter, loc, step,
            arith::ConstantIndexOp::create(rewriter, loc, 1));
      Value count = rewriter.createOrFold<arith::CeilDivUIOp>(loc, span, step);
      numTasks = rewriter.createOrFold<arith::MulIOp>(loc, numTasks, count);
      Value index =
          i == 0 ? rest : arith::RemUIOp::create(rewriter, loc, rest, count);
      rest = arith::DivUIOp::create(rewriter, loc, rest, count);
      if (i + copies.numIndices == indices.size() && !copies.ops.empty())
        copyOncePerGroup(rewriter, copies.ops, rest);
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
  SmallVector<unsigned> destinations;
};

/// Makes a task of each variant of one kernel, and a launch of each call.
class KernelOutliner {
public:
  LogicalResult outline(func::FuncOp kernel, SymbolTable &symbols) {
    if (!kernel.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(kernel.front().back()))
      return kernel.emitError("a kernel must be one block that returns");
    if (llvm::any_of(kernel.getArgumentTypes(), llvm::IsaPred<TensorType>))
      return kernel.emitError("has tensors: run fuse-bufferize first");
    work = kernel->getAttrOfType<WorkAttr>(kKernelAttr).getMap();
    variants = splitIntoVariants(kernel, symbols);
    for (const KernelVariant &variant : variants) {
      if (failed(tasks.emplace_back(variant.function).rewrite()))
        return failure();
      if (tasks.back().getDestinations() != tasks.front().getDestinations())
        return emitError(
            variant.function->getLoc(),
            "the variants of a kernel write a result to different arguments");
    }
    return success();
  }

  /// One launch selects among the needs of all variants.
  LogicalResult launch(func::CallOp call) {
    ImplicitLocOpBuilder b(call.getLoc(), call);
    ValueRange operands = call.getOperands();
    SmallVector<Attribute> callees;
    Value choice, numTasks, scratchBytes;
    for (auto [position, variant, task] : llvm::enumerate(variants, tasks)) {
      callees.push_back(SymbolRefAttr::get(variant.function));
      auto needs = task.computeNeeds(b, variant.clamp(b, operands));
      if (failed(needs))
        return failure();
      Value isTaken = position > 0 ? variant.isTaken(b, operands) : nullptr;
      auto select = [&](Value own, Value earlier) {
        return isTaken ? b.createOrFold<arith::SelectOp>(isTaken, own, earlier)
                       : own;
      };
      numTasks = select(needs->first, numTasks);
      scratchBytes = select(needs->second, scratchBytes);
      if (variants.size() > 1)
        choice = select(
            arith::ConstantIndexOp::create(b, static_cast<int64_t>(position)),
            choice);
    }

    auto measure = [&](unsigned which) -> Value {
      return affine::AffineApplyOp::create(
          b, work.getSubMap(which), operands.take_front(work.getNumSymbols()));
    };
    Value flops = measure(0), bytes = measure(1);
    auto launch = LaunchOp::create(b, b.getArrayAttr(callees), operands, choice,
                                   numTasks, scratchBytes, flops, bytes);
    if (Attribute record = call->getAttr(kRecordAttr))
      launch->setAttr(kRecordAttr, record);
    IRRewriter rewriter(call);
    for (auto [result, position] :
         llvm::zip_equal(call.getResults(), tasks.front().getDestinations()))
      rewriter.replaceAllUsesWith(result, operands[position]);
    rewriter.eraseOp(call);
    return success();
  }

private:
  AffineMap work;
  SmallVector<KernelVariant> variants;
  SmallVector<TaskFunction, 1> tasks;
};

struct OutlineTasks : fexec::impl::OutlineTasksBase<OutlineTasks> {
  LogicalResult outlineAll(ModuleOp module) {
    SymbolTable symbols(module);
    DenseMap<Operation *, SmallVector<func::CallOp>> calls;
    for (auto function : module.getOps<func::FuncOp>()) {
      WalkResult walked = function.walk([&](func::CallOp call) -> WalkResult {
        Operation *callee = symbols.lookup(call.getCallee());
        if (callee && isKernel(callee) && !isEntry(function))
          return call.emitError("only an entry may call a kernel");
        calls[callee].push_back(call);
        return success();
      });
      if (walked.wasInterrupted())
        return failure();
    }
    for (func::FuncOp kernel :
         llvm::filter_to_vector(module.getOps<func::FuncOp>(), isKernel)) {
      SmallVector<func::CallOp> ofKernel = calls.lookup(kernel);
      KernelOutliner outliner;
      if (failed(outliner.outline(kernel, symbols)))
        return failure();
      for (func::CallOp call : ofKernel)
        if (failed(outliner.launch(call)))
          return failure();
    }
    return success();
  }

  void runOnOperation() override {
    if (failed(outlineAll(getOperation())))
      signalPassFailure();
  }
};
} // namespace
