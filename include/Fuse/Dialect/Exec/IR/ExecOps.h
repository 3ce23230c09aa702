// The ops of the fexec dialect.

#ifndef FUSE_DIALECT_EXEC_IR_EXECOPS_H
#define FUSE_DIALECT_EXEC_IR_EXECOPS_H

#include "Fuse/Dialect/Exec/IR/ExecAttributes.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "Fuse/Dialect/Exec/IR/ExecOps.h.inc"

namespace mlir::fexec {

/// On what runs a kernel: its position in the entry's list of kernels.
inline constexpr llvm::StringLiteral kRecordAttr = "fexec.record";

/// `memref<?xi8>`: the type of the workspace, of scratch and of an output.
MemRefType getBytesType(MLIRContext *context);

void registerBufferizableOpInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::fexec

#endif // FUSE_DIALECT_EXEC_IR_EXECOPS_H
