// What strategies and schedules need of the ops that hold them.

#include "Fuse/Dialect/Tensor/IR/ByteWeights.h"
#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ftensor;
using ErrorEmitter = function_ref<InFlightDiagnostic()>;

/// The loops along which `vector` has more than one element.
static LoopList getAxes(ArrayRef<int64_t> vector) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(vector.size()),
      [&](unsigned loop) { return vector[loop] > 1; });
}

static LogicalResult verifyRank(ErrorEmitter emitError, StringRef name,
                                ArrayRef<int64_t> tile, const Kernel &nest) {
  if (tile.size() == nest.loops.size())
    return success();
  auto extents = llvm::map_to_vector(nest.loops, [](const Loop &loop) {
    return loop.extent.isStatic() ? std::to_string(loop.extent.getStatic())
                                  : "?";
  });
  return emitError() << "needs a size in '" << name
                     << "' for each of the loops [" << llvm::join(extents, ", ")
                     << "]";
}

static LogicalResult verifyHasWork(ErrorEmitter emitError, const Kernel &nest) {
  if (isEmpty(nest))
    return emitError() << "has no tiles, since a loop is empty: use "
                          "#ftensor.scalar_strategy";
  return success();
}

/// `vector` is optional, and reads the op's table or windows if `looksUp`.
static LogicalResult verifyVector(ErrorEmitter emitError, StringRef name,
                                  ArrayRef<int64_t> vector, Operation *op,
                                  const Kernel &nest, bool looksUp) {
  if (vector.empty())
    return success();
  if (failed(verifyRank(emitError, name, vector, nest)))
    return failure();
  LoopList axes = getAxes(vector);
  if (looksUp && !axes.empty() &&
      (axes.size() > 1 || !looksUpConsecutively(op, nest, axes.front())))
    return emitError() << "has a '" << name << "' along loop " << axes.front()
                       << ", whose elements are not read consecutively";
  return success();
}

LogicalResult MapStrategyAttr::verifyFor(Operation *op,
                                         ErrorEmitter emitError) const {
  std::optional<AnchorFamily> family = getFamily(op);
  if (family != AnchorFamily::Map && family != AnchorFamily::Gather &&
      family != AnchorFamily::Concat)
    return emitError() << "is for elementwise kernels, gathers and concats";
  Kernel nest = getLoopNest(op);
  return success(succeeded(verifyHasWork(emitError, nest)) &&
                 succeeded(verifyRank(emitError, "tasks", getTasks(), nest)) &&
                 succeeded(verifyVector(emitError, "vector", getVector(), op,
                                        nest, nest.table.has_value())));
}

LogicalResult ReductionStrategyAttr::verifyFor(Operation *op,
                                               ErrorEmitter emitError) const {
  std::optional<AnchorFamily> family = getFamily(op);
  if (family != AnchorFamily::Reduction &&
      family != AnchorFamily::Normalization && family != AnchorFamily::Window)
    return emitError() << "is for reductions, normalizations and windows";
  Kernel nest = getLoopNest(op);
  bool readsWindows = getWindows(nest) != nullptr;
  if (failed(verifyHasWork(emitError, nest)) ||
      failed(verifyRank(emitError, "tasks", getTasks(), nest)) ||
      failed(verifyVector(emitError, "vector", getVector(), op, nest,
                          readsWindows)) ||
      failed(verifyVector(emitError, "epilogue_vector", getEpilogueVector(), op,
                          nest, /*looksUp=*/false)))
    return failure();
  for (auto [loop, size] : llvm::enumerate(getTasks()))
    if (size != 0 && nest.loops[loop].reduced)
      return emitError() << "must have 0 in 'tasks' for loop " << loop
                         << ": a task takes whole rows";

  auto isInRow = [&](unsigned loop) { return nest.loops[loop].reduced; };
  bool liesAlong = llvm::any_of(getAxes(getVector()), isInRow);
  bool liesAcross = !liesAlong && !getAxes(getVector()).empty();
  if (liesAlong && readsWindows)
    return emitError() << "must have its 'vector' across the windows";
  if (!liesAlong && getAccumulators() != 1)
    return emitError() << "has 'accumulators', but no 'vector' along the rows";
  if (!getEpilogueVector().empty() &&
      (liesAcross || family == AnchorFamily::Normalization ||
       llvm::any_of(getAxes(getEpilogueVector()), isInRow)))
    return emitError() << "may have an 'epilogue_vector' only across rows that "
                          "are reduced one by one";
  return success();
}

