// Exporters look masks and positions up at indices that only count, and rotate
// features with a concatenation. As slices, broadcasts and selections, these
// cost no kernel.

#include "Indexing.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "StridedIndices.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Extent;

/// Replaces `gather`, which looks up the axes of its table from `first` on at
/// `indices`, if each of those counts along axes that follow the one before's.
static LogicalResult replaceWithSlice(PatternRewriter &rewriter,
                                      Operation *gather, int64_t first,
                                      ArrayRef<StridedIndices> indices) {
  Value table = gather->getOperand(0);
  auto tableType = cast<ShapedType>(table.getType());
  // The shape of the indices, and the same with 1 wherever they repeat.
  fuse::Extents whole, distinct(indices.front().axes.size()), counts;
  for (const StridedIndices::Axis &axis : indices.front().axes)
    whole.push_back(axis.size);
  size_t firstFree = 0;
  for (auto [number, strided] : llvm::enumerate(indices)) {
    std::optional<Extent> count = strided.getCount();
    int64_t limit = tableType.getDimSize(first + number);
    // An index that is out of range stays, to be an error at run time.
    if (!count || (count->isStatic() && ShapedType::isStatic(limit) &&
                   count->getFactor() > limit))
      return failure();
    counts.push_back(*count);
    for (auto [position, axis] : llvm::enumerate(strided.axes)) {
      if (axis.stride == 0)
        continue;
      if (std::exchange(firstFree, position + 1) > position)
        return failure();
      distinct[position] = axis.size;
    }
  }
  auto type = cast<ShapedType>(gather->getResult(0).getType());
  for (auto [size, expected] :
       llvm::zip(whole, type.getShape().drop_front(first)))
    if (size.getStatic() != expected)
      return failure();

  Location loc = gather->getLoc();
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(rewriter, loc, table);
  auto around = [&](ArrayRef<Extent> middle) {
    SmallVector<OpFoldResult> shape(ArrayRef(sizes).take_front(first));
    shape.append(Extent::materialize(rewriter, loc, middle));
    llvm::append_range(shape, llvm::drop_begin(sizes, first + indices.size()));
    return shape;
  };
  Value part = SliceOp::create(
      rewriter, loc, table,
      SmallVector<OpFoldResult>(sizes.size(), rewriter.getIndexAttr(0)),
      around(counts), SmallVector<int64_t>(sizes.size(), 1));
  part = ReshapeOp::create(rewriter, loc, part, around(distinct));
  rewriter.replaceOpWithNewOp<BroadcastOp>(gather, part, around(whole));
  return success();
}

/// Whether every element of a boolean tensor is true.
static bool isAlwaysTrue(Value value) {
  if (isa_and_present<BroadcastOp, ReshapeOp>(value.getDefiningOp()))
    return isAlwaysTrue(value.getDefiningOp()->getOperand(0));
  auto compare = value.getDefiningOp<CompareOp>();
  if (!compare)
    return matchPattern(value, m_One());
  std::optional<StridedIndices> strided = StridedIndices::of(compare.getLhs());
  // A size that is used as a factor may be negative.
  return strided && strided->getCount() &&
         compare.getPredicate() == Predicate::ge &&
         matchPattern(compare.getRhs(), m_Zero());
}

/// Whether `value` is a slice, or a few elementwise ops away from one.
static bool comesFromSlice(Value value, unsigned steps = 3) {
  Operation *op = value.getDefiningOp();
  if (auto slice = dyn_cast_if_present<SliceOp>(op))
    return llvm::all_of(slice.getSteps(),
                        [](int64_t step) { return step == 1; });
  return op && steps > 0 && op->hasTrait<ElementwiseOpTrait>() &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return comesFromSlice(operand, steps - 1);
         });
}

namespace {
/// gather(x, [0, 1, ..., n - 1]) = x[:n]
struct GatherInOrder : OpRewritePattern<GatherOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(GatherOp gather,
                                PatternRewriter &rewriter) const override {
    std::optional<StridedIndices> strided =
        StridedIndices::of(gather.getIndices());
    return strided
               ? replaceWithSlice(rewriter, gather, gather.getAxis(), *strided)
               : failure();
  }
};

