// Builds graph ops from input that may be wrong, on tensors whose shapes are
// known symbolically. Every front end derives its builder from this one.

#ifndef FUSE_DIALECT_GRAPH_BUILDER_GRAPHBUILDER_H
#define FUSE_DIALECT_GRAPH_BUILDER_GRAPHBUILDER_H

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fgraph {

/// A value, and what its builder knew of it.
struct Tensor {
  Value value;
  /// Constant exactly where the value's type is static.
  fuse::SymbolicShape shape;
  Type elementType;

  operator Value() const { return value; }
  int64_t getRank() const { return static_cast<int64_t>(shape.size()); }
  Type getElementType() const { return elementType; }
  bool isFloat() const { return isa<FloatType>(elementType); }
  /// Counts from the end if `axis` is negative. An absent axis has size 1.
  fuse::Size getDim(int64_t axis) const {
    axis += axis < 0 ? getRank() : 0;
    return axis >= 0 && axis < getRank() ? shape[axis] : 1;
  }
  /// The value, if this is a floating-point constant with only one.
  std::optional<double> getFloatSplat() const;
};

/// Elements `start`, `start + step`, ... of an axis, `count` in all.
struct SliceRange {
  fuse::Size start, count;
  int64_t step = 1;
};

/// Verifies each op before it exists, and keeps the first error. From then on
/// every method accepts null, builds nothing, and returns an f32 tensor of rank
/// 0 whose value is null. So a formula need not check each step.
class GraphBuilder {
public:
  using Size = fuse::Size;

  /// Appends to `block`. Arithmetic on sizes precedes all that it builds.
  GraphBuilder(Block &block, Location loc);
  virtual ~GraphBuilder();

  fuse::SizeTable &getSizeTable() { return sizes.getTable(); }
  Builder &getTypes() { return builder; }

  template <typename... Args>
  Tensor fail(const char *format, Args &&...args) {
    if (!hasFailed())
      error = llvm::formatv(format, std::forward<Args>(args)...).str();
    return getNull();
  }
  bool hasFailed() const { return getError().has_value(); }
  virtual const std::optional<std::string> &getError() const { return error; }

  /// Is told all that an op needs of sizes. Unless a front end checks that
  /// here, in its own words, `fgraph-resolve-shapes` does later.
  virtual void require(fuse::Condition condition) {}

  virtual fuse::SymbolicShape getShape(Value tensor);
  Size getSize(Value tensor, int64_t axis) { return getShape(tensor)[axis]; }
  /// Pairs a value with all that is known of its shape by now. Sizes that have
  /// turned out constant become static.
  Tensor wrap(Value value);

  /// Takes the arguments that follow the result types in `OpTy::build`.
  template <typename OpTy, typename... Args>
  Tensor create(Args &&...args) {
    return createResults<OpTy, 1>(std::forward<Args>(args)...).front();
  }
  /// The same for an op with `N` results.
  template <typename OpTy, size_t N, typename... Args>
  SmallVector<Tensor, 2> createResults(Args &&...args) {
    OperationState state(loc, OpTy::getOperationName());
    OpTy::build(builder, state, TypeRange(SmallVector<Type>(N)),
                std::forward<Args>(args)...);
    return insert(state);
  }

  /// A number becomes a tensor of rank 0.
  Tensor constant(TypedAttr value);
  /// Tensors of rank 0. An integer wraps around.
  Tensor scalar(double value, Type element);
  Tensor integer(int64_t value, Type element);
  /// A tensor of rank 0 with the element type of `other`.
  Tensor like(Value other, double value);
  /// An i64 of rank 0.
  virtual Tensor fromSize(const Size &size);
  Tensor iota(const Size &count, Type element);

  template <typename OpTy>
  Tensor binary(Value lhs, Value rhs) {
    return create<OpTy>(lhs, rhs);
  }
  template <typename OpTy>
  Tensor binary(Value lhs, double rhs) {
    return create<OpTy>(lhs, like(lhs, rhs));
  }
  Tensor compare(Predicate predicate, Value lhs, Value rhs) {
    return create<CompareOp>(predicate, lhs, rhs);
  }
  Tensor compare(Predicate predicate, Value lhs, double rhs) {
    return compare(predicate, lhs, like(lhs, rhs));
  }
  Tensor select(Value condition, Value onTrue, Value onFalse) {
    return create<SelectOp>(condition, onTrue, onFalse);
  }
  Tensor cast(Value input, Type element);
  /// Casts f16 and bf16 to f32, so that a formula rounds once.
  Tensor widen(Value input);
  /// `axes` are sorted.
  template <typename OpTy>
  Tensor reduce(Value input, ArrayRef<int64_t> axes, bool keepDims) {
    return create<OpTy>(input, axes, keepDims);
  }
  Tensor gather(Value input, Value indices, int64_t axis) {
    return create<GatherOp>(input, indices, axis);
  }

  /// Views, each left out if it is known to change nothing.
  virtual Tensor reshape(Value input, ArrayRef<Size> shape);
  virtual Tensor broadcast(Value input, ArrayRef<Size> shape);
  Tensor transpose(Value input, ArrayRef<int64_t> permutation);
  Tensor slice(Value input, ArrayRef<SliceRange> ranges);
  Tensor slice(Value input, int64_t axis, const SliceRange &range);
  /// Merges each `counts[i]` neighbouring axes into one. None give a size of 1.
  Tensor mergeAxes(Value input, ArrayRef<size_t> counts);

protected:
  /// Every op but a constant passes through here. Result types may be null if
  /// the op infers them.
  virtual SmallVector<Tensor, 2> insert(OperationState &state);
  /// Creates the op and learns its shape, or fails and returns null.
  Operation *createOp(OperationState &state);
  /// Fails with what a verifier says.
  virtual void reject(const Diagnostic &complaint);
  /// Fails unless a tensor may have this shape.
  virtual void admit(ArrayRef<int64_t> shape);

  bool hasShape(Value tensor, ArrayRef<Size> shape);
  /// An attribute for each constant.
  SmallVector<OpFoldResult> materialize(ArrayRef<Size> shape);
  void clearError() { error.reset(); }
  Tensor getNull() { return {nullptr, {}, builder.getF32Type()}; }

  OpBuilder builder;
  Location loc;
  fuse::SizeAnalysis sizes;

private:
  std::optional<std::string> error;
};

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_BUILDER_GRAPHBUILDER_H
