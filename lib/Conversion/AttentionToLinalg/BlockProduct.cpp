// A group of K terms holds one from each of K equal parts of the depth, so
// making groups moves no element across lanes, whichever way the block lies.

#include "BlockProduct.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "OnlineSoftmax.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

static unsigned findDim(const LoopTensor &block, unsigned loop) {
  return llvm::find(block.loops, loop) - block.loops.begin();
}

static LoopTensor slice(Emitter &b, LoopTensor block, unsigned loop,
                        OpFoldResult offset, OpFoldResult size) {
  size_t rank = block.loops.size();
  SmallVector<OpFoldResult> offsets(rank, b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(rank, b.getIndexAttr(1));
  auto sizes = tensor::getMixedSizes(b, b.getLoc(), block.tensor);
  offsets[findDim(block, loop)] = offset;
  sizes[findDim(block, loop)] = size;
  block.tensor =
      tensor::ExtractSliceOp::create(b, block.tensor, offsets, sizes, strides);
  return block;
}

/// Groups of `element`, from the `count` terms at each of the `starts`.
static LoopTensor emitGroups(LinalgBuilder &linalg, const LoopTensor &block,
                             unsigned depth, ArrayRef<OpFoldResult> starts,
                             OpFoldResult count, Type element) {
  Emitter &top = linalg.getBuilder();
  auto parts = llvm::map_to_vector(starts, [&](OpFoldResult start) {
    return slice(top, block, depth, start, count);
  });
  Type type = getGroupType(element, static_cast<int64_t>(starts.size()));
  Value groups = tensor::EmptyOp::create(
      top, tensor::getMixedSizes(top, top.getLoc(), parts[0].tensor), type);
  return linalg.map(block.loops, parts, LoopTensor{groups, block.loops, type},
                    [&](Emitter &b, ValueRange terms) {
                      return SmallVector<Value>{emitGroup(b, terms, element)};
                    })[0];
}

static LoopTensor withInnerLoop(LoopTensor product, InnerLoopAttr innerLoop) {
  product.tensor.getDefiningOp()->setAttr(kInnerLoopAttr, innerLoop);
  return product;
}

/// Plain arithmetic for the few terms that `grouped` leaves over.
static InnerLoopAttr getLoopForRest(InnerLoopAttr grouped) {
  MLIRContext *context = grouped.getContext();
  Type sum = grouped.getMicroKernel().getSum();
  auto plain =
      MicroKernelAttr::get(context, MicroKernelAttr::kPortableName, 1,
                           grouped.getMicroKernel().getN(), 1, sum, sum, sum);
  return InnerLoopAttr::get(context, plain, /*block=*/0, /*unroll=*/1, {},
                            /*prefetch_operands=*/false);
}

LoopTensor fuse::emitBlockProduct(LinalgBuilder &linalg,
                                  ArrayRef<unsigned> domain,
                                  const LoopTensor &lhs, const LoopTensor &rhs,
                                  LoopTensor sums, InnerLoopAttr innerLoop) {
  if (!innerLoop)
    return linalg.update(domain, {lhs, rhs}, sums, addProducts)[0];
  MicroKernelAttr microKernel = innerLoop.getMicroKernel();
  int64_t k = microKernel.getK();
  if (k == 1)
    return withInnerLoop(linalg.contract(domain, lhs, rhs, sums), innerLoop);

  Emitter &b = linalg.getBuilder();
  unsigned depth = domain.back();
  OpFoldResult size =
      tensor::getMixedSize(b, b.getLoc(), rhs.tensor, findDim(rhs, depth));
  auto ofSize = [&](AffineExpr expr) {
    return affine::makeComposedFoldedAffineApply(b, b.getLoc(), expr, size);
  };
  AffineExpr terms = b.getAffineSymbolExpr(0), groups = terms.floorDiv(k);
  auto starts = llvm::map_to_vector(
      llvm::seq(k), [&](int64_t part) { return ofSize(groups * part); });
  LoopTensor lhsGroups = emitGroups(linalg, lhs, depth, starts, ofSize(groups),
                                    microKernel.getLhs());
  LoopTensor rhsGroups = emitGroups(linalg, rhs, depth, starts, ofSize(groups),
                                    microKernel.getRhs());
  sums = withInnerLoop(linalg.dot(domain, lhsGroups, microKernel.getLhs(),
                                  rhsGroups, microKernel.getRhs(), sums),
                       innerLoop);

  OpFoldResult rest = ofSize(terms % k);
  if (isZeroInteger(rest))
    return sums;
  auto addRest = [&] {
    LoopTensor lhsRest = slice(b, lhs, depth, ofSize(groups * k), rest);
    LoopTensor rhsRest = slice(b, rhs, depth, ofSize(groups * k), rest);
    return withInnerLoop(linalg.contract(domain, lhsRest, rhsRest, sums),
                         getLoopForRest(innerLoop));
  };
  if (isa<Attribute>(rest))
    return addRest();

  // Even with no terms, the product would load and store all its sums.
  Value hasRest =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ne, cast<Value>(rest),
                            arith::ConstantIndexOp::create(b, 0));
  auto branch = scf::IfOp::create(b, sums.tensor.getType(), hasRest,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, addRest().tensor);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, sums.tensor);
  sums.tensor = branch.getResult(0);
  return sums;
}
