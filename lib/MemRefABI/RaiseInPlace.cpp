// Chooses the ops of a host function that become graph ops, and raises them.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Frontend/Passes.h"
#include "Fuse/MemRefABI/Passes.h"
#include "Fuse/Support/UsesTensors.h"
#include "HostOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_RAISEINPLACE
#include "Fuse/MemRefABI/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

/// The operands of `op`, and what its regions read from outside.
static SmallVector<OpOperand *> getReads(Operation *op) {
  SmallVector<OpOperand *> reads(llvm::make_pointer_range(op->getOpOperands()));
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { reads.push_back(use); });
  return reads;
}

static bool makesTensors(Operation *op) {
  return llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

/// Whether `op` makes a tensor of nothing but scalars.
static bool isFilling(Operation *op) {
  return isa<arith::ConstantOp, bufferization::AllocTensorOp, linalg::FillOp,
             tensor::EmptyOp, tensor::SplatOp>(op);
}

static bool computes(Operation *op) {
  return makesTensors(op) && !isFilling(op) &&
         (op->getName().getDialectNamespace() == "tosa" ||
          isa_and_present<arith::ArithDialect, fgraph::GraphDialect,
                          linalg::LinalgDialect, math::MathDialect>(
              op->getDialect()));
}

namespace {
class Raiser : RewriterBase::Listener {
public:
  Raiser(func::FuncOp function, const FrozenRewritePatternSet &patterns)
      : applicator(patterns), rewriter(function.getContext()) {
    applicator.applyDefaultCostModel();
    rewriter.setListener(this);
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      visit(op);
      return op->hasTrait<OpTrait::IsIsolatedFromAbove>()
                 ? WalkResult::skip()
                 : WalkResult::advance();
    });
  }

  void run() {
    chooseMovement();
    for (Operation *op : ops)
      if (chosen.contains(op) && !isGraphOp(op))
        raise(op);
  }

private:
  void notifyOperationErased(Operation *op) override { chosen.erase(op); }

  static bool allIn(const DenseSet<Value> &set, ValueRange values) {
    return llvm::all_of(values,
                        [&](Value value) { return set.contains(value); });
  }

  void visit(Operation *op) {
    ops.push_back(op);
    if (computes(op))
      chosen.insert(op);
    bool isArithmetic = isScalarArithmetic(op);
    bool isSize =
        isDimension(op) || (isArithmetic && allIn(sizes, op->getOperands()));
    if (isSize)
      sizes.insert_range(op->getResults());
    auto element = dyn_cast<tensor::ExtractOp>(op);
    if (isSize || (isArithmetic && allIn(expressible, op->getOperands())) ||
        (element && isGraphTensor(element.getTensor().getType()) &&
         allIn(sizes, element.getIndices())))
      expressible.insert_range(op->getResults());
  }

  /// Whether `op` only moves elements, between places that the shapes decide.
  bool isMovement(Operation *op) const {
    if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
        slice && !allIn(sizes, slice.getOffsets()))
      return false;
    if (auto insert = dyn_cast<tensor::InsertOp>(op))
      return allIn(sizes, insert.getIndices());
    return makesTensors(op) &&
           (isFilling(op) ||
            isa_and_present<tensor::TensorDialect>(op->getDialect()));
  }

  /// Adds the movement that leads from the arithmetic, then that which leads to
  /// any of it.
  void chooseMovement() {
    for (Operation *op : ops)
      if (isMovement(op) && llvm::any_of(getReads(op), [&](OpOperand *use) {
            return chosen.contains(use->get().getDefiningOp());
          }))
        chosen.insert(op);
    for (SmallVector<Operation *> open(chosen.begin(), chosen.end());
         !open.empty();) {
      for (OpOperand *use : getReads(open.pop_back_val())) {
        Operation *source = use->get().getDefiningOp();
        if (auto element = dyn_cast_if_present<tensor::ExtractOp>(source))
          source = element.getTensor().getDefiningOp();
        if (source && isMovement(source) && chosen.insert(source).second)
          open.push_back(source);
      }
    }
  }

  /// Whether `op` takes `use` as an element, which only the host can compute.
  bool isHostScalar(Operation *op, OpOperand &use) const {
    Type type = use.get().getType();
    bool isIndexAsData =
        type.isIndex() && (use.getOwner() != op || isa<linalg::LinalgOp>(op));
    return (isIndexAsData || isGraphElement(type)) &&
           !expressible.contains(use.get());
  }

  /// The same value, as the element of a tensor.
  Value passThroughTensor(Value scalar) {
    Location loc = scalar.getLoc();
    if (scalar.getType().isIndex())
      return arith::IndexCastOp::create(
          rewriter, loc, scalar.getType(),
          passThroughTensor(arith::IndexCastOp::create(
              rewriter, loc, rewriter.getI64Type(), scalar)));
    Value holder = tensor::FromElementsOp::create(
        rewriter, loc, RankedTensorType::get({}, scalar.getType()), scalar);
    return tensor::ExtractOp::create(rewriter, loc, holder, ValueRange());
  }

  void raise(Operation *op) {
    rewriter.setInsertionPoint(op);
    SmallVector<std::pair<OpOperand *, Value>> scalars;
    for (OpOperand *use : getReads(op)) {
      if (!isHostScalar(op, *use))
        continue;
      scalars.emplace_back(use, use->get());
      use->set(passThroughTensor(use->get()));
    }
    if (failed(applicator.matchAndRewrite(op, rewriter)))
      for (auto [use, scalar] : scalars)
        use->set(scalar);
  }

  PatternApplicator applicator;
  PatternRewriter rewriter;
  /// Producers come before their users.
  SmallVector<Operation *> ops;
  DenseSet<Operation *> chosen;
  /// The scalars that follow from constants and dimensions, and those that also
  /// follow from the elements of tensors.
  DenseSet<Value> sizes, expressible;
};

class RaiseInPlace : public fuse::impl::RaiseInPlaceBase<RaiseInPlace> {
public:
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet raising(context);
    populateTosaToGraphPatterns(raising);
    populateLinalgToGraphPatterns(raising);
    patterns = std::move(raising);
    return success();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!usesTensors(function))
      return markAllAnalysesPreserved();
    Raiser(function, patterns).run();
    eraseDeadOps(function);
  }

private:
  FrozenRewritePatternSet patterns;
};
} // namespace
