// A concat kernel as one elementwise op for each part, which runs the part's
// prologue and the epilogue and writes its window of the results. A task takes
// a block of the results through all parts, so that it stays in cache.

#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

namespace {
/// Some iterations of each loop of the results.
struct Window {
  SmallVector<OpFoldResult> offsets, sizes;
};

/// The function that writes some neighbouring parts.
class ConcatFunction {
public:
  ConcatFunction(KernelOp op, const Kernel &kernel, MapStrategyAttr strategy)
      : op(op), kernel(kernel), strategy(strategy),
        axis(*kernel.getConcatAxis()), numLoops(op.getOver()[1]),
        function(getKernelKind(op), op.getLoc(), kernel.loops),
        b(function.getBuilder()) {}

  /// `parts` are their loops, and lie along the axis from `start` on. `earlier`
  /// has written those before, if there are any.
  func::CallOp lower(ArrayRef<int64_t> parts, const Extent &start,
                     func::CallOp earlier, Lowering &lowering) {
    Values results;
    for (auto [number, output] : llvm::enumerate(kernel.outputs))
      results.push_back(function.addDestination(
          {earlier ? earlier.getResult(number) : Value(), output.elementType,
           output.dims}));
    origin = earlier ? OpFoldResult(function.addOffset(start)) : zero();

    Window all;
    for (unsigned loop : llvm::seq(numLoops)) {
      all.offsets.push_back(zero());
      all.sizes.push_back(loop == axis ? zero() : getSize(loop));
    }
    for (int64_t part : parts)
      all.sizes[axis] = add(all.sizes[axis], getSize(part));
    if (llvm::none_of(all.sizes, isZeroInteger))
      results = emitTasks(all, parts, results);
    return function.finish(results, lowering.library, lowering.caller);
  }

private:
  OpFoldResult zero() { return b.getIndexAttr(0); }
  OpFoldResult getSize(unsigned loop) {
    return function.getSize(kernel.loops[loop].extent);
  }

  OpFoldResult add(OpFoldResult x, OpFoldResult y, int64_t sign = 1) {
    return affine::makeComposedFoldedAffineApply(
        b, b.getLoc(),
        b.getAffineSymbolExpr(0) + b.getAffineSymbolExpr(1) * sign, {x, y});
  }

  OpFoldResult min(OpFoldResult x, OpFoldResult y) {
    return affine::makeComposedFoldedAffineMin(
        b, b.getLoc(), b.getMultiDimIdentityMap(2), {x, y});
  }

  /// `x`, brought into the range from 0 to `limit`.
  OpFoldResult clamp(OpFoldResult x, OpFoldResult limit) {
    return min(affine::makeComposedFoldedAffineMax(
                   b, b.getLoc(), b.getMultiDimIdentityMap(2), {x, zero()}),
               limit);
  }

  /// The offsets, sizes and strides of `window` in a tensor that `loops` walk.
  /// Along the axis or a part, it starts at `offset`.
  std::array<SmallVector<OpFoldResult>, 3>
  locate(ArrayRef<unsigned> loops, const Window &window, OpFoldResult offset) {
    std::array<SmallVector<OpFoldResult>, 3> slice;
    for (unsigned loop : loops) {
      bool isAlong = kernel.loops[loop].reduced;
      slice[0].push_back(isAlong ? offset : window.offsets[loop]);
      slice[1].push_back(window.sizes[isAlong ? axis : loop]);
      slice[2].push_back(b.getIndexAttr(1));
    }
    return slice;
  }

  LoopTensor take(LoopTensor whole, const Window &window, OpFoldResult offset) {
    auto [offsets, sizes, strides] = locate(whole.loops, window, offset);
    whole.tensor = tensor::ExtractSliceOp::create(b, whole.tensor, offsets,
                                                  sizes, strides);
    return whole;
  }

  Values emitTasks(const Window &all, ArrayRef<int64_t> parts,
                   ValueRange results) {
    SmallVector<unsigned> tiled;
    SmallVector<OpFoldResult> ends, steps;
    for (auto [loop, size] : llvm::enumerate(strategy ? strategy.getTasks()
                                                      : ArrayRef<int64_t>())) {
      if (size == 0 ||
          getConstantIntValue(all.sizes[loop]).value_or(INT64_MAX) <= size)
        continue;
      tiled.push_back(loop);
      ends.push_back(all.sizes[loop]);
      steps.push_back(b.getIndexAttr(size));
    }
    if (tiled.empty())
      return emitTask(all, parts, results, /*tasks=*/nullptr);

    auto tasks = scf::ForallOp::create(
        b, SmallVector<OpFoldResult>(tiled.size(), zero()), ends, steps,
        results, std::nullopt);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(tasks.getTerminator());
    Window task = all;
    for (auto [loop, index, end, step] :
         llvm::zip(tiled, tasks.getInductionVars(), ends, steps)) {
      std::optional<int64_t> known = getConstantIntValue(end);
      task.offsets[loop] = index;
      task.sizes[loop] = known && *known % *getConstantIntValue(step) == 0
                             ? step
                             : min(step, add(end, index, -1));
    }
    emitTask(task, parts, tasks.getRegionOutArgs(), tasks);
    return tasks.getResults();
  }

