// The two joins that make attention: a softmax into the product that reads it,
// and then the product that made the scores.

#include "Join.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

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

template <typename... Args>
static llvm::Error refuse(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...));
}

/// Names the ops by which `result` follows from `probability`.
static llvm::Error refuseWork(Value probability, Value result) {
  SetVector<Value> needed = getSlice(result);
  DenseSet<Value> derived{probability};
  SetVector<StringRef> names;
  for (Operation &op : result.getParentBlock()->without_terminator()) {
    if (needed.contains(op.getResult(0)) &&
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return derived.contains(operand);
        })) {
      derived.insert(op.getResult(0));
      names.insert(op.getName().stripDialect());
    }
  }
  if (names.empty())
    return refuse("the probabilities are no factor of the product");
  return refuse("the probabilities go through {0} with another tensor, which "
                "attention takes only to zero whole rows",
                llvm::join(names, ", "));
}

/// Messages call `op` "the product that `does`".
static llvm::Error checkOneFloatProduct(KernelOp op, StringRef does) {
  if (!isContraction(op.getAnchor()))
    return refuse("no product {0}", does);
  if (op.getAnchorValues().size() != 1)
    return refuse("the product that {0} has merged with a sibling", does);
  if (!isa<FloatType>(op.getAnchorValues().front().getType()))
    return refuse("the product that {0} is of integers", does);
  if (llvm::is_contained(op.getStaticSizes(), 0))
    return refuse("the product that {0} is empty", does);
  return llvm::Error::success();
}

