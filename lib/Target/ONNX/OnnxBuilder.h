// What ONNX adds to the graph's builder: a dynamic size of 1 broadcasts, shapes
// are computed as tensors, and a failed check names its node.

#ifndef FUSE_LIB_TARGET_ONNX_ONNXBUILDER_H
#define FUSE_LIB_TARGET_ONNX_ONNXBUILDER_H

#include "ModelFile.h"
#include "ShapeArithmetic.h"

#include "Fuse/Dialect/Graph/Builder/GraphBuilder.h"
#include "llvm/Support/Error.h"

namespace mlir::fuse::onnx_import {

using fgraph::SliceRange;
using fgraph::Tensor;

class OnnxBuilder final : public fgraph::GraphBuilder {
public:
  /// See `SizeChecks` for `route`. A variant assumes less of the sizes that
  /// depend on data, since no example shows them.
  OnnxBuilder(Block &block, ArrayRef<Choice> route, bool isVariant);
  bool isVariant() const { return buildsVariant; }

  /// `blame` starts the messages of checks at run time.
  void setLocation(Location location, const Twine &blame = "");
  SizeChecks &getChecks() { return checks; }
  /// For the ops of other dialects.
  ImplicitLocOpBuilder atEnd() { return {loc, builder}; }
  using GraphBuilder::materialize;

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
  /// Whether the error is that of every call which gets this far, and no limit
  /// of Fuse's.
  bool hasFailedForEveryCall() const {
    return hasFailedOnSizes() && !wasRejected;
  }
  /// Says where the error is, unless a nested node has. `cause` ends its text.
  void blame(const Twine &subject, const Twine &cause = "");
  /// Returns the error with its subject, and goes on as if there was none.
  std::string takeError();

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

  /// The elements of a short tensor of integers. The call reads those that
  /// depend on data, and messages call them `name`. They may be negative.
  std::optional<SmallVector<Size>> readElements(const Tensor &tensor,
                                                const Twine &name);
  /// The same for a tensor of one integer.
  Size readSize(const Tensor &tensor, const Twine &name);
  /// The `i1` in a tensor of one boolean. It is a constant if that is provable.
  Value readFlag(const Tensor &tensor);
  Size selectSize(const Comparison &condition, const Size &onTrue,
                  const Size &onFalse);
  /// Broadcasts `tensors` against each other and `shape` with no guard, along
  /// the axes where a size depends on data. That takes a gather.
  void stretchDataSizes(MutableArrayRef<Value> tensors,
                        MutableArrayRef<Size> shape = {});
  /// Learns of a block argument, or of the result of the last op. Each invalid
  /// size becomes a dimension that only the running call knows.
  Tensor defineTensor(Value tensor, SymbolicShape shape, const Twine &name);
  Size defineIndex(Value index, const Twine &name);
  /// An i64 of rank 0 that is random, and new in each run.
  Tensor drawEntropy();

  /// The constant `proto`, for which `convertTensor` has given `data`.
  Tensor fromData(const onnx::TensorProto &proto, TypedAttr data);
  /// The bytes that hold `tensor` in pairs, if it is such a constant of 4 bits.
  Value findPairs(Value tensor) const { return pairs.lookup(tensor); }
  /// The first `count` fields of `bits` bits along the last axis of unsigned
  /// `bytes`, each in a byte of its own.
  Tensor unpackFields(const Tensor &bytes, int64_t bits, const Size &count);

  Tensor broadcast(Value input, ArrayRef<Size> shape) override;
  Tensor concat(ArrayRef<Tensor> inputs, int64_t axis);
  /// NumPy's `matmul`.
  Tensor matmul(const Tensor &lhs, const Tensor &rhs);
  Tensor dense(const Tensor &input, const Tensor &weights, bool transposed);

private:
  friend class NestedBlock;

  /// Later arithmetic on sizes, and its checks, follow all that exists by now.
  void startStretch();
  /// Broadcasts the operands of an elementwise op, and folds what it can.
  SmallVector<Tensor, 2> insert(OperationState &state) override;
  void reject(const Diagnostic &complaint) override {
    wasRejected |= !hasFailed();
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
  DenseMap<Value, Value> pairs;
  bool buildsVariant;
  bool hasSizeError = false, wasRejected = false;
  /// The error with its subject.
  std::string report;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_ONNXBUILDER_H
