// Fuse's ABI, which Fuse/Runtime/Runtime.h declares for C.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLLVM_CALLINGCONVENTION_H
#define FUSE_LIB_CONVERSION_TENSORTOLLVM_CALLINGCONVENTION_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fuse {

/// Rewrites entries and tasks to take pointers, and removes the ops of fexec
/// and the assertions. Their bodies must be plain control flow already.
LogicalResult applyCallingConvention(ModuleOp module,
                                     const LLVMTypeConverter &converter);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLLVM_CALLINGCONVENTION_H
