// Reports each softmax between two products that is not one attention kernel.
// The search knows nothing of the rules. It then runs the one that should have
// applied, and puts the condition at which that stops into words.

#include "BuiltinRules.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Misses.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ftensor {
#define GEN_PASS_DEF_EXPLAINATTENTION
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;
using llvm::formatv;

/// A search for a product looks at no more kernels than these, so that the
/// report takes linear time. Elementwise work on one matrix fills a few at
/// most.
constexpr size_t kMaxKernelsSearched = 32;

namespace {
/// The product on one side of a softmax.
struct Neighbour {
  KernelOp product;
  /// The kernel beside the product, if the softmax is not.
  KernelOp between;
};
} // namespace

/// Whether `kernel` only moves elements or works on each by itself.
static bool passesElementsOn(KernelOp kernel) {
  return llvm::is_contained({Anchor::Map, Anchor::Gather, Anchor::Concat},
                            kernel.getAnchor());
}

static SmallVector<KernelOp> getMakers(ValueRange tensors) {
  SmallVector<KernelOp> makers;
  for (Value tensor : tensors)
    if (auto maker = stripViews(tensor).getDefiningOp<KernelOp>())
      makers.push_back(maker);
  return makers;
}

/// The kernels that `kernel` reads. Attention's values do not count.
static SmallVector<KernelOp> getEarlier(KernelOp kernel) {
  if (passesElementsOn(kernel))
    return getMakers(kernel.getTensors());
  Value score = kernel.getPrologue().front().getTerminator()->getOperand(0);
  size_t numLeading =
      kernel.getPrologue().getNumArguments() - kernel.getSources().size();
  return getMakers(
      llvm::map_to_vector(getUsedArguments(score), [&](unsigned position) {
        return kernel.getSources()[position - numLeading];
      }));
}

/// The kernels that read `kernel`. A product's epilogue does not count, which
/// is where a router's probabilities weight an expert.
static SmallVector<KernelOp> getLater(KernelOp kernel) {
  SmallVector<KernelOp> later;
  for (Value result : kernel.getResults())
    for (Operation *op : getReaders(result))
      if (auto reader = dyn_cast<KernelOp>(op);
          reader &&
          (passesElementsOn(reader) ||
           llvm::is_contained(getMakers(reader.getSources()), kernel)))
        later.push_back(reader);
  return later;
}

static std::optional<Neighbour>
findProduct(KernelOp softmax, SmallVector<KernelOp> (*getNext)(KernelOp)) {
  SetVector<KernelOp> seen;
  seen.insert(softmax);
  for (size_t i = 0; i < std::min(seen.size(), kMaxKernelsSearched); ++i) {
    for (KernelOp next : getNext(seen[i])) {
      if (isContraction(next.getAnchor()))
        return Neighbour{next, i == 0 ? KernelOp() : seen[i]};
      if (passesElementsOn(next))
        seen.insert(next);
    }
  }
  return std::nullopt;
}

static KernelOp findAnchor(ArrayRef<Operation *> ops, Anchor anchor) {
  for (Operation *op : ops)
    if (auto kernel = dyn_cast<KernelOp>(op);
        kernel && kernel.getAnchor() == anchor)
      return kernel;
  return nullptr;
}

/// Names the kernel that takes the range of a result of `producer`, if any.
static std::optional<std::string> describeRange(KernelOp producer,
                                                StringRef what) {
  for (Value result : producer.getResults()) {
    SmallVector<Operation *> readers = getReaders(result);
    if (KernelOp high = findAnchor(readers, Anchor::Max);
        high && findAnchor(readers, Anchor::Min))
      return formatv("{0} takes the range of all the {1}, which is known only "
                     "once the last row is stored",
                     getFirstNode(high), what);
  }
  return std::nullopt;
}

