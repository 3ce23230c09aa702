// Reductions, normalizations, and windows that are read where they lie. They
// take one row at a time, so that each pass after the first finds it in cache.

#include "Selection.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// What the anchor works on, or nothing for a graph op.
static ValueRange getYielded(Operation *op) {
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel || kernel.getPrologue().empty())
    return {};
  return kernel.getPrologue().front().back().getOperands();
}

int64_t fuse::chooseSumBlock(Operation *op, const Kernel &nest,
                             ArrayRef<int64_t> step) {
  ValueRange yielded = getYielded(op);
  if (yielded.empty() || !isa<FloatType>(yielded.front().getType()))
    return 0;
  int64_t chain = 1;
  for (auto [loop, size] : llvm::zip_equal(nest.loops, step)) {
    if (!loop.reduced)
      continue;
    if (!loop.extent.isStatic())
      return kLongestChain / 2;
    chain *= llvm::divideCeilSigned(loop.extent.getStatic(), size);
  }
  return chain > kLongestChain ? kLongestChain / 2 : 0;
}

/// The loop along the last spatial axis, if that is contiguous in both the
/// input and the results. Vectors of channels would be strided in both.
static std::optional<unsigned> findImageRow(const Kernel &nest) {
  // A vector reads the elements between its windows too.
  constexpr int64_t kMaxStride = 2, kMinPositions = 6;
  WindowsOp windows = getWindows(nest);
  std::optional<unsigned> loop = nest.outputs.front().getLastLoop();
  if (!loop || !windows.getChannelsFirst() ||
      windows.getStrides().back() > kMaxStride ||
      getAxisWalked(nest.sources.front(), *loop) != windows.getStrides().size())
    return std::nullopt;
  const Extent &positions = nest.loops[*loop].extent;
  if (positions.isStatic() && positions.getStatic() < kMinPositions)
    return std::nullopt;
  return loop;
}

namespace {
/// What the first pass over a row reads.
struct FirstPass {
  FirstPass(Operation *op, const Kernel &nest);

  SmallVector<Type> types;
  std::optional<unsigned> contiguous;
};
} // namespace

FirstPass::FirstPass(Operation *op, const Kernel &nest) {
  ValueRange yielded = getYielded(op);
  llvm::append_range(types, yielded.getTypes());
  SmallVector<Access, 2> inputs(nest.sources);
  if (!yielded.empty())
    inputs = llvm::map_to_vector<2>(
        getUsedArguments(yielded), [&](unsigned i) { return nest.sources[i]; });
  // A normalization stores what its prologue computes, in the loops' order.
  if (getFamily(op) == AnchorFamily::Normalization &&
      !isa<BlockArgument>(yielded.front()))
    inputs.clear();
  for (const Access &input : inputs)
    types.push_back(input.elementType);

  if (getWindows(nest)) {
    contiguous = findImageRow(nest);
    if (!contiguous)
      contiguous = getContiguousLoop(nest, nest.sources.back());
    return;
  }
  const Access *whole = llvm::find_if(inputs, [&](const Access &input) {
    return input.countLoops() == nest.loops.size();
  });
  if (whole != inputs.end()) {
    contiguous = getContiguousLoop(nest, *whole);
    return;
  }
  for (auto [position, loop] : llvm::enumerate(nest.loops))
    if (loop.extent != 1)
      contiguous = position;
}

/// Whether the passes that reduce compute exponentials, which leave no
/// registers for further sums.
static bool reducesExponentials(Operation *op) {
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel)
    return false;
  // A softmax with a second value also gives its logarithm.
  if (isNormalization(kernel.getAnchor()))
    return kernel.getAnchorValues().size() == 2;
  return llvm::any_of(kernel.getPrologue().getOps(),
                      llvm::IsaPred<fgraph::ExpOp, fgraph::SigmoidOp>);
}

StrategyAttrInterface fuse::selectReduction(Operation *op,
                                            const Machine &machine) {
  Kernel nest = getLoopNest(op);
  size_t count = nest.loops.size();
  bool keepsRows = getFamily(op) == AnchorFamily::Normalization;
  FirstPass pass(op, nest);
  unsigned along = pass.contiguous.value_or(count - 1);
  bool isAcross = !nest.loops[along].reduced;

  // Across rows, each vector is one chain of additions, whose latency shows.
  int64_t width = 4 * machine.getLanes(pass.types);
  if (!isAcross || keepsRows || !nest.loops[along].extent.isStatic() ||
      !nest.loops[along].extent.divideBy(width))
    width /= 2;
  Tile vector = makeTile(count, 1, {{along, width}});
  bool isScalar =
      getWindows(nest) && !(isAcross && looksUpConsecutively(op, nest, along));
  if (isScalar)
    vector[along] = 1;
  // Along a row, more sums in flight hide that latency.
  int64_t accumulators =
      isAcross || isScalar || reducesExponentials(op) ? 1 : 2;
  int64_t sumBlock = chooseSumBlock(op, nest, vector);

  Tile step = vector;
  Extent rowLength;
  for (auto [size, loop] : llvm::zip(step, nest.loops)) {
    if (loop.reduced) {
      size = 0;
      rowLength = rowLength * loop.extent;
    }
  }

  // After a short row, the latency of a scalar epilogue would show.
  SmallVector<Type> types = pass.types;
  for (const Access &access : llvm::concat<Access>(nest.extras, nest.outputs))
    types.push_back(access.elementType);
  int64_t batch = machine.getLanes(types);
  std::optional<unsigned> batched =
      getContiguousLoop(nest, nest.outputs.front());
  Tile epilogueVector;
  if ((!isAcross || isScalar) && !keepsRows && batched &&
      estimateWork(rowLength) <= kTaskElements / batch) {
    epilogueVector = makeTile(count, 1, {{*batched, batch}});
    step[*batched] = batch;
  }
  return ReductionStrategyAttr::get(
      op->getContext(),
      chooseTasks(nest, step, kTaskElements / estimateWork(rowLength)),
      isScalar ? Tile() : vector, epilogueVector, accumulators, sumBlock);
}
