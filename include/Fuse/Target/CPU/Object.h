// Turns the LLVM dialect into machine code.

#ifndef FUSE_TARGET_CPU_OBJECT_H
#define FUSE_TARGET_CPU_OBJECT_H

#include "Fuse/Target/CPU/Target.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>
#include <variant>

namespace mlir::fuse {

/// Prints `module` as LLVM IR for `target`, before any optimization. Failures
/// are diagnostics.
LogicalResult printLLVMIR(ModuleOp module, const Target &target,
                          raw_ostream &os);

/// A 64-bit number or a C string that an object exports.
struct ObjectConstant {
  std::string name;
  std::variant<uint64_t, std::string> value;
};

/// Compiles the functions `exports` of `module`, and what they use, to a
/// position-independent object. On failure, emits a diagnostic and returns
/// null.
std::unique_ptr<llvm::MemoryBuffer>
emitObject(ModuleOp module, const Target &target, ArrayRef<std::string> exports,
           ArrayRef<ObjectConstant> constants = {});

} // namespace mlir::fuse

#endif // FUSE_TARGET_CPU_OBJECT_H
