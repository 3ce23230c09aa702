// Value numbering for dynamic sizes.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_SIZERESOLVER_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_SIZERESOLVER_H

#include "Fuse/Support/Extent.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace mlir::fgraph {

/// Rebuilds sizes at the top of a function, from the dimensions of its
/// arguments, so that sizes known to be equal are one value. A size that cannot
/// be computed there is null, and so is everything built from it.
class SizeResolver {
public:
  explicit SizeResolver(func::FuncOp function);

  /// Whether `op` is `tensor.dim` or pure arithmetic on sizes and conditions.
  static bool isSizeOp(Operation *op);

  /// Learns the sizes of the results of `op`, which must follow its producers.
  void visit(Operation *op);

  Value resolve(OpFoldResult size);
  Value getSize(Value tensor, int64_t axis);
  Value getConstant(int64_t size);
  Value getProduct(const fuse::Extent &extent);
  template <typename OpTy>
  Value combine(Value lhs, Value rhs) {
    return lhs && rhs ? unique(OpTy::create(builder, loc, lhs, rhs)) : Value();
  }
  Value compare(arith::CmpIPredicate predicate, Value lhs, Value rhs);

  /// From now on, one of two resolved sizes stands for both where it can.
  void equate(Value a, Value b);

  /// A resolved size in the caller's words.
  std::string describe(Value size, unsigned depth = 3);

  /// Inserts after the sizes that have been built so far.
  OpBuilder &getBuilder() { return builder; }

private:
  Value rebuild(Value size);
  Value unique(Operation *op);

  func::FuncOp function;
  OpBuilder builder;
  Location loc;
  DenseMap<Value, SmallVector<OpFoldResult>> shapes;
  /// The arguments' dimensions and the arguments that are sizes.
  DenseSet<Value> leaves;
  /// The order in which values were built, which sorts factors.
  DenseMap<Value, unsigned> age;
  DenseMap<Value, Value> representatives, resolved;
  std::map<SmallVector<const void *>, Value> expressions;
};

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_SIZERESOLVER_H
