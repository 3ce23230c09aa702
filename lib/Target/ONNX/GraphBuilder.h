// Builds fgraph ops on tensors whose shapes are known symbolically, and
// evaluates shape arithmetic instead of building it.

#ifndef FUSE_LIB_TARGET_ONNX_GRAPHBUILDER_H
#define FUSE_LIB_TARGET_ONNX_GRAPHBUILDER_H

#include "SizeTable.h"

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fuse::onnx_import {

struct Tensor {
  Value value;
  /// Constant exactly where the value's type is static.
  Sizes shape;
  /// In row-major order, for a small i64, i32 or boolean tensor that depends on
  /// nothing but constants and shapes.
  std::optional<Sizes> elements = std::nullopt;
  /// For one float: the size that it is a cast of, as in `arange(float(n))`.
  std::optional<Size> castFrom = std::nullopt;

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
  /// Appends to `block`. Index arithmetic and checks go to its start.
  explicit GraphBuilder(Block &block);

  void setLocation(Location location) { loc = location; }
  SizeTable &getSizes() { return sizes; }
  Builder &getTypes() { return builder; }

  template <typename... Args>
  Tensor fail(const char *format, Args &&...args) {
    if (!error)
      error = llvm::formatv(format, std::forward<Args>(args)...).str();
    return placeholder;
  }
  Tensor fail(llvm::Error cause) {
    return fail("{0}", llvm::toString(std::move(cause)));
  }
  bool hasFailed() const { return error.has_value(); }
  const std::optional<std::string> &getError() const { return error; }

  /// Creates an op whose result has `shape`, or folds it.
  template <typename OpTy, typename... Args>
  Tensor create(ArrayRef<Size> shape, Args &&...args) {
    return createResults<OpTy>(shape, std::forward<Args>(args)...).front();
  }
  /// The same for an op with `N` results of that shape.
  template <typename OpTy, size_t N = 1, typename... Args>
  SmallVector<Tensor, 2> createResults(ArrayRef<Size> shape, Args &&...args) {
    OperationState state(loc, OpTy::getOperationName());
    OpTy::build(builder, state, TypeRange(SmallVector<Type>(N)),
                std::forward<Args>(args)...);
    return finish(state, shape);
  }
  /// Pairs a value with its shape, and reads its elements if it is a constant.
  Tensor wrap(Value value, ArrayRef<Size> shape);

  /// The size of two axes that an op needs equal. `what` names them in errors.
  Size unify(const Size &lhs, const Size &rhs, const Twine &what);
  /// The same where no op would check it.
  void requireEqual(const Size &lhs, const Size &rhs, const Twine &what);
  Sizes broadcastShapes(ArrayRef<Size> lhs, ArrayRef<Size> rhs);
  /// Fails now if `size` is certainly negative, or else makes calls check it.
  void requireNonNegative(const Size &size, const Twine &what);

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
  Tensor transpose(const Tensor &input, ArrayRef<int64_t> permutation);
  Tensor slice(const Tensor &input, ArrayRef<Span> spans);
  Tensor slice(const Tensor &input, int64_t axis, const Span &span);
  Tensor concat(ArrayRef<Tensor> inputs, int64_t axis);
  Tensor gather(const Tensor &input, const Tensor &indices, int64_t axis);

  /// NumPy's `matmul`.
  Tensor matmul(const Tensor &lhs, const Tensor &rhs);
  Tensor dense(const Tensor &input, const Tensor &weights, bool transposed);
  /// `axes` are sorted.
  template <typename OpTy>
  Tensor reduce(const Tensor &input, ArrayRef<int64_t> axes, bool keepDims) {
    return create<OpTy>(reduceShape(input.shape, axes, keepDims), input.value,
                        axes, keepDims);
  }
  static Sizes reduceShape(ArrayRef<Size> shape, ArrayRef<int64_t> axes,
                           bool keepDims);

private:
  /// Gives the element at some coordinates, or an invalid size.
  using ElementFn = function_ref<Size(ArrayRef<int64_t>)>;

  template <typename OpTy>
  Tensor elementwise(ArrayRef<Tensor> operands,
                     ArrayRef<NamedAttribute> attributes = {}) {
    OperationState state(loc, OpTy::getOperationName());
    state.addAttributes(attributes);
    return elementwise(state, operands);
  }
  Tensor elementwise(OperationState &state, ArrayRef<Tensor> operands);
  SmallVector<Tensor, 2> finish(OperationState &state, ArrayRef<Size> shape);
  /// Replaces an op's result with its elements, if they can all be known.
  Tensor evaluate(const Tensor &result, ArrayRef<Tensor> operands,
                  ElementFn getElement);
  SmallVector<OpFoldResult> materialize(ArrayRef<Size> shape);
  /// The start of a message for a check at run time.
  std::string describeNode() const;

  OpBuilder builder, sizeBuilder;
  SizeTable sizes;
  Location loc;
  Tensor placeholder;
  std::optional<std::string> error;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_GRAPHBUILDER_H
