// Kernels merge their loops wherever they can, so those of the tokens are split
// off again.

#include "Tokens.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;

static Extent getStride(const Access &access, unsigned dim) {
  return Extent::product(ArrayRef(access.getExtents()).drop_front(dim + 1));
}

/// Has the last dimensions of `access` hold exactly `count` elements.
static LogicalResult splitAt(Kernel &kernel, Access &access,
                             const Extent &count) {
  Extent inner = 1;
  for (unsigned dim = access.dims.size(); inner != count && dim-- > 0;) {
    Extent outer = inner * access.dims[dim].extent;
    if (!count.divideBy(outer))
      return kernel.splitDim(access, dim, *count.divideBy(inner));
    inner = outer;
  }
  return success(inner == count);
}

std::optional<TokenIndices> PaddedBatch::findDims(Kernel &kernel,
                                                  Access &access,
                                                  const TokenAxes &axes) const {
  auto isolate = [&](const Extent &stride, const Extent &extent) {
    return succeeded(splitAt(kernel, access, stride)) &&
           succeeded(splitAt(kernel, access, stride * extent));
  };
  auto find = [&](const Extent &stride,
                  const Extent &extent) -> std::optional<unsigned> {
    for (unsigned dim : llvm::seq(access.dims.size()))
      if (access.dims[dim].extent == extent && getStride(access, dim) == stride)
        return dim;
    return std::nullopt;
  };
  if (!isolate(axes.position, length) ||
      (sequences != 1 && !isolate(axes.batch, sequences)))
    return std::nullopt;
  std::optional<unsigned> position = find(axes.position, length), batch;
  if (sequences != 1)
    batch = find(axes.batch, sequences);
  if (!position || (sequences != 1 && !batch))
    return std::nullopt;
  return TokenIndices{batch, *position};
}

std::optional<TokenIndices>
PaddedBatch::findLoops(Kernel &kernel, Access &access,
                       const TokenAxes &axes) const {
  std::optional<TokenIndices> dims = findDims(kernel, access, axes);
  if (!dims || !kernel.isWhole(access.dims[dims->position]) ||
      (dims->batch && !kernel.isWhole(access.dims[*dims->batch])))
    return std::nullopt;
  return TokenIndices{dims->batch ? access.dims[*dims->batch].loop
                                  : std::nullopt,
                      *access.dims[dims->position].loop};
}

std::optional<unsigned>
PaddedBatch::findOnePosition(Kernel &kernel, Access &access,
                             const TokenAxes &axes) const {
  std::optional<TokenIndices> dims = findDims(kernel, access, axes);
  if (!dims)
    return std::nullopt;
  const Dim &dim = access.dims[dims->position];
  if (dim.lookup || (dim.loop && kernel.loops[*dim.loop].extent != 1))
    return std::nullopt;
  return dims->position;
}

std::optional<TokenAxes> PaddedBatch::getAxes(const Kernel &kernel,
                                              const Access &access,
                                              TokenIndices loops) const {
  auto strideOf = [&](unsigned loop,
                      const Extent &extent) -> std::optional<Extent> {
    std::optional<unsigned> dim = access.find(loop);
    if (!dim || !kernel.isWhole(access.dims[*dim]) ||
        access.dims[*dim].extent != extent)
      return std::nullopt;
    return getStride(access, *dim);
  };
  std::optional<Extent> batch =
      loops.batch ? strideOf(*loops.batch, sequences) : Extent(0);
  std::optional<Extent> position = strideOf(loops.position, length);
  if (!batch || !position)
    return std::nullopt;
  return TokenAxes{*batch, *position};
}

bool ftensor::isRowWise(const Kernel &kernel, TokenIndices loops) {
  if (isWindowed(kernel.anchor) || findRaggedLoops(kernel) ||
      kernel.loops[loops.position].reduced ||
      (loops.batch && kernel.loops[*loops.batch].reduced))
    return false;
  auto isOfSequence = [&](const Access &access) {
    return loops.batch && access.find(*loops.batch) &&
           !access.find(loops.position);
  };
  if ((kernel.table && isOfSequence(*kernel.table)) ||
      ((isContraction(kernel.anchor) || isAttention(kernel.anchor)) &&
       llvm::any_of(kernel.sources, isOfSequence)))
    return false;
  return llvm::all_of(kernel.getAccesses(), [&](const Access *access) {
    return llvm::none_of(access->dims, [&](const Dim &dim) {
      return loops.contains(dim.loop) && dim.isStrided();
    });
  });
}

std::optional<RowWiseProducer> RowWiseProducer::find(Value buffer,
                                                     const TokenAxes &axes,
                                                     const PaddedBatch &batch) {
  auto op = buffer.getDefiningOp<KernelOp>();
  if (!op || isConstant(buffer))
    return std::nullopt;
  Kernel kernel(op);
  std::optional<TokenIndices> loops = batch.findLoops(
      kernel, kernel.outputs[cast<OpResult>(buffer).getResultNumber()], axes);
  if (!loops || !isRowWise(kernel, *loops))
    return std::nullopt;
  return RowWiseProducer{op, std::move(kernel), *loops};
}

SmallVector<Access *> ftensor::getInputs(Kernel &kernel) {
  SmallVector<Access *> inputs = kernel.getAccesses();
  inputs.pop_back_n(kernel.outputs.size());
  return inputs;
}
