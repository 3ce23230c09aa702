// The joins that keep the first kernel's anchor and extend what follows it.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/BlockedWeights.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Join.h"

using namespace mlir;
using namespace mlir::ftensor;

/// Runs the epilogue of `join.second` after that of `join.first`, whose kernel
/// `join.kernel` is so far. `indices` says what the loops of `next` become.
static LogicalResult chainEpilogues(Join &join, const Kernel &next,
                                    ArrayRef<Dim> indices) {
  KernelOp first = join.first, second = join.second;
  Kernel &kernel = join.kernel;
  size_t numFirstExtras = kernel.extras.size();

  // For each input of the second epilogue, the result that it reads, if any.
  SmallVector<std::optional<unsigned>> links;
  for (const Access &extra : next.extras) {
    Access access = substituteLoops(extra, indices);
    if (extra.buffer.getDefiningOp() != first) {
      kernel.extras.push_back(access);
      links.emplace_back();
      continue;
    }
    if (!(access == kernel.outputs[getResultNumber(extra)]))
      return failure();
    links.emplace_back(getResultNumber(extra));
  }
  llvm::erase_if(kernel.outputs, [&](const Access &output) {
    return !isReadBesides(output.buffer, second);
  });
  auto kept = llvm::map_to_vector(kernel.outputs, getResultNumber);
  for (const Access &output : next.outputs)
    kernel.outputs.push_back(substituteLoops(output, indices));
  kernel.simplifyLoops();

  if (kernel.hasStridedInput() &&
      !AnchorInterface::get(kernel.anchor).allowsStrides())
    return failure();

  size_t numFirstValues = first.getAnchorValues().size();
  for (KernelOp op : {first, second})
    llvm::append_range(join.anchorTypes,
                       ValueRange(op.getAnchorValues()).getTypes());
  size_t numValues = join.anchorTypes.size();
  join.epilogue = [=](OpBuilder &builder, ValueRange all) mutable {
    ValueRange values = all.take_front(numValues);
    ValueRange extras = all.drop_front(numValues);
    SmallVector<Value> arguments(values.take_front(numFirstValues));
    llvm::append_range(arguments, extras.take_front(numFirstExtras));
    SmallVector<Value> results =
        inlineBody(builder, first.getEpilogue(), arguments);

    arguments = values.drop_front(numFirstValues);
    size_t nextExtra = numFirstExtras;
    for (std::optional<unsigned> link : links)
      arguments.push_back(link ? results[*link] : extras[nextExtra++]);
    auto yielded = llvm::map_to_vector<6>(
        kept, [&](unsigned number) { return results[number]; });
    yielded.append(inlineBody(builder, second.getEpilogue(), arguments));
    return yielded;
  };
  return success();
}

/// Gives the outermost loop of `read` its extent in the terms of `written`,
/// which is the same buffer. A sum such as `hw + h + w + 1` has no factors.
static void respellRows(Kernel &kernel, const Access &read,
                        const Access &written) {
  if (read.dims.empty() || read.dims.front().extent.isStatic())
    return;
  unsigned loop = *read.dims.front().loop;
  fuse::Extents extents = read.getExtents();
  auto row = fuse::Extent::product(ArrayRef(extents).drop_front());
  std::optional<fuse::Extent> rows =
      fuse::Extent::product(written.getExtents()).divideBy(row);
  if (!rows || !row.isStatic() || rows->isStatic())
    return;
  for (Access *access : kernel.getAccesses())
    for (Dim &dim : access->dims)
      if (dim.loop == loop && kernel.isWhole(dim))
        dim.extent = *rows;
  kernel.loops[loop].extent = *rows;
}

