// Finds the 16-bit floats that must be rounded although no kernel stores them.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_DROPEXCESSPRECISION
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;

namespace {
/// What the users of a value need of it. Each includes those before it.
enum class Need : uint8_t {
  Nothing,
  /// It is a value of its type.
  Rounded,
  /// So is each step of the elementwise work that leads to it.
  RoundedAtEachStep,
};
} // namespace

static bool isNarrowTensor(Value value) {
  return isa<RankedTensorType>(value.getType()) &&
         isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(value));
}

/// Whether the least change of this operand can change the result by much.
static bool isDiscontinuousIn(OpOperand &use) {
  // A negative base has a power only if the exponent is an integer.
  if (isa<PowOp>(use.getOwner()))
    return use.getOperandNumber() == 1;
  return isa<ArgMaxOp, ArgMinOp, CastOp, CeilOp, CompareOp, FloorOp, IsInfOp,
             IsNanOp, RemOp, RoundOp, SignOp, TopKOp>(use.getOwner());
}

/// Whether each element of the result is one of an operand, up to its sign.
static bool passesElementsOn(Operation *op) {
  return isa<AbsOp, BroadcastOp, ConcatOp, GatherElementsOp, GatherNdOp,
             GatherOp, InsertOp, MaxOp, MaxPoolOp, MinOp, NegOp, ReduceMaxOp,
             ReduceMinOp, ReluOp, ReshapeOp, SelectOp, SliceOp, TransposeOp>(
      op);
}

/// Whether a kernel could hold the result more exactly than its type does,
/// given operands that it does not.
static bool addsPrecision(Operation *op) {
  return isa_and_present<GraphDialect>(op->getDialect()) &&
         !passesElementsOn(op) &&
         !isa<CastOp, CeilOp, ConstantOp, CumsumOp, DequantizeBlocksOp, FloorOp,
              IotaOp, RemOp, RoundOp, RoundToTypeOp, ScatterOp, SignOp, TopKOp>(
             op);
}

static Need getNeed(Value value, const DenseMap<Operation *, Need> &needs) {
  Need need = Need::Nothing;
  Operation *firstReader = nullptr;
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (isa<tensor::DimOp>(user))
      continue;
    Need own = needs.lookup(user);
    if (isDiscontinuousIn(use) || (own == Need::RoundedAtEachStep &&
                                   user->hasTrait<ElementwiseOpTrait>()))
      return Need::RoundedAtEachStep;
    if (passesElementsOn(user))
      need = std::max(need, own);
    // One of them may read memory, and another a register.
    if (firstReader && user != firstReader)
      need = std::max(need, Need::Rounded);
    firstReader = firstReader ? firstReader : user;
  }
  return need;
}

/// fma(a, b, c) = round_to_type(a * b) + c
static Operation *roundProduct(FmaOp fma) {
  ImplicitLocOpBuilder b(fma.getLoc(), fma);
  Value product =
      RoundToTypeOp::create(b, MulOp::create(b, fma.getA(), fma.getB()));
  Operation *sum = AddOp::create(b, product, fma.getC());
  fma->replaceAllUsesWith(sum);
  fma.erase();
  return sum;
}

/// x * rsqrt(v) = x / sqrt(v), if that is what the graph said and it became no
/// norm. The rounded inverse is no value of the graph's.
static void restoreDivision(MulOp product) {
  auto inverse = product.getRhs().getDefiningOp<RsqrtOp>();
  auto isRespelt = [](Operation *op) {
    return llvm::is_contained(fuse::getRules(op->getLoc()),
                              "DivisionByDeviation");
  };
  if (!inverse || !isNarrowTensor(product) || !isRespelt(inverse) ||
      !isRespelt(product))
    return;
  IRRewriter rewriter(product);
  Value root = SqrtOp::create(rewriter, inverse.getLoc(), inverse.getInput());
  rewriter.replaceOpWithNewOp<DivOp>(product, product.getLhs(), root);
  if (inverse->use_empty())
    rewriter.eraseOp(inverse);
}

static void roundResult(Operation *op) {
  Value result = op->getResult(0);
  if (llvm::all_of(result.getUsers(), llvm::IsaPred<RoundToTypeOp>))
    return;
  OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  auto rounded = RoundToTypeOp::create(builder, op->getLoc(), result);
  result.replaceAllUsesExcept(rounded, rounded);
}

namespace {
struct DropExcessPrecision
    : fgraph::impl::DropExcessPrecisionBase<DropExcessPrecision> {
  void runOnOperation() override {
    getOperation().walk(restoreDivision);
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (op->getNumResults() == 1 && isNarrowTensor(op->getResult(0)))
        ops.push_back(op);
    });
    DenseMap<Operation *, Need> needs;
    for (Operation *op : llvm::reverse(ops))
      needs.try_emplace(op, getNeed(op->getResult(0), needs));

    for (Operation *op : ops) {
      Need need = needs.lookup(op);
      if (need == Need::Nothing || !addsPrecision(op))
        continue;
      auto fma = dyn_cast<FmaOp>(op);
      roundResult(fma && need == Need::RoundedAtEachStep ? roundProduct(fma)
                                                         : op);
    }
  }
};
} // namespace
