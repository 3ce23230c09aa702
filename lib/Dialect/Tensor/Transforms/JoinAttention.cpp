// The two joins that make attention: a softmax into the product that reads it,
// and then the product that made the scores.

#include "Join.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ftensor;

static ValueRange getYielded(Region &body) {
  return body.front().getTerminator()->getOperands();
}

/// Looks through changes of precision, which attention does not repeat.
static Value stripFloatCasts(Value value) {
  while (isa_and_present<fgraph::CastOp, fgraph::RoundToTypeOp>(
      value.getDefiningOp())) {
    Value input = value.getDefiningOp()->getOperand(0);
    if (!isa<FloatType>(input.getType()) || !isa<FloatType>(value.getType()))
      break;
    value = input;
  }
  return value;
}

namespace {
/// What a softmax's epilogue does to the probabilities.
struct Guard {
  Anchor anchor = Anchor::Attention;
  /// Chooses 0 for whole rows, as ONNX's Attention does for those with no key.
  fgraph::SelectOp rows = nullptr;
  bool zeroIfTrue = true;
};
} // namespace

/// The epilogue must yield the probability as it is, with 0 in place of NaN, or
/// with 0 where a condition holds that is the same for all keys.
static std::optional<Guard> classifyEpilogue(KernelOp softmax) {
  Value probability = softmax.getAnchorValues().front();
  Value result = stripFloatCasts(getYielded(softmax.getEpilogue()).front());
  Anchor unguarded = softmax.getAnchor() == Anchor::SafeSoftmax
                         ? Anchor::SafeAttention
                         : Anchor::Attention;
  if (result == probability)
    return Guard{unguarded};
  auto select = result.getDefiningOp<fgraph::SelectOp>();
  if (!select)
    return std::nullopt;
  Value zero = select.getOnTrue(), kept = select.getOnFalse();
  bool zeroIfTrue = stripFloatCasts(kept) == probability;
  if (!zeroIfTrue)
    std::swap(zero, kept);
  if (stripFloatCasts(kept) != probability ||
      !matchPattern(zero, m_AnyZeroFloat()))
    return std::nullopt;

  auto isNan = select.getCondition().getDefiningOp<fgraph::IsNanOp>();
  if (zeroIfTrue && isNan && stripFloatCasts(isNan.getInput()) == probability)
    return Guard{Anchor::GuardedAttention};
  if (getSlice(select.getCondition()).contains(probability))
    return std::nullopt;
  Kernel kernel(softmax);
  for (const Access &extra : kernel.extras)
    if (llvm::any_of(softmax.getOver(),
                     [&](int64_t key) { return extra.find(key); }))
      return std::nullopt;
  return Guard{unguarded, select, zeroIfTrue};
}

/// `guarded` in the rows that `guard` zeroes, and `other` in the rest. `extras`
/// are the inputs of the guard's epilogue.
static Value chooseByRow(OpBuilder &builder, Guard guard, ValueRange extras,
                         Value guarded, Value other) {
  Block *epilogue = guard.rows->getBlock();
  SetVector<Value> needed = getSlice(guard.rows.getCondition());
  IRMapping mapping;
  mapping.map(epilogue->getArguments().drop_front(), extras);
  for (Operation &op : epilogue->without_terminator())
    if (needed.contains(op.getResult(0)))
      builder.clone(op, mapping);
  if (!guard.zeroIfTrue)
    std::swap(guarded, other);
  return fgraph::SelectOp::create(builder, builder.getUnknownLoc(),
                                  mapping.lookup(guard.rows.getCondition()),
                                  guarded, other);
}

static Value createZero(OpBuilder &builder, Type type) {
  return fgraph::ConstantOp::create(builder, builder.getUnknownLoc(), type,
                                    builder.getZeroAttr(type));
}

