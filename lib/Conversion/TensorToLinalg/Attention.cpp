// What the strategies of an attention kernel share before it is lowered.

#include "../AttentionToLinalg/AttentionFunction.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// Takes apart a multiply-add that scales `product` down and adds a mask.
static void separateScale(Value product) {
  auto fma = product.hasOneUse()
                 ? dyn_cast<fgraph::FmaOp>(*product.user_begin())
                 : nullptr;
  if (!fma || fma->getOperand(2) == product || !isDecidedByMask(fma, product))
    return;
  ImplicitLocOpBuilder b(fma.getLoc(), fma);
  Value scaled =
      fgraph::MulOp::create(b, fma->getOperand(0), fma->getOperand(1));
  fma->replaceAllUsesWith(fgraph::AddOp::create(b, scaled, fma->getOperand(2)));
  fma.erase();
}

/// (q k) * c = (q * c) k, and likewise for a division: once for each query
/// instead of once for each score. A query that grew could overflow where no
/// score does.
static void scaleQueriesInstead(KernelOp op) {
  if (op.getOver().size() != 2)
    return;
  Block &prologue = op.getPrologue().front();
  OpOperand &query = prologue.back().getOpOperand(Attention::kQuery);
  Value product = prologue.getArgument(0);
  separateScale(product);
  while (product.hasOneUse() && isScaledDown(*product.use_begin())) {
    OpOperand &use = *product.use_begin();
    Operation *scaling = use.getOwner();
    scaling->getResult(0).replaceAllUsesWith(product);
    scaling->moveBefore(query.getOwner());
    use.set(query.get());
    query.set(scaling->getResult(0));
  }
}

/// 1 in a call that takes a strategy of `op` for which `holds`, and else 0.
static Extent emitTakes(KernelOp op, OpBuilder &caller,
                        function_ref<bool(StrategyAttrInterface)> holds) {
  auto variants = dyn_cast<VariantsAttr>(getStrategy(op));
  if (!variants || llvm::all_of(variants.getStrategies(), holds))
    return 1;
  ImplicitLocOpBuilder b(caller.getUnknownLoc(), caller);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto size = cast<Value>(
      Kernel(op).loops[variants.getLoop()].extent.materialize(b, b.getLoc()));
  ArrayRef<StrategyAttrInterface> strategies = variants.getStrategies();
  Value takes = constant(holds(strategies.back()));
  for (size_t i = variants.getUpTo().size(); i-- > 0;) {
    Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::sle, size,
                                       constant(variants.getUpTo()[i]));
    takes =
        arith::SelectOp::create(b, fits, constant(holds(strategies[i])), takes);
  }
  return Extent(takes);
}

func::CallOp fuse::lowerAttention(KernelOp op, StrategyAttrInterface strategy,
                                  Lowering &lowering) {
  scaleQueriesInstead(op);
  Attention attention(op);
  auto worksLast = [&](StrategyAttrInterface each) {
    auto decoding = dyn_cast<DecodingStrategyAttr>(each);
    const Extent &keys = attention.getExtent(attention.key);
    return !decoding || decoding.getSplitFrom().empty() ||
           (keys.isStatic() && keys.getFactor() < decoding.getSplitFrom()[0]);
  };
  Launching launching{
      emitTakes(op, lowering.caller,
                [&](StrategyAttrInterface each) { return each == strategy; }),
      emitTakes(op, lowering.caller, worksLast)};
  if (auto decoding = dyn_cast<DecodingStrategyAttr>(strategy))
    return lowerDecoding(std::move(attention), decoding, launching, lowering);
  return lowerQueryTiles(attention, cast<AttentionStrategyAttr>(strategy),
                         launching, lowering);
}