/// Names a reader of `producer` besides `consumer`.
static std::string describeOtherUse(KernelOp producer, KernelOp consumer,
                                    StringRef what) {
  for (Value result : producer.getResults()) {
    SmallVector<Operation *> readers = getReaders(result);
    for (Operation *reader : readers) {
      if (reader == consumer)
        continue;
      std::string use = isa<func::ReturnOp>(reader)
                            ? "returned"
                            : "used by " + getFirstNode(reader);
      if (llvm::is_contained(readers, consumer))
        return formatv("the {0} are also {1}", what, use);
      return formatv("the kernel of the {0} also stores a value that is {1}",
                     what, use);
    }
  }
  return formatv("the {0} have another use", what);
}

namespace {
struct ExplainAttention
    : ftensor::impl::ExplainAttentionBase<ExplainAttention> {
  LogicalResult initialize(MLIRContext *context) override {
    rules.clear();
    for (StringRef family : {"attention", "epilogue"})
      for (const RuleGroup &group : getRuleFamily(context, family))
        for (const KernelRule &rule : group)
          rules.try_emplace(rule.getName(), rule);
    return success();
  }

  void runOnOperation() override {
    std::vector<fuse::MissInfo> misses;
    getOperation().walk([&](KernelOp kernel) {
      if (std::optional<std::string> reason = explain(kernel))
        misses.push_back(remarkOnMiss(kernel, "attention", *reason));
    });
    fuse::appendMisses(getOperation(), misses);
  }

private:
  std::optional<std::string> explain(KernelOp kernel) const {
    bool readsScores =
        isAttention(kernel.getAnchor()) && kernel.getOver().size() == 1;
    if (!readsScores && !isSoftmax(kernel))
      return std::nullopt;
    std::optional<Neighbour> before = findProduct(kernel, getEarlier);
    if (!before)
      return std::nullopt;
    if (readsScores)
      return before->between
                 ? explainDetour(*before)
                 : explainRule("AbsorbScores", before->product, kernel);

    std::optional<Neighbour> after = findProduct(kernel, getLater);
    if (!after)
      return std::nullopt;
    if (after->between)
      return formatv("the probabilities go through {0} before the product",
                     getFirstNode(after->between));
    return explainRule("Attend", kernel, after->product);
  }

  std::string explainRule(StringRef name, KernelOp first,
                          KernelOp second) const {
    StringRef what =
        isContraction(first.getAnchor()) ? "scores" : "probabilities";
    std::optional<Mismatch> mismatch = rules.at(name).explain(first, second);
    if (!mismatch)
      return formatv("the rule {0} would apply, but has not been run", name);
    if (std::optional<std::string> range = describeRange(first, what))
      return *range;
    if (!mismatch->reason.empty())
      return mismatch->reason;
    if (mismatch->condition == "IsOnlyReadBy")
      return describeOtherUse(first, second, what);
    if (mismatch->condition == "HasConstantWeights")
      return formatv("the product that {0} has constant weights, so it stays a "
                     "dense layer, which packs them",
                     what == "scores" ? "makes the scores"
                                      : "reads the probabilities");
    return formatv("the rule {0} stops at its condition {1}", name,
                   mismatch->condition);
  }

  /// The scores are stored for a kernel that has not joined their product.
  std::string explainDetour(Neighbour scores) const {
    bool isDense = scores.product.getAnchor() == Anchor::Dense;
    std::optional<Mismatch> mismatch =
        rules.at(isDense ? "DenseEpilogue" : "AnchorEpilogue")
            .explain(scores.product, scores.between);
    bool isMap = scores.between.getAnchor() == Anchor::Map;
    StringRef cause =
        llvm::StringSwitch<StringRef>(mismatch && isMap ? mismatch->condition
                                                        : "")
            .Case("IsReadPointwiseBy", "repeats them or reads only a part")
            .Case("IsLastInputOf", "also waits for a later kernel")
            .Case("IsWithinLimits", "would make their kernel too large")
            .Default("is a kernel of its own");
    return formatv("the scores are stored for {0}, which {1}",
                   getFirstNode(scores.between), cause);
  }

  llvm::StringMap<KernelRule> rules;
};
} // namespace
