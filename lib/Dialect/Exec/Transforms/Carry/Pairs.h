// Which outputs become which inputs, and whether that can happen in place.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_CARRY_PAIRS_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_CARRY_PAIRS_H

#include "Fuse/Runtime/Carry.h"
#include "GraphSizes.h"

namespace mlir::fexec {

struct Pair {
  FuseCarryKind kind;
  BlockArgument input;
  /// A flag has none.
  std::optional<unsigned> output = std::nullopt;
  std::optional<int64_t> axis = std::nullopt;
  /// The concat, append or insert that reads the input.
  Operation *update = nullptr;
  /// Of a cache, after the update.
  fuse::Size length = 0;
  /// In a merged decoder, the output of the first call.
  Value first = nullptr;
  /// Why it is replaced.
  std::string reason = {};
};

/// In the order of the inputs. Each request is `auto` or `OUTPUT=INPUT`.
FailureOr<SmallVector<Pair, 0>> findPairs(func::FuncOp function,
                                          ArrayRef<std::string> requests,
                                          GraphSizes &sizes);

/// The pair of the argument that `present` adds positions to, if there is one.
std::optional<Pair> traceCache(Value present, unsigned output,
                               GraphSizes &sizes);

/// The caches and the flag of a function that is one branch for its first call
/// and another for the later ones. Otherwise there are none.
SmallVector<Pair, 0> findMergedPairs(func::FuncOp function, GraphSizes &sizes);

/// Whether an output of this type can become `input`.
bool canBecome(Type output, BlockArgument input);

std::string getInputName(func::FuncOp function, unsigned position);
std::string getOutputName(func::FuncOp function, unsigned position);

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_CARRY_PAIRS_H
