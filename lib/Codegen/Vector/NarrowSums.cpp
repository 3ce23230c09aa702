// A block of steps starts from zero, and is widened once.

#include "NarrowSums.h"
#include "SumLayout.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

Value fuse::widenRow(Emitter &b, const MicroKernel &instruction, Value sums) {
  int64_t n = instruction.signature.getN();
  int64_t width = cast<VectorType>(sums.getType()).getNumElements();
  for (int64_t lane = 0; lane < width; lane += n)
    sums = insertLanes(b, instruction.widen(b, extractLanes(b, sums, lane, n)),
                       sums, lane);
  return sums;
}

SmallVector<OuterProduct> fuse::findBlock(vector::ContractionOp first) {
  InnerLoopAttr plan = getInnerLoop(first);
  SmallVector<OuterProduct> steps{*OuterProduct::match(first)};
  for (vector::ContractionOp last = first;
       static_cast<int64_t>(steps.size()) < plan.getBlock() &&
       last->hasOneUse();) {
    auto next = dyn_cast<vector::ContractionOp>(*last->user_begin());
    if (!next || next.getAcc() != last || getInnerLoop(next) != plan ||
        !onlyReads(last, next) || !OuterProduct::match(next))
      break;
    steps.push_back(*OuterProduct::match(last = next));
  }
  return steps;
}

void fuse::lowerBlock(MutableArrayRef<OuterProduct> steps,
                      const MicroKernel &instruction) {
  constexpr size_t kStepsInTurn = 2;
  Value sums = steps.front().op.getAcc();
  auto tile = cast<VectorType>(sums.getType());
  int64_t width = tile.getShape().back();
  int64_t height = steps.front().getHeight();
  Emitter b(steps.front().op.getLoc(), steps.front().op);
  auto rowType = VectorType::get(width, tile.getElementType());
  SmallVector<Value> narrow(
      height, arith::ConstantOp::create(b, b.getZeroAttr(rowType)));
  SmallVector<int64_t> position(tile.getRank() - 1, 0);

  for (size_t first = 0; first < steps.size(); first += kStepsInTurn) {
    MutableArrayRef<OuterProduct> turn =
        steps.drop_front(first).take_front(kStepsInTurn);
    b.setInsertionPoint(turn.back().op);
    for (int64_t row : llvm::seq(height)) {
      Value &own = narrow[row];
      for (const OuterProduct &step : turn) {
        Value lhs = getLhsElement(b, step, row);
        Groups rhs = step.rhs;
        rhs.bits = b.createOrFold<vector::ShapeCastOp>(rowType, rhs.bits);
        own = emitInstructions(b, instruction, lhs, rhs, own, 0, width);
      }
      if (turn.end() != steps.end())
        continue;
      position.back() = row;
      Value total =
          arith::AddIOp::create(b, vector::ExtractOp::create(b, sums, position),
                                widenRow(b, instruction, own));
      sums = vector::InsertOp::create(b, total, sums, position);
    }
  }
  steps.back().op.replaceAllUsesWith(sums);
  for (OuterProduct &step : llvm::reverse(steps))
    step.op.erase();
}
