// Reads another compiler's integers, of any width, as symbolic sizes.

#ifndef FUSE_LIB_FRONTEND_SIZEREADER_H
#define FUSE_LIB_FRONTEND_SIZEREADER_H

#include "Fuse/Analysis/Sizes/SizeChecks.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::fuse {

/// Is told of ops in their order. An op that it reads again may come out
/// simpler, since checks teach it facts. What it cannot read is invalid.
class SizeReader {
public:
  /// Checks go to the top of `entry`, whose arguments are the unknowns.
  SizeReader(Block &entry, Location loc);

  void read(Operation *op);

  /// An `i1` is known only as the constant 0 or 1.
  Size getSize(OpFoldResult integer);
  /// What an `i1` says, if it compares sizes.
  std::optional<Comparison> getComparison(Value flag) const;

  SizeAnalysis sizes;
  SizeChecks checks;

private:
  void readShapes(Operation *op);
  Size readInteger(Operation *op);
  Size readFlag(Operation *op);
  Size readSelection(Operation *select);
  Size evaluate(AffineExpr expression, ValueRange operands, unsigned numDims);
  Size divide(const Size &dividend, const Size &divisor, bool roundsUp = false);
  bool fitsItsType(Value integer, const Size &size);

  Block &entry;
  SizeTable &table;
  /// The op whose integer is being read.
  Operation *current = nullptr;
  DenseMap<Value, Size> integers;
  DenseMap<Value, Comparison> comparisons;
  /// The integers that a tensor's size is a sum or product of.
  SetVector<Value> partsOfSizes;
  /// Those that a size or an offset is made of, by division and selection too.
  SetVector<Value> partsOfIndices;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_SIZEREADER_H
