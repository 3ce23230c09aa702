// All conditions become one sum of squares, which takes a single pass over each
// tensor and catches NaN as well.

#include "MaskedBlocks.h"
#include "../TensorToLinalg/Scalars.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;

/// Masks are minus infinity or the lowest float. The three limits lie so far
/// apart that a masked score, with any product whose factors' squares add up to
/// less than the last, has a weight of exactly 0 beside a score that counts.
constexpr double kMasked = -1e30, kCounts = -1e29, kModerate = 1e20;

static Value isAtMost(Emitter &b, Value x, double limit) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, x,
                               emitConstant(b, limit, x.getType()));
}

Value fuse::emitIsMasked(Emitter &b, Value score) {
  return isAtMost(b, score, kMasked);
}

Value fuse::emitCounts(Emitter &b, Value score) {
  Type type = score.getType();
  return emitLess(b, emitConstant(b, kCounts, type), score, type);
}

Value fuse::emitIsModerate(Emitter &b, Value squares) {
  return isAtMost(b, squares, kModerate);
}

LoopTensor fuse::addSquares(LinalgBuilder &linalg, ArrayRef<LoopTensor> inputs,
                            Term term, const LoopTensor &total) {
  // The inputs' own order keeps the reads contiguous.
  SmallVector<unsigned> loops;
  for (const LoopTensor &input : inputs) {
    for (unsigned loop : input.loops) {
      llvm::erase(loops, loop);
      loops.push_back(loop);
    }
  }
  return linalg.update(
      loops, inputs, total, [&](Emitter &b, ValueRange values) {
        Value x = term(b, values.drop_back());
        return SmallVector<Value>{emitMultiplyAdd(b, x, x, values.back())};
      })[0];
}

namespace {
/// A sum over all that speaks against skipping, which must stay moderate.
class SumOfSquares {
public:
  SumOfSquares(LinalgBuilder &linalg, Type type) : linalg(linalg) {
    Emitter &b = linalg.getBuilder();
    Value empty = tensor::EmptyOp::create(b, ArrayRef<int64_t>(), type);
    total = linalg.fill({empty, {}, type}, emitConstant(b, 0, type));
  }

  void add(ArrayRef<LoopTensor> inputs, Term term) {
    total = addSquares(linalg, inputs, term, total);
  }

  /// Adds infinity unless `holds` everywhere.
  void require(ArrayRef<LoopTensor> inputs, Term holds) {
    add(inputs, [&](Emitter &b, ValueRange values) {
      return arith::SelectOp::create(b, holds(b, values),
                                     emitConstant(b, 0, total.element),
                                     emitConstant(b, INFINITY, total.element));
    });
  }

  Value isModerate() const {
    Emitter &b = linalg.getBuilder();
    return emitIsModerate(
        b, tensor::ExtractOp::create(b, total.tensor, ValueRange()));
  }

private:
  LinalgBuilder &linalg;
  LoopTensor total;
};
} // namespace

Value fuse::emitIsMaskedOut(LinalgBuilder &linalg, ArrayRef<LoopTensor> inputs,
                            Term mask, const LoopTensor &maxima,
                            ArrayRef<LoopTensor> factors) {
  Emitter &top = linalg.getBuilder();
  auto isMasked = [&](Emitter &b, ValueRange elements) {
    return emitIsMasked(b, mask(b, elements));
  };
  // The first score alone rules out nearly every block that must be computed.
  auto firsts = llvm::map_to_vector(inputs, [&](const LoopTensor &input) {
    SmallVector<Value> origin(input.loops.size(),
                              arith::ConstantIndexOp::create(top, 0));
    return toRegister(top, tensor::ExtractOp::create(top, input.tensor, origin),
                      input.element);
  });
  Value mayBe = isMasked(top, firsts);
  auto branch =
      scf::IfOp::create(top, top.getI1Type(), mayBe, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(top);
  top.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(top, mayBe);

  top.setInsertionPointToStart(branch.thenBlock());
  SumOfSquares sum(linalg, maxima.element);
  sum.require(inputs, isMasked);
  sum.require(maxima, [](Emitter &b, ValueRange values) {
    return emitCounts(b, values[0]);
  });
  for (const LoopTensor &factor : factors)
    sum.add(factor, [](Emitter &, ValueRange values) { return values[0]; });
  scf::YieldOp::create(top, sum.isModerate());
  return branch.getResult(0);
}
