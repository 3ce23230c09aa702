// Collects the manifest's list of kernels as they are lowered.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELLIST_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELLIST_H

#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

class KernelList {
public:
  explicit KernelList(func::FuncOp entry);

  /// `call` runs `op`, or a part of it. Calls come in the order of the text.
  /// Its `preparations` precede it, and share its record.
  void add(Operation *op, Operation *call,
           ArrayRef<func::CallOp> preparations = {});
  std::vector<KernelInfo> take();

private:
  func::FuncOp entry;
  bool hasControlFlow;
  std::vector<KernelInfo> kernels;
  DenseMap<Operation *, int64_t> positions;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELLIST_H
