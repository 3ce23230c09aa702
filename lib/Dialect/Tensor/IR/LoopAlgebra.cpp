// Splits and merges the loops of a kernel, which is how it absorbs a reshape.

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;

std::optional<unsigned> Kernel::getConcatAxis() const {
  if (anchor != Anchor::Concat)
    return std::nullopt;
  return llvm::find_if(loops, [](const Loop &loop) { return loop.reduced; }) -
         loops.begin();
}

bool Kernel::isKept(unsigned loop) const {
  return !loops[loop].reduced || isNormalization(anchor) ||
         loop == getConcatAxis();
}

bool Kernel::isWhole(const Dim &dim) const {
  return dim.loop && dim.offset == 0 && !dim.isStrided() &&
         loops[*dim.loop].extent == dim.extent;
}

bool Kernel::isWhole(const Access &access) const {
  return llvm::all_of(access.dims,
                      [&](const Dim &dim) { return isWhole(dim); });
}

/// The axis of a concat and its parts are never merged, and split only
/// together, into one inner loop for all.
static bool isTied(const Kernel &kernel, unsigned loop) {
  return kernel.anchor == Anchor::Concat && kernel.loops[loop].reduced;
}

LogicalResult Kernel::splitLoop(unsigned loop, const Extent &inner) {
  bool tied = isTied(*this, loop);
  auto isSplit = [&](std::optional<unsigned> other) {
    return other && (other == loop || (tied && isTied(*this, *other)));
  };
  auto split =
      llvm::filter_to_vector(llvm::seq<unsigned>(loops.size()), isSplit);
  auto findDim = [&](Access *access) {
    return llvm::find_if(access->dims,
                         [&](const Dim &dim) { return isSplit(dim.loop); });
  };
  auto divides = [&](Access *access) {
    const Dim *dim = findDim(access);
    return dim == access->dims.end() ||
           (!dim->isStrided() && dim->extent.divideBy(inner) &&
            (dim->offset == 0 || Extent(dim->offset).divideBy(inner)));
  };
  if (!llvm::all_of(
          split,
          [&](unsigned each) { return loops[each].extent.divideBy(inner); }) ||
      !llvm::all_of(getAccesses(), divides))
    return failure();

  unsigned innerLoop = loops.size();
  for (unsigned each : split)
    loops[each].extent = *loops[each].extent.divideBy(inner);
  loops.push_back({inner, loops[loop].reduced && !tied});
  for (Access *access : getAccesses()) {
    if (Dim *dim = findDim(access); dim != access->dims.end()) {
      dim->extent = *dim->extent.divideBy(inner);
      dim->offset /= inner.getFactor();
      access->dims.insert(std::next(dim), Dim{inner, innerLoop});
    }
  }
  return success();
}

LogicalResult Kernel::splitDim(Access &access, unsigned position,
                               const Extent &inner) {
  Dim dim = access.dims[position];
  if (dim.loop && succeeded(splitLoop(*dim.loop, inner)))
    return success();

  // Otherwise all that is read must lie in one block of `inner` elements.
  Extent span = dim.loop ? loops[*dim.loop].extent : Extent(1);
  std::optional<Extent> outer = dim.extent.divideBy(inner);
  if (!outer || dim.lookup || dim.isStrided())
    return failure();
  int64_t block = 0, start = 0;
  if (inner.isStatic() && span.isStatic()) {
    block = dim.offset / inner.getFactor();
    start = dim.offset % inner.getFactor();
    if (start + span.getFactor() > inner.getFactor())
      return failure();
  } else if (dim.offset != 0 || span != inner) {
    return failure();
  }
  access.dims[position] = Dim{*outer, std::nullopt, block};
  access.dims.insert(access.dims.begin() + position + 1,
                     Dim{inner, dim.loop, start});
  return success();
}

LogicalResult ftensor::align(Kernel &first, Access &firstAccess, Kernel &second,
                             Access &secondAccess) {
  // `done` counts the innermost dimensions that agree.
  for (size_t done = 0;; ++done) {
    size_t firstLeft = firstAccess.dims.size() - done;
    size_t secondLeft = secondAccess.dims.size() - done;
    if (firstLeft == 0 || secondLeft == 0)
      return success(firstLeft == secondLeft);
    Extent a = firstAccess.dims[firstLeft - 1].extent;
    Extent b = secondAccess.dims[secondLeft - 1].extent;
    if (a == b)
      continue;
    if (a == 1 || b == 1 ||
        (failed(first.splitDim(firstAccess, firstLeft - 1, b)) &&
         failed(second.splitDim(secondAccess, secondLeft - 1, a))))
      return failure();
  }
}

