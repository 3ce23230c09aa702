// Finds an anchor's implementation, and defines the interface's defaults.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

#include <array>
#include <utility>

using namespace mlir;
using namespace mlir::ftensor;

template <size_t... Cases>
static constexpr auto listImplementations(std::index_sequence<Cases...>) {
  return std::array{&getImplementation<static_cast<Anchor>(Cases)>...};
}

const AnchorInterface &AnchorInterface::get(Anchor anchor) {
  static constexpr auto kImplementations = listImplementations(
      std::make_index_sequence<getMaxEnumValForAnchor() + 1>());
  return kImplementations[llvm::to_underlying(anchor)]();
}

AnchorFamily ftensor::getFamily(Anchor anchor) {
  return AnchorInterface::get(anchor).getFamily();
}

StringRef AnchorInterface::getKind(KernelOp op) const {
  return stringifyAnchor(op.getAnchor());
}

FailureOr<SmallVector<Type>>
AnchorInterface::inferValueTypes(KernelOp op, TypeRange yielded) const {
  if (yielded.size() != 1)
    return op.emitOpError("(4) must yield one value that its anchor can take");
  return SmallVector<Type>(yielded);
}

int64_t AnchorInterface::countIrregularities(const Kernel &kernel) const {
  if (kernel.sources.empty())
    return 0;
  return llvm::count_if(kernel.loops,
                        [](const Loop &loop) { return loop.reduced; }) +
         llvm::any_of(kernel.outputs, [&](const Access &output) {
           return output.getLastLoop() != kernel.sources.front().getLastLoop();
         });
}

SmallVector<Value> AnchorInterface::getOperands(KernelOp op, unsigned) const {
  return op.getPrologue().front().back().getOperands();
}

bool AnchorInterface::readsOnce(const Kernel &kernel,
                                const Access &source) const {
  return source.countLoops() == kernel.loops.size();
}
