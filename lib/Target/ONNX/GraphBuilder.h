// Builds fgraph ops on tensors whose shapes are known symbolically, and
// evaluates shape arithmetic instead of building it.

#ifndef FUSE_LIB_TARGET_ONNX_GRAPHBUILDER_H
#define FUSE_LIB_TARGET_ONNX_GRAPHBUILDER_H

#include "ShapeArithmetic.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fuse::onnx_import {

using Sizes = SymbolicShape;

struct Tensor {
  Value value;
  /// Constant exactly where the value's type is static.
  Sizes shape;

  int64_t getRank() const { return static_cast<int64_t>(shape.size()); }
  Type getElementType() const {
    return cast<ShapedType>(value.getType()).getElementType();
  }
  bool isFloat() const { return isa<FloatType>(getElementType()); }
  /// Counts from the end if `axis` is negative. An absent axis has size 1.
  Size getDim(int64_t axis) const {
    axis += axis < 0 ? getRank() : 0;
    return axis >= 0 && axis < getRank() ? shape[axis] : 1;
  }
  /// The value, if this is a floating-point constant with only one.
  std::optional<double> getFloatSplat() const;
};

/// Elements `start`, `start + step`, ... of an axis, `count` in all.
struct Span {
  Size start, count;
  int64_t step = 1;
};

/// The first error is kept. From then on every method does nothing and returns
/// a placeholder, so that callers need not check each step.
class GraphBuilder {
public:
  /// Appends to `block`. Index arithmetic and checks go to its start. See
  /// `SizeChecks` for `route`.
  GraphBuilder(Block &block, ArrayRef<Choice> route);

  /// `blame` starts the messages of checks at run time.
  void setLocation(Location location, const Twine &blame = "");
  SizeTable &getSizes() { return sizes.getTable(); }
  SizeChecks &getChecks() { return checks; }
  Builder &getTypes() { return builder; }

  template <typename... Args>
  Tensor fail(const char *format, Args &&...args) {
    if (!hasFailed())
      error = llvm::formatv(format, std::forward<Args>(args)...).str();
    return placeholder;
  }
  Tensor fail(llvm::Error cause) {
    return fail("{0}", llvm::toString(std::move(cause)));
  }
  /// The same for sizes that disagree, which other assumptions may avoid.
  template <typename... Args>
  Tensor failOnSizes(const char *format, Args &&...args) {
    hasSizeError |= !hasFailed();
    return fail(format, std::forward<Args>(args)...);
  }
  bool hasFailed() const { return getError().has_value(); }
  bool hasFailedOnSizes() const {
    return error ? hasSizeError : checks.getConflict().has_value();
  }
  const std::optional<std::string> &getError() const {
    return error ? error : checks.getConflict();
  }

  /// Creates an op, or folds it, and requires what it needs of sizes.
  template <typename OpTy, typename... Args>
  Tensor create(Args &&...args) {
    return createResults<OpTy>(std::forward<Args>(args)...).front();
  }
  /// The same for an op with `N` results.
  template <typename OpTy, size_t N = 1, typename... Args>
  SmallVector<Tensor, 2> createResults(Args &&...args) {
    OperationState state(loc, OpTy::getOperationName());
    OpTy::build(builder, state, TypeRange(SmallVector<Type>(N)),
                std::forward<Args>(args)...);
    return finish(state);
  }
  /// Pairs a value with all that is known of its shape by now. Sizes that have
  /// turned out constant become static.
  Tensor wrap(Value value);
  /// The elements of a tensor that depend on no input's values, if they are
  /// whole numbers. Finding them may take guards.
  std::optional<Sizes> getElements(const Tensor &tensor);

  /// Fails now if `condition` cannot hold, or else makes calls check it.
  void require(Condition condition, const Twine &message = {});
  void requireNonNegative(const Size &size, const Twine &what);
  /// Requires two sizes to be equal, and returns one. `what` names them.
  Size unify(const Size &lhs, const Size &rhs, const Twine &what);
  /// These guard, for each pair of dynamic sizes, that they are equal or that
  /// one is 1. A graph op stretches the latter, which is static from then on.
  Sizes broadcastShapes(ArrayRef<Size> lhs, ArrayRef<Size> rhs);
  void requireBroadcastsTo(ArrayRef<Size> from, ArrayRef<Size> to);

