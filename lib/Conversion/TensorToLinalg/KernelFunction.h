// Builds the function of one kernel out of linalg ops, and the call to it.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELFUNCTION_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_KERNELFUNCTION_H

#include "Fuse/Codegen/Dot.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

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

/// A tensor in a kernel's function, with the loop that walks each dimension.
struct LoopTensor {
  Value tensor;
  SmallVector<unsigned, 4> loops;
  /// As the graph has it: the tensor holds its storage type.
  Type element;
};

class KernelFunction {
public:
  /// Gets each input's element, then any that the outputs hold so far, in
  /// register form. Returns an element of each output.
  using Body =
      function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;

  KernelFunction(StringRef name, Location loc, ArrayRef<ftensor::Loop> loops);

  ImplicitLocOpBuilder &getBuilder() { return builder; }
  ArrayRef<ftensor::Loop> getLoops() const { return loops; }

  /// A size of the caller's, inside the function.
  OpFoldResult getSize(const Extent &extent);
  Value getSizeValue(const Extent &extent);
  /// Passes even a constant position as an argument, so that kernels which
  /// differ only in it share a function.
  Value addOffset(const Extent &offset);

  /// Passes a whole buffer, in the shape of the access's dimensions.
  Value addBuffer(const ftensor::Access &access, StringRef attribute = {});
  /// The same for one that the function writes to. Nothing else may use it.
  Value addDestination(const ftensor::Access &access);
  /// Passes a buffer, and slices it down to the elements that the loops reach.
  LoopTensor addInput(const ftensor::Access &access);
  /// Passes a new tensor for the function's next result.
  LoopTensor addOutput(const ftensor::Access &access);
  LoopTensor addTemporary(ArrayRef<unsigned> dims, Type element);
  LoopTensor fill(LoopTensor operand, Value value);

  /// Creates a `linalg.generic` whose loops are `domain`. It reduces along
  /// those that the first output lacks.
  SmallVector<LoopTensor> map(ArrayRef<unsigned> domain,
                              ArrayRef<LoopTensor> inputs,
                              ArrayRef<LoopTensor> outputs, Body body);
  /// The same, where the body always gets what the outputs hold.
  SmallVector<LoopTensor> update(ArrayRef<unsigned> domain,
                                 ArrayRef<LoopTensor> inputs,
                                 ArrayRef<LoopTensor> outputs, Body body);
  /// Adds the products of `lhs` and `rhs` to `sums`.
  LoopTensor contract(ArrayRef<unsigned> domain, const LoopTensor &lhs,
                      const LoopTensor &rhs, LoopTensor sums);
  /// The same for factors that hold the words of `dot`.
  LoopTensor dot(ArrayRef<unsigned> domain, const Dot &dot,
                 const LoopTensor &lhs, const LoopTensor &rhs,
                 const LoopTensor &sums);

  /// Records `count` operations at each point of the loops in `domain`.
  void addFlops(int64_t count, ArrayRef<unsigned> domain);

  /// Ends the function, and calls it where `caller` points.
  func::CallOp finish(ValueRange results, KernelLibrary &library,
                      OpBuilder &caller);

private:
  AffineMap getMap(ArrayRef<unsigned> domain, const LoopTensor &operand);
  Extent countPoints(ArrayRef<unsigned> domain) const;

  SmallVector<ftensor::Loop, 4> loops;
  OwningOpRef<func::FuncOp> function;
  ImplicitLocOpBuilder builder;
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
