// Each entry of a sparse panel is a product of depth 1 with the column of the
// left factor that it names.

#include "SparsePanels.h"
#include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Indices = SmallVector<OpFoldResult>;

/// Whether `op` only adds up dot products along its last loop, which is the
/// last dimension of its left factor and the last but one of its right.
static bool isDotAlongSteps(linalg::GenericOp op) {
  Block *body = op.getBlock();
  auto dot = dyn_cast<DotOp>(body->front());
  if (!dot || op.getNumDpsInputs() != 2 || op.getNumReductionLoops() != 1 ||
      !op.hasPureTensorSemantics() ||
      !cast<linalg::LinalgOp>(*op).hasOnlyProjectedPermutations() ||
      !llvm::equal(dot->getOperands(), body->getArguments()) ||
      !llvm::equal(body->back().getOperands(), dot->getResults()))
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineExpr depth = getAffineDimExpr(op.getNumLoops() - 1, op.getContext());
  return linalg::isReductionIterator(op.getIteratorTypesArray().back()) &&
         maps[0].getNumResults() > 0 && maps[0].getResults().back() == depth &&
         maps[1].getNumResults() > 1 && maps[1].getResults().end()[-2] == depth;
}

/// Whether `slice` is the first columns of one panel, less the panel's own
/// dimension.
static bool isPanel(tensor::ExtractSliceOp slice) {
  ArrayRef<int64_t> whole = slice.getSourceType().getShape();
  ArrayRef<int64_t> sizes = slice.getStaticSizes();
  return slice.hasUnitStride() && sizes.end()[-2] == whole.end()[-2] &&
         slice.getStaticOffsets().back() == 0 &&
         llvm::product_of(slice.getType().getShape().drop_back(2)) == 1 &&
         slice.getType().getShape().take_back(2) == sizes.take_back(2);
}

static Value readIndex(Emitter &b, Value list, Value position) {
  return arith::IndexCastUIOp::create(
      b, b.getIndexType(), tensor::ExtractOp::create(b, list, position));
}

/// The part of `tensor` that is at `position` along `dim`, and has `sizes`
/// along the others.
static Value takeOne(Emitter &b, Value tensor, Indices sizes, size_t dim,
                     Value position) {
  Indices offsets(sizes.size(), b.getIndexAttr(0));
  offsets[dim] = position;
  sizes[dim] = b.getIndexAttr(1);
  return tensor::ExtractSliceOp::create(
      b, tensor, offsets, sizes, Indices(sizes.size(), b.getIndexAttr(1)));
}

void fuse::skipZeroSteps(RewriterBase &rewriter, linalg::GenericOp op) {
  if (!isDotAlongSteps(op))
    return;
  Value lhs = op.getInputs()[0];
  auto slice = op.getInputs()[1].getDefiningOp<tensor::ExtractSliceOp>();
  auto sparse =
      slice ? slice.getSource().getDefiningOp<SparsePanelsOp>() : nullptr;
  if (!sparse || !isPanel(slice))
    return;

  Emitter b(op.getLoc(), op);
  Indices offsets = slice.getMixedOffsets();
  auto [number, operands] = computeLinearIndex(
      b.getIndexAttr(0),
      computeStrides(sparse.getType().getShape().drop_back(2)),
      getValueOrCreateConstantIndexOp(b, op.getLoc(),
                                      ArrayRef(offsets).drop_back(2)));
  auto readStart = [&](AffineExpr panel, ArrayRef<OpFoldResult> values) {
    return readIndex(
        b, sparse.getStarts(),
        affine::makeComposedAffineApply(b, op.getLoc(), panel, values));
  };
  Value first = readStart(number, operands);
  Value end = readStart(number + 1, operands);

  // The rows of the entries take the place of the panel's steps.
  size_t rank = slice.getType().getRank();
  Indices sizes(rank - 2, b.getIndexAttr(1));
  sizes.append(tensor::getMixedSizes(b, op.getLoc(), sparse.getGroups()));
  Value groups = ViewOp::create(b, sparse.getGroups(), sizes);
  sizes.back() = slice.getMixedSizes().back();
  Indices lhsSizes = tensor::getMixedSizes(b, op.getLoc(), lhs);

  auto loop = scf::ForOp::create(
      b, first, end, arith::ConstantIndexOp::create(b, 1), op.getOutputs());
  b.setInsertionPointToEnd(loop.getBody());
  Value entry = loop.getInductionVar();
  Value column = takeOne(b, lhs, lhsSizes, lhsSizes.size() - 1,
                         readIndex(b, sparse.getSteps(), entry));
  Value row = takeOne(b, groups, sizes, rank - 2, entry);
  Operation *step = b.clone(*op);
  step->setOperands({column, row, loop.getRegionIterArg(0)});
  scf::YieldOp::create(b, step->getResults());
  rewriter.replaceOp(op, loop);
}
