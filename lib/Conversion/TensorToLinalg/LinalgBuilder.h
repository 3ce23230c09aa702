// Builds linalg ops on tensors whose dimensions are named by loops.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_LINALGBUILDER_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_LINALGBUILDER_H

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::fuse {

/// A tensor in a kernel's function, with the loop that walks each dimension.
struct LoopTensor {
  Value tensor;
  SmallVector<unsigned, 4> loops;
  /// As the graph has it: the tensor holds its storage type.
  Type element;
  /// In attention on packed rows, the loop that walks those.
  std::optional<unsigned> packedLoop = std::nullopt;
};

class LinalgBuilder {
public:
  /// Gets each input's element, then any that the outputs hold so far, in
  /// register form. Returns an element of each output.
  using Body =
      function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;

  explicit LinalgBuilder(Location loc) : builder(loc, loc.getContext()) {}
  virtual ~LinalgBuilder() = default;

  ImplicitLocOpBuilder &getBuilder() { return builder; }
  /// The indexing map of `operand` in an op whose loops are `domain`.
  AffineMap getMap(ArrayRef<unsigned> domain, const LoopTensor &operand);

  LoopTensor fill(LoopTensor operand, Value value);

  /// Creates a `linalg.generic` whose loops are `domain`. It reduces along
  /// those that the first output lacks.
  SmallVector<LoopTensor> map(ArrayRef<unsigned> domain,
                              ArrayRef<LoopTensor> inputs,
                              ArrayRef<LoopTensor> outputs, Body body);
  /// The same, where the body always gets what the outputs hold.
  virtual SmallVector<LoopTensor> update(ArrayRef<unsigned> domain,
                                         ArrayRef<LoopTensor> inputs,
                                         ArrayRef<LoopTensor> outputs,
                                         Body body);
  /// Adds the products of `lhs` and `rhs` to `sums`.
  LoopTensor contract(ArrayRef<unsigned> domain, const LoopTensor &lhs,
                      const LoopTensor &rhs, LoopTensor sums);
  /// The same for factors that hold groups of these elements.
  LoopTensor dot(ArrayRef<unsigned> domain, const LoopTensor &lhs,
                 Type lhsElement, const LoopTensor &rhs, Type rhsElement,
                 const LoopTensor &sums);

protected:
  ImplicitLocOpBuilder builder;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_LINALGBUILDER_H
