// The innermost loop of a matrix product: a row of the right factor is loaded
// once, and each element of the left is broadcast and multiplied onto it.

#include "../RoundWords.h"
#include "../Simplify.h"
#include "Fuse/Codegen/Dot.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "PrefetchWeights.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_LOWERCONTRACTIONS
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

constexpr uint64_t kUnrollFactor = 4;

namespace {
/// A contraction that adds one column times one row to a tile.
struct OuterProduct {
  static std::optional<OuterProduct> match(vector::ContractionOp op);

  int64_t getHeight() const {
    return cast<VectorType>(lhs.getType()).getNumElements();
  }

  vector::ContractionOp op;
  /// If there is one, the column and the row hold its words.
  std::optional<Dot> dot;
  Value lhs, rhs;
};
} // namespace

/// What a factor was before it was widened, split into parts or reshaped.
static Value getStored(Value factor) {
  while (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp,
                         vector::BitCastOp, vector::ShapeCastOp>(
      factor.getDefiningOp()))
    factor = factor.getDefiningOp()->getOperand(0);
  return factor;
}

std::optional<OuterProduct> OuterProduct::match(vector::ContractionOp op) {
  auto sums = dyn_cast<VectorType>(op.getAccType());
  if (!sums || sums.getRank() < 2 || op.isMasked() ||
      op.getKind() != vector::CombiningKind::ADD ||
      op.getLhsType().getElementType() != sums.getElementType())
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  unsigned row = maps[2].getDimPosition(sums.getRank() - 2);
  unsigned column = maps[2].getDimPosition(sums.getRank() - 1);
  SmallVector<int64_t> extents;
  op.getIterationBounds(extents);
  std::optional<Dot> dot = Dot::lookup(op);
  if (!maps[0].isFunctionOfDim(row) || maps[0].isFunctionOfDim(column) ||
      !maps[1].isFunctionOfDim(column) || maps[1].isFunctionOfDim(row) ||
      llvm::product_of(extents) !=
          extents[row] * extents[column] * (dot ? dot->count : 1))
    return std::nullopt;
  if (!dot)
    return OuterProduct{op, dot, op.getLhs(), op.getRhs()};

  Value lhs = getStored(op.getLhs()), rhs = getStored(op.getRhs());
  auto holdsWords = [&](Value words, Type part) {
    auto type = cast<VectorType>(words.getType());
    return type.getElementType() == dot->getWordType(part) &&
           llvm::count_if(type.getShape(),
                          [](int64_t size) { return size != 1; }) <= 1;
  };
  if (!holdsWords(lhs, dot->lhs) || !holdsWords(rhs, dot->rhs))
    return std::nullopt;
  return OuterProduct{op, dot, lhs, rhs};
}

/// Whether memory is still what `read` saw when `user` runs.
static bool isStillCurrent(vector::TransferReadOp read, Operation *user) {
  if (read->getBlock() != user->getBlock() || read.getMask() ||
      read.hasOutOfBoundsDim())
    return false;
  for (Operation *op = read; op != user; op = op->getNextNode())
    if (!isMemoryEffectFree(op) &&
        !isa<vector::TransferReadOp, memref::LoadOp>(op))
      return false;
  return true;
}

/// One row's element of the left factor. Loading it next to its use lets it be
/// broadcast straight from memory, with no register to hold it meanwhile.
static Value getLhsElement(ImplicitLocOpBuilder &b, const OuterProduct &product,
                           int64_t row) {
  SmallVector<int64_t> position;
  for (int64_t size : cast<VectorType>(product.lhs.getType()).getShape())
    position.push_back(size == 1 ? 0 : row);
  auto read = product.lhs.getDefiningOp<vector::TransferReadOp>();
  if (!read || !isa<MemRefType>(read.getShapedType()) ||
      !isStillCurrent(read, product.op))
    return vector::ExtractOp::create(b, product.lhs, position);
  SmallVector<Value> indices = read.getIndices();
  for (auto [result, offset] :
       llvm::zip(read.getPermutationMap().getResults(), position))
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      indices[dim.getPosition()] = b.createOrFold<arith::AddIOp>(
          indices[dim.getPosition()],
          arith::ConstantIndexOp::create(b, offset));
  return memref::LoadOp::create(b, read.getBase(), indices);
}

