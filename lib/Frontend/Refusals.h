// Why a draft has failed and what to do about it, in terms of the source op.

#ifndef FUSE_LIB_FRONTEND_REFUSALS_H
#define FUSE_LIB_FRONTEND_REFUSALS_H

#include "mlir/IR/Operation.h"

#include <optional>

namespace mlir::fuse {

struct Refusal {
  std::string reason;
  /// Empty if the source op's kind decides it.
  StringRef nextStep = {};
};

/// Why Fuse has no such tensor or scalar, if it has none.
std::optional<Refusal> checkType(Type type);

/// What it says of `source` that `made`, an op in its draft, would be invalid.
Refusal explainInvalidOp(Operation *source, OperationName made);

/// How else to compile an op of this kind.
StringRef suggestNextStep(Operation *source);

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_REFUSALS_H
