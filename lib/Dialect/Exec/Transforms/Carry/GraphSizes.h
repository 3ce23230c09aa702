// The sizes that a function's dimensions tell before any call.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_CARRY_GRAPHSIZES_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_CARRY_GRAPHSIZES_H

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fexec {

/// A size that depends on data is invalid. Its emitter inserts after the checks
/// at the top of the function, whose shapes must be resolved.
class GraphSizes : public fuse::SizeAnalysis {
public:
  explicit GraphSizes(func::FuncOp function);

  /// What `tensor` is made from by reshapes that change only its type.
  Value stripCasts(Value tensor);
};

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_CARRY_GRAPHSIZES_H
