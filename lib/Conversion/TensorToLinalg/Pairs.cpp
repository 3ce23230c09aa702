// A word holds a term from each half of the depth, so making words moves no
// element across lanes, whichever way the block lies.

#include "Pairs.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fuse;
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

static LoopTensor emitWords(KernelFunction &function, const LoopTensor &block,
                            unsigned depth, OpFoldResult half) {
  Emitter &top = function.getBuilder();
  LoopTensor low = slice(top, block, depth, top.getIndexAttr(0), half);
  LoopTensor high = slice(top, block, depth, half, half);
  Type word = top.getI32Type();
  Value words = tensor::EmptyOp::create(
      top, tensor::getMixedSizes(top, top.getLoc(), low.tensor), word);
  return function.map(block.loops, {low, high},
                      LoopTensor{words, block.loops, word},
                      [&](Emitter &b, ValueRange parts) {
                        return SmallVector<Value>{
                            ftensor::emitGroup(b, parts, b.getBF16Type())};
                      })[0];
}

LoopTensor fuse::contractInPairs(KernelFunction &function,
                                 ArrayRef<unsigned> domain,
                                 const LoopTensor &lhs, const LoopTensor &rhs,
                                 LoopTensor sums) {
  Emitter &b = function.getBuilder();
  unsigned depth = domain.back();
  OpFoldResult size =
      tensor::getMixedSize(b, b.getLoc(), rhs.tensor, findDim(rhs, depth));
  auto ofSize = [&](AffineExpr expr) {
    return affine::makeComposedFoldedAffineApply(b, b.getLoc(), expr, size);
  };
  AffineExpr count = b.getAffineSymbolExpr(0);
  OpFoldResult half = ofSize(count.floorDiv(2));
  LoopTensor lhsWords = emitWords(function, lhs, depth, half);
  LoopTensor rhsWords = emitWords(function, rhs, depth, half);
  sums = function.dot(domain, lhsWords, b.getBF16Type(), rhsWords,
                      b.getBF16Type(), sums);
  if (function.getLoops()[depth].extent.divideBy(2))
    return sums;

  OpFoldResult paired = ofSize(count.floorDiv(2) * 2), odd = ofSize(count % 2);
  LoopTensor lhsRest = slice(b, lhs, depth, paired, odd);
  return function.contract(domain, lhsRest, slice(b, rhs, depth, paired, odd),
                           sums);
}
