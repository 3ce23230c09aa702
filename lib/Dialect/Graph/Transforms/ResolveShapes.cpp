// Turns what each op needs of its dynamic sizes into checks, and follows sizes
// through control flow.

#include "BlockSizes.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_RESOLVESHAPES
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Size;
using fuse::SizeAnalysis;
using fuse::SymbolicShape;
using Checkpoint = SizeAnalysis::Checkpoint;
/// One for each value. That of a scalar is empty.
using Shapes = SmallVector<SymbolicShape>;

static bool isDynamic(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

namespace {
class Resolver {
public:
  explicit Resolver(func::FuncOp function)
      : function(function),
        sizes(OpBuilder::atBlockBegin(&function.front()), function.getLoc()) {}

  LogicalResult run() {
    for (BlockArgument argument : function.getArguments())
      sizes.addSource(argument, describeArgument(argument));
    return resolve(function.front());
  }

private:
  LogicalResult resolve(Block &block) {
    return resolveBlock(block, sizes,
                        [&](Operation *op) { resolveControlFlow(op); });
  }
  /// Returns the shapes of what the region passes on.
  Shapes resolve(Region &region);
  void resolveControlFlow(Operation *op);
  Shapes resolveIf(scf::IfOp op);
  Shapes resolveLoop(Operation *loop);
  Shapes resolveFor(scf::ForOp loop);
  Shapes resolveWhile(scf::WhileOp loop);
  void findVaryingSizes(Operation *loop);

  Shapes getShapes(ValueRange values);
  void define(ValueRange values, Shapes shapes, StringRef name);
  void forgetVarying(ValueRange carried, Shapes &shapes);
  void noteVarying(ValueRange carried, const Shapes &start, const Shapes &end);
  std::pair<Value, size_t> getKey(Value carried, size_t axis) const {
    return {originals.lookup_or(carried, carried), axis};
  }

  func::FuncOp function;
  SizeAnalysis sizes;
  /// The axes of carried tensors that an iteration may change.
  DenseSet<std::pair<Value, size_t>> varying;
  /// What each value of a trial's copy stands for.
  DenseMap<Value, Value> originals;
  bool isInLoop = false;
};
} // namespace

Shapes Resolver::getShapes(ValueRange values) {
  return llvm::map_to_vector<1>(values, [&](Value value) {
    return isa<RankedTensorType>(value.getType()) ? sizes.getShape(value)
                                                  : SymbolicShape();
  });
}

/// Each invalid size becomes a new dimension, which only the call will know.
void Resolver::define(ValueRange values, Shapes shapes, StringRef name) {
  for (auto [value, shape] : llvm::zip_equal(values, shapes)) {
    for (auto [axis, size] : llvm::enumerate(shape))
      if (!size.isValid())
        size = sizes.getTable().addDimension(
            value, axis, "dimension " + Twine(axis) + " of " + name);
    if (isDynamic(value.getType()))
      sizes.setShape(value, shape);
    else
      sizes.addSource(value, name);
  }
}

Shapes Resolver::resolve(Region &region) {
  (void)resolve(region.front()); // Only a function's own block can fail.
  Operation *exit = region.front().getTerminator();
  return getShapes(exit->getOperands().drop_front(isa<scf::ConditionOp>(exit)));
}

/// Makes the sizes invalid that mean nothing at `outside`.
static Shapes keepOlder(Shapes shapes, const Checkpoint &outside) {
  for (SymbolicShape &shape : shapes)
    for (Size &size : shape)
      if (!outside.isOlder(size))
        size = Size::invalid();
  return shapes;
}

/// A result has one branch's size if the other can prove that its own is equal.
Shapes Resolver::resolveIf(scf::IfOp op) {
  Checkpoint outside(sizes);
  Shapes first = resolve(op.getThenRegion());
  Checkpoint afterFirst(sizes);
  outside.restore();
  if (op.getElseRegion().empty())
    return {};
  Shapes second = resolve(op.getElseRegion());

  auto keepEqual = [&](const Shapes &other, const Shapes &own) {
    Shapes kept = keepOlder(other, outside);
    for (auto [shape, ownShape] : llvm::zip_equal(kept, own))
      for (auto [size, ownSize] : llvm::zip_equal(shape, ownShape))
        if (!sizes.getTable().isCertain(equal(size, ownSize)))
          size = Size::invalid();
    return kept;
  };
  Shapes results = keepEqual(first, second);
  afterFirst.restore();
  for (auto [shape, other] : llvm::zip_equal(results, keepEqual(second, first)))
    for (auto [size, otherSize] : llvm::zip_equal(shape, other))
      size = size.isValid() ? size : otherSize;
  outside.restore();
  return results;
}

void Resolver::forgetVarying(ValueRange carried, Shapes &shapes) {
  for (auto [value, shape] : llvm::zip_equal(carried, shapes))
    for (auto [axis, size] : llvm::enumerate(shape))
      if (varying.contains(getKey(value, axis)))
        size = Size::invalid();
}

void Resolver::noteVarying(ValueRange carried, const Shapes &start,
                           const Shapes &end) {
  for (auto [value, before, after] : llvm::zip_equal(carried, start, end))
    for (size_t axis : llvm::seq(before.size()))
      if (!sizes.getTable().isCertain(equal(before[axis], after[axis])))
        varying.insert(getKey(value, axis));
}

Shapes Resolver::resolveFor(scf::ForOp loop) {
  ValueRange carried = loop.getRegionIterArgs();
  Shapes shapes = getShapes(loop.getInitArgs());
  forgetVarying(carried, shapes);
  Checkpoint outside(sizes);
  define(carried, shapes, "what a loop carries");
  sizes.addSource(loop.getInductionVar(), "a loop's counter");
  Size counter = sizes.getSize(loop.getInductionVar());
  for (const fuse::Comparison &fact :
       {atMost(sizes.getSize(loop.getLowerBound()), counter),
        atMost(counter + 1, sizes.getSize(loop.getUpperBound()))})
    if (fact.isValid() && !loop.getUnsignedCmp())
      (void)sizes.getTable().learn(fact); // It fails if the body never runs.
  noteVarying(carried, shapes, resolve(loop.getRegion()));
  outside.restore();
  return shapes;
}

Shapes Resolver::resolveWhile(scf::WhileOp loop) {
  ValueRange carried = loop.getBeforeArguments();
  Shapes shapes = getShapes(loop.getInits());
  forgetVarying(carried, shapes);
  Checkpoint outside(sizes);
  define(carried, shapes, "what a loop carries");
  Shapes results = keepOlder(resolve(loop.getBefore()), outside);
  outside.restore();
  define(loop.getAfterArguments(), results, "what a loop carries");
  noteVarying(carried, shapes, resolve(loop.getAfter()));
  outside.restore();
  return results;
}

/// Takes the sizes that are not known to vary to stay as they start, and notes
/// those for which an iteration does not bear that out.
Shapes Resolver::resolveLoop(Operation *loop) {
  if (auto counted = dyn_cast<scf::ForOp>(loop))
    return resolveFor(counted);
  return resolveWhile(cast<scf::WhileOp>(loop));
}

/// Resolves copies of a whole nest, until no assumption turns out false. Trials
/// for each inner loop would take exponential time in the depth.
void Resolver::findVaryingSizes(Operation *loop) {
  WalkResult search = loop->walk([](Block *block) {
    return llvm::any_of(block->getArgumentTypes(), isDynamic)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  for (bool changed = search.wasInterrupted(); changed;) {
    IRMapping copies;
    Operation *trial = OpBuilder(loop).clone(*loop, copies);
    for (auto [original, copy] : copies.getValueMap())
      originals[copy] = original;
    size_t before = varying.size();
    resolveLoop(trial);
    changed = varying.size() > before;
    originals.clear();
    trial->erase();
  }
}

void Resolver::resolveControlFlow(Operation *op) {
  Shapes shapes(op->getNumResults());
  if (isControlFlowOnTensors(op) && fuse::isLoop(op)) {
    bool wasInLoop = std::exchange(isInLoop, true);
    if (!wasInLoop)
      findVaryingSizes(op);
    shapes = resolveLoop(op);
    isInLoop = wasInLoop;
  } else if (isControlFlowOnTensors(op)) {
    shapes = resolveIf(cast<scf::IfOp>(op));
  }
  define(op->getResults(), shapes,
         fuse::isLoop(op) ? "a loop's result" : "a branch's result");
}

/// Sizes are values of their own, with no array in memory for an axis to index.
static void selectAmongAxes(tensor::DimOp dim) {
  auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
  std::optional<int64_t> known = dim.getConstantIndex();
  if (!type || (known && *known >= 0 && *known < type.getRank()))
    return;
  ImplicitLocOpBuilder b(dim.getLoc(), dim);
  auto compareAxis = [&](arith::CmpIPredicate predicate, int64_t number) {
    return arith::CmpIOp::create(b, predicate, dim.getIndex(),
                                 arith::ConstantIndexOp::create(b, number));
  };
  cf::AssertOp::create(b,
                       compareAxis(arith::CmpIPredicate::ult, type.getRank()),
                       "tensor.dim needs an axis from 0 to " +
                           std::to_string(type.getRank() - 1));
  Value size = tensor::DimOp::create(b, dim.getSource(), 0);
  for (int64_t axis : llvm::seq<int64_t>(1, type.getRank())) {
    Value isChosen = compareAxis(arith::CmpIPredicate::eq, axis);
    size = arith::SelectOp::create(
        b, isChosen, tensor::DimOp::create(b, dim.getSource(), axis), size);
  }
  dim.replaceAllUsesWith(size);
  dim.erase();
}

namespace {
struct ResolveShapes : fgraph::impl::ResolveShapesBase<ResolveShapes> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    for (Operation *op : fuse::getProgramOps(function.getBody()))
      if (auto dim = dyn_cast<tensor::DimOp>(op))
        selectAmongAxes(dim);
    if (failed(Resolver(function).run()))
      return signalPassFailure();
    function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (op->use_empty() && SizeAnalysis::isSizeOp(op))
        op->erase();
    });
  }
};
} // namespace