  Tensor constant(TypedAttr value);
  Tensor scalar(double value, Type type);
  /// A tensor of type i64, i32 or boolean.
  Tensor fromElements(ArrayRef<Size> shape, ArrayRef<Size> elements, Type type);
  Tensor fromSize(const Size &size) {
    return fromElements({}, size, builder.getI64Type());
  }
  Tensor iota(const Size &count, Type type);

  template <typename OpTy>
  Tensor unary(const Tensor &input) {
    return elementwise<OpTy>({input});
  }
  template <typename OpTy>
  Tensor binary(const Tensor &lhs, const Tensor &rhs) {
    return elementwise<OpTy>({lhs, rhs});
  }
  template <typename OpTy>
  Tensor binary(const Tensor &lhs, double rhs) {
    return binary<OpTy>(lhs, scalar(rhs, lhs.getElementType()));
  }
  Tensor compare(fgraph::Predicate predicate, const Tensor &lhs,
                 const Tensor &rhs) {
    auto attr = fgraph::PredicateAttr::get(builder.getContext(), predicate);
    return elementwise<fgraph::CompareOp>({lhs, rhs}, {{"predicate", attr}});
  }
  Tensor compare(fgraph::Predicate predicate, const Tensor &lhs, double rhs) {
    return compare(predicate, lhs, scalar(rhs, lhs.getElementType()));
  }
  Tensor select(const Tensor &condition, const Tensor &onTrue,
                const Tensor &onFalse) {
    return elementwise<fgraph::SelectOp>({condition, onTrue, onFalse});
  }
  Tensor cast(const Tensor &input, Type type);
  /// Casts f16 and bf16 to f32, so that a formula rounds once.
  Tensor widen(const Tensor &input);

  Tensor reshape(const Tensor &input, ArrayRef<Size> shape);
  Tensor broadcast(const Tensor &input, ArrayRef<Size> shape);
  Tensor transpose(const Tensor &input, ArrayRef<int64_t> permutation) {
    return create<fgraph::TransposeOp>(input.value, permutation);
  }
  Tensor slice(const Tensor &input, ArrayRef<Span> spans);
  Tensor slice(const Tensor &input, int64_t axis, const Span &span);
  Tensor concat(ArrayRef<Tensor> inputs, int64_t axis);
  Tensor gather(const Tensor &input, const Tensor &indices, int64_t axis) {
    return create<fgraph::GatherOp>(input.value, indices.value, axis);
  }

  /// NumPy's `matmul`.
  Tensor matmul(const Tensor &lhs, const Tensor &rhs);
  Tensor dense(const Tensor &input, const Tensor &weights, bool transposed);
  /// `axes` are sorted.
  template <typename OpTy>
  Tensor reduce(const Tensor &input, ArrayRef<int64_t> axes, bool keepDims) {
    return create<OpTy>(input.value, axes, keepDims);
  }

private:
  template <typename OpTy>
  Tensor elementwise(ArrayRef<Tensor> operands,
                     ArrayRef<NamedAttribute> attributes = {}) {
    OperationState state(loc, OpTy::getOperationName());
    state.addAttributes(attributes);
    return elementwise(state, operands);
  }
  Tensor elementwise(OperationState &state, ArrayRef<Tensor> operands);
  SmallVector<Tensor, 2> finish(OperationState &state);
  /// The result of `op` as its elements, if it is a short list that is computed
  /// from such. Shape arithmetic then costs no kernel where it is also data.
  std::optional<Tensor> replaceWithElements(Operation *op);
  SmallVector<OpFoldResult> materialize(ArrayRef<Size> shape);
  Size broadcastSizes(const Size &lhs, const Size &rhs);

  OpBuilder builder;
  Location loc;
  Tensor placeholder;
  SizeAnalysis sizes;
  SizeChecks checks;
  ShapeArithmetic arithmetic;
  /// The results of `fromElements`.
  DenseSet<Value> listed;
  std::optional<std::string> error;
  bool hasSizeError = false;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_GRAPHBUILDER_H
