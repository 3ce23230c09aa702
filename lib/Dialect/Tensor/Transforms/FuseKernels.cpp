// Binds the native names of FuseKernels.pdll, and runs its rules in phases.

#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Join.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::ftensor {
#define GEN_PASS_DEF_FUSEKERNELS
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;

#include "FuseKernels.h.inc"

/// The last kernel before `op` that `accepts`. Unlike `isBeforeInBlock`, which
/// numbers the whole block anew after every join, this costs only the distance.
static KernelOp findBefore(Operation *op, function_ref<bool(KernelOp)> accepts,
                           Operation *limit = nullptr) {
  while ((op = op->getPrevNode()) && op != limit)
    if (auto kernel = dyn_cast<KernelOp>(op); kernel && accepts(kernel))
      return kernel;
  return nullptr;
}

/// The last of the kernels that `consumer` reads and that `accepts`.
static KernelOp findProducer(KernelOp consumer,
                             function_ref<bool(KernelOp)> accepts) {
  llvm::SmallSetVector<KernelOp, 4> producers = getProducers(consumer);
  producers.remove_if([&](KernelOp producer) { return !accepts(producer); });
  if (producers.size() <= 1)
    return producers.empty() ? nullptr : producers.front();
  return findBefore(consumer,
                    [&](KernelOp other) { return producers.contains(other); });
}

template <Planner plan>
static std::optional<Join> withinLimits(KernelOp first, KernelOp second) {
  std::optional<Join> join = plan(first, second);
  if (join && join->findExcess())
    return std::nullopt;
  return join;
}

constexpr Planner planSmallEpilogue = withinLimits<planEpilogue>;
constexpr Planner planSmallPrologue = withinLimits<planPrologue>;

template <Planner plan>
static KernelOp findJoinable(KernelOp consumer) {
  return findProducer(consumer, [&](KernelOp producer) {
    return plan(producer, consumer).has_value();
  });
}

static KernelOp findLastProducer(KernelOp consumer) {
  Kernel kernel(consumer);
  return findProducer(consumer, [&](KernelOp producer) {
    return !producer.isCopy() &&
           llvm::any_of(kernel.extras, [&](const Access &extra) {
             return extra.buffer.getDefiningOp() == producer &&
                    kernel.isWhole(extra) &&
                    extra.dims.size() == kernel.loops.size();
           });
  });
}

static KernelOp findSibling(KernelOp second) {
  if (second.getAnchor() != Anchor::Dense || second.getSources().empty())
    return nullptr;
  // Every layer of a decoder may read the encoder's result.
  Value input = stripViews(second.getSources()[0]);
  unsigned distance = 0;
  KernelOp found = findBefore(
      second,
      [&](KernelOp first) {
        return ++distance > kMaxKernelsBetween ||
               (llvm::is_contained(
                    llvm::map_range(first.getSources(), stripViews), input) &&
                planSiblings(first, second));
      },
      input.getDefiningOp());
  return distance > kMaxKernelsBetween ? nullptr : found;
}

static bool staysSimple(const std::optional<Join> &join, KernelOp anchored) {
  return join && countIrregularities(join->kernel) <=
                     countIrregularities(Kernel(anchored));
}

static bool canAddress(KernelOp movement, KernelOp reader) {
  return staysSimple(planPrologue(movement, reader), reader);
}

/// A range is gathered as its tensor is stored. If it needs the moved tensor,
/// that is better stored only so, for every reader.
static bool isStoredForRange(KernelOp movement) {
  if (hasManyReaders(movement.getResult(0)))
    return false;
  return llvm::any_of(getReaders(movement.getResult(0)), [&](Operation *op) {
    auto reader = dyn_cast<KernelOp>(op);
    return reader &&
           llvm::is_contained({Anchor::Min, Anchor::Max}, reader.getAnchor()) &&
           !canAddress(movement, reader);
  });
}

static KernelOp findAddressableMovement(KernelOp consumer) {
  return findProducer(consumer, [&](KernelOp producer) {
    return producer.isCopy() && canAddress(producer, consumer) &&
           !isStoredForRange(producer);
  });
}

static KernelOp findOuterMap(KernelOp consumer) {
  return findProducer(consumer, [&](KernelOp producer) {
    // A broadcast that is no part of a mask waits for its best use.
    return (!producer.isCopy() || consumer.getAnchor() == Anchor::Map) &&
           isOuterMap(producer) &&
           staysSimple(planSmallPrologue(producer, consumer), consumer);
  });
}

namespace {
/// Registers natives that take and give kernels.
class Natives {
public:
  explicit Natives(PDLPatternModule &module) : module(module) {}

  void check(StringRef name, bool (*holds)(KernelOp)) {
    module.registerConstraintFunction(
        name, [=](PatternRewriter &, PDLResultList &, ArrayRef<PDLValue> args) {
          return success(holds(get(args[0])));
        });
  }

  void check(StringRef name, bool (*holds)(KernelOp, KernelOp)) {
    module.registerConstraintFunction(
        name, [=](PatternRewriter &, PDLResultList &, ArrayRef<PDLValue> args) {
          return success(holds(get(args[0]), get(args[1])));
        });
  }

  void find(StringRef name, KernelOp (*search)(KernelOp)) {
    module.registerConstraintFunction(name, [=](PatternRewriter &,
                                                PDLResultList &results,
                                                ArrayRef<PDLValue> args) {
      KernelOp found = search(get(args[0]));
      if (found)
        results.push_back(Value(found.getResult(0)));
      return success(found != nullptr);
    });
  }

