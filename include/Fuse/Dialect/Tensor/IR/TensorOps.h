// The ftensor dialect and its ops. Strategy.h has its attributes.

#ifndef FUSE_DIALECT_TENSOR_IR_TENSOROPS_H
#define FUSE_DIALECT_TENSOR_IR_TENSOROPS_H

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

#include "Fuse/Dialect/Tensor/IR/TensorDialect.h.inc"
#include "Fuse/Dialect/Tensor/IR/TensorEnums.h.inc"

#define GET_OP_CLASSES
#include "Fuse/Dialect/Tensor/IR/TensorOps.h.inc"

namespace mlir::ftensor {

/// On a kernel: it depends on constants alone, so it runs once, with the
/// preparation of the weights.
inline constexpr llvm::StringLiteral kConstantAttr = "ftensor.constant";
/// On a kernel: the bytes of the intermediates that were fused into it, or -1
/// if one has a dynamic size.
inline constexpr llvm::StringLiteral kSavedBytesAttr = "ftensor.saved_bytes";

/// Anchors whose loops have the same roles, so that one strategy and one
/// lowering serve them. Anchor.h has all else that an anchor means.
enum class AnchorFamily : uint8_t {
  Map,
  Gather,
  Reduction,
  /// Gives a value at every point of the loops that it works over.
  Normalization,
  Product,
  /// May read an `ftensor.windows`.
  Window,
  Attention,
  Concat
};

AnchorFamily getFamily(Anchor anchor);

/// Bufferization takes cubic time in the parts of a concat that one function
/// writes. More take several calls, and fuse with nothing.
inline constexpr size_t kPartsPerCall = 8;

/// Whether `op` is a concat of more parts than that.
bool takesSeveralCalls(KernelOp op);

inline bool isContraction(Anchor anchor) {
  return getFamily(anchor) == AnchorFamily::Product;
}

inline bool isWindowed(Anchor anchor) {
  return getFamily(anchor) == AnchorFamily::Window;
}

inline bool isAttention(Anchor anchor) {
  return getFamily(anchor) == AnchorFamily::Attention;
}

inline bool isNormalization(Anchor anchor) {
  return getFamily(anchor) == AnchorFamily::Normalization;
}

/// The signless type that holds an element in memory. A boolean takes a byte.
Type getStorageType(Type element);
int64_t getStorageBytes(Type element);
/// The signless type that arithmetic on an element uses: f32 for 16-bit floats.
Type getRegisterType(Type element);

/// The tensor whose bytes `value` is a view of, or `value` itself.
Value stripViews(Value value);

/// Whether `value` is known before any call.
bool isConstant(Value value);

void registerBufferizableOpInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_TENSOROPS_H
