// A NaN score spoils the total, and never the maximum.

#include "OnlineSoftmax.h"
#include "../TensorToLinalg/Scalars.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;

SmallVector<Value> fuse::addElements(Emitter &b, ValueRange values) {
  return {emitAdd(b, values[0], values[1])};
}

SmallVector<Value> fuse::addProducts(Emitter &b, ValueRange values) {
  return {emitMultiplyAdd(b, values[0], values[1], values[2])};
}

Value fuse::emitLarger(Emitter &b, Value x, Value maximum) {
  return arith::SelectOp::create(b, emitLess(b, maximum, x, x.getType()), x,
                                 maximum);
}

Value fuse::emitShift(Emitter &b, Value maximum) {
  // While every key so far is masked, any finite shift gives zeros.
  Type type = maximum.getType();
  Value isMasked = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, maximum,
                                         emitConstant(b, -INFINITY, type));
  return arith::SelectOp::create(b, isMasked, emitConstant(b, 0, type),
                                 maximum);
}

Value fuse::emitPower(Emitter &b, Value score, Value shift) {
  return emitExpOfTerm(b, arith::SubFOp::create(b, score, shift));
}

Value fuse::emitGuard(Emitter &b, Value weight) {
  return emitLarger(b, weight, emitConstant(b, 0, weight.getType()));
}

SmallVector<Value> fuse::emitRescaling(Emitter &b, Value largest, Value maximum,
                                       Value total, bool isGuarded) {
  Value larger = emitLarger(b, largest, maximum);
  Value shift = emitShift(b, larger);
  Value decay = emitPower(b, maximum, shift);
  return {larger, arith::MulFOp::create(b, total, decay), shift,
          isGuarded ? emitGuard(b, decay) : decay};
}
