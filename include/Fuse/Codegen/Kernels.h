// What the passes that lower kernel functions agree on.

#ifndef FUSE_CODEGEN_KERNELS_H
#define FUSE_CODEGEN_KERNELS_H

#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Target/CPU/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

/// Whether `function` is a kernel, or the task that one has become.
inline bool isKernel(func::FuncOp function) {
  return fexec::isKernel(function) || fexec::isTask(function);
}

} // namespace mlir::fuse

#endif // FUSE_CODEGEN_KERNELS_H
