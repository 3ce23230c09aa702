// The two joins that make attention. They run last, when scales, masks and
// transposes are part of the three kernels already, however they were spelled.

#include "Join.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ftensor;

static ValueRange getYielded(Region &body) {
  return body.front().getTerminator()->getOperands();
}

/// Looks through changes of precision, which attention does not repeat.
static Value stripFloatCasts(Value value) {
  while (auto cast = value.getDefiningOp<fgraph::CastOp>()) {
    if (!isa<FloatType>(cast.getInput().getType()) ||
        !isa<FloatType>(cast.getType()))
      break;
    value = cast.getInput();
  }
  return value;
}

/// Which attention a softmax's epilogue allows: it must yield the probability
/// as it is, or with 0 in place of NaN.
static std::optional<Anchor> classifyEpilogue(KernelOp softmax) {
  Value probability = softmax.getAnchorValues().front();
  Value result = stripFloatCasts(getYielded(softmax.getEpilogue()).front());
  if (result == probability)
    return Anchor::Attention;
  auto select = result.getDefiningOp<fgraph::SelectOp>();
  auto isNan =
      select ? select.getCondition().getDefiningOp<fgraph::IsNanOp>() : nullptr;
  if (isNan && stripFloatCasts(isNan.getInput()) == probability &&
      stripFloatCasts(select.getOnFalse()) == probability &&
      matchPattern(select.getOnTrue(), m_AnyZeroFloat()))
    return Anchor::GuardedAttention;
  return std::nullopt;
}

static SmallVector<unsigned> getReducedLoops(const Kernel &kernel) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(kernel.loops.size()),
      [&](unsigned loop) { return kernel.loops[loop].reduced; });
}

/// Whether `op` is one product of floats that both vary from call to call. With
/// constant weights it is a layer of its own, and better off packed.
static bool multipliesActivations(KernelOp op) {
  return isContraction(op.getAnchor()) && op.getAnchorValues().size() == 1 &&
         isa<FloatType>(op.getAnchorValues().front().getType()) &&
         !llvm::is_contained(op.getStaticSizes(), 0) &&
         (op.getAnchor() == Anchor::Matmul ||
          llvm::none_of(op.getSources(), isConstant));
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
          "attention",
          Kernel(second),
          SmallVector<Type>(ValueRange(second.getAnchorValues()).getTypes()),
          {},
          copyOf(second.getEpilogue())};
}

std::optional<Join> ftensor::planAttention(KernelOp softmax, KernelOp product) {
  if (softmax.getAnchor() != Anchor::Softmax || !multipliesActivations(product))
    return std::nullopt;
  Join join = startFrom(softmax, product);
  Kernel &kernel = join.kernel;
  Kernel scores(softmax);
  std::optional<Anchor> anchor = classifyEpilogue(softmax);
  std::optional<size_t> link = findSoleLink(softmax, product, kernel);
  if (!anchor || !link ||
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

  kernel.anchor = *anchor;
  kernel.sources.erase(kernel.sources.begin() + *link);
  size_t numKept = kernel.sources.size();
  for (const Access &source : scores.sources)
    kernel.sources.push_back(substituteLoops(source, indices));
  kernel.simplifyLoops();
  join.prologue = [=](OpBuilder &builder, ValueRange sources) mutable {
    Value score = inlineBody(builder, softmax.getPrologue(),
                             sources.drop_front(numKept))[0];
    // Only the factor that is dropped reads the probability.
    SmallVector<Value> old(sources.take_front(numKept));
    old.insert(old.begin() + *link,
               fgraph::ConstantOp::create(
                   builder, builder.getUnknownLoc(), weight.getType(),
                   builder.getZeroAttr(weight.getType())));
    return SmallVector<Value>{
        score, inlineBody(builder, product.getPrologue(), old)[1 - which]};
  };
  return join;
}

std::optional<Join> ftensor::planScores(KernelOp product, KernelOp attention) {
  if (!isAttention(attention.getAnchor()) || attention.getOver().size() != 1 ||
      !multipliesActivations(product))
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
