// What the anchors of several files share.

#include "Common.h"

using namespace mlir;
using namespace mlir::ftensor;

FailureOr<SmallVector<Type>> ftensor::inferFromOneFloat(KernelOp op,
                                                        TypeRange yielded) {
  if (yielded.size() != 1 || !isa<FloatType>(yielded.front()))
    return op.emitOpError("(4) must yield one value that its anchor can take");
  return SmallVector<Type>(yielded);
}

int64_t ftensor::countIrregularitiesOfProduct(const Kernel &kernel) {
  if (kernel.sources.empty())
    return 0;
  const Access &input = kernel.sources.front();
  // A loop's role is whether it is summed, and which factors it indexes.
  int64_t count = 0;
  bool hasColumns = false;
  SmallVector<SmallVector<bool>> roles;
  for (auto [position, loop] : llvm::enumerate(kernel.loops)) {
    SmallVector<bool> role{!loop.reduced};
    for (const Access &source : kernel.sources)
      role.push_back(source.find(position).has_value());
    bool isBatch = !llvm::is_contained(role, false);
    count += !isBatch && llvm::is_contained(roles, role);
    hasColumns |= !loop.reduced && !input.find(position);
    roles.push_back(role);
  }
  return count + llvm::any_of(kernel.outputs, [&](const Access &output) {
           std::optional<unsigned> loop = output.getLastLoop();
           return hasColumns && loop && input.find(*loop);
         });
}