  void join(StringRef name, Planner plan) {
    module.registerRewriteFunction(name, [=](PatternRewriter &rewriter,
                                             PDLResultList &,
                                             ArrayRef<PDLValue> args) {
      std::optional<Join> planned = plan(get(args[0]), get(args[1]));
      if (planned)
        planned->apply(rewriter);
      return success(planned.has_value());
    });
  }

private:
  static KernelOp get(PDLValue value) {
    if (auto result = value.dyn_cast<Value>())
      return result.getDefiningOp<KernelOp>();
    return cast<KernelOp>(value.cast<Operation *>());
  }

  PDLPatternModule &module;
};
} // namespace

static void bindNatives(PDLPatternModule &module) {
  Natives natives(module);
  natives.check("IsElementwise", [](KernelOp op) {
    return op.getAnchor() == Anchor::Map && !op.isCopy();
  });
  natives.check("IsMovement", [](KernelOp op) { return op.isCopy(); });

  natives.find("LastProducer", findLastProducer);
  natives.check("FitsEpilogue", [](KernelOp producer, KernelOp consumer) {
    return planSmallEpilogue(producer, consumer).has_value();
  });
  natives.check("FitsEpilogueSimply", [](KernelOp producer, KernelOp consumer) {
    return staysSimple(planSmallEpilogue(producer, consumer), producer);
  });
  natives.join("JoinEpilogue", planEpilogue);

  natives.find("SlicedProducer", findJoinable<planSlice>);
  natives.join("ComputeSlice", planSlice);

  natives.find("InlinableProducer", findJoinable<planSmallPrologue>);
  natives.find("SimplyInlinableProducer", [](KernelOp consumer) {
    return findProducer(consumer, [&](KernelOp producer) {
      return staysSimple(planSmallPrologue(producer, consumer), consumer);
    });
  });
  natives.find("SimplyInlinableMovement", findAddressableMovement);
  natives.find("InlinableOuterMap", findOuterMap);
  natives.join("JoinPrologue", planPrologue);

  natives.find("Sibling", findSibling);
  natives.join("JoinSiblings", planSiblings);

  natives.find("AttendedSoftmax", findJoinable<planAttention>);
  natives.join("JoinAttention", planAttention);
  natives.find("ScoreProduct", findJoinable<planScores>);
  natives.join("JoinScores", planScores);
}

template <typename Rule>
static constexpr StringRef getFamily() {
  if (std::is_same_v<Rule, MergeSiblings>)
    return "siblings";
  if (llvm::is_one_of<Rule, Attend, AbsorbScores>::value)
    return "attention";
  return llvm::is_one_of<Rule, RecomputeMask, AddressOperand, AbsorbProducer,
                         AbsorbAnyProducer>::value
             ? "prologue"
             : "epilogue";
}

template <typename... Rules>
static void addRules(RewritePatternSet &patterns,
                     function_ref<bool(StringRef)> isWanted) {
  ((isWanted(getFamily<Rules>()) ? patterns.add<Rules>(patterns.getContext())
                                 : patterns),
   ...);
  bindNatives(patterns.getPDLPatterns());
  patterns.add(KernelOp::canonicalize, /*benefit=*/100);
}

LogicalResult ftensor::populateRuleFamily(RewritePatternSet &patterns,
                                          StringRef family) {
  if (!llvm::is_contained(kRuleFamilies, family))
    return failure();
  addRules<AbsorbElementwise, AbsorbTranspose, AbsorbAnyConsumer, NarrowToSlice,
           RecomputeMask, AddressOperand, AbsorbProducer, AbsorbAnyProducer,
           MergeSiblings, Attend, AbsorbScores>(
      patterns, [&](StringRef name) { return name == family; });
  return success();
}

namespace {
struct FuseKernels : ftensor::impl::FuseKernelsBase<FuseKernels> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    for (const std::string &family : disable)
      if (!llvm::is_contained(kRuleFamilies, family))
        return emitError(UnknownLoc::get(context), "no family of rules is '")
               << family << "'";

    // A mask would otherwise absorb its readers, and be stored for them.
    addPhase<RecomputeMask>(context);
    // The best use of each transpose comes first: in an operand's addressing,
    // then in a result's, and only then at the price of split loops.
    addPhase<AbsorbElementwise, NarrowToSlice>(context);
    addPhase<AbsorbElementwise, AddressOperand, MergeSiblings>(context);
    addPhase<AbsorbElementwise, AbsorbTranspose, AbsorbProducer>(context);
    addPhase<AbsorbAnyConsumer>(context);
    addPhase<AbsorbAnyConsumer, AbsorbAnyProducer, MergeSiblings>(context);
    addPhase<Attend, AbsorbScores>(context);
    return success();
  }

  void runOnOperation() override {
    auto config = GreedyRewriteConfig().setUseTopDownTraversal();
    for (const FrozenRewritePatternSet &phase : phases)
      // Stopping short of a fixed point costs speed, not correctness.
      (void)applyPatternsGreedily(getOperation(), phase, config);
  }

private:
  template <typename... Rules>
  void addPhase(MLIRContext *context) {
    RewritePatternSet patterns(context);
    addRules<Rules...>(patterns, [&](StringRef family) {
      return !llvm::is_contained(disable, family);
    });
    phases.emplace_back(std::move(patterns));
  }

  SmallVector<FrozenRewritePatternSet> phases;
};
} // namespace
