// The lowering of each kind of kernel to a call of a linalg function.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_LOWERING_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_LOWERING_H

#include "Fuse/Target/CPU/Target.h"
#include "KernelFunction.h"

namespace mlir::fuse {

struct Lowering {
  /// Points before the op that is being lowered.
  OpBuilder &caller;
  KernelLibrary &library;
  /// Null if the factors of a product stay in the layout that they have.
  const Target *packFor;
  /// Whether products may round f32 factors to bf16.
  bool allowsBFloat16;
  /// The weights that this entry has packed, so that layers share them, by the
  /// function that packs them, their buffer and their offsets in it.
  DenseMap<std::tuple<Attribute, Value, Attribute>, Value> packs{};
};

/// What the report calls an op, and the name of its function.
StringRef getKernelKind(Operation *op);

func::CallOp lowerKernel(ftensor::KernelOp op, Lowering &lowering);
func::CallOp lowerAttention(ftensor::KernelOp op, Lowering &lowering);
func::CallOp lowerContraction(ftensor::KernelOp op, Lowering &lowering);
func::CallOp lowerWindowed(ftensor::KernelOp op, Lowering &lowering);

bool readsWindows(const ftensor::Kernel &kernel);
/// The kernel of `op`, with a loop for each axis of a window if it has any.
ftensor::Kernel readWithTaps(ftensor::KernelOp op);
/// The element of `windows` at each point of `dims`, in register form.
LoopTensor copyWindows(KernelFunction &function, const ftensor::Access &windows,
                       ArrayRef<unsigned> dims);

/// Each call fills in a part of the result, and the last one returns it.
SmallVector<func::CallOp> lowerConcat(fgraph::ConcatOp op, Lowering &lowering);

func::CallOp lowerCumsum(fgraph::CumsumOp op, Lowering &lowering);
func::CallOp lowerTopK(fgraph::TopKOp op, Lowering &lowering);

/// Null unless `op` is one of the graph ops that stay outside of kernels.
func::CallOp lowerStandaloneOp(Operation *op, Lowering &lowering);

/// Computes one value of a prologue at each point of `dims`, in register form.
LoopTensor emitPrologue(KernelFunction &function, ArrayRef<LoopTensor> sources,
                        Value yielded, ArrayRef<unsigned> dims);

/// Ends the function with the kernel's epilogue. `anchor` makes the anchor's
/// values from an element of each of `inputs`.
func::CallOp emitEpilogue(KernelFunction &function, ftensor::KernelOp op,
                          const ftensor::Kernel &kernel,
                          ArrayRef<unsigned> domain,
                          ArrayRef<LoopTensor> inputs,
                          KernelFunction::Body anchor, Lowering &lowering);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_LOWERING_H
