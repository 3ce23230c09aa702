// Writes symbolic sizes as arithmetic on `index`.

#ifndef FUSE_ANALYSIS_SIZES_SIZEEMITTER_H
#define FUSE_ANALYSIS_SIZES_SIZEEMITTER_H

#include "Fuse/Analysis/Sizes/SizeTable.h"
#include "mlir/IR/Builders.h"

namespace mlir::fuse {

/// Equal sizes become one value. A product becomes `arith.muli` of its factors,
/// none of which is negative, so that `Extent` can take it apart again.
class SizeEmitter {
public:
  /// All ops go where `builder` inserts now.
  SizeEmitter(SizeTable &table, const OpBuilder &builder, Location loc)
      : table(table), builder(builder), loc(loc) {}

  /// `size` must be valid.
  Value emit(const Size &size);
  /// An attribute for a constant.
  OpFoldResult emitMixed(const Size &size);
  /// An `i1`.
  Value emit(Condition condition);

  /// Keeps `size` as one factor of the products that it divides.
  void keepAsFactor(const Size &size);

  /// Goes on from where a copy of this emitter stood.
  void resetTo(const SizeEmitter &earlier);

  /// Inserts `op`, which is in no block, or erases it if an equal one exists.
  Value unique(Operation *op);
  template <typename OpTy, typename... Args>
  Value create(Args &&...args) {
    return unique(draft<OpTy>(std::forward<Args>(args)...));
  }
  /// An op that is in no block, and that no rewriter has heard of.
  template <typename OpTy, typename... Args>
  Operation *draft(Args &&...args) {
    OpBuilder detached(builder.getContext());
    return OpTy::create(detached, loc, std::forward<Args>(args)...);
  }
  OpBuilder &getBuilder() { return builder; }
  Location getLoc() const { return loc; }

private:
  SmallVector<Size> factorize(const Size &size);
  void emitAtoms(const Size &size);
  Value emitAtom(const SizeTable::Atom &atom);
  Value emitSum(const Size &size);

  SizeTable &table;
  OpBuilder builder;
  Location loc;
  DenseMap<unsigned, Value> atomValues;
  std::set<Size> factors;
  std::map<SmallVector<const void *>, Value> expressions;
};

} // namespace mlir::fuse

#endif // FUSE_ANALYSIS_SIZES_SIZEEMITTER_H
