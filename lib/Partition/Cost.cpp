// Counts the work of a kernel, and turns it into time. docs/onednn.md says how
// the rates were measured.

#include "Fuse/Partition/Cost.h"
#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Fuse/Dialect/Tensor/IR/Pairs.h"
#include "Fuse/Partition/Backend.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

constexpr double kCyclesPerSecond = 3e9;

/// How many cheap vector ops a region amounts to.
static double countOperations(Region &body) {
  constexpr double kPolynomial = 24;
  double count = 0;
  for (Operation &op : body.getOps())
    if (isa<fgraph::ErfOp, fgraph::ExpOp, fgraph::Expm1Op, fgraph::GeluOp,
            fgraph::SigmoidOp, fgraph::SiluOp, fgraph::TanhOp>(op))
      count += kPolynomial;
    else if (op.hasTrait<fgraph::ElementwiseOpTrait>())
      count += 1;
  return count;
}

/// Whether a product has one row, and right factors whose columns are adjacent.
static bool streamsFactors(KernelOp op) {
  Kernel kernel(op);
  if (!isContraction(kernel.anchor))
    return false;
  return llvm::all_of(llvm::drop_begin(kernel.sources), [&](const Access &rhs) {
    auto isRows = [&](unsigned loop) { return !rhs.find(loop); };
    std::optional<unsigned> last = rhs.getLastLoop();
    return last && kernel.isKept(*last) &&
           llvm::none_of(llvm::seq<unsigned>(kernel.loops.size()), isRows);
  });
}

Rates fuse::getGeneratedRates(KernelOp kernel) {
  // Constant weights cost nothing extra: they are stored packed.
  return {/*call=*/400,
          /*multiplyAdd=*/0.5,
          /*operation=*/0.4,
          /*byte=*/0.06,
          /*packedByte=*/streamsFactors(kernel) ? 0 : 0.08,
          /*packedConstantByte=*/0};
}

double fuse::estimateSeconds(KernelOp op, const Rates &rates,
                             const Target &target, int64_t threads) {
  Kernel kernel(op);
  auto getSize = [&](unsigned loop) {
    return static_cast<double>(kernel.loops[loop].extent.getTypical());
  };
  auto countElements = [&](const Access &access) {
    double count = 1;
    for (const Dim &dim : access.dims)
      count *= dim.loop ? getSize(*dim.loop) : 1;
    return count;
  };
  auto countBytes = [&](const Access &access) {
    return countElements(access) *
           static_cast<double>(getStorageBytes(access.elementType));
  };
  double points = 1;
  for (unsigned loop : llvm::seq(kernel.loops.size()))
    points *= getSize(loop);
  for (unsigned loop : getPairLoop(kernel))
    points /= getSize(loop);
  double lanes = static_cast<double>(target.vectorBytes) / sizeof(float);

  double operations =
      countOperations(op.getEpilogue()) * countElements(kernel.outputs[0]) +
      AnchorInterface::get(kernel.anchor).getOperationsPerPoint() * points;
  if (!kernel.sources.empty())
    operations +=
        countOperations(op.getPrologue()) * countElements(kernel.sources[0]);
  double cycles = rates.operation * operations / lanes;
  for (const Access *access : kernel.getAccesses())
    cycles += rates.byte * countBytes(*access);
  if (isContraction(kernel.anchor)) {
    auto sums = static_cast<double>(op.getAnchorValues().size());
    cycles += rates.multiplyAdd * sums * points / lanes;
    for (const Access &factor : llvm::drop_begin(kernel.sources))
      cycles += countBytes(factor) * (isConstantOperand(factor.buffer)
                                          ? rates.packedConstantByte
                                          : rates.packedByte);
  }
  return (rates.call + cycles / static_cast<double>(threads)) /
         kCyclesPerSecond;
}
