// Attention on sequences of different lengths, whose rows are packed.

#ifndef FUSE_DIALECT_TENSOR_IR_RAGGED_H
#define FUSE_DIALECT_TENSOR_IR_RAGGED_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"

namespace mlir::ftensor {

/// The columns of the spans of `ftensor.from_packed`.
enum SpanColumn : uint8_t { kSpanStart, kSpanLength, kSpanFirst, kSpanColumns };

/// Whether `op` reads an `ftensor.from_packed`. Such a kernel keeps its loops
/// as they are, and is Fuse's own to run.
bool isRagged(KernelOp op);

/// The loops of such a kernel that its spans apply to.
struct RaggedLoops {
  Value spans;
  /// None if there is one sequence.
  std::optional<unsigned> batch;
  unsigned key;
  /// None unless the queries are packed too.
  std::optional<unsigned> query;
};

/// None if the kernel is not ragged, or breaks a constraint of
/// `ftensor.from_packed`.
std::optional<RaggedLoops> findRaggedLoops(const Kernel &kernel);

/// The op that packs `result`, or null.
ToPackedOp getPacker(Value result);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_RAGGED_H