namespace {
/// Checks a strategy's layouts and types against the factors of a product.
struct FactorChecks {
  LogicalResult verifyLayout(FactorAttr factor, Value value,
                             ArrayRef<unsigned> loops) const {
    switch (factor.getLayout()) {
    case Layout::InPlace:
      if (microKernel.getK() > 1 || !product.getReadableFactor(value, loops))
        return emitError() << "cannot read a factor in place that is computed, "
                              "broadcast, converted or taken K at a time";
      return success();
    case Layout::Packed:
      if (!product.getPackableFactor(value))
        return emitError() << "cannot pack a factor that is not a constant of "
                              "known size, or in a kernel that runs once";
      return success();
    case Layout::Copied:
      break;
    }
    if (failed(verifyVector(
            emitError, "vector", factor.getVector(), product.op, product.kernel,
            value == product.lhs && getWindows(product.kernel))))
      return failure();
    for (unsigned loop : getAxes(factor.getVector()))
      if (!llvm::is_contained(loops, loop))
        return emitError() << "copies a factor along loop " << loop
                           << ", which the factor does not have";
    return success();
  }

  /// Whether the micro-kernel's `operand` type, read from `factor`, holds the
  /// values. A byte's sign may change only if `mayShift`.
  bool holds(Type operand, FactorAttr factor, Value value, bool isLeft,
             bool mayShift = false) const {
    Type stored = factor.getElement(), narrow = stripWidening(value).getType();
    if (microKernel.getK() == 1)
      return factor.getLayout() != Layout::Packed
                 ? stored == operand
                 : getRegisterType(narrow) == operand &&
                       (stored == operand ||
                        (stored == narrow && isa<FloatType>(narrow)));
    if (operand.isBF16())
      return stored == operand;
    if (!narrow.isInteger(8))
      return false;
    return stored == (isLeft ? operand : narrow) &&
           (operand.isInteger(16) || operand == narrow || mayShift);
  }

  const Product &product;
  MicroKernelAttr microKernel;
  ErrorEmitter emitError;
};
} // namespace

LogicalResult ProductStrategyAttr::verifyFor(Operation *op,
                                             ErrorEmitter emitError) const {
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel || !Product::canTile(kernel))
    return emitError() << "is for matrix products, and for convolutions that "
                          "are not depthwise";
  Product product(kernel);
  MicroKernelAttr microKernel = getInnerLoop().getMicroKernel();
  if (failed(verifyHasWork(emitError, product.kernel)))
    return failure();
  if (getRhs().size() != product.rhs.size())
    return emitError() << "needs " << product.rhs.size() << " factors in 'rhs'";
  if (microKernel.getSum() != product.sumType)
    return emitError() << "needs a micro-kernel that sums " << product.sumType;
  // Weights are prepared by the machine that compiles.
  if (op->hasAttr(kConstantAttr) && !microKernel.isPortable())
    return emitError() << "may not name an instruction in a kernel that runs "
                          "once: use \"multiply_add\"";

  bool arePacked = llvm::all_of(getRhs(), [](FactorAttr factor) {
    return factor.getLayout() == Layout::Packed;
  });
  if (int64_t k = microKernel.getK(); k > 1) {
    int64_t depth = product.getInnermost(product.depth);
    // Padding floats is no option: infinity times zero is NaN.
    bool mayPad = arePacked && product.sumType.isInteger();
    if (getWindows(product.kernel) || ShapedType::isDynamic(depth) ||
        (depth % k != 0 && !mayPad))
      return emitError() << "cannot take the depth " << k << " terms at a time";
  }

  FactorChecks checks{product, microKernel, emitError};
  if (failed(checks.verifyLayout(getLhs(), product.lhs, product.getLhsLoops())))
    return failure();
  if (!checks.holds(microKernel.getLhs(), getLhs(), product.lhs,
                    /*isLeft=*/true, arePacked))
    return emitError() << "cannot multiply the left factor as "
                       << getLhs().getElement() << " in " << microKernel;
  for (auto [factor, value] : llvm::zip(getRhs(), product.rhs)) {
    if (failed(checks.verifyLayout(factor, value, product.getRhsLoops())))
      return failure();
    if (!checks.holds(microKernel.getRhs(), factor, value, /*isLeft=*/false))
      return emitError() << "cannot multiply a right factor as "
                         << factor.getElement() << " in " << microKernel;
    if (getNarrowSteps(getInnerLoop()) != 0 &&
        (!arePacked || !ByteWeights::isKnown(product, value)))
      return emitError() << "can sum a 'block' in 16 bits only if each right "
                            "factor is one packed matrix of an fgraph.constant";
  }
  return success();
}

LogicalResult LineStrategyAttr::verifyFor(Operation *op,
                                          ErrorEmitter emitError) const {
  if (!walksLines(op))
    return emitError() << "is for cumsum, scatter and top_k";
  auto sum = dyn_cast<fgraph::CumsumOp>(op);
  if (getVector() != 0 && !walksLinesTogether(op))
    return emitError()
           << "may have a 'vector' only in a cumsum or a scatter of slices";
  if (getWideSums() &&
      !(sum && isa<FloatType>(getElementTypeOrSelf(sum.getType()))))
    return emitError() << "may have 'wide_sums' only in a cumsum of floats";
  return success();
}

