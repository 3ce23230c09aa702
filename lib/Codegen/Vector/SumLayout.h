// How registers hold the sums of a tile while instructions add to them.

#ifndef FUSE_LIB_CODEGEN_VECTOR_SUMLAYOUT_H
#define FUSE_LIB_CODEGEN_VECTOR_SUMLAYOUT_H

#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fuse {

Value extractLanes(ImplicitLocOpBuilder &b, Value whole, int64_t start,
                   int64_t count);
Value insertLanes(ImplicitLocOpBuilder &b, Value part, Value whole,
                  int64_t start);

/// A band is one vector for M rows: the M x N sums of one instruction after
/// another. A short last band repeats the last row. With an M of 1, the bands
/// are the rows.
class SumLayout {
public:
  /// Plain arithmetic has no `instruction`.
  SumLayout(VectorType tile, ftensor::MicroKernelAttr instruction);

  bool joinsRows() const { return m > 1; }
  int64_t getWidth() const { return tile.getShape().back(); }
  int64_t countBands() const { return llvm::divideCeilSigned(getHeight(), m); }
  SmallVector<int64_t> getRows(int64_t band) const;
  /// The position of a band, or of a row in the tile.
  SmallVector<int64_t> locate(int64_t index) const;

  /// Gives this layout to the sums of `op`, which must then be replaced, and to
  /// the loops that carry them, from the inside. So no step shuffles them.
  void applyTo(vector::ContractionOp op, ArrayRef<scf::ForOp> nest) const;

private:
  int64_t getHeight() const { return tile.getShape().end()[-2]; }
  Value toBands(ImplicitLocOpBuilder &b, Value rows) const;
  Value toRows(ImplicitLocOpBuilder &b, Value bands) const;

  VectorType tile;
  int64_t m, n;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_VECTOR_SUMLAYOUT_H
