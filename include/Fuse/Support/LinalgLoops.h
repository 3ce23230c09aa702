// Tells which linalg ops can be compiled as they stand, without the graph.

#ifndef FUSE_SUPPORT_LINALGLOOPS_H
#define FUSE_SUPPORT_LINALGLOOPS_H

namespace mlir {
class Operation;
} // namespace mlir

namespace mlir::fuse {

/// Whether `op` is linalg on tensors that plain loops can run safely: each
/// index is a loop or 0, and its body is arithmetic that cannot trap, on its
/// elements and on constants.
bool canRunAsLoops(Operation *op);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_LINALGLOOPS_H
