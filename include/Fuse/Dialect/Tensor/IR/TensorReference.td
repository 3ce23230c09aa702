// All the ops of the ftensor dialect, for its page of the reference.

include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.td"
include "Fuse/Dialect/Tensor/IR/TensorOps.td"