std::optional<Join> ftensor::planEpilogue(KernelOp producer,
                                          KernelOp consumer) {
  if (consumer.getAnchor() != Anchor::Map || !runTogether(producer, consumer) ||
      storesProbabilities(producer))
    return std::nullopt;
  Join join{
      producer, consumer, Kernel(producer), {}, copyOf(producer.getPrologue()),
      {}};
  Kernel next(consumer);
  Access *link = nullptr;
  for (Access &extra : next.extras) {
    if (extra.buffer.getDefiningOp() != producer)
      continue;
    link = &extra;
    if (!next.isWhole(extra) || extra.dims.size() != next.loops.size())
      return std::nullopt;
    Access &written = join.kernel.outputs[getResultNumber(extra)];
    respellRows(next, extra, written);
    if (failed(align(join.kernel, written, next, extra)))
      return std::nullopt;
  }
  if (!link || !join.checkPaths())
    return std::nullopt;
  SmallVector<Dim> indices = matchLoops(
      next.loops.size(), *link, join.kernel.outputs[getResultNumber(*link)]);
  if (failed(chainEpilogues(join, next, indices)))
    return std::nullopt;
  return join;
}

/// The source that a contraction takes as its left factor, at most widened.
static std::optional<Access> getPlainInput(KernelOp op, const Kernel &kernel) {
  Value factor = op.getPrologue().front().getTerminator()->getOperand(0);
  if (auto argument = dyn_cast<BlockArgument>(stripWidening(factor)))
    return kernel.sources[argument.getArgNumber()];
  return std::nullopt;
}

std::optional<Join> ftensor::planSiblings(KernelOp first, KernelOp second) {
  if (first.getAnchor() != Anchor::Dense ||
      second.getAnchor() != Anchor::Dense || !runTogether(first, second) ||
      !haveEqualBlocks(first, second) ||
      first.getAnchorValues()[0].getType() !=
          second.getAnchorValues()[0].getType())
    return std::nullopt;
  Join join{first, second, Kernel(first), {}, {}, {}};
  Kernel next(second);
  std::optional<Access> input = getPlainInput(first, join.kernel);
  if (!input || !(input == getPlainInput(second, next)) ||
      join.kernel.loops != next.loops || hasPathAround(first, second) ||
      llvm::any_of(next.sources, [&](const Access &source) {
        return source.buffer.getDefiningOp() == first;
      }))
    return std::nullopt;

  size_t numFirstSources = join.kernel.sources.size();
  join.kernel.sources.append(next.sources);
  join.prologue = [=](OpBuilder &builder, ValueRange sources) mutable {
    SmallVector<Value> factors = inlineBody(
        builder, first.getPrologue(), sources.take_front(numFirstSources));
    SmallVector<Value> more = inlineBody(builder, second.getPrologue(),
                                         sources.drop_front(numFirstSources));
    llvm::append_range(factors, llvm::drop_begin(more));
    return factors;
  };
  if (failed(chainEpilogues(join, next, matchLoops(next.loops.size(), {}, {}))))
    return std::nullopt;
  return join;
}

std::optional<Join> ftensor::planSlice(KernelOp producer, KernelOp slice) {
  if (!isContraction(producer.getAnchor()) || producer.getNumResults() != 1 ||
      !runTogether(producer, slice) ||
      llvm::is_contained(producer.getStaticSizes(), 0) || !slice.isCopy() ||
      stripViews(slice.getExtras().front()) != producer.getResult(0))
    return std::nullopt;
  Join join{
      producer,
      slice,
      Kernel(producer),
      SmallVector<Type>(ValueRange(producer.getAnchorValues()).getTypes()),
      copyOf(producer.getPrologue()),
      copyOf(producer.getEpilogue())};
  Kernel &kernel = join.kernel;
  Kernel part(slice);
  Access &read = part.extras.front(), &written = kernel.outputs.front();
  if (read.isStrided() || failed(align(kernel, written, part, read)) ||
      !llvm::all_of(llvm::seq<unsigned>(part.loops.size()),
                    [&](unsigned loop) { return read.find(loop); }))
    return std::nullopt;

  // Each loop keeps its number, and starts where the slice does.
  SmallVector<Dim> shifts = matchLoops(kernel.loops.size(), {}, {});
  for (auto [from, to] : llvm::zip(written.dims, read.dims)) {
    shifts[*from.loop].offset = to.offset;
    kernel.loops[*from.loop].extent = to.loop ? part.loops[*to.loop].extent : 1;
  }
  Access output = substituteLoops(part.outputs.front(),
                                  matchLoops(part.loops.size(), read, written));
  for (Access *access : kernel.getAccesses())
    *access = substituteLoops(*access, shifts);
  written = output;
  kernel.simplifyLoops();
  return join;
}
