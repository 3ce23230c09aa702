// The control flow that may stand around kernels.

#ifndef FUSE_SUPPORT_CONTROLFLOW_H
#define FUSE_SUPPORT_CONTROLFLOW_H

#include "mlir/IR/Operation.h"

namespace mlir::fuse {

/// Whether `op`, which may be null, is `scf.if`, `scf.for` or `scf.while`.
bool isControlFlow(Operation *op);
/// Whether it is one of the two loops.
bool isLoop(Operation *op);
/// Whether it is control flow, or ends a region of that.
bool passesValuesOn(Operation *op);

/// The operands that control flow may pass on as `value`.
SmallVector<OpOperand *, 2> getIncoming(Value value);

/// The ops of `body` and of the control flow in it, in the order of the text.
/// Those inside any other op, such as a kernel, are left out.
SmallVector<Operation *> getProgramOps(Region &body);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_CONTROLFLOW_H
