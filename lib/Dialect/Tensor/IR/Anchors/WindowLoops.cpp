// How the loops of a convolution or a pooling walk the axes of its windows.

#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;
using fuse::Extents;

WindowsOp ftensor::getWindows(const Kernel &kernel) {
  return kernel.sources.empty()
             ? nullptr
             : kernel.sources.front().buffer.getDefiningOp<WindowsOp>();
}

void ftensor::splitAlongAxes(Kernel &kernel, size_t first) {
  Extents axes = *getKnownExtents(getWindows(kernel));
  Access &access = kernel.sources.front();
  for (size_t axis = first; axis < axes.size(); ++axis) {
    Extent inner = Extent::product(ArrayRef(axes).drop_front(axis));
    for (size_t position = access.dims.size(); position-- > 0 && inner != 1;) {
      std::optional<Extent> rest = inner.divideBy(access.dims[position].extent);
      if (!rest) {
        (void)kernel.splitDim(access, position, inner);
        break;
      }
      inner = *rest;
    }
  }
  kernel.sortLoops();
}

SmallVector<AxisGroup> ftensor::groupByAxes(const Access &windows) {
  Extents axes = *getKnownExtents(windows.buffer);
  SmallVector<AxisGroup> groups;
  size_t dim = windows.dims.size(), axis = axes.size();
  while (dim > 0 && axis > 0) {
    size_t endDim = dim--, endAxis = axis;
    Extent seen = windows.dims[dim].extent, spanned;
    while (seen != spanned && (dim > 0 || axis > 0)) {
      if (dim == 0 || (axis > 0 && seen.divideBy(spanned)))
        spanned = spanned * axes[--axis];
      else
        seen = seen * windows.dims[--dim].extent;
    }
    groups.push_back({dim, endDim, axis, endAxis});
  }
  return groups;
}

std::optional<size_t> ftensor::getAxisWalked(const Access &windows,
                                             unsigned loop) {
  std::optional<unsigned> dim = windows.find(loop);
  if (!dim)
    return std::nullopt;
  Extents axes = *getKnownExtents(windows.buffer);
  for (const AxisGroup &group : groupByAxes(windows))
    if (*dim + 1 == group.endDim && group.firstAxis < group.endAxis &&
        Extent::product(ArrayRef(axes)
                            .take_front(group.endAxis)
                            .drop_front(group.firstAxis + 1)) == 1)
      return group.firstAxis;
  return std::nullopt;
}

bool ftensor::mayLeaveInput(WindowsOp windows, size_t axis) {
  Extents axes = *getKnownExtents(windows);
  Extent size = (*getKnownExtents(
      windows.getInput()))[axis + 1 + windows.getChannelsFirst()];
  const Extent &positions = axes[1 + axis];
  const Extent &taps = axes[1 + windows.getStrides().size() + axis];
  return windows.getPads()[axis] != 0 || !size.isStatic() ||
         !positions.isStatic() || !taps.isStatic() ||
         (positions.getFactor() - 1) * windows.getStrides()[axis] +
                 (taps.getFactor() - 1) * windows.getDilations()[axis] >=
             size.getFactor();
}
