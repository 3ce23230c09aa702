// The join that computes a map kernel's elements where another kernel reads
// them.

#include "Fuse/Dialect/Tensor/IR/BlockedWeights.h"
#include "Join.h"

using namespace mlir;
using namespace mlir::ftensor;

static bool hasShift(const Access &access) {
  return llvm::any_of(access.dims,
                      [](const Dim &dim) { return dim.shift != 0; });
}

namespace {
/// Replaces a region's reads of the producer by reads of the producer's inputs.
class Inliner {
public:
  explicit Inliner(KernelOp producer) : producer(producer) {}

  /// Appends the producer's inputs to `operands` for each of them that reads
  /// it. With `results`, the first read also gives those that `consumer` must
  /// store.
  LogicalResult plan(Kernel &kernel, SmallVectorImpl<Access> &operands,
                     SmallVectorImpl<Access> *results = nullptr) {
    for (size_t i = 0, count = operands.size(); i < count; ++i) {
      if (operands[i].buffer.getDefiningOp() != producer) {
        links.emplace_back();
        continue;
      }
      links.emplace_back(getResultNumber(operands[i]));
      Kernel source(producer);
      Access &written = source.outputs[*links.back()];
      if (failed(align(source, written, kernel, operands[i])))
        return failure();
      SmallVector<Dim> indices =
          matchLoops(source.loops.size(), written, operands[i]);
      if (hasShift(operands[i]) && llvm::any_of(source.extras, hasShift))
        return failure();
      for (const Access &extra : source.extras)
        operands.push_back(substituteLoops(extra, indices));
      if (results && results->empty())
        for (const Access &output : source.outputs)
          results->push_back(substituteLoops(output, indices));
    }
    return success();
  }

  /// Moves each group of appended inputs to the place of the read that it
  /// replaces. A contraction's left factor so stays first.
  void substitute(SmallVectorImpl<Access> &operands) {
    size_t numInputs = producer.getExtras().size();
    ArrayRef<Access> inputs = ArrayRef(operands).drop_front(links.size());
    SmallVector<Access, 2> substituted;
    for (auto [operand, link] : llvm::zip(operands, links)) {
      llvm::append_range(substituted,
                         link ? inputs.take_front(numInputs) : operand);
      inputs = inputs.drop_front(link ? numInputs : 0);
    }
    operands.assign(substituted);
  }

  /// Builds `body`, and returns what it yields.
  SmallVector<Value> build(OpBuilder &builder, Region &body,
                           ValueRange arguments) {
    size_t numLeading = body.getNumArguments() - links.size();
    SmallVector<Value> old(arguments.take_front(numLeading));
    arguments = arguments.drop_front(numLeading);
    for (std::optional<unsigned> link : links) {
      ValueRange own =
          arguments.take_front(link ? producer.getExtras().size() : 1);
      old.push_back(
          link ? inlineBody(builder, producer.getEpilogue(), own)[*link]
               : own[0]);
      arguments = arguments.drop_front(own.size());
    }
    return inlineBody(builder, body, old);
  }

private:
  KernelOp producer;
  /// For each old operand, the producer's result that it was, if any.
  SmallVector<std::optional<unsigned>> links;
};
} // namespace

static int64_t countReducedLoops(const Kernel &kernel) {
  return llvm::count_if(kernel.loops,
                        [](const Loop &loop) { return loop.reduced; });
}

/// With `stores`, the kernel also stores what others read of `producer`.
static std::optional<Join> planInlining(KernelOp producer, KernelOp consumer,
                                        bool stores) {
  Join join{
      producer,
      consumer,
      Kernel(consumer),
      SmallVector<Type>(ValueRange(consumer.getAnchorValues()).getTypes()),
      {},
      {}};
  Kernel &kernel = join.kernel;
  auto isLink = [&](const Access &access) {
    return access.buffer.getDefiningOp() == producer;
  };
  const AnchorInterface &anchor = AnchorInterface::get(kernel.anchor);
  if (producer.getAnchor() != Anchor::Map || !anchor.acceptsProducers() ||
      (kernel.table && isLink(*kernel.table)))
    return std::nullopt;

  if (anchor.needsWeightLayout(kernel) && !runTogether(producer, consumer) &&
      llvm::any_of(kernel.sources, isLink))
    return std::nullopt;

  join.copies = llvm::count_if(kernel.sources, isLink) +
                llvm::count_if(kernel.extras, isLink);
  if (join.copies == 0)
    return std::nullopt;
  if (stores) {
    // Only a normalization's epilogue visits every element of its source.
    const Access *link = llvm::find_if(kernel.sources, isLink);
    if (!isNormalization(kernel.anchor) || !runTogether(producer, consumer) ||
        llvm::count_if(kernel.sources, isLink) != 1 || !kernel.isWhole(*link) ||
        link->dims.size() != kernel.loops.size() || !join.checkPaths())
      return std::nullopt;
  }

  // Both lists grow inside `kernel`, so that later splits reach every access.
  Inliner prologue(producer), epilogue(producer);
  size_t numSources = kernel.sources.size(), numResults = kernel.outputs.size();
  size_t numInputs = producer.getExtras().size();
  SmallVector<Access, 2> stored;
  if (failed(epilogue.plan(kernel, kernel.extras)))
    return std::nullopt;
  if (failed(prologue.plan(kernel, kernel.sources, stores ? &stored : nullptr)))
    return std::nullopt;
  epilogue.substitute(kernel.extras);
  if (stores) {
    llvm::append_range(kernel.extras,
                       ArrayRef(kernel.sources).drop_front(numSources));
    for (const Access &output : stored)
      if (isReadBesides(output.buffer, consumer))
        kernel.outputs.push_back(output);
  }
  prologue.substitute(kernel.sources);
  kernel.simplifyLoops();
  if (kernel.hasStridedInput() && !anchor.allowsStrides())
    return std::nullopt;
  // Blocks of weights lie along one loop.
  if ((!anchor.maySplitReducedLoops() || readsBlocks(consumer)) &&
      countReducedLoops(kernel) >
          std::max<int64_t>(consumer.getOver().size(), 1))
    return std::nullopt;

  auto forwarded = llvm::map_to_vector(
      llvm::drop_begin(kernel.outputs, numResults), getResultNumber);
  join.prologue = [=](OpBuilder &builder, ValueRange arguments) mutable {
    return prologue.build(builder, consumer.getPrologue(), arguments);
  };
  join.epilogue = [=](OpBuilder &builder, ValueRange arguments) mutable {
    SmallVector<Value> yielded =
        epilogue.build(builder, consumer.getEpilogue(), arguments);
    if (!stores)
      return yielded;
    SmallVector<Value> results = inlineBody(builder, producer.getEpilogue(),
                                            arguments.take_back(numInputs));
    for (unsigned number : forwarded)
      yielded.push_back(results[number]);
    return yielded;
  };
  return join;
}

std::optional<Join> ftensor::planPrologue(KernelOp producer,
                                          KernelOp consumer) {
  return planInlining(producer, consumer, /*stores=*/false);
}

std::optional<Join> ftensor::planStoredPrologue(KernelOp producer,
                                                KernelOp consumer) {
  return planInlining(producer, consumer, /*stores=*/true);
}
