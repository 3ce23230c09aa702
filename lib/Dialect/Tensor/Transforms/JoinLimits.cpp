// What a kernel may grow to, and the report of the joins that this prevents.
// Every later pass takes more than linear time in the size of one kernel, and a
// join copies both bodies, so these bounds keep a compilation linear.

#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Fuse/Support/Manifest.h"
#include "Fuse/Support/Provenance.h"
#include "Join.h"
#include "mlir/IR/Remarks.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ftensor {
#define GEN_PASS_DEF_EXPLAINLIMITS
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;

/// Beside so much arithmetic, one more store and load hardly show.
constexpr int64_t kMaxOps = 64;
/// With more, their addresses are spilled and prefetchers lose track of them.
constexpr size_t kMaxTensors = 24;
/// Only a search through the whole graph tells whether distance alone keeps two
/// kernels apart, so the report examines no more such pairs than these.
constexpr unsigned kMaxLongSearches = 64;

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

namespace {
struct ExplainLimits : ftensor::impl::ExplainLimitsBase<ExplainLimits> {
  using Base::Base;

  void runOnOperation() override {
    std::vector<fuse::MissInfo> misses;
    longSearches = 0;
    getOperation().walk([&](KernelOp consumer) {
      std::optional<fuse::MissInfo> miss = explain(consumer);
      if (!miss)
        return;
      remark::missed(consumer.getLoc(),
                     remark::RemarkOpts::name(miss->rule).category("fuse"))
          << remark::reason("{0}", miss->reason);
      misses.push_back(std::move(*miss));
    });
    fuse::appendMisses(getOperation(), misses);
  }

private:
  std::optional<fuse::MissInfo> explain(KernelOp consumer) {
    for (KernelOp producer : getProducers(consumer)) {
      for (Planner plan : {planEpilogue, planPrologue}) {
        std::optional<Join> join = plan(producer, consumer);
        if (!join || llvm::is_contained(disable, join->rule))
          continue;
        if (join->isDistant && (++longSearches > kMaxLongSearches ||
                                hasPathAround(producer, consumer)))
          continue;
        if (std::optional<std::string> reason = join->findExcess())
          return fuse::MissInfo{join->rule.str(), getFirstNode(consumer),
                                *reason};
      }
    }
    return std::nullopt;
  }

  static std::string getFirstNode(KernelOp kernel) {
    SmallVector<std::string> nodes = fuse::getSourceNodes(kernel.getLoc());
    return nodes.empty() ? KernelOp::getOperationName().str() : nodes.front();
  }

  unsigned longSearches = 0;
};
} // namespace
