// Resolves and checks the sizes of the ops in one block.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_BLOCKSIZES_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_BLOCKSIZES_H

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"

namespace mlir::fgraph {

/// `sizes` knows the values from outside of `block`, and its arguments. It is
/// left with all that holds at the block's end. `resolveControlFlow` is called
/// for each op of control flow, and must tell it of that op's results.
///
/// A check that can never hold is an error in a function's own block. Any other
/// block may never run, and is made to fail if it does.
LogicalResult resolveBlock(Block &block, fuse::SizeAnalysis &sizes,
                           function_ref<void(Operation *)> resolveControlFlow);

/// Whether `op` is control flow whose regions need `resolveBlock`.
bool isControlFlowOnTensors(Operation *op);

/// What messages call an argument of a function.
std::string describeArgument(BlockArgument argument);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_BLOCKSIZES_H
