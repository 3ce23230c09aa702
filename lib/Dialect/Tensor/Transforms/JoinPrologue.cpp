// The join that computes a map kernel's elements where another kernel reads
// them.

#include "Join.h"

using namespace mlir;
using namespace mlir::ftensor;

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

/// Whether it is a few instructions, which vanish beside a dense layer's sums
/// even if every row repeats them: zero-point terms and products of scales.
static bool isNegligible(KernelOp producer) {
  constexpr size_t kMaxOps = 4;
  auto ops = producer.getEpilogue().front().without_terminator();
  return llvm::range_size(ops) <= kMaxOps &&
         llvm::all_of(ops,
                      llvm::IsaPred<fgraph::AddOp, fgraph::SubOp, fgraph::MulOp,
                                    fgraph::CastOp, fgraph::ConstantOp>);
}

bool ftensor::isOuterMap(KernelOp op) {
  using namespace fgraph;
  // A matrix with shorter sides stays in cache.
  constexpr int64_t kLongSide = 256;
  auto sides = llvm::filter_to_vector(
      llvm::seq<unsigned>(op.getStaticSizes().size()), [&](unsigned loop) {
        int64_t size = op.getStaticSizes()[loop];
        return ShapedType::isDynamic(size) || size >= kLongSide;
      });
  if (op.getAnchor() != Anchor::Map || sides.size() < 2 ||
      countScalarOps(op) > kMaxRepeatedOps ||
      !llvm::all_of(op.getEpilogue().front().without_terminator(),
                    llvm::IsaPred<AbsOp, AddOp, AndOp, CastOp, CompareOp,
                                  ConstantOp, FmaOp, MaxOp, MinOp, MulOp, NegOp,
                                  NotOp, OrOp, SelectOp, SubOp, XorOp>))
    return false;
  Kernel kernel(op);
  for (unsigned row : sides)
    for (unsigned column : sides)
      if (row < column && llvm::none_of(
                              kernel.extras,
                              [&](const Access &in) {
                                return in.find(row) && in.find(column);
                              }))
        return true;
  return false;
}

/// Whether a map reads each element of `access` twice, as one does that joins
/// two halves. That costs less than storing them.
static bool isReadTwice(const Kernel &kernel, const Access &access) {
  fuse::Extent repeats;
  for (auto [position, loop] : llvm::enumerate(kernel.loops))
    if (!access.find(position))
      repeats = repeats * loop.extent;
  return kernel.anchor == Anchor::Map && repeats == 2;
}

static int64_t countReducedLoops(const Kernel &kernel) {
  return llvm::count_if(kernel.loops,
                        [](const Loop &loop) { return loop.reduced; });
}

/// Whether inlining would compute each element of the producer about once.
static bool readsOnce(const Kernel &kernel, KernelOp producer) {
  bool mayRepeat = kernel.anchor == Anchor::Dense && isNegligible(producer);
  for (const Access &extra : kernel.extras)
    if (!mayRepeat && extra.buffer.getDefiningOp() == producer &&
        extra.countLoops() != kernel.outputs.front().countLoops() &&
        !isReadTwice(kernel, extra))
      return false;
  return llvm::all_of(kernel.sources, [&](const Access &source) {
    return source.buffer.getDefiningOp() != producer ||
           AnchorInterface::get(kernel.anchor).readsOnce(kernel, source);
  });
}

std::optional<Join> ftensor::planPrologue(KernelOp producer,
                                          KernelOp consumer) {
  Join join{
      producer,
      consumer,
      "prologue",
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
  // The tasks of a product would each repeat the work on a factor.
  bool isFactor = (isContraction(kernel.anchor) || isWindowed(kernel.anchor)) &&
                  llvm::any_of(kernel.sources, isLink);
  bool isFree = producer.isCopy() || producer.getExtras().empty() ||
                (!isFactor && isOuterMap(producer));

  // A normalization visits every element, so it can store what others need of
  // its producer: the residual sum that the next block reads too.
  bool stores = false;
  if (!isFree) {
    stores = llvm::any_of(producer.getResults(), [&](Value result) {
      return isReadBesides(result, consumer);
    });
    if (!runTogether(producer, consumer) || !readsOnce(kernel, producer))
      return std::nullopt;
  }
  if (stores) {
    const Access *link = llvm::find_if(kernel.sources, isLink);
    if (!isNormalization(kernel.anchor) || link == kernel.sources.end() ||
        !kernel.isWhole(*link) || !join.checkPaths())
      return std::nullopt;
  }

  // Both lists grow inside `kernel`, so that later splits reach every access.
  Inliner prologue(producer), epilogue(producer);
  size_t numSources = kernel.sources.size(), numResults = kernel.outputs.size();
  size_t numInputs = producer.getExtras().size();
  SmallVector<Access, 2> stored;
  if (failed(epilogue.plan(kernel, kernel.extras)))
    return std::nullopt;
  if (stores && llvm::count_if(kernel.sources, isLink) != 1)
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
  if (!anchor.maySplitReducedLoops() &&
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