  /// Writes the window `task` of `results`, and returns them unless `tasks`
  /// shares them.
  Values emitTask(const Window &task, ArrayRef<int64_t> parts,
                  ValueRange results, scf::ForallOp tasks) {
    OpFoldResult taskStart = add(origin, task.offsets[axis]);
    SmallVector<LoopTensor> blocks, extras;
    for (auto [result, output] : llvm::zip(results, kernel.outputs)) {
      auto loops = llvm::map_to_vector<4>(
          output.dims, [](const Dim &dim) { return *dim.loop; });
      blocks.push_back(
          take({result, loops, output.elementType}, task, taskStart));
    }
    for (const Access &extra : kernel.extras)
      extras.push_back(take(function.addInput(extra), task, taskStart));

    // Where the part starts, from the start of the task.
    OpFoldResult start = add(zero(), task.offsets[axis], -1);
    bool isWhole = isZeroInteger(task.offsets[axis]);
    for (int64_t part : parts) {
      OpFoldResult end = add(start, getSize(part));
      OpFoldResult from = isWhole ? start : clamp(start, task.sizes[axis]);
      Window own = task;
      own.sizes[axis] =
          isWhole ? getSize(part) : add(clamp(end, task.sizes[axis]), from, -1);
      OpFoldResult skipped =
          isWhole ? zero() : clamp(add(zero(), start, -1), getSize(part));
      if (kernel.loops[part].extent != 0)
        emitPart(part, own, skipped, from, extras, blocks);
      start = end;
    }

    Values written;
    if (tasks)
      b.setInsertionPointToStart(tasks.getTerminator().getBody());
    for (auto [block, result] : llvm::zip(blocks, results)) {
      auto [offsets, sizes, strides] = locate(block.loops, task, taskStart);
      if (tasks)
        tensor::ParallelInsertSliceOp::create(b, block.tensor, result, offsets,
                                              sizes, strides);
      else
        written.push_back(tensor::InsertSliceOp::create(
            b, block.tensor, result, offsets, sizes, strides));
    }
    return written;
  }

  /// Computes the `window` of a part, after its first `skipped` positions, into
  /// the task's `blocks` at `offset` along the axis.
  void emitPart(unsigned part, Window window, OpFoldResult skipped,
                OpFoldResult offset, ArrayRef<LoopTensor> extras,
                MutableArrayRef<LoopTensor> blocks) {
    Value yielded = op.getPrologue().front().back().getOperand(part - numLoops);
    SmallVector<unsigned> used = getUsedArguments(yielded);
    auto inputs = llvm::map_to_vector(used, [&](unsigned source) {
      return take(function.addInput(kernel.sources[source]), window, skipped);
    });
    llvm::fill(window.offsets, zero());
    auto takeOwn = [&](const LoopTensor &block) {
      LoopTensor own = take(block, window, offset);
      llvm::replace(own.loops, axis, part);
      return own;
    };
    llvm::append_range(inputs, llvm::map_range(extras, takeOwn));
    auto outputs = llvm::map_to_vector(blocks, takeOwn);

    auto loops = llvm::to_vector(llvm::seq(numLoops));
    loops[axis] = part;
    ValueRange results = op.getEpilogue().front().back().getOperands();
    ArrayRef<int64_t> vector =
        strategy ? strategy.getVector() : ArrayRef<int64_t>();
    // Without a round trip through registers, LLVM makes a `memcpy` of it.
    if (vector.empty() && isa<BlockArgument>(yielded) &&
        llvm::equal(results, op.getAnchorValues()) &&
        ArrayRef(inputs[0].loops) == ArrayRef(outputs[0].loops)) {
      outputs[0].tensor =
          linalg::CopyOp::create(b, inputs[0].tensor, outputs[0].tensor)
              .getResult(0);
    } else {
      outputs = function.map(
          loops, inputs, outputs, [&](Emitter &at, ValueRange values) {
            Value value = emitScalars(at, yielded, [&](unsigned source) {
              return values[llvm::find(used, source) - used.begin()];
            })[0];
            return emitScalars(at, results, [&](unsigned argument) {
              return argument == 0 ? value : values[used.size() + argument - 1];
            });
          });
      if (!vector.empty())
        ScheduleBuilder(outputs[0].tensor.getDefiningOp(), 0)
            .attachVectorLoops(vector);
    }
    for (auto [block, output] : llvm::zip(blocks, outputs)) {
      auto [offsets, sizes, strides] = locate(block.loops, window, offset);
      block.tensor = tensor::InsertSliceOp::create(
          b, output.tensor, block.tensor, offsets, sizes, strides);
    }
  }

  KernelOp op;
  const Kernel &kernel;
  /// Null for a scalar strategy.
  MapStrategyAttr strategy;
  /// The loops of the results are the first `numLoops`.
  unsigned axis, numLoops;
  KernelFunction function;
  Emitter &b;
  /// Where the function's first part starts along the axis.
  OpFoldResult origin;
};
} // namespace

SmallVector<func::CallOp> fuse::lowerConcat(KernelOp op, Lowering &lowering) {
  Kernel kernel(op);
  OpBuilder &caller = lowering.caller;
  Location glue = caller.getUnknownLoc();
  auto strategy = dyn_cast<MapStrategyAttr>(getStrategy(op));
  SmallVector<func::CallOp> calls;
  OpFoldResult start = caller.getIndexAttr(0);
  for (ArrayRef<int64_t> rest = op.getOver().drop_front();;) {
    ArrayRef<int64_t> parts = rest.take_front(kPartsPerCall);
    calls.push_back(ConcatFunction(op, kernel, strategy)
                        .lower(parts, Extent(start),
                               calls.empty() ? nullptr : calls.back(),
                               lowering));
    rest = rest.drop_front(parts.size());
    if (rest.empty())
      return calls;
    for (int64_t part : parts) {
      auto toValue = [&](OpFoldResult size) {
        return getValueOrCreateConstantIndexOp(caller, glue, size);
      };
      start = caller.createOrFold<arith::AddIOp>(
          glue, toValue(start),
          toValue(kernel.loops[part].extent.materialize(caller, glue)));
    }
  }
}
