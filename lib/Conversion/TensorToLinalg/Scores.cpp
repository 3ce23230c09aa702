// Saves work on attention's scores: their scale, and blocks that a mask hides.

#include "Scores.h"
#include "Scalars.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

/// Masks are minus infinity or the lowest float. The three limits lie so far
/// apart that a masked score, with any product whose factors' squares add up to
/// less than the last, has a weight of exactly 0 beside a score that counts.
constexpr double kMasked = -1e30, kCounts = -1e29, kModerate = 1e20;

void fuse::scaleQueriesInstead(KernelOp op) {
  Block &prologue = op.getPrologue().front();
  if (op.getOver().size() != 2)
    return;
  OpOperand &query = prologue.back().getOpOperand(kQuery);
  for (Value product = prologue.getArgument(0); product.hasOneUse();) {
    OpOperand &use = *product.use_begin();
    Operation *scaling = use.getOwner();
    APFloat scale(0.0);
    if (!(isa<fgraph::MulOp>(scaling) ||
          (isa<fgraph::DivOp>(scaling) && use.getOperandNumber() == 0)) ||
        !matchPattern(scaling->getOperand(1 - use.getOperandNumber()),
                      m_ConstantFloat(&scale)))
      return;
    // A query that grew could overflow where no score does.
    double size = std::abs(scale.convertToDouble());
    if (!scale.isNormal() ||
        (isa<fgraph::MulOp>(scaling) ? size > 1 : size < 1))
      return;
    scaling->getResult(0).replaceAllUsesWith(product);
    scaling->moveBefore(query.getOwner());
    use.set(query.get());
    query.set(scaling->getResult(0));
  }
}

static bool usesProduct(Value value) {
  return llvm::is_contained(getUsedArguments(value), 0);
}

bool fuse::isDecidedByMask(Value score) {
  Operation *op = score.getDefiningOp();
  if (!op || !usesProduct(score))
    return true;
  auto varying = llvm::filter_to_vector(op->getOperands(), usesProduct);
  return isa<fgraph::AddOp, fgraph::SubOp, fgraph::MaxOp, fgraph::SelectOp,
             fgraph::RoundToTypeOp>(op) &&
         varying.size() == 1 && isDecidedByMask(varying.front());
}

/// `term` at one point, from an element of each of its inputs.
static Value evaluate(Emitter &b, const Term &term, ValueRange elements) {
  return emitScalars(b, term.value, [&](unsigned argument) {
    if (argument == 0)
      return emitConstant(b, 0, getRegisterType(term.value.getType()));
    // Arguments are asked for in order.
    Value next = elements.front();
    elements = elements.drop_front();
    return next;
  })[0];
}

static Value isAtMost(Emitter &b, Value x, double limit) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, x,
                               emitConstant(b, limit, x.getType()));
}

namespace {
/// A sum over all that speaks against skipping, which must stay moderate.
class Doubts {
public:
  Doubts(KernelFunction &function, Type type)
      : function(function),
        total(function.fill(function.addTemporary({}, type),
                            emitConstant(function.getBuilder(), 0, type))) {}

  void addSquares(ArrayRef<LoopTensor> inputs,
                  function_ref<Value(Emitter &, ValueRange)> get) {
    // The inputs' own order keeps the reads contiguous.
    SmallVector<unsigned> loops;
    for (const LoopTensor &input : inputs) {
      for (unsigned loop : input.loops) {
        llvm::erase(loops, loop);
        loops.push_back(loop);
      }
    }
    total = function.update(
        loops, inputs, total, [&](Emitter &b, ValueRange values) {
          Value x = get(b, values.drop_back());
          return SmallVector<Value>{
              emitAdd(b, arith::MulFOp::create(b, x, x), values.back())};
        })[0];
  }

  void require(ArrayRef<LoopTensor> inputs,
               function_ref<Value(Emitter &, ValueRange)> holds) {
    addSquares(inputs, [&](Emitter &b, ValueRange values) {
      return arith::SelectOp::create(b, holds(b, values),
                                     emitConstant(b, 0, total.element),
                                     emitConstant(b, INFINITY, total.element));
    });
  }

  Value areNone() const {
    Emitter &b = function.getBuilder();
    return isAtMost(b, tensor::ExtractOp::create(b, total.tensor, ValueRange()),
                    kModerate);
  }

private:
  KernelFunction &function;
  LoopTensor total;
};
} // namespace

Value fuse::emitIsMaskedOut(KernelFunction &function, const Term &scores,
                            const LoopTensor &best, const LoopTensor &queries,
                            ArrayRef<Term> factors) {
  Emitter &top = function.getBuilder();
  auto isMasked = [&](Emitter &b, ValueRange elements) {
    return isAtMost(b, evaluate(b, scores, elements), kMasked);
  };
  // The first score alone rules out nearly every block that must be computed.
  auto firsts =
      llvm::map_to_vector(scores.inputs, [&](const LoopTensor &input) {
        SmallVector<Value> origin(input.loops.size(), function.getSizeValue(0));
        return toRegister(top,
                          tensor::ExtractOp::create(top, input.tensor, origin),
                          input.element);
      });
  Value mayBe = isMasked(top, firsts);
  auto branch =
      scf::IfOp::create(top, top.getI1Type(), mayBe, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(top);
  top.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(top, mayBe);

  top.setInsertionPointToStart(branch.thenBlock());
  Doubts doubts(function, best.element);
  doubts.require(scores.inputs, isMasked);
  doubts.require(best, [](Emitter &b, ValueRange values) {
    Type type = values[0].getType();
    return emitLess(b, emitConstant(b, kCounts, type), values[0], type);
  });
  doubts.addSquares(queries,
                    [](Emitter &, ValueRange values) { return values[0]; });
  for (const Term &factor : factors)
    doubts.addSquares(factor.inputs, [&](Emitter &b, ValueRange elements) {
      return evaluate(b, factor, elements);
    });
  scf::YieldOp::create(top, doubts.areNone());
  return branch.getResult(0);
}
