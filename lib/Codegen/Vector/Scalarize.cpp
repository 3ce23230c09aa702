// Replaces tensors of one element by that element.

#include "../Simplify.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_SCALARIZE
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

static bool hasOneElement(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && type.getNumElements() == 1;
}

static Value unwrap(OpBuilder &builder, Value tensor) {
  Location loc = tensor.getLoc();
  SmallVector<Value> origin(cast<ShapedType>(tensor.getType()).getRank(),
                            arith::ConstantIndexOp::create(builder, loc, 0));
  return tensor::ExtractOp::create(builder, loc, tensor, origin);
}

static Value wrap(OpBuilder &builder, Type type, Value element) {
  return tensor::FromElementsOp::create(builder, element.getLoc(), type,
                                        element);
}

static void inlineBody(RewriterBase &rewriter, linalg::LinalgOp op) {
  rewriter.setInsertionPoint(op);
  IRMapping mapping;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    mapping.map(op.getMatchingBlockArgument(operand),
                op.isScalar(operand) ? operand->get()
                                     : unwrap(rewriter, operand->get()));
  for (Operation &nested : op.getBlock()->without_terminator()) {
    if (isa<linalg::IndexOp>(nested))
      mapping.map(nested.getResult(0),
                  arith::ConstantIndexOp::create(rewriter, op.getLoc(), 0));
    else
      rewriter.clone(nested, mapping);
  }
  SmallVector<Value> results;
  for (auto [type, yielded] :
       llvm::zip(op->getResultTypes(), op.getBlock()->back().getOperands()))
    results.push_back(wrap(rewriter, type, mapping.lookupOrDefault(yielded)));
  rewriter.replaceOp(op, results);
}

/// Makes a loop carry the element of each such tensor, in place.
static void carryScalars(scf::ForOp loop) {
  for (auto [start, carried, next, result] :
       llvm::zip(loop.getInitArgsMutable(), loop.getRegionIterArgs(),
                 *loop.getYieldedValuesMutable(), loop.getResults())) {
    if (!hasOneElement(carried))
      continue;
    Type type = carried.getType();
    auto retype = [&](OpBuilder builder, Value value) {
      value.setType(cast<ShapedType>(type).getElementType());
      Value wrapped = wrap(builder, type, value);
      value.replaceAllUsesExcept(wrapped, wrapped.getDefiningOp());
    };
    OpBuilder before(loop), atEnd(next.getOwner());
    start.set(unwrap(before, start.get()));
    retype(OpBuilder::atBlockBegin(loop.getBody()), carried);
    next.set(unwrap(atEnd, next.get()));
    retype(OpBuilder(loop->getNextNode()), result);
  }
}

static LogicalResult readThroughSlice(tensor::ExtractOp op,
                                      PatternRewriter &rewriter) {
  auto slice = op.getTensor().getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice)
    return failure();
  SmallVector<Value> indices;
  affine::resolveIndicesIntoOpWithOffsetsAndStrides(
      rewriter, op.getLoc(), slice.getMixedOffsets(), slice.getMixedStrides(),
      slice.getDroppedDims(), op.getIndices(), indices);
  rewriter.replaceOpWithNewOp<tensor::ExtractOp>(op, slice.getSource(),
                                                 indices);
  return success();
}

static LogicalResult writeElement(tensor::InsertSliceOp op,
                                  PatternRewriter &rewriter) {
  if (!hasOneElement(op.getSource()))
    return failure();
  Value element = unwrap(rewriter, op.getSource());
  rewriter.replaceOpWithNewOp<tensor::InsertOp>(
      op, element, op.getDest(),
      getValueOrCreateConstantIndexOp(rewriter, op.getLoc(),
                                      op.getMixedOffsets()));
  return success();
}

/// Writes a task's or a function's only element to its place in the
/// destination.
static void writeInPlace(func::FuncOp function) {
  auto insert = [](OpBuilder &builder, OpOperand &source, Value destination) {
    Location loc = destination.getLoc();
    SmallVector<Value> origin(cast<ShapedType>(destination.getType()).getRank(),
                              arith::ConstantIndexOp::create(builder, loc, 0));
    source.set(tensor::InsertOp::create(
        builder, loc, unwrap(builder, source.get()), destination, origin));
  };
  function.walk([&](tensor::ParallelInsertSliceOp op) {
    OpBuilder builder(op->getParentOp());
    if (hasOneElement(op.getSource()))
      insert(builder, op.getSourceMutable(),
             tensor::ExtractSliceOp::create(
                 builder, op.getLoc(), op.getSourceType(), op.getDest(),
                 op.getMixedOffsets(), op.getMixedSizes(),
                 op.getMixedStrides()));
  });
  function.walk([&](bufferization::MaterializeInDestinationOp op) {
    OpBuilder builder(op);
    if (hasOneElement(op.getSource()))
      insert(builder, op.getSourceMutable(), op.getDest());
  });
}

namespace {
struct Scalarize : fuse::impl::ScalarizeBase<Scalarize> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet patterns(context);
    populateSimplifications(patterns);
    patterns.add(readThroughSlice).add(writeElement);
    simplifications = std::move(patterns);
    return success();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    function.walk(ftensor::expandDot);
    SmallVector<linalg::LinalgOp> tiles;
    function.walk([&](linalg::LinalgOp op) {
      if (op->removeAttr(ftensor::kScheduleAttr) &&
          llvm::all_of(op.getStaticLoopRanges(),
                       [](int64_t extent) { return extent == 1; }))
        tiles.push_back(op);
    });
    if (tiles.empty())
      return;
    pinResults(function);
    IRRewriter rewriter(&getContext());
    for (linalg::LinalgOp op : tiles)
      inlineBody(rewriter, op);
    function.walk(carryScalars);
    simplify(function, simplifications);
    writeInPlace(function);
    simplify(function, simplifications);
  }

private:
  FrozenRewritePatternSet simplifications;
};
} // namespace