/// gather_nd(x, [(i, j) for i < m, j < n]) = x[:m, :n]
struct GatherTuplesInOrder : OpRewritePattern<GatherNdOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(GatherNdOp gather,
                                PatternRewriter &rewriter) const override {
    if (gather.getBatchDims() != 0)
      return failure();
    auto components = StridedIndices::ofComponents(gather.getIndices());
    return components ? replaceWithSlice(rewriter, gather, 0, *components)
                      : failure();
  }
};

/// and(iota >= 0, x) = broadcast(x). An encoder's mask is then one row for all
/// queries.
struct AndWithTruth : OpRewritePattern<AndOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(AndOp both,
                                PatternRewriter &rewriter) const override {
    auto type = dyn_cast<RankedTensorType>(both.getType());
    if (!type || !type.getElementType().isInteger(1))
      return failure();
    bool keepsRight = isAlwaysTrue(both.getLhs());
    ReifiedRankedShapedTypeDims shapes;
    if ((!keepsRight && !isAlwaysTrue(both.getRhs())) ||
        failed(reifyResultShapes(rewriter, both, shapes)))
      return failure();
    rewriter.replaceOpWithNewOp<BroadcastOp>(both, both->getOperand(keepsRight),
                                             shapes.front());
    return success();
  }
};

/// concat(a, b) = reshape(select([[true], [false]], a[..., None, :],
/// b[..., None, :])) along the last axis, for halves that come from slices, as
/// in a rotary embedding. Of equal halves it is a broadcast.
struct JoinHalves : OpRewritePattern<ConcatOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(ConcatOp concat,
                                PatternRewriter &rewriter) const override {
    ValueRange halves = concat.getInputs();
    int64_t width = concat.getType().getShape().back();
    // Halves of one element would leave the kernel no loop to vectorize.
    if (halves.size() != 2 || halves[0].getType() != halves[1].getType() ||
        concat.getAxis() != concat.getType().getRank() - 1 || width <= 2 ||
        (halves[0] != halves[1] &&
         !(comesFromSlice(halves[0]) && comesFromSlice(halves[1]))))
      return failure();
    // Functions of it alone, as the sine and cosine of angles, would each read
    // a broadcast in a kernel of their own. A concat takes them all in.
    if (llvm::all_of(concat->getUsers(), [](Operation *user) {
          return user->hasTrait<ElementwiseOpTrait>() &&
                 user->getNumOperands() == 1;
        }))
      return failure();

    Location loc = concat.getLoc();
    SmallVector<OpFoldResult> shape =
        tensor::getMixedSizes(rewriter, loc, halves[0]);
    auto withAxis = [&](int64_t size) {
      SmallVector<OpFoldResult> sizes = shape;
      sizes.insert(sizes.end() - 1, rewriter.getIndexAttr(size));
      return sizes;
    };
    Value joined = ReshapeOp::create(rewriter, loc, halves[0], withAxis(1));
    if (halves[0] == halves[1]) {
      joined = BroadcastOp::create(rewriter, loc, joined, withAxis(2));
    } else {
      Value isFirst = ConstantOp::create(
          rewriter, loc,
          DenseElementsAttr::get(
              RankedTensorType::get({2, 1}, rewriter.getI1Type()),
              ArrayRef({true, false})));
      joined = SelectOp::create(
          rewriter, loc, isFirst, joined,
          ReshapeOp::create(rewriter, loc, halves[1], withAxis(1)));
    }
    shape.back() = rewriter.getIndexAttr(width);
    rewriter.replaceOpWithNewOp<ReshapeOp>(concat, joined, shape);
    return success();
  }
};
} // namespace

void fgraph::populateIndexingRules(RewritePatternSet &patterns) {
  patterns.add<GatherInOrder, GatherTuplesInOrder, AndWithTruth, JoinHalves>(
      patterns.getContext());
}
