// The order in which an Einsum multiplies its operands.

#ifndef FUSE_LIB_TARGET_ONNX_CONTRACTIONORDER_H
#define FUSE_LIB_TARGET_ONNX_CONTRACTIONORDER_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <map>
#include <string>

namespace mlir::fuse::onnx_import {

/// One product of two terms. The operands are the first terms, and each product
/// is the next.
struct Product {
  size_t lhs, rhs;
  /// The labels that the output or a later product needs.
  std::string needed;
};

/// The products that take the fewest multiplications, with `sizes` for the
/// labels of `operands`. Among equals, the order as written.
SmallVector<Product> orderProducts(ArrayRef<std::string> operands,
                                   StringRef output,
                                   const std::map<char, double> &sizes);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_CONTRACTIONORDER_H
