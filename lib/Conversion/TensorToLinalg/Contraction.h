// What the lowerings of matrix products share.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_CONTRACTION_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_CONTRACTION_H

#include "Fuse/Codegen/Dot.h"
#include "Lowering.h"

namespace mlir::fuse {

using LoopList = SmallVector<unsigned>;

/// A contraction's loops by role. Each but `batch` has at least one.
struct Roles {
  LoopList batch, rows, columns, depth;

  LoopList getLhs() const { return join({batch, rows, depth}); }
  LoopList getRhs() const {
    return join({batch, ArrayRef(columns).drop_back(), depth, columns.back()});
  }
  /// Ends with the two loops of the register tile.
  LoopList getResult() const {
    return join({batch, ArrayRef(rows).drop_back(),
                 ArrayRef(columns).drop_back(), rows.back(), columns.back()});
  }
  LoopList getAll() const { return join({getResult(), depth}); }

  static LoopList join(std::initializer_list<ArrayRef<unsigned>> parts) {
    LoopList loops;
    for (ArrayRef<unsigned> part : parts)
      llvm::append_range(loops, part);
    return loops;
  }
};

/// The source that `factor` is or widens, if that has every loop of `dims`.
std::optional<ftensor::Access> getPlainFactor(const ftensor::Kernel &kernel,
                                              Value factor,
                                              ArrayRef<unsigned> dims);

/// The same for a right factor of `op`, if it can be packed before any call.
std::optional<ftensor::Access> getPackableFactor(ftensor::KernelOp op,
                                                 const ftensor::Kernel &kernel,
                                                 const Roles &roles,
                                                 Value factor);

/// How the terms of a sum are dealt to the words of a dot. Each part takes a
/// run of consecutive terms, so that making words needs no shuffle. The last
/// runs step back to end with the sum, and their repeated weights are zero.
struct Runs {
  Runs(int64_t depth, int64_t count)
      : depth(depth), length(llvm::divideCeilSigned(depth, count)) {}

  int64_t getStart(int64_t part) const {
    return std::min(part * length, depth - length);
  }
  int64_t countRepeated(int64_t part) const {
    return part * length - getStart(part);
  }

  int64_t depth, length;
};

/// Packs constant `weights` in panels of `width` columns, and gives `function`
/// them as a matrix. With a `dot`, its elements are words along the last loop
/// of depth.
LoopTensor readPacked(KernelFunction &function, const ftensor::Access &weights,
                      const ftensor::Kernel &kernel, const Roles &roles,
                      int64_t width, std::optional<Dot> dot,
                      Lowering &lowering);

/// Gives `function` the i32 sum of each column of constant bytes.
LoopTensor readColumnSums(KernelFunction &function,
                          const ftensor::Access &weights,
                          const ftensor::Kernel &kernel, const Roles &roles,
                          Lowering &lowering);

/// Null unless the target has a faster way with words than with elements.
func::CallOp lowerToDots(ftensor::KernelOp op, const ftensor::Kernel &kernel,
                         const Roles &roles, Lowering &lowering);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_CONTRACTION_H
