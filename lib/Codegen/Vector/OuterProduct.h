// One step of a product's register tile, and the operands of its instructions.

#ifndef FUSE_LIB_CODEGEN_VECTOR_OUTERPRODUCT_H
#define FUSE_LIB_CODEGEN_VECTOR_OUTERPRODUCT_H

#include "../CPU/Architecture.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fuse {

/// A contraction that adds one column times one row to a tile.
struct OuterProduct {
  static std::optional<OuterProduct> match(vector::ContractionOp op);

  int64_t getHeight() const {
    return cast<VectorType>(lhs.bits.getType()).getNumElements();
  }
  /// The right factor before it was widened or reshaped.
  Value getWeights() const;

  vector::ContractionOp op;
  /// The column and the row, whose elements may be groups of several terms.
  ftensor::Groups lhs, rhs;
};

/// Whether nothing is stored from `first` until `end`, in one block.
bool onlyReads(Operation *first, Operation *end);

/// One row's element of the left factor. Loading it next to its use lets it be
/// broadcast straight from memory, with no register to hold it meanwhile.
Value getLhsElement(ImplicitLocOpBuilder &b, const OuterProduct &product,
                    int64_t row);

/// Updates the columns [begin, end) of a band of `sums`, N at a time.
Value emitInstructions(ImplicitLocOpBuilder &b, const MicroKernel &instruction,
                       ValueRange lhs, ftensor::Groups rhs, Value sums,
                       int64_t begin, int64_t end);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_VECTOR_OUTERPRODUCT_H