/// Keeps the loops in `order`, which must hold all that an access names.
void Kernel::reorderLoops(ArrayRef<unsigned> order) {
  SmallVector<Loop, 4> reordered;
  for (unsigned loop : order)
    reordered.push_back(loops[loop]);
  loops = std::move(reordered);
  for (Access *access : getAccesses())
    for (Dim &dim : access->dims)
      if (dim.loop)
        dim.loop = llvm::find(order, *dim.loop) - order.begin();
}

/// Leaves `inner` with extent 1 and unused.
bool Kernel::mergeLoops(unsigned outer, unsigned inner) {
  auto allows = [&](const Access *access) {
    std::optional<unsigned> a = access->find(outer), b = access->find(inner);
    if (!a || !b)
      return !a && !b;
    return *b == *a + 1 && isWhole(access->dims[*b]) &&
           !access->dims[*a].isStrided() &&
           (access->dims[*a].offset == 0 || loops[inner].extent.isStatic());
  };
  if (outer == inner || loops[outer].extent == 1 || loops[inner].extent == 1 ||
      loops[outer].reduced != loops[inner].reduced ||
      !llvm::all_of(getAccesses(), allows))
    return false;

  Extent extent = std::exchange(loops[inner].extent, 1);
  loops[outer].extent = loops[outer].extent * extent;
  for (Access *access : getAccesses()) {
    if (std::optional<unsigned> position = access->find(outer)) {
      Dim *dim = &access->dims[*position];
      dim->extent = dim->extent * extent;
      dim->offset *= extent.getFactor();
      access->dims.erase(std::next(dim));
    }
  }
  return true;
}

/// Folds a fixed index into the dimension after it, so that a slice has one
/// spelling.
static void mergeFixedDims(Access &access) {
  for (size_t i = access.dims.size(); i-- > 1;) {
    Dim &outer = access.dims[i - 1], &inner = access.dims[i];
    if (outer.loop || outer.lookup || outer.isStrided() || inner.lookup ||
        !inner.extent.isStatic())
      continue;
    inner.offset += outer.offset * inner.extent.getFactor();
    inner.extent = inner.extent * outer.extent;
    access.dims.erase(&outer);
  }
}

void Kernel::simplifyLoops() {
  std::optional<unsigned> axis = getConcatAxis();
  for (Access *access : getAccesses()) {
    for (Dim &dim : access->dims) {
      if (dim.loop && dim.loop != axis && loops[*dim.loop].extent == 1)
        dim.loop.reset();
      if (!dim.loop)
        dim.step = 1;
    }
    llvm::erase_if(access->dims, [](const Dim &dim) {
      return dim.extent == 1 && !dim.loop && !dim.lookup;
    });
  }

  auto candidates = llvm::filter_to_vector(
      llvm::seq<unsigned>(loops.size()),
      [&](unsigned loop) { return !isTied(*this, loop); });
  for (bool merged = true; merged;) {
    merged = false;
    for (unsigned outer : candidates)
      for (unsigned inner : candidates)
        merged |= mergeLoops(outer, inner);
  }
  for (Access *access : getAccesses())
    mergeFixedDims(*access);
  sortLoops();
}

void Kernel::sortLoops() {
  llvm::SmallSetVector<unsigned, 8> order;
  auto addLoopsOf = [&](ArrayRef<Access> accesses) {
    for (const Access &access : accesses)
      for (const Dim &dim : access.dims)
        if (dim.loop)
          order.insert(*dim.loop);
  };
  addLoopsOf(outputs);
  // The parts of a concat are known by their order.
  for (unsigned loop : llvm::seq(loops.size()))
    if (isTied(*this, loop))
      order.insert(loop);
  addLoopsOf(sources);
  for (auto [position, loop] : llvm::enumerate(loops))
    if (loop.extent != 1)
      order.insert(position);
  reorderLoops(order.getArrayRef());
}
