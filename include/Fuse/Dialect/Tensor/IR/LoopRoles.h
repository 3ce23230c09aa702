// The loops that a strategy speaks of, and what each stands for. Selecting,
// verifying and applying a strategy all start from these.

#ifndef FUSE_DIALECT_TENSOR_IR_LOOPROLES_H
#define FUSE_DIALECT_TENSOR_IR_LOOPROLES_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"

namespace mlir::ftensor {

using LoopList = SmallVector<unsigned>;

LoopList joinLoops(std::initializer_list<ArrayRef<unsigned>> lists);

/// The family of a kernel, or of a graph op that runs like one.
std::optional<AnchorFamily> getFamily(Operation *op);
/// Whether `op` walks each line along an axis in order.
bool walksLines(Operation *op);
/// Whether it does the same to neighbouring lines, which may then be a vector.
bool walksLinesTogether(Operation *op);
/// Whether `op` is one of those, and its sizes are spelled out.
bool takesStrategy(Operation *op);

/// The loops of a graph op along an axis, and the dimensions of its input.
enum LineLoop : uint8_t { kOuter, kAlong, kInner };

/// The loops and operands of an op that takes a strategy. A reduction has a
/// loop to work over even if its extent is 1, and each axis of a window has a
/// loop of its own. The sources of a concat lie along its axis.
Kernel getLoopNest(Operation *op);

/// A buffer of `shape`, whose dimensions the first loops walk. Without a
/// `tensor`, it is a result.
Access accessWhole(Value tensor, Type element, ArrayRef<fuse::Extent> shape);

/// Whether a loop is known to have no iteration.
bool isEmpty(const Kernel &kernel);

/// The loop of more than one iteration that takes the shortest steps.
std::optional<unsigned> getContiguousLoop(const Kernel &kernel,
                                          const Access &access);

/// Whether a vector along `loop` finds consecutive elements in the op's table
/// or windows, if it has either.
bool looksUpConsecutively(Operation *op, const Kernel &kernel, unsigned loop);

/// The windows that are the kernel's first source, or null.
WindowsOp getWindows(const Kernel &kernel);

/// Where it can, gives each axis of the windows from `first` on a loop of its
/// own, so that no index has to be divided.
void splitAlongAxes(Kernel &kernel, size_t first);

/// The fewest neighbouring dimensions of an access that span whole axes of the
/// windows, which a kernel may see in any shape. The ends are exclusive.
struct AxisGroup {
  size_t firstDim, endDim, firstAxis, endAxis;
};
/// From the last to the first.
SmallVector<AxisGroup> groupByAxes(const Access &windows);

/// The axis of the windows whose index `loop` advances by 1, and no other.
std::optional<size_t> getAxisWalked(const Access &windows, unsigned loop);

/// Whether a window may reach beyond the input along a spatial axis.
bool mayLeaveInput(WindowsOp windows, size_t spatialAxis);

/// A kernel whose anchor has factors, with its loops by role. A loop of extent
/// 1 is added for each role that has none, but for `batch`.
struct Product {
  explicit Product(KernelOp op);

  /// Whether the kernel's sums can be register tiles. Those of a depthwise
  /// convolution cannot: no two of them share an input.
  static bool canTile(KernelOp op);

  LoopList getLhsLoops() const { return joinLoops({batch, rows, depth}); }
  LoopList getRhsLoops() const;
  /// Ends with the two loops of the register tile.
  LoopList getResultLoops() const;
  LoopList getAllLoops() const { return joinLoops({getResultLoops(), depth}); }

  /// The extent of the last loop of a role, which is the one that is tiled.
  int64_t getInnermost(ArrayRef<unsigned> role) const {
    return kernel.loops[role.back()].extent.getStatic();
  }

  /// The source that `factor` is or widens, if that has all of `loops`.
  std::optional<Access> getPlainFactor(Value factor,
                                       ArrayRef<unsigned> loops) const;
  /// The same if it is stored in the type of the sums.
  std::optional<Access> getReadableFactor(Value factor,
                                          ArrayRef<unsigned> loops) const;
  /// The same for a right factor, if it can be packed before any call.
  std::optional<Access> getPackableFactor(Value factor) const;

  KernelOp op;
  Kernel kernel;
  /// Values of the prologue.
  Value lhs;
  ValueRange rhs;
  Type sumType;
  LoopList batch, rows, columns, depth;
};

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_LOOPROLES_H
