// The conditions of kernel rules, and the table that binds their names.
// Constraints.pdll documents them. PDL tests conditions in any order, so each
// must hold or fail for any kernel.

#include "Constraints.h"
#include "Fuse/Dialect/Tensor/IR/Pairs.h"
#include "KernelRule.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::ftensor;

//===----------------------------------------------------------------------===//
// Conditions on a plan
//===----------------------------------------------------------------------===//

static int64_t countIrregularities(Kernel kernel) {
  // `mergeRowsOfPairs` undoes what the tables of a rotation split.
  if (!getPairLoop(kernel).empty()) {
    kernel.extras.clear();
    kernel.simplifyLoops();
  }
  return AnchorInterface::get(kernel.anchor).countIrregularities(kernel);
}

static bool keepsLoopsSimple(const Join &join) {
  return countIrregularities(join.kernel) <=
         std::max(countIrregularities(Kernel(join.first)),
                  countIrregularities(Kernel(join.second)));
}

//===----------------------------------------------------------------------===//
// Conditions on a kernel
//===----------------------------------------------------------------------===//

static bool isMap(KernelOp op) { return op.getAnchor() == Anchor::Map; }

static bool isElementwise(KernelOp op) { return isMap(op) && !op.isCopy(); }

static bool isFill(KernelOp op) { return isMap(op) && op.getExtras().empty(); }

static bool isStrided(KernelOp op) { return Kernel(op).hasStridedInput(); }

static bool isCheap(KernelOp op) {
  using namespace fgraph;
  constexpr size_t kMaxOps = 4;
  auto ops = op.getEpilogue().front().without_terminator();
  return isMap(op) && llvm::range_size(ops) <= kMaxOps &&
         llvm::all_of(ops,
                      llvm::IsaPred<AddOp, SubOp, MulOp, CastOp, ConstantOp>);
}

