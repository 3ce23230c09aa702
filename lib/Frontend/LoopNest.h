// Turns the scalars of a loop nest's body into whole tensors, with an element
// for each iteration.

#ifndef FUSE_LIB_FRONTEND_LOOPNEST_H
#define FUSE_LIB_FRONTEND_LOOPNEST_H

#include "Draft.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::fuse {

/// Loops by their position in the nest.
using LoopList = SmallVector<unsigned>;

struct LoopNest {
  /// A tensor or scalar, and the element of it that each iteration reads.
  struct Operand {
    Value value;
    AffineMap map;
    /// Whether an iteration reads what an earlier one wrote.
    bool isCarried = false;
  };

  SymbolicShape sizes;
  Block *body = nullptr;
  /// One for each argument of the body, unless those are the loops' indices.
  SmallVector<Operand> operands;

  SymbolicShape getSizes(ArrayRef<unsigned> loops) const;
  /// The loops along which `scalar` may vary.
  llvm::SmallBitVector getLoops(Value scalar) const;
  /// The operand that `scalar` is an element of, or null.
  const Operand *getOperand(Value scalar) const;
  /// Has the call fail unless what the body asserts holds in every iteration.
  /// Fails for a body with any other side effect.
  void keepEffects(Draft &graph) const;
};

/// Makes tensors that have an axis for each of some loops, or that broadcast to
/// that shape. What it is asked for must vary along no other loop that has
/// more than one iteration.
class Tabulator {
public:
  Tabulator(Draft &graph, const LoopNest &nest, LoopList axes)
      : graph(graph), nest(nest), axes(std::move(axes)) {}

  Value evaluate(Value scalar);
  /// The same, broadcast to every axis.
  Value tabulate(Value scalar);
  Value read(const LoopNest::Operand &operand);

private:
  Value compute(Value scalar);
  Value evaluate(AffineExpr expression, function_ref<Value(unsigned)> getDim,
                 ArrayRef<Value> symbols = {});
  Value getIndex(unsigned loop);
  Value project(Value tensor, AffineMap map);
  Value extract(tensor::ExtractOp op);
  Value lookUp(Value tensor, ArrayRef<Value> indices);

  Draft &graph;
  const LoopNest &nest;
  LoopList axes;
  DenseMap<Value, Value> tensors;
};

/// Whether the graph has no way to compute `scalar` again, as for an argument
/// or the result of a loop.
bool isOpaqueScalar(Value scalar);

/// `value` as a tensor, which for a scalar has rank 0.
Value readTensorOrScalar(Draft &graph, Value value);

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_LOOPNEST_H