LogicalResult ScalarStrategyAttr::verifyFor(Operation *op,
                                            ErrorEmitter emitError) const {
  if (walksLines(op))
    return emitError() << "must be a #ftensor.line_strategy";
  if (isa<OnlineAttentionOp>(op) || getFamily(op) == AnchorFamily::Attention)
    return emitError() << "must be an #ftensor.attention_strategy";
  return success();
}

LogicalResult VariantsAttr::verifyFor(Operation *op,
                                      ErrorEmitter emitError) const {
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel ||
      static_cast<uint64_t>(getLoop()) >= kernel.getStaticSizes().size() ||
      Kernel(kernel).loops[getLoop()].extent.isStatic())
    return emitError() << "has variants for loop " << getLoop()
                       << ", which is no dynamic loop of a kernel";
  if (kernel.getAnchor() == Anchor::Concat)
    return emitError() << "has variants, which a concat cannot take";
  for (StrategyAttrInterface strategy : getStrategies()) {
    // The two ways to run a convolution see its results in different shapes.
    if (isWindowed(kernel.getAnchor()) &&
        strategy.getTypeID() != Attribute(getStrategies().front()).getTypeID())
      return emitError() << "must have variants of one kind for windows";
    if (failed(strategy.verifyFor(op, emitError)))
      return failure();
  }
  return success();
}

LogicalResult ftensor::verifyStrategy(Operation *op) {
  Attribute value = op->getDiscardableAttr(kStrategyAttr);
  if (!value)
    return success();
  auto strategy = dyn_cast<StrategyAttrInterface>(value);
  if (!strategy)
    return op->emitOpError() << "has " << value << " as its strategy";
  if (!takesStrategy(op) && !isa<OnlineAttentionOp>(op))
    return op->emitOpError("takes no strategy");
  return strategy.verifyFor(
      op, [&] { return op->emitOpError("has a strategy that "); });
}

static LogicalResult verifySchedule(Operation *op, Attribute value) {
  auto schedule = dyn_cast<ScheduleAttr>(value);
  if (!schedule)
    return op->emitOpError() << "has " << value << " as its schedule";
  // Its loops are known only once it is valid.
  if (auto attention = dyn_cast<OnlineAttentionOp>(op);
      attention && failed(attention.verifyRegions()))
    return failure();
  SmallVector<utils::IteratorType> iterators;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    iterators = structured.getIteratorTypesArray();
  else if (auto tileable = dyn_cast<TilingInterface>(op))
    iterators = tileable.getLoopIteratorTypes();
  else
    return op->emitOpError("has a schedule, but cannot be tiled");

  if (!schedule.getVector().empty() &&
      schedule.getVector().size() != iterators.size())
    return op->emitOpError("needs a vector size for each loop");
  for (LevelAttr level : schedule.getLevels()) {
    if (level.getSizes().size() != iterators.size())
      return op->emitOpError("needs a tile size for each loop, not ") << level;
    auto tiles = [&](utils::IteratorType type) {
      return llvm::any_of(llvm::seq(iterators.size()), [&](size_t loop) {
        return level.getSizes()[loop] != 0 && iterators[loop] == type;
      });
    };
    Tiling tiling = level.getTiling();
    if (tiling == Tiling::Tasks && tiles(utils::IteratorType::reduction))
      return op->emitOpError("cannot share a reduction among the tasks of ")
             << level;
    if (tiling == Tiling::Padded && tiles(utils::IteratorType::reduction))
      return op->emitOpError("cannot pad a reduction to ") << level;
    if ((tiling == Tiling::Partial || tiling == Tiling::Compensated) &&
        tiles(utils::IteratorType::parallel))
      return op->emitOpError("does not reduce along the loops of ") << level;
  }
  return success();
}

LogicalResult ftensor::verifyPlanAttribute(Operation *op,
                                           NamedAttribute attribute) {
  // A kernel checks its own strategy, once its regions are known to be valid.
  if (attribute.getName() == kStrategyAttr && isa<KernelOp>(op))
    return success();
  if (failed(op->getName().verifyInvariants(op)))
    return failure();
  if (attribute.getName() == kStrategyAttr)
    return verifyStrategy(op);
  if (attribute.getName() == kScheduleAttr)
    return verifySchedule(op, attribute.getValue());
  if (!isa<InnerLoopAttr>(attribute.getValue()) ||
      !isa<linalg::ContractOp, linalg::GenericOp, vector::ContractionOp>(op))
    return op->emitOpError()
           << "has '" << kInnerLoopAttr
           << "', which is an #ftensor.inner_loop on a product";
  return success();
}