static bool isOuterMap(KernelOp op) {
  using namespace fgraph;
  // A matrix with shorter sides stays in cache.
  constexpr int64_t kLongSide = 256;
  auto sides = llvm::filter_to_vector(
      llvm::seq<unsigned>(op.getStaticSizes().size()), [&](unsigned loop) {
        int64_t size = op.getStaticSizes()[loop];
        return ShapedType::isDynamic(size) || size >= kLongSide;
      });
  if (!isMap(op) || sides.size() < 2 || countScalarOps(op) > kMaxRepeatedOps ||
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

static bool hasConstantWeights(KernelOp op) {
  return op.getAnchor() == Anchor::Dense &&
         llvm::any_of(op.getSources(), isConstant);
}

static bool isOnlySliced(KernelOp op) {
  Value result = op.getResult(0);
  if (op.getNumResults() != 1 || llvm::is_contained(op.getStaticSizes(), 0) ||
      hasManyReaders(result))
    return false;
  fuse::Extent whole = fuse::Extent::product(*getKnownExtents(result));
  int64_t total = 0;
  for (Operation *reader : getReaders(result)) {
    auto slice = dyn_cast<KernelOp>(reader);
    if (!slice || !slice.isCopy() || isStrided(slice))
      return false;
    auto part = fuse::Extent::product(*getKnownExtents(slice.getResult(0)));
    if (part == whole || !part.divideBy(*whole.divideBy(whole.getFactor())) ||
        part.getSymbols().size() != whole.getSymbols().size())
      return false;
    total += part.getFactor();
  }
  return total <= whole.getFactor();
}

static bool isStoredForRange(KernelOp copy) {
  if (!copy.isCopy() || hasManyReaders(copy.getResult(0)))
    return false;
  return llvm::any_of(getReaders(copy.getResult(0)), [&](Operation *op) {
    auto reader = dyn_cast<KernelOp>(op);
    if (!reader || !takesExtreme(reader))
      return false;
    std::optional<Join> join = planPrologue(copy, reader);
    return !join || !keepsLoopsSimple(*join);
  });
}

//===----------------------------------------------------------------------===//
// Conditions on an edge
//===----------------------------------------------------------------------===//

static bool readsPointwise(const Kernel &kernel, KernelOp producer) {
  return llvm::any_of(kernel.extras, [&](const Access &input) {
    return input.buffer.getDefiningOp() == producer && kernel.isWhole(input) &&
           input.dims.size() == kernel.loops.size();
  });
}

static bool isReadPointwiseBy(KernelOp producer, KernelOp consumer) {
  return readsPointwise(Kernel(consumer), producer);
}

static bool isLastInputOf(KernelOp producer, KernelOp consumer) {
  Kernel kernel(consumer);
  return producer == findLastProducer(consumer, [&](KernelOp other) {
           return other == producer ||
                  (!other.isCopy() && readsPointwise(kernel, other));
         });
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

static bool isReadOnceBy(KernelOp producer, KernelOp consumer) {
  Kernel kernel(consumer);
  for (const Access &input : kernel.extras)
    if (input.buffer.getDefiningOp() == producer &&
        input.countLoops() != kernel.outputs.front().countLoops() &&
        !isReadTwice(kernel, input))
      return false;
  return llvm::all_of(kernel.sources, [&](const Access &source) {
    return source.buffer.getDefiningOp() != producer ||
           AnchorInterface::get(kernel.anchor).readsOnce(kernel, source);
  });
}

static bool haveFewSums(KernelOp first, KernelOp second) {
  constexpr size_t kMaxSums = 4;
  return first.getAnchorValues().size() + second.getAnchorValues().size() <=
         kMaxSums;
}

static bool isFactorOf(KernelOp producer, KernelOp consumer) {
  Anchor anchor = consumer.getAnchor();
  return (isContraction(anchor) || isWindowed(anchor)) &&
         llvm::any_of(consumer.getSources(), [&](Value source) {
           return stripViews(source).getDefiningOp() == producer;
         });
}

/// Whether only maps, each with one reader, lie between `op` and a softmax.
static bool leadsToSoftmax(KernelOp op) {
  // A longer chain is too much work for a score anyway.
  constexpr int kMaxMaps = 16;
  for (int maps = 0; op && isMap(op) && maps < kMaxMaps; ++maps) {
    if (op.getNumResults() != 1 || hasManyReaders(op.getResult(0)))
      return false;
    auto readers = getReaders(op.getResult(0));
    op = readers.size() == 1 ? dyn_cast<KernelOp>(readers.front()) : nullptr;
  }
  return op && isSoftmax(op);
}

static bool wouldStoreScores(KernelOp producer, KernelOp consumer) {
  if (isContraction(producer.getAnchor()) ||
      (isMap(producer) && isOnlyReadBy(producer, consumer)))
    return false;
  auto isScores = [&](Value input) {
    auto product = stripViews(input).getDefiningOp<KernelOp>();
    return product && isContraction(product.getAnchor()) &&
           !hasConstantWeights(product) && isOnlyReadBy(product, consumer);
  };
  return llvm::any_of(consumer->getOperands(), isScores) &&
         leadsToSoftmax(consumer);
}

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

namespace {
struct Native {
  using Function =
      std::function<bool(Attempt &, PDLResultList &, ArrayRef<PDLValue>)>;

  Signature signature;
  Function function;
};
} // namespace

static Native edge() {
  return {Signature::Edge,
          [](Attempt &attempt, PDLResultList &results, ArrayRef<PDLValue>) {
            results.push_back(Value(attempt.first.getResult(0)));
            return true;
          }};
}

static Native onKernel(const std::function<bool(KernelOp)> &holds) {
  return {Signature::KernelCondition,
          [=](Attempt &, PDLResultList &, ArrayRef<PDLValue> arguments) {
            return holds(arguments[0].cast<Value>().getDefiningOp<KernelOp>());
          }};
}

static Native inFamily(AnchorFamily family) {
  return onKernel(
      [=](KernelOp op) { return getFamily(op.getAnchor()) == family; });
}

static Native onEdge(bool (*holds)(KernelOp, KernelOp)) {
  return {Signature::EdgeCondition,
          [=](Attempt &attempt, PDLResultList &, ArrayRef<PDLValue>) {
            return holds(attempt.first, attempt.second);
          }};
}

static bool keepPlan(Attempt &attempt, PDLResultList &results, Join join) {
  auto position = static_cast<int64_t>(attempt.plans.size());
  results.push_back(attempt.getIndexAttr(position));
  attempt.plans.push_back(std::move(join));
  return true;
}

static Native plan(Planner planner) {
  return {Signature::Plan,
          [=](Attempt &attempt, PDLResultList &results, ArrayRef<PDLValue>) {
            std::optional<Join> join = planner(attempt.first, attempt.second);
            return join && keepPlan(attempt, results, std::move(*join));
          }};
}

static Native plan(llvm::Expected<Join> (*planner)(KernelOp, KernelOp)) {
  return {Signature::Plan,
          [=](Attempt &attempt, PDLResultList &results, ArrayRef<PDLValue>) {
            llvm::Expected<Join> join = planner(attempt.first, attempt.second);
            if (join)
              return keepPlan(attempt, results, std::move(*join));
            attempt.latest.reason = toString(join.takeError());
            return false;
          }};
}

static Join &getPlan(Attempt &attempt, PDLValue handle) {
  return attempt.plans[cast<IntegerAttr>(handle.cast<Attribute>()).getInt()];
}

static Native onPlan(bool (*holds)(const Join &),
                     std::optional<Concession> waivedBy = std::nullopt) {
  return {Signature::PlanCondition,
          [=](Attempt &attempt, PDLResultList &, ArrayRef<PDLValue> arguments) {
            return (waivedBy && attempt.concession >= *waivedBy) ||
                   holds(getPlan(attempt, arguments[0]));
          }};
}

static Native choosePlan() {
  return {Signature::Rewrite,
          [](Attempt &attempt, PDLResultList &, ArrayRef<PDLValue> arguments) {
            attempt.chosen = std::move(getPlan(attempt, arguments[0]));
            return true;
          }};
}

static llvm::StringMap<Native> listNatives() {
  llvm::StringMap<Native> natives = {
      {"Producer", edge()},
      {kSiblingEdge, edge()},

      {"IsMap", onKernel(isMap)},
      {"IsGather", inFamily(AnchorFamily::Gather)},
      {"IsReduction", inFamily(AnchorFamily::Reduction)},
      {"IsNormalization", inFamily(AnchorFamily::Normalization)},
      {"IsProduct", inFamily(AnchorFamily::Product)},
      {"IsWindow", inFamily(AnchorFamily::Window)},
      {"IsAttention", inFamily(AnchorFamily::Attention)},

      {"IsSoftmax", onKernel(isSoftmax)},
      {"IsElementwise", onKernel(isElementwise)},
      {"IsCopy", onKernel(&KernelOp::isCopy)},
      {"IsStrided", onKernel(isStrided)},
      {"IsFill", onKernel(isFill)},
      {"IsCheap", onKernel(isCheap)},
      {"IsOuterMap", onKernel(isOuterMap)},
      {"HasConstantWeights", onKernel(hasConstantWeights)},
      {"IsOnlySliced", onKernel(isOnlySliced)},
      {"IsStoredForRange", onKernel(isStoredForRange)},

      {"RunTogether", onEdge(runTogether)},
      {"IsOnlyReadBy", onEdge(isOnlyReadBy)},
      {"IsReadPointwiseBy", onEdge(isReadPointwiseBy)},
      {"IsLastInputOf", onEdge(isLastInputOf)},
      {"IsReadOnceBy", onEdge(isReadOnceBy)},
      {"IsFactorOf", onEdge(isFactorOf)},
      {"WouldStoreScores", onEdge(wouldStoreScores)},
      {"HaveFewSums", onEdge(haveFewSums)},

      {"AsEpilogue", plan(planEpilogue)},
      {"AsSlice", plan(planSlice)},
      {"AsPairs", plan(planPairs)},
      {"AsPrologue", plan(planPrologue)},
      {"AsStoredPrologue", plan(planStoredPrologue)},
      {"AsSiblings", plan(planSiblings)},
      {"AsAttention", plan(planAttention)},
      {"AsScores", plan(planScores)},

      {"IsWithinLimits",
       onPlan([](const Join &join) { return !join.findExcess(); },
              Concession::Limits)},
      {"KeepsLoopsSimple", onPlan(keepsLoopsSimple)},
      {"IsSimpleOrLastResort",
       onPlan(keepsLoopsSimple, Concession::SimpleLoops)},

      {"Fuse", choosePlan()}};
  for (uint32_t value : llvm::seq_inclusive(0U, getMaxEnumValForAnchor())) {
    auto anchor = static_cast<Anchor>(value);
    natives.try_emplace(
        "Is" + llvm::convertToCamelFromSnakeCase(stringifyAnchor(anchor),
                                                 /*capitalizeFirst=*/true),
        onKernel([=](KernelOp op) { return op.getAnchor() == anchor; }));
  }
  return natives;
}

static const llvm::StringMap<Native> &getNatives() {
  static const llvm::StringMap<Native> natives = listNatives();
  return natives;
}

std::optional<Signature> ftensor::getSignature(StringRef name) {
  auto found = getNatives().find(name);
  if (found == getNatives().end())
    return std::nullopt;
  return found->second.signature;
}

void ftensor::registerNatives(PDLPatternModule &module) {
  for (const auto &[name, native] : getNatives()) {
    auto call = [condition = name, &function = native.function](
                    PatternRewriter &rewriter, PDLResultList &results,
                    ArrayRef<PDLValue> arguments) {
      auto &attempt = static_cast<Attempt &>(rewriter);
      attempt.latest = {condition, {}};
      return success(function(attempt, results, arguments));
    };
    if (native.signature == Signature::Rewrite)
      module.registerRewriteFunction(name, call);
    else
      module.registerConstraintFunction(name, call);
  }
}