/// The position of the one source through which `consumer`
/// reads all of the one result of `producer`, which messages call `what`. Gives
/// both accesses one shape.
static llvm::Expected<size_t> alignLink(KernelOp producer, Kernel &produced,
                                        KernelOp consumer, Kernel &kernel,
                                        StringRef what) {
  auto isLink = [&](const Access &access) {
    return access.buffer.getDefiningOp() == producer;
  };
  if (producer.getNumResults() != 1)
    return refuse("the kernel of the {0} also stores another value", what);
  if (producer->getBlock() != consumer->getBlock())
    return refuse("the {0} are computed in another region", what);
  if (!runTogether(producer, consumer))
    return refuse("the {0} are constant, and so are computed once", what);
  if (llvm::any_of(kernel.extras, isLink) ||
      llvm::count_if(kernel.sources, isLink) != 1)
    return refuse("the {0} have a second use", what);
  Access *link = llvm::find_if(kernel.sources, isLink);
  if (!kernel.isWhole(*link))
    return refuse("only a slice of the {0} is used", what);
  if (failed(align(produced, produced.outputs[0], kernel, *link)))
    return refuse("the {0} are reshaped to sizes that do not factor into their "
                  "own",
                  what);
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

/// Makes a last result of the probabilities, which are the source at `link`.
static llvm::Error storeProbabilities(Join &join, size_t link) {
  Kernel &kernel = join.kernel;
  KernelOp softmax = join.first;
  Access stored = kernel.sources[link];
  if (!getSlice(getYielded(softmax.getEpilogue()))
           .contains(softmax.getAnchorValues().front()))
    return refuse("the probabilities are no factor of the product");
  // Tasks along a second such loop would all store the same probabilities.
  if (kernel.loops.size() > stored.dims.size() + 1)
    return refuse("the probabilities have a second use, and the product "
                  "repeats them along several axes");
  if (!join.checkPaths() || join.isDistant)
    return refuse("the probabilities have a second use, which the product may "
                  "have to wait for");
  kernel.outputs.push_back(stored);
  join.anchorTypes.push_back(softmax.getAnchorValues().front().getType());
  join.epilogue = [=, plain = join.epilogue](OpBuilder &builder,
                                             ValueRange all) mutable {
    SmallVector<Value> arguments(all);
    arguments.erase(arguments.begin() + 1);
    SmallVector<Value> results = plain(builder, arguments);
    results.append(inlineBody(builder, softmax.getEpilogue(), all[1]));
    return results;
  };
  return llvm::Error::success();
}

llvm::Expected<Join> ftensor::planAttention(KernelOp softmax,
                                            KernelOp product) {
  if (!isSoftmax(softmax))
    return refuse("no softmax makes the probabilities");
  if (softmax.getAnchorValues().size() != 1)
    return refuse("the logarithm of the softmax is taken");
  if (llvm::Error error =
          checkOneFloatProduct(product, "reads the probabilities"))
    return error;
  Join join = startFrom(softmax, product);
  Kernel &kernel = join.kernel;
  Kernel scores(softmax);
  llvm::Expected<size_t> found =
      alignLink(softmax, scores, product, kernel, "probabilities");
  if (!found)
    return found.takeError();
  size_t link = *found;

  Value probability = softmax.getAnchorValues().front();
  Value weight = product.getPrologue().getArgument(link);
  ValueRange factors = getYielded(product.getPrologue());
  size_t which = getSlice(factors[0]).contains(weight) ? 0 : 1;
  // Any other function of the probability alone stays as it is.
  std::optional<Guard> guard = classifyEpilogue(softmax);
  bool isStored = !isOnlyReadBy(softmax, product);
  bool isMapped =
      isStored || !guard || stripFloatCasts(factors[which]) != weight;
  if (isMapped) {
    if (isStored && (!softmax.getExtras().empty() ||
                     softmax.getAnchor() != Anchor::Softmax))
      return refuse("the probabilities have a second use, after a guard or "
                    "work with another tensor");
    if (!softmax.getExtras().empty())
      return refuseWork(probability, getYielded(softmax.getEpilogue()).front());
    if (getUsedArguments(factors[which]) != SmallVector<unsigned>(1, link))
      return refuseWork(weight, factors[which]);
    if (softmax.getAnchor() != Anchor::Softmax)
      return refuse("the probabilities are changed after a guard has zeroed "
                    "the rows that are all -inf");
    guard = Guard{};
    kernel.prologueInputs = {probability.getType()};
  }

  Type scoreType = getYielded(softmax.getPrologue()).front().getType();
  SmallVector<Dim> indices =
      matchLoops(scores.loops.size(), scores.outputs[0], kernel.sources[link]);
  SmallVector<unsigned> keys = getReducedLoops(scores);
  if (getSlice(factors[1 - which]).contains(weight))
    return refuse("the probabilities are in both factors of the product");
  if (scoreType.isF64() != factors[0].getType().isF64())
    return refuse("only one of the softmax and the product after it is in f64");
  if (keys.empty())
    return refuse("the softmax is over a single element");
  if (keys.size() != 1)
    return refuse("a reshape or transpose splits the axis of the softmax");
  SmallVector<unsigned> summed = getReducedLoops(kernel);
  if (!llvm::is_contained(summed, indices[keys[0]].loop))
    return refuse("the product does not sum along the axis of the softmax");
  if (summed.size() != 1)
    return refuse("the product sums along more than the axis of the softmax");

  if (isStored)
    if (llvm::Error error = storeProbabilities(join, link))
      return error;

  kernel.anchor = guard->anchor;
  kernel.sources.erase(kernel.sources.begin() + link);
  size_t numKept = kernel.sources.size();
  for (const Access &source : scores.sources)
    kernel.sources.push_back(substituteLoops(source, indices));
  join.prologue = [=](OpBuilder &builder, ValueRange arguments) mutable {
    ValueRange sources = arguments.drop_front(isMapped ? 1 : 0);
    Value score = inlineBody(builder, softmax.getPrologue(),
                             sources.drop_front(numKept))[0];
    // Unless it is mapped, the factor that reads the probability is dropped.
    SmallVector<Value> old(sources.take_front(numKept));
    old.insert(old.begin() + link,
               isMapped
                   ? inlineBody(builder, softmax.getEpilogue(), arguments[0])[0]
                   : createZero(builder, weight.getType()));
    SmallVector<Value> pair = inlineBody(builder, product.getPrologue(), old);
    SmallVector<Value> yielded{score, pair[1 - which]};
    if (isMapped)
      yielded.push_back(pair[which]);
    return yielded;
  };
  if (guard->rows)
    guardRows(join, *guard,
              llvm::map_to_vector<2>(scores.extras, [&](const Access &extra) {
                return substituteLoops(extra, indices);
              }));
  kernel.simplifyLoops();
  return join;
}

llvm::Expected<Join> ftensor::planScores(KernelOp product, KernelOp attention) {
  if (!isAttention(attention.getAnchor()) || attention.getOver().size() != 1)
    return refuse("no attention kernel reads stored scores");
  if (llvm::Error error = checkOneFloatProduct(product, "makes the scores"))
    return error;
  if (isReadBesides(product.getResult(0), attention))
    return refuse("the scores have a second use");
  Join join = startFrom(product, attention);
  Kernel &kernel = join.kernel;
  Kernel scores(product);
  llvm::Expected<size_t> found =
      alignLink(product, scores, attention, kernel, "scores");
  if (!found)
    return found.takeError();
  size_t link = *found;

  SmallVector<unsigned> keys = getReducedLoops(kernel),
                        depth = getReducedLoops(scores);
  std::optional<unsigned> position = kernel.sources[link].find(keys[0]);
  if (keys.size() != 1)
    return refuse("a reshape splits the axis of the softmax");
  if (depth.empty())
    return refuse("each score is a single product, not a sum");
  if (depth.size() != 1)
    return refuse("the scores are sums along several axes");
  if (!position)
    return refuse("the scores are the same along the axis of the softmax");
  // The queries are the factor that is the same for every key.
  unsigned key = *scores.outputs[0].dims[*position].loop;
  ValueRange factors = getYielded(product.getPrologue());
  size_t query = scores.dependsOn(factors[0], key) ? 1 : 0;
  ValueRange yielded = getYielded(attention.getPrologue());
  size_t numLeading = kernel.prologueInputs.size();
  kernel.prologueInputs.insert(kernel.prologueInputs.begin(),
                               factors[0].getType());
  if (scores.dependsOn(factors[query], key))
    return refuse("both factors of the scores vary along the axis of the "
                  "softmax");
  if (!scores.dependsOn(factors[query], depth[0]))
    return refuse("the queries are the same along the axis that is summed");
  if (factors[0].getType().isF64() != yielded[0].getType().isF64())
    return refuse(
        "only one of the softmax and the product before it is in f64");
  if (llvm::is_contained(getUsedArguments(yielded[1]), numLeading + link))
    return refuse("the scores are also the values");

  SmallVector<Dim> indices =
      matchLoops(scores.loops.size(), scores.outputs[0], kernel.sources[link]);
  indices[depth[0]].loop = kernel.loops.size();
  kernel.loops.push_back(scores.loops[depth[0]]);
  kernel.sources.erase(kernel.sources.begin() + link);
  size_t numKept = kernel.sources.size(), numSources = scores.sources.size();
  for (const Access &access :
       llvm::concat<Access>(scores.sources, scores.extras))
    kernel.sources.push_back(substituteLoops(access, indices));
  kernel.simplifyLoops();
  join.prologue = [=](OpBuilder &builder, ValueRange arguments) mutable {
    ValueRange added = arguments.drop_front(1 + numLeading + numKept);
    SmallVector<Value> pair = inlineBody(builder, product.getPrologue(),
                                         added.take_front(numSources));
    SmallVector<Value> inputs{arguments[0]};
    llvm::append_range(inputs, added.drop_front(numSources));
    SmallVector<Value> old(arguments.slice(1, numLeading + numKept));
    old.insert(old.begin() + numLeading + link,
               inlineBody(builder, product.getEpilogue(), inputs)[0]);
    SmallVector<Value> results =
        inlineBody(builder, attention.getPrologue(), old);
    results.insert(results.begin() + 2, {pair[query], pair[1 - query]});
    return results;
  };
  return join;
}
