// Adds functions and data in the LLVM dialect to the host's module.

#ifndef FUSE_LIB_MEMREFABI_LINKER_H
#define FUSE_LIB_MEMREFABI_LINKER_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fuse {

/// The runtime's structs have only fields of this width.
inline constexpr int64_t kWordBytes = 8;

/// A field of a struct in a global: an `i64`, or the symbol whose address it
/// holds.
using Word = Attribute;

class Linker {
public:
  explicit Linker(ModuleOp host)
      : symbols(host), builder(host.getLoc(), host.getContext()) {}

  /// Moves all that `code` defines into the host, under new and internal names.
  LogicalResult absorb(ModuleOp code);
  /// The address of what `absorb` has found under `name`, or null.
  Word getAbsorbed(const Twine &name);

  /// Adds `symbol` under a name that is free. Returns that.
  StringAttr add(Operation *symbol);
  /// Declares a function of the runtime. Null, after an error, if the host has
  /// another use for its name.
  LLVM::LLVMFuncOp declare(StringRef name, LLVM::LLVMFunctionType type);

  Word getNumber(int64_t value) { return builder.getI64IntegerAttr(value); }
  // Each returns the address of a new global, or 0 if that would be empty.
  Word addBytes(ArrayRef<char> bytes);
  Word addString(StringRef text);
  Word addWords(StringRef name, ArrayRef<Word> words, bool isConstant = true);

  SymbolTable symbols;

private:
  Word addData(Attribute value, size_t bytes, uint64_t alignment);

  /// Has no insertion point.
  ImplicitLocOpBuilder builder;
  DenseMap<StringAttr, FlatSymbolRefAttr> absorbed;
  DenseMap<Attribute, Word> data;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_MEMREFABI_LINKER_H
