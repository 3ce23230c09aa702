// The conditions of the rules. DRR, PDLL and C++ rules all call these, and so
// does the search for near misses.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_PREDICATES_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_PREDICATES_H

#include "Algebra.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fgraph {

/// Why a condition does not hold.
struct Objection {
  Operation *op;
  std::string reason;
  /// The reduction that this accounts for, so that it needs no other reason.
  Operation *reduction = nullptr;
};
/// Empty if the condition holds.
using Verdict = std::optional<Objection>;

template <typename... Args>
Objection object(Operation *op, const char *format, Args &&...args) {
  return {op, llvm::formatv(format, std::forward<Args>(args)...)};
}

/// What a reason calls `op`.
inline StringRef nameOf(Operation *op) { return op->getName().stripDialect(); }

bool isFloat(Value value);
/// Whether `value` is a constant whose elements all equal `expected`.
bool isScalar(Value value, double expected);
/// Whether `value` is never below +0. It may be NaN.
bool isNonNegative(Value value);
/// Whether `value` is the mean of some squares, perhaps plus a constant.
bool isMeanSquare(Value value);
/// Whether `1 / value` is a constant without rounding.
bool hasExactInverse(Value value);
/// Whether `value` is the number of terms of `sum`, or its inverse.
bool isTermCount(Value value, Value sum, bool inverse);
/// Whether `parameter` varies only along the axes of `norm` from `axis` on.
bool isNormParameter(Value parameter, Value norm, int64_t axis);

/// The axes of a sum, mean, maximum or minimum, and none for other ops.
ArrayRef<int64_t> getReducedAxes(Operation *op);

/// The result of `reduction` lines up with the elements that it came from.
Verdict checkLinesUp(Operation *reduction);
Verdict checkTrailingAxes(Operation *reduction);
Verdict checkOneAxis(Operation *reduction);
Verdict checkSameAxes(Operation *first, Operation *second);
/// `power`, an `fgraph.square` or an `fgraph.pow`, squares its input.
Verdict checkSquare(Operation *power);
Verdict checkEpsilon(AddOp add);
/// `call`, an erf or a tanh, has the argument that it has in `gelu(x)`.
Verdict checkGeluArgument(Operation *call, Value x);
/// The users of `softmax` only ask where its first largest entry is.
Verdict checkOnlyLargestIsFound(Value softmax);

/// A function that PDL rules can call, as Constraints.pdll declares it.
struct NativeFunction {
  StringRef name;
  SmallVector<PDLValue::Kind> arguments;
  /// A constraint has no result, and a rewrite has one attribute.
  bool isConstraint;
  PDLConstraintFunction call;
};
SmallVector<NativeFunction> getNativeFunctions();
void registerNativeFunctions(PDLPatternModule &module);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_PREDICATES_H