/// Applies `guard` around plain attention, whose regions' last inputs become
/// `conditions`. A guarded row gets equal scores and so the mean of the values.
/// That less itself is what weights of 0 give: 0, or NaN if one is not finite.
static void guardRows(Join &join, Guard guard, ArrayRef<Access> conditions) {
  size_t count = conditions.size();
  llvm::append_range(join.kernel.sources, conditions);
  llvm::append_range(join.kernel.extras, conditions);
  join.prologue = [=, plain = join.prologue](OpBuilder &builder,
                                             ValueRange sources) {
    SmallVector<Value> yielded = plain(builder, sources.drop_back(count));
    Value &score = yielded.front();
    score = chooseByRow(builder, guard, sources.take_back(count),
                        createZero(builder, score.getType()), score);
    return yielded;
  };
  join.epilogue = [=, plain = join.epilogue](OpBuilder &builder,
                                             ValueRange all) {
    SmallVector<Value> arguments(all.drop_back(count));
    Value &mean = arguments.front();
    Value zero =
        fgraph::SubOp::create(builder, builder.getUnknownLoc(), mean, mean);
    mean = chooseByRow(builder, guard, all.take_back(count), zero, mean);
    return plain(builder, arguments);
  };
}

static SmallVector<unsigned> getReducedLoops(const Kernel &kernel) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(kernel.loops.size()),
      [&](unsigned loop) { return kernel.loops[loop].reduced; });
}

static bool isOneFloatProduct(KernelOp op) {
  return isContraction(op.getAnchor()) && op.getAnchorValues().size() == 1 &&
         isa<FloatType>(op.getAnchorValues().front().getType()) &&
         !llvm::is_contained(op.getStaticSizes(), 0);
}

/// The position of the one source through which `consumer`, and no other op,
/// reads all of the one result of `producer`.
static std::optional<size_t> findSoleLink(KernelOp producer, KernelOp consumer,
                                          const Kernel &kernel) {
  auto isLink = [&](const Access &access) {
    return access.buffer.getDefiningOp() == producer;
  };
  if (producer.getNumResults() != 1 || !runTogether(producer, consumer) ||
      isReadBesides(producer.getResult(0), consumer) ||
      llvm::any_of(kernel.extras, isLink) ||
      llvm::count_if(kernel.sources, isLink) != 1)
    return std::nullopt;
  const Access *link = llvm::find_if(kernel.sources, isLink);
  if (!kernel.isWhole(*link))
    return std::nullopt;
  return link - kernel.sources.begin();
}

static Join startFrom(KernelOp first, KernelOp second) {
  return {first,
          second,
          Kernel(second),
          SmallVector<Type>(ValueRange(second.getAnchorValues()).getTypes()),
          {},
          copyOf(second.getEpilogue())};
}

std::optional<Join> ftensor::planAttention(KernelOp softmax, KernelOp product) {
  if (!isSoftmax(softmax) || softmax.getAnchorValues().size() != 1 ||
      !isOneFloatProduct(product))
    return std::nullopt;
  Join join = startFrom(softmax, product);
  Kernel &kernel = join.kernel;
  Kernel scores(softmax);
  std::optional<Guard> guard = classifyEpilogue(softmax);
  std::optional<size_t> link = findSoleLink(softmax, product, kernel);
  if (!guard || !link ||
      failed(align(scores, scores.outputs[0], kernel, kernel.sources[*link])))
    return std::nullopt;

  Value weight = product.getPrologue().getArgument(*link);
  ValueRange factors = getYielded(product.getPrologue());
  size_t which = stripFloatCasts(factors[0]) == weight ? 0 : 1;
  Type scoreType = getYielded(softmax.getPrologue()).front().getType();
  SmallVector<Dim> indices =
      matchLoops(scores.loops.size(), scores.outputs[0], kernel.sources[*link]);
  SmallVector<unsigned> keys = getReducedLoops(scores);
  if (stripFloatCasts(factors[which]) != weight || !weight.hasOneUse() ||
      !factors[which].hasOneUse() ||
      scoreType.isF64() != factors[0].getType().isF64() || keys.size() != 1 ||
      getReducedLoops(kernel) != SmallVector{*indices[keys[0]].loop})
    return std::nullopt;

  kernel.anchor = guard->anchor;
  kernel.sources.erase(kernel.sources.begin() + *link);
  size_t numKept = kernel.sources.size();
  for (const Access &source : scores.sources)
    kernel.sources.push_back(substituteLoops(source, indices));
  join.prologue = [=](OpBuilder &builder, ValueRange sources) mutable {
    Value score = inlineBody(builder, softmax.getPrologue(),
                             sources.drop_front(numKept))[0];
    // Only the factor that is dropped reads the probability.
    SmallVector<Value> old(sources.take_front(numKept));
    old.insert(old.begin() + *link, createZero(builder, weight.getType()));
    return SmallVector<Value>{
        score, inlineBody(builder, product.getPrologue(), old)[1 - which]};
  };
  if (guard->rows)
    guardRows(join, *guard,
              llvm::map_to_vector<2>(scores.extras, [&](const Access &extra) {
                return substituteLoops(extra, indices);
              }));
  kernel.simplifyLoops();
  return join;
}

