// A range's two bounds become destinations of the kernel's call.

#include "Ranges.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// Whether an earlier kernel, which is a call by now, makes `bound` anew in
/// each call and for this use alone.
static bool isWritable(Value bound) {
  return bound.getDefiningOp<func::CallOp>() && bound.hasOneUse() &&
         !isConstant(bound);
}

/// Gives `function` two more arguments and results, for the range of `result`.
static void appendRange(func::FuncOp function, unsigned result) {
  Operation *exit = function.front().getTerminator();
  ImplicitLocOpBuilder b(function.getLoc(), exit);
  for (int i = 0; i < 2; ++i)
    (void)function.insertArgument(function.getNumArguments(),
                                  RankedTensorType::get({}, b.getF32Type()), {},
                                  b.getLoc());
  ValueRange bounds = function.getArguments().take_back(2);
  auto range = RangeOp::create(b, bounds.getTypes(), exit->getOperand(result),
                               bounds[0], bounds[1]);
  exit->insertOperands(exit->getNumOperands(), range.getResults());
  function.setType(
      b.getFunctionType(function.getArgumentTypes(), exit->getOperandTypes()));
}

static func::CallOp absorb(RangeOp range, unsigned result, func::CallOp call,
                           KernelLibrary &library) {
  func::FuncOp function = library.lookup(call).clone();
  appendRange(function, result);
  SmallVector<Value> operands = call.getOperands();
  operands.append({range.getLow(), range.getHigh()});
  OpBuilder builder(call);
  auto extended = func::CallOp::create(builder, call.getLoc(),
                                       library.intern(function), operands);
  range.replaceAllUsesWith(extended.getResults().take_back(2));
  range.erase();
  // Those of an earlier range have their readers already.
  call.replaceAllUsesWith(extended.getResults().drop_back(2));
  call.erase();
  return extended;
}

func::CallOp fuse::absorbRanges(KernelOp kernel, func::CallOp call,
                                KernelLibrary &library) {
  if (kernel->hasAttr(kConstantAttr))
    return call;
  for (OpResult result : kernel.getResults()) {
    for (Operation *reader : getReaders(result)) {
      auto range = dyn_cast<RangeOp>(reader);
      if (range && isWritable(range.getLow()) && isWritable(range.getHigh()) &&
          range.getLow().getDefiningOp() != call &&
          range.getHigh().getDefiningOp() != call)
        call = absorb(range, result.getResultNumber(), call, library);
    }
  }
  return call;
}
