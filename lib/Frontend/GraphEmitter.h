// Drafts the graph ops that stand for one foreign op. The IR changes only once
// the whole draft has worked.

#ifndef FUSE_LIB_FRONTEND_GRAPHEMITTER_H
#define FUSE_LIB_FRONTEND_GRAPHEMITTER_H

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fuse {

using Sizes = SmallVector<OpFoldResult>;

inline RankedTensorType typeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// The number in every element of `tensor`, or null if that is not known.
TypedAttr getSplat(Value tensor);
bool isZeroSplat(Value tensor);
/// Whether every element is the lowest value of its type, or else the highest.
bool isExtremeSplat(Value tensor, bool lowest);

/// After a refusal, each function that makes a tensor returns null, and accepts
/// null. So a formula needs a check only before it looks at a shape.
class GraphEmitter {
public:
  explicit GraphEmitter(Operation *source);

  /// Gives up, and returns null. The first reason is kept.
  Value refuse(const Twine &why);
  template <typename Printable>
  Value refuse(const Twine &why, Printable subject) {
    std::string text;
    llvm::raw_string_ostream(text) << why << subject;
    return refuse(text);
  }
  bool hasRefused() const { return !reason.empty(); }
  StringRef getReason() const { return reason; }
  /// Whether the graph has such a tensor or scalar; refuses if not.
  bool accepts(Type type);

  /// Replaces the source op. An unused result may be null.
  void commit(RewriterBase &rewriter, ArrayRef<Value> results);

  template <typename OpTy, typename... Args>
  Value create(Args &&...args) {
    if (hasRefused())
      return {};
    FailureOr<OpTy> op =
        fgraph::createChecked<OpTy>(builder, loc, std::forward<Args>(args)...);
    return succeeded(op) ? (*op)->getResult(0)
                         : refuse("a graph op is invalid");
  }

  Value constant(TypedAttr value);
  /// Tensors of rank 0. An integer wraps around.
  Value real(double value, Type element);
  Value integer(int64_t value, Type element);
  /// A tensor of rank 0 with the element type of `other`.
  Value like(Value other, double value);
  Value convert(Value tensor, Type element);
  /// The elementwise op of `use` once more, with `tensor` as that operand.
  Value repeatOn(OpOperand &use, Value tensor);
  Value iota(OpFoldResult size);
  Value fromSize(OpFoldResult size);

  /// An operand of the source op, with every size static that is known.
  Value read(Value tensor);
  /// `tensor` with exactly `type`. Sizes that turn static are checked.
  Value fit(Value tensor, TensorType type);

  OpFoldResult index(int64_t value) { return builder.getIndexAttr(value); }
  /// A size of the source IR, as a number if it is one.
  OpFoldResult readSize(OpFoldResult size);
  Sizes readSizes(ArrayRef<OpFoldResult> sizes);
  OpFoldResult getSize(Value tensor, int64_t axis);
  Sizes getSizes(Value tensor);
  /// An `arith` op on two sizes.
  template <typename OpTy>
  OpFoldResult combine(OpFoldResult lhs, OpFoldResult rhs) {
    return getAsOpFoldResult(
        builder.createOrFold<OpTy>(loc, materialize(lhs), materialize(rhs)));
  }
  OpFoldResult getProduct(ArrayRef<OpFoldResult> sizes);

  /// Views, each left out if it changes nothing.
  Value reshape(Value tensor, ArrayRef<OpFoldResult> sizes);
  Value broadcast(Value tensor, ArrayRef<OpFoldResult> sizes);
  Value transpose(Value tensor, ArrayRef<int64_t> permutation);
  Value slice(Value tensor, ArrayRef<OpFoldResult> offsets,
              ArrayRef<OpFoldResult> sizes, ArrayRef<int64_t> steps = {});
  /// Merges each run of `counts[i]` axes into one. An empty run has size 1.
  Value mergeAxes(Value tensor, ArrayRef<size_t> counts);

private:
  Value materialize(OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(builder, loc, size);
  }

  Operation *source;
  Location loc;
  Block draft;
  OpBuilder builder;
  std::string reason;
  /// Turns what a graph op's verifier says into the reason.
  ScopedDiagnosticHandler verifierErrors;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_GRAPHEMITTER_H
