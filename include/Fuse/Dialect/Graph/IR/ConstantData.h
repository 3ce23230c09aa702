// The bytes of a constant, wherever its attribute keeps them.

#ifndef FUSE_DIALECT_GRAPH_IR_CONSTANTDATA_H
#define FUSE_DIALECT_GRAPH_IR_CONSTANTDATA_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Location.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace mlir::fgraph {

/// Copies a part of a file. A mapping would change with the file, even after
/// its hash was checked, and would end the process if the file shrank.
llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>>
readFileSlice(StringRef path, uint64_t offset, uint64_t bytes);

class ConstantData {
public:
  /// Reads the value of an `fgraph.constant`. A file's bytes are copied and
  /// checked against their hash. Errors go to `loc`.
  static FailureOr<ConstantData> load(TypedAttr value, Location loc);
  /// How many bytes `load` would give.
  static FailureOr<int64_t> countBytes(TypedAttr value, Location loc);
  /// Writes those bytes to `destination`. A file's go there directly.
  static LogicalResult read(TypedAttr value, char *destination, Location loc);

  /// Every element in row-major order, with one byte for each boolean. They
  /// need not be aligned.
  ArrayRef<char> bytes() const { return view; }

private:
  explicit ConstantData(ArrayRef<char> borrowed) : view(borrowed) {}
  explicit ConstantData(std::unique_ptr<llvm::MemoryBuffer> buffer)
      : view(buffer->getBufferStart(), buffer->getBufferSize()),
        owner(std::move(buffer)) {}

  ArrayRef<char> view;
  std::unique_ptr<llvm::MemoryBuffer> owner;
};

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_IR_CONSTANTDATA_H
