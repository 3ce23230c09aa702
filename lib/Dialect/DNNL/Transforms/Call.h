// A kernel as one call of oneDNN, on its way to the dnnl dialect and from there
// to the runtime.

#ifndef FUSE_LIB_DIALECT_DNNL_TRANSFORMS_CALL_H
#define FUSE_LIB_DIALECT_DNNL_TRANSFORMS_CALL_H

#include "Fuse/Analysis/Sizes/Extent.h"
#include "Fuse/Dialect/DNNL/IR/DNNLOps.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "llvm/Support/Error.h"

namespace mlir::dnnl {

/// Strided elements of a buffer, or one `splat` throughout.
struct Operand {
  Value buffer;
  FloatAttr splat;
  fuse::Extents sizes, strides;
  /// The terms of a sum.
  fuse::Extents offset;
  Element element = Element::F32;
  /// Of the whole buffer.
  fuse::Extents shape = {};
};

enum class Primitive : uint8_t { Matmul, Convolution, LayerNorm, Softmax };

struct Call {
  Primitive primitive;
  Operand src, dst;
  std::optional<Operand> weights, bias, scale, shift;
  SmallVector<PostOp> postOps;
  SmallVector<Operand, 1> postOperands;
  bool constantWeights = false;
  float epsilon = 0;
  /// For each spatial axis of a convolution.
  SmallVector<int64_t, 3> strides, dilations, pads;
};

/// Fails with the reason unless a primitive takes the types of `op`.
llvm::Error checkElements(ftensor::KernelOp op);
/// What oneDNN calls `type`, which that check has accepted.
Element getElement(Type type);
/// Whether `weights` is a constant of bytes that are all `small_s8`.
bool hasSmallBytes(Value weights);

/// Fails with the reason if no primitive computes exactly what `op` does.
llvm::Expected<Call> matchCall(ftensor::KernelOp op);

/// Creates the ops that describe the primitive. `getSize` makes each size.
Value createPrimitive(OpBuilder &builder, const Call &call,
                      function_ref<OpFoldResult(const fuse::Extent &)> getSize);

/// Creates those, and the op that runs the primitive into `destination`.
ExecuteOp createExecute(OpBuilder &builder, const Call &call,
                        Value destination);

/// The arguments for the runtime, up to the addresses.
SmallVector<OpFoldResult> encodePrimitive(Value primitive);

} // namespace mlir::dnnl

#endif // FUSE_LIB_DIALECT_DNNL_TRANSFORMS_CALL_H
