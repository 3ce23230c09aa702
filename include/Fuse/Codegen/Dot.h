// Products whose factors hold several narrow numbers in each word, as the dot
// product instructions take them. To tiling, a word is one element.

#ifndef FUSE_CODEGEN_DOT_H
#define FUSE_CODEGEN_DOT_H

#include "Fuse/Target/CPU/Target.h"
#include "mlir/IR/Builders.h"

#include <optional>

namespace mlir::fuse {

/// `sum + lhs[0] * rhs[0] + ... + lhs[count - 1] * rhs[count - 1]`, where each
/// factor is an integer word whose lowest bits are part 0.
struct Dot {
  /// The types of the parts. A signless integer is signed.
  Type lhs, rhs;
  int64_t count;

  /// The dot that `op`, a `linalg.generic`, says that its body computes.
  static std::optional<Dot> lookup(Operation *op);
  void attachTo(Operation *op) const;

  /// Whether the target has `vpdpbusd` for whole registers.
  static bool hasByteInstruction(const Target &target);
  /// Whether it has a `vdpbf16ps` that beats two multiply-adds.
  static bool hasFastBFloat16(const Target &target);

  /// Whether its instruction, `vpmaddwd`, leaves the addition to another.
  bool addsSeparately() const { return lhs.isInteger(16); }

  Type getWordType(Type part) const;
  /// Makes a word of `parts`, each narrowed to `part` if it is wider.
  Value emitWord(ImplicitLocOpBuilder &b, ValueRange parts, Type part) const;
  /// Converts scalars or vectors of `part` to the type of the sums.
  static Value emitWidening(ImplicitLocOpBuilder &b, Value value, Type part);

  /// The meaning, in plain arithmetic on scalars or on vectors of one shape.
  Value emitPortably(ImplicitLocOpBuilder &b, Value lhsWords, Value rhsWords,
                     Value sums) const;
  /// The same on vectors, by the target's instruction if it has one.
  Value emit(ImplicitLocOpBuilder &b, Value lhsWords, Value rhsWords,
             Value sums, const Target &target) const;
};

/// Whether `op` is a `linalg.contract`, or a generic op that computes a dot.
bool isProduct(Operation *op);

} // namespace mlir::fuse

#endif // FUSE_CODEGEN_DOT_H
