// Builds the function of one kernel out of linalg ops, and the call to it.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELFUNCTION_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELFUNCTION_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "LinalgBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

/// The functions of a module's kernels, of which equal ones are kept once.
class KernelLibrary {
public:
  explicit KernelLibrary(ModuleOp module) : symbols(module) {}

  /// Adds `function`, or erases it and returns its equal.
  func::FuncOp intern(func::FuncOp function);
  func::FuncOp lookup(func::CallOp call) const {
    return symbols.lookup<func::FuncOp>(call.getCallee());
  }
  /// Ends the library's life, and erases the functions that nothing calls.
  void eraseUnused() &&;

private:
  SymbolTable symbols;
  DenseMap<std::pair<Type, llvm::hash_code>, SmallVector<func::FuncOp>> byHash;
};

class KernelFunction : public LinalgBuilder {
public:
  KernelFunction(StringRef name, Location loc, ArrayRef<ftensor::Loop> loops);

  ArrayRef<ftensor::Loop> getLoops() const { return loops; }

  /// A size of the caller's, inside the function.
  OpFoldResult getSize(const Extent &extent);
  Value getSizeValue(const Extent &extent);
  /// Passes even a constant position as an argument, so that kernels which
  /// differ only in it share a function.
  Value addOffset(const Extent &offset);

  /// Passes a whole buffer, in the shape of the access's dimensions.
  Value addBuffer(const ftensor::Access &access);
  /// The same for one that the function writes to. Nothing else may use it.
  Value addDestination(const ftensor::Access &access);
  /// Passes a buffer, and slices it down to the elements that the loops reach.
  LoopTensor addInput(const ftensor::Access &access);
  /// Passes a new tensor for the function's next result.
  LoopTensor addOutput(const ftensor::Access &access);
  LoopTensor addTemporary(ArrayRef<unsigned> dims, Type element);

  /// Also records the operations of the body.
  SmallVector<LoopTensor> update(ArrayRef<unsigned> domain,
                                 ArrayRef<LoopTensor> inputs,
                                 ArrayRef<LoopTensor> outputs,
                                 Body body) override;
  /// Records `count` operations at each point of the loops in `domain`.
  void addFlops(int64_t count, ArrayRef<unsigned> domain);

  /// Multiplies the operations and bytes that have been recorded so far.
  void scaleWork(const Extent &factor);

  /// Ends the function, and calls it where `caller` points.
  func::CallOp finish(ValueRange results, KernelLibrary &library,
                      OpBuilder &caller);

private:
  Extent countPoints(ArrayRef<unsigned> domain) const;

  SmallVector<ftensor::Loop, 4> loops;
  OwningOpRef<func::FuncOp> function;
  /// The caller's run-time sizes, which are the first arguments.
  SmallVector<Value> symbols;
  /// The arguments after those.
  SmallVector<int64_t> offsets;
  /// The other arguments. An output has no buffer.
  SmallVector<ftensor::Access, 4> buffers;
  Extents flops, bytes;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELFUNCTION_H
