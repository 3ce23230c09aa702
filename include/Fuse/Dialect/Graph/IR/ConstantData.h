// The bytes of a constant, wherever its attribute keeps them.

#ifndef FUSE_DIALECT_GRAPH_IR_CONSTANTDATA_H
#define FUSE_DIALECT_GRAPH_IR_CONSTANTDATA_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Location.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace mlir::fgraph {

class ConstantData {
public:
  /// Reads the value of an `fgraph.constant`. A file is mapped and checked
  /// against its hash, and is unmapped with this object. Errors go to `loc`.
  static FailureOr<ConstantData> load(TypedAttr value, Location loc);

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
