// Builds `scf` ops on tensors, whose result types follow from their regions.

#ifndef FUSE_LIB_TARGET_ONNX_REGIONS_H
#define FUSE_LIB_TARGET_ONNX_REGIONS_H

#include "OnnxBuilder.h"

namespace mlir::fuse::onnx_import {

using Tensors = SmallVector<Tensor>;

/// Dynamic where a size is invalid or not constant.
RankedTensorType getTensorType(ArrayRef<Size> shape, Type element);
/// `tensor` as `type`, which may state other sizes of the same shape.
Value castToType(ImplicitLocOpBuilder b, Value tensor, Type type);

/// The block of a region that no op has yet. The builder appends to it until
/// `leave`, and then forgets all that it has learnt there.
class NestedBlock {
public:
  explicit NestedBlock(OnnxBuilder &builder);
  ~NestedBlock() { leave(); }

  Block &getBlock() { return region.front(); }
  void leave();
  void moveInto(Region &destination) { destination.takeBody(region); }

  /// Whether `size` has a meaning around the block.
  bool isOuter(const Size &size) const { return outside.isOlder(size); }
  /// Makes the sizes invalid that no tensor around the block could have.
  SymbolicShape keepOuter(SymbolicShape shape);

private:
  OnnxBuilder &builder;
  Region region;
  SizeAnalysis::Checkpoint outside;
  OpBuilder::InsertPoint resume;
  std::optional<SizeChecks::Conditional> conditional;
  ShapeArithmetic::Memory memory;
  DenseSet<Value> listed;
};

/// One side of an `scf.if`. If its sizes can never be right, the calls that
/// take it fail, and the model still compiles.
class Branch {
public:
  Branch(OnnxBuilder &b, function_ref<Tensors()> build);

  bool alwaysFails() const { return failure.has_value(); }
  ArrayRef<Tensor> getResults() const { return results; }

  /// The results must agree in number, element type and rank.
  static Tensors join(OnnxBuilder &b, Value condition, Branch &first,
                      Branch &second);

private:
  /// Gives `shapes` each size of `other` that is certain to be this one's too.
  void agreeWith(const Branch &other, OnnxBuilder &b,
                 MutableArrayRef<SymbolicShape> shapes);
  void finish(Location loc, TypeRange types, Region &destination);

  NestedBlock block;
  Tensors results;
  std::optional<std::string> failure;
  /// What holds at its end.
  std::optional<SizeAnalysis::Checkpoint> end;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_REGIONS_H