std::optional<Join> ftensor::planScores(KernelOp product, KernelOp attention) {
  if (!isAttention(attention.getAnchor()) || attention.getOver().size() != 1 ||
      !isOneFloatProduct(product))
    return std::nullopt;
  Join join = startFrom(product, attention);
  Kernel &kernel = join.kernel;
  Kernel scores(product);
  std::optional<size_t> link = findSoleLink(product, attention, kernel);
  if (!link ||
      failed(align(scores, scores.outputs[0], kernel, kernel.sources[*link])))
    return std::nullopt;

  SmallVector<unsigned> keys = getReducedLoops(kernel),
                        depth = getReducedLoops(scores);
  std::optional<unsigned> position = kernel.sources[*link].find(keys[0]);
  if (keys.size() != 1 || depth.size() != 1 || !position)
    return std::nullopt;
  // The queries are the factor that is the same for every key.
  unsigned key = *scores.outputs[0].dims[*position].loop;
  ValueRange factors = getYielded(product.getPrologue());
  size_t query = scores.dependsOn(factors[0], key) ? 1 : 0;
  ValueRange yielded = getYielded(attention.getPrologue());
  kernel.productType = factors[0].getType();
  if (scores.dependsOn(factors[query], key) ||
      !scores.dependsOn(factors[query], depth[0]) ||
      kernel.productType.isF64() != yielded[0].getType().isF64() ||
      llvm::is_contained(getUsedArguments(yielded[1]), *link))
    return std::nullopt;

  SmallVector<Dim> indices =
      matchLoops(scores.loops.size(), scores.outputs[0], kernel.sources[*link]);
  indices[depth[0]].loop = kernel.loops.size();
  kernel.loops.push_back(scores.loops[depth[0]]);
  kernel.sources.erase(kernel.sources.begin() + *link);
  size_t numKept = kernel.sources.size(), numSources = scores.sources.size();
  for (const Access &access :
       llvm::concat<Access>(scores.sources, scores.extras))
    kernel.sources.push_back(substituteLoops(access, indices));
  kernel.simplifyLoops();
  join.prologue = [=](OpBuilder &builder, ValueRange arguments) mutable {
    ValueRange added = arguments.drop_front(1 + numKept);
    SmallVector<Value> pair = inlineBody(builder, product.getPrologue(),
                                         added.take_front(numSources));
    SmallVector<Value> inputs{arguments[0]};
    llvm::append_range(inputs, added.drop_front(numSources));
    SmallVector<Value> old(arguments.slice(1, numKept));
    old.insert(old.begin() + *link,
               inlineBody(builder, product.getEpilogue(), inputs)[0]);
    SmallVector<Value> results =
        inlineBody(builder, attention.getPrologue(), old);
    results.append({pair[query], pair[1 - query]});
    return results;
  };
  return join;
}
