// A kernel as a value that can be edited: its loops and how they address each
// operand. Fusion is arithmetic on these, and touches the IR only once it
// works.

#ifndef FUSE_DIALECT_TENSOR_IR_KERNEL_H
#define FUSE_DIALECT_TENSOR_IR_KERNEL_H

#include "Fuse/Analysis/Sizes/Extent.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"

#include <optional>

namespace mlir::ftensor {

/// One dimension of an operand. Its index is `offset + shift`, plus `step *
/// loop` if there is one; in a table it may be the prologue's `lookup`th value
/// instead.
struct Dim {
  fuse::Extent extent;
  std::optional<unsigned> loop = std::nullopt;
  int64_t offset = 0;
  std::optional<unsigned> lookup = std::nullopt;
  int64_t step = 1;
  /// The part of the offset that only a call knows.
  fuse::Extent shift = 0;

  /// Takes `index` apart, with a symbol as a `lookup` and no extent yet. Fails
  /// unless it is a sum of at most a multiple of a loop, a symbol and
  /// constants.
  static std::optional<Dim> fromIndex(AffineExpr index);

  bool isStrided() const { return step != 1 || shift != 0; }

  bool operator==(const Dim &other) const {
    return extent == other.extent && loop == other.loop &&
           offset == other.offset && lookup == other.lookup &&
           step == other.step && shift == other.shift;
  }
};

/// A row-major buffer, taken to have the shape of `dims` whatever its type.
struct Access {
  /// Never a view. For an output, the kernel's result if it has one yet.
  Value buffer;
  Type elementType;
  SmallVector<Dim, 4> dims;

  fuse::Extents getExtents() const;
  /// The position of the dimension that `loop` indexes.
  std::optional<unsigned> find(unsigned loop) const;
  /// The loop that indexes the last dimension.
  std::optional<unsigned> getLastLoop() const;
  size_t countLoops() const;
  /// Whether a dimension has a step or a run-time offset.
  bool isStrided() const;
  /// Each run-time offset is added to `shifts`, and is that position's symbol.
  AffineMap getMap(unsigned numLoops, fuse::Extents *shifts = nullptr) const;
  /// The buffer in the shape of `dims`.
  Value view(OpBuilder &builder, Location loc, Type asType = {}) const;

  bool operator==(const Access &other) const {
    return buffer == other.buffer && dims == other.dims;
  }
};

struct Loop {
  fuse::Extent extent;
  /// Whether the anchor works across it.
  bool reduced = false;

  bool operator==(const Loop &other) const {
    return extent == other.extent && reduced == other.reduced;
  }
};

/// Fills a region from its arguments, and returns what it yields.
using BodyBuilder = function_ref<SmallVector<Value>(OpBuilder &, ValueRange)>;

struct Kernel {
  Anchor anchor = Anchor::Map;
  FloatAttr epsilon;
  /// The types of what the prologue receives before its sources.
  SmallVector<Type, 2> prologueInputs;
  SmallVector<Loop, 4> loops;
  SmallVector<Access, 2> sources;
  std::optional<Access> table;
  /// The inputs of the epilogue.
  SmallVector<Access, 2> extras;
  SmallVector<Access, 2> outputs;

  Kernel() = default;
  explicit Kernel(KernelOp op);

  /// In the order of the op's operands.
  SmallVector<Access *> getAccesses();
  SmallVector<const Access *> getAccesses() const;
  bool hasStridedInput() const;
  /// Of a concat, the loop of the results along which its parts lie.
  std::optional<unsigned> getConcatAxis() const;
  /// Whether `loop` indexes the results.
  bool isKept(unsigned loop) const;
  /// Whether `value`, of the op's prologue, varies along `loop`.
  bool dependsOn(Value value, unsigned loop) const;
  /// Whether it is a convolution with a group for each channel of its result.
  bool isDepthwise() const;
  /// Whether a loop walks all of `dim`.
  bool isWhole(const Dim &dim) const;
  /// Whether loops walk all of the buffer.
  bool isWhole(const Access &access) const;

  /// Splits the dimension at `position` of one of this kernel's accesses in
  /// two, the second of extent `inner`, and with it the loop that walks it.
  /// Changes nothing if they do not divide.
  LogicalResult splitDim(Access &access, unsigned position,
                         const fuse::Extent &inner);

  /// Brings the loops to their canonical form: none of extent 1, neighbours
  /// merged wherever every access allows, and in the order of the results.
  void simplifyLoops();
  /// Only the last of that: drops unused loops of extent 1, and orders the
  /// rest.
  void sortLoops();

  /// Creates the op. Its anchor gives `anchorTypes` to the epilogue.
  KernelOp create(OpBuilder &builder, Location loc, TypeRange anchorTypes,
                  BodyBuilder prologue, BodyBuilder epilogue) const;

private:
  LogicalResult splitLoop(unsigned loop, const fuse::Extent &inner);
  bool mergeLoops(unsigned outer, unsigned inner);
  void reorderLoops(ArrayRef<unsigned> order);
};

/// Splits loops of both kernels until two accesses of one buffer have the same
/// shape. Fails, and may leave loops split, if the shapes do not factor.
LogicalResult align(Kernel &first, Access &firstAccess, Kernel &second,
                    Access &secondAccess);

/// The sizes of a tensor, if they are static or spelled out by the view or
/// kernel that makes it.
std::optional<fuse::Extents> getKnownExtents(Value tensor);

/// `values`, of a kernel's region, and all that they are computed from.
SetVector<Value> getSlice(ValueRange values);
/// The positions of the region's arguments among those, in order.
SmallVector<unsigned> getUsedArguments(ValueRange values);

/// Copies the ops of a prologue or epilogue, and returns what it yields.
SmallVector<Value> inlineBody(OpBuilder &builder, Region &body,
                              ValueRange arguments);

/// Replaces `result` with a view of `replacement` that has the same type.
void replaceWithView(RewriterBase &rewriter, Value result, Value replacement);

/// A view of a new kernel that copies `tensor`, in rows of `rowLength` if that
/// is not 1.
Value createCopy(OpBuilder &builder, Location loc, Value tensor,
                 const fuse::Extent &rowLength = 1);

/// The ops that read `value`, directly or through views.
SmallVector<Operation *> getReaders(Value value);
/// Whether they are so many that none of them should look at all the others.
/// Takes constant time.
bool hasManyReaders(Value value);

/// The sizes of `tensor`. One that has turned out constant is still a value if
/// the type has it dynamic.
SmallVector<OpFoldResult> materializeSizes(OpBuilder &builder, Value tensor);

/// Erases `op`, whose only remaining users are views that nothing else uses.
void eraseWithViews(RewriterBase &rewriter, Operation *op);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_KERNEL_H
