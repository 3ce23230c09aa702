// Elementwise kernels, gathers and concats.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Selection.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

int64_t Machine::getLanes(TypeRange types) const {
  // Narrower elements are mostly computed with in 32 bits.
  int64_t bytes = 4;
  for (Type type : types)
    bytes = std::max(bytes, getStorageBytes(type));
  return target.vectorBytes / bytes;
}

int64_t fuse::estimateWork(const Extent &extent) {
  // Tasks that turn out small cost a little each. Ones that turn out large
  // leave threads idle.
  constexpr int64_t kMargin = 4;
  return (extent * (extent.isStatic() ? 1 : kMargin)).getTypical();
}

Tile fuse::chooseTasks(const Kernel &nest, ArrayRef<int64_t> step,
                       int64_t budget) {
  Tile tasks(step.size(), 0);
  size_t outermost =
      llvm::find_if(step, [](int64_t size) { return size; }) - step.begin();
  for (size_t loop = step.size(); loop-- > 0;) {
    const Extent &extent = nest.loops[loop].extent;
    if (step[loop] == 0)
      continue;
    if (estimateWork(extent) <= budget &&
        (extent.isStatic() || loop != outermost)) {
      budget /= estimateWork(extent);
      continue;
    }
    tasks[loop] = llvm::alignTo(std::max<int64_t>(budget, 1), step[loop]);
    budget = 0;
  }
  return tasks;
}

Tile fuse::chooseVector(const Kernel &nest, ArrayRef<Access> inputs,
                        unsigned loop, int64_t width, int64_t lanes) {
  int64_t side = std::min(lanes, kMaxSquareSide);
  for (const Access &input : inputs)
    if (std::optional<unsigned> across = getContiguousLoop(nest, input);
        across && across != loop && input.find(loop))
      return makeTile(nest.loops.size(), 1, {{*across, side}, {loop, side}});
  return makeTile(nest.loops.size(), 1, {{loop, width}});
}

/// The last loop, unless that is the axis of a concat whose parts have one
/// position each.
static unsigned chooseVectorLoop(Operation *op, const Kernel &nest) {
  size_t count = nest.loops.size();
  bool interleaves =
      count > 1 && nest.getConcatAxis() == count - 1 &&
      llvm::all_of(cast<KernelOp>(op).getStaticSizes().drop_front(count),
                   [](int64_t part) { return part == 1; });
  return count - 1 - interleaves;
}

/// Whether `op` is a concat that only copies runs along `loop`. From scalar
/// loops LLVM makes a `memcpy` of each, which is as fast and compiles faster.
static bool copiesRuns(Operation *op, const Kernel &nest, unsigned loop) {
  return nest.getConcatAxis() && loop == nest.loops.size() - 1 &&
         AnchorInterface::get(nest.anchor).getKind(cast<KernelOp>(op)) ==
             "copy" &&
         llvm::all_of(nest.sources, [&](const Access &source) {
           return source.getLastLoop() == loop && source.dims.back().step == 1;
         });
}

StrategyAttrInterface fuse::selectMap(Operation *op, const Machine &machine) {
  Kernel nest = getLoopNest(op);
  size_t count = nest.loops.size();
  if (count == 0)
    return MapStrategyAttr::get(op->getContext(), {}, {});

  auto inputs =
      llvm::to_vector<4>(llvm::concat<Access>(nest.sources, nest.extras));
  SmallVector<Type> types;
  for (const Access &access : llvm::concat<Access>(inputs, nest.outputs))
    types.push_back(access.elementType);
  // Two registers at a time give the core independent work.
  int64_t lanes = machine.getLanes(types), width = 2 * lanes;
  unsigned last = chooseVectorLoop(op, nest);

  Tile step = makeTile(count, 1, {{last, width}});
  for (const Access &input : inputs)
    if (std::optional<unsigned> loop = getContiguousLoop(nest, input))
      step[*loop] = width;
  Tile vector;
  if (looksUpConsecutively(op, nest, last) && !copiesRuns(op, nest, last))
    vector = chooseVector(nest, nest.table ? ArrayRef<Access>() : inputs, last,
                          width, lanes);
  return MapStrategyAttr::get(op->getContext(),
                              chooseTasks(nest, step, kTaskElements), vector);
}