static Value emitMultiplyAdds(ImplicitLocOpBuilder &b,
                              const OuterProduct &product,
                              const Target &target) {
  vector::ContractionOp op = product.op;
  auto tile = cast<VectorType>(op.getAccType());
  auto getRowType = [&](Value factor) {
    return VectorType::get(tile.getShape().take_back(),
                           getElementTypeOrSelf(factor));
  };
  Value rhs =
      b.createOrFold<vector::ShapeCastOp>(getRowType(product.rhs), product.rhs);
  Value sums = op.getAcc();
  SmallVector<int64_t> position(tile.getRank() - 1, 0);
  for (int64_t row : llvm::seq(tile.getDimSize(tile.getRank() - 2))) {
    position.back() = row;
    Value lhs = vector::BroadcastOp::create(b, getRowType(product.lhs),
                                            getLhsElement(b, product, row));
    Value sum = vector::ExtractOp::create(b, op.getAcc(), position);
    if (product.dot)
      sum = product.dot->emit(b, lhs, rhs, sum, target);
    else if (isa<FloatType>(tile.getElementType()))
      sum = vector::FMAOp::create(b, lhs, rhs, sum);
    else
      sum = arith::AddIOp::create(b, arith::MulIOp::create(b, lhs, rhs), sum);
    sums = vector::InsertOp::create(b, sum, sums, position);
  }
  return sums;
}

/// Unrolls by a fixed factor, and keeps the prefetches of every `period`th
/// step.
static void unroll(scf::ForOp loop, int64_t period) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (trips && trips->ule(kUnrollFactor))
    return;
  SmallVector<Operation *> repeated;
  (void)loopUnrollByFactor(
      loop, kUnrollFactor, [&](unsigned copy, Operation *op, OpBuilder) {
        if (copy % period != 0 && isa<memref::PrefetchOp>(op))
          repeated.push_back(op);
      });
  for (Operation *op : repeated)
    op->erase();
}

static void lower(const OuterProduct &product, const Target &target) {
  vector::ContractionOp op = product.op;
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  bool isDepthLoop =
      loop && llvm::equal(loop.getRegionIterArgs(), ValueRange(op.getAcc()));
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op.replaceAllUsesWith(emitMultiplyAdds(b, product, target));
  op.erase();
  // The short tiles at the end of a block are not worth the code, and come
  // after those that prefetch.
  int64_t height = product.getHeight();
  if (!isDepthLoop || height <= 2)
    return;
  // LLVM would regroup the unrolled additions after `vpmaddwd`, and spill.
  bool addsPairs = product.dot && product.dot->addsSeparately();
  for (auto [version, period] :
       prefetchWeights(loop, getStored(product.rhs), height, target))
    if (!addsPairs)
      unroll(version, period);
}

namespace {
struct LowerContractions
    : fuse::impl::LowerContractionsBase<LowerContractions> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!isKernel(function))
      return;
    FailureOr<Target> target = Target::lookup(function);
    if (failed(target))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    memref::populateFoldMemRefAliasOpPatterns(patterns);
    populateRoundWordsPatterns(patterns, *target);
    (void)applyPatternsGreedily(function, std::move(patterns));

    SmallVector<vector::ContractionOp> ops;
    function.walk([&](vector::ContractionOp op) { ops.push_back(op); });
    for (vector::ContractionOp op : ops)
      if (std::optional<OuterProduct> product = OuterProduct::match(op))
        lower(*product, *target);
  }
};
} // namespace
