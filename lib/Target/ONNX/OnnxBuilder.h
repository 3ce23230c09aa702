// What ONNX adds to the graph's builder: a dynamic size of 1 broadcasts, shapes
// are computed as tensors, and a failed check names its node.

#ifndef FUSE_LIB_TARGET_ONNX_ONNXBUILDER_H
#define FUSE_LIB_TARGET_ONNX_ONNXBUILDER_H

#include "ShapeArithmetic.h"

#include "Fuse/Dialect/Graph/Builder/GraphBuilder.h"
#include "llvm/Support/Error.h"

namespace mlir::fuse::onnx_import {

using fgraph::SliceRange;
using fgraph::Tensor;

class OnnxBuilder final : public fgraph::GraphBuilder {
public:
  /// See `SizeChecks` for `route`.
  OnnxBuilder(Block &block, ArrayRef<Choice> route);

  /// `blame` starts the messages of checks at run time.
  void setLocation(Location location, const Twine &blame = "");
  SizeChecks &getChecks() { return checks; }

  using GraphBuilder::fail;
  Tensor fail(llvm::Error cause) {
    return fail("{0}", llvm::toString(std::move(cause)));
  }
  /// Fails for sizes that disagree, which other assumptions may avoid.
  template <typename... Args>
  Tensor failOnSizes(const char *format, Args &&...args) {
    hasSizeError |= !hasFailed();
    return fail(format, std::forward<Args>(args)...);
  }
  bool hasFailedOnSizes() const {
    return GraphBuilder::getError() ? hasSizeError : hasFailed();
  }
  const std::optional<std::string> &getError() const override {
    const std::optional<std::string> &own = GraphBuilder::getError();
    return own ? own : checks.getConflict();
  }

  /// Fails now if `condition` cannot hold, or else makes calls check it.
  void require(Condition condition) override;
  void require(Condition condition, const Twine &message);
  void requireNonNegative(const Size &size, const Twine &what);
  /// Requires two sizes to be equal, and returns one. `what` names them.
  Size unify(const Size &lhs, const Size &rhs, const Twine &what);
  /// These guard, for each pair of dynamic sizes, that they are equal or that
  /// one is 1. A graph op stretches the latter, which is static from then on.
  SymbolicShape broadcastShapes(ArrayRef<Size> lhs, ArrayRef<Size> rhs);
  void requireBroadcastsTo(ArrayRef<Size> from, ArrayRef<Size> to);

  /// The elements of a tensor that depend on no input's values, if they are
  /// whole numbers. Finding them may take guards.
  std::optional<SmallVector<Size>> getElements(const Tensor &tensor);
  /// A tensor of type i64, i32 or boolean.
  Tensor fromElements(ArrayRef<Size> shape, ArrayRef<Size> elements, Type type);
  Tensor fromSize(const Size &size) override {
    return fromElements({}, size, builder.getI64Type());
  }

  Tensor broadcast(Value input, ArrayRef<Size> shape) override;
  Tensor concat(ArrayRef<Tensor> inputs, int64_t axis);
  /// NumPy's `matmul`.
  Tensor matmul(const Tensor &lhs, const Tensor &rhs);
  Tensor dense(const Tensor &input, const Tensor &weights, bool transposed);

private:
  /// Broadcasts the operands of an elementwise op, and folds what it can.
  SmallVector<Tensor, 2> insert(OperationState &state) override;
  void reject(const Diagnostic &complaint) override {
    failOnSizes("{0}", complaint.str());
  }
  void admit(ArrayRef<int64_t> shape) override;

  /// The result of `op` as its elements, if it is a short list that is computed
  /// from such. Shape arithmetic then costs no kernel where it is also data.
  std::optional<Tensor> replaceWithElements(Operation *op);
  Size broadcastSizes(const Size &lhs, const Size &rhs);

  SizeChecks checks;
  ShapeArithmetic arithmetic;
  /// The results of `fromElements`.
  DenseSet<Value> listed;
  bool hasSizeError = false;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_ONNXBUILDER_H
