// What a kernel may grow to. Every later pass takes more than linear time in
// the size of one kernel, and a join copies both bodies, so these bounds keep a
// compilation linear.

#include "Join.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::ftensor;

/// Beside so much arithmetic, one more store and load hardly show.
constexpr int64_t kMaxOps = 64;
/// With more, their addresses are spilled and prefetchers lose track of them.
constexpr size_t kMaxTensors = 24;

int64_t ftensor::countScalarOps(KernelOp kernel) {
  int64_t count = 0;
  for (Region &body : kernel->getRegions())
    count += llvm::count_if(body.getOps(), [](Operation &op) {
      return !isa<fgraph::ConstantOp, YieldOp>(op);
    });
  return count;
}

std::optional<std::string> Join::findExcess() const {
  if (isDistant)
    return llvm::formatv("more than {0} kernels lie between it and the shared "
                         "value that it reads",
                         kMaxKernelsBetween);
  int64_t firstOps = countScalarOps(first), secondOps = countScalarOps(second);
  if ((copies - 1) * firstOps > kMaxRepeatedOps)
    return llvm::formatv("the {0} operations before it would be computed {1} "
                         "times, which costs more than storing their result",
                         firstOps, copies);
  // Addressing adds nothing, even to a kernel that is at a limit.
  int64_t ops = copies * firstOps + secondOps;
  if (ops > std::max({kMaxOps, firstOps, secondOps}))
    return llvm::formatv("one kernel would have {0} operations, and the limit "
                         "is {1}",
                         ops, kMaxOps);
  size_t tensors = kernel.getAccesses().size();
  if (tensors > std::max({kMaxTensors, KernelOp(first).getTensors().size(),
                          KernelOp(second).getTensors().size()}))
    return llvm::formatv("one kernel would read and write {0} tensors, and the "
                         "limit is {1}",
                         tensors, kMaxTensors);
  return std::nullopt;
}
