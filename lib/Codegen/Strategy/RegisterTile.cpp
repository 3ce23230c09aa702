// The register tile of a product and its inner loop, for dense layers and for
// attention.

#include "Selection.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// One chain of thousands of additions would round three times as much as
/// blocks of this many, each summed from zero. Blocks twice as long are 2%
/// faster, and leave BERT a fifth further from float64.
constexpr int64_t kStepsPerBlock = 128;
constexpr int64_t kMaxUnblockedSteps = kStepsPerBlock * 3 / 2;

RegisterTile RegisterTile::choose(const Machine &machine, Type sum,
                                  int64_t columns) {
  const Target &target = machine.target;
  int64_t lanes = target.vectorBytes / getStorageBytes(sum);
  int64_t vectors = target.vectorRegisters / 8;
  while (vectors > 1 && ShapedType::isStatic(columns) &&
         columns <= vectors / 2 * lanes)
    vectors /= 2;
  // Three quarters of the registers hold sums. Beyond a dozen rows, their
  // addresses no longer fit the integer registers.
  return {std::min<int64_t>(target.vectorRegisters * 3 / 4 / vectors, 12),
          vectors * lanes};
}

Tile fuse::chooseLowerTiles(int64_t height) {
  // Masks would be slower than two rows at a time, and then one.
  return llvm::filter_to_vector(Tile{2, 1},
                                [&](int64_t each) { return each < height; });
}

MicroKernel fuse::getMultiplyAdd(const Machine &machine, Type sum,
                                 int64_t columns) {
  int64_t lanes = machine.target.vectorBytes / getStorageBytes(sum);
  return {MicroKernelAttr::get(sum.getContext(), MicroKernelAttr::kPortableName,
                               1, std::min(lanes, columns), 1, sum, sum, sum),
          nullptr};
}

std::optional<MicroKernel>
fuse::findMicroKernel(const Machine &machine, RegisterTile tile,
                      function_ref<bool(MicroKernelAttr)> fits,
                      bool needsSmallWeights) {
  for (const MicroKernel &each : machine.architecture.microKernels) {
    MicroKernelAttr signature = each.signature;
    if (each.isFast && each.needsSmallWeights == needsSmallWeights &&
        fits(signature) && tile.rows % signature.getM() == 0 &&
        tile.columns % signature.getN() == 0 &&
        signature.getM() * signature.getN() <=
            machine.getLanes(signature.getSum()))
      return each;
  }
  return std::nullopt;
}

static int64_t chooseBlock(MicroKernelAttr microKernel, int64_t steps) {
  // Beside the rounding of factors to bf16, that of the sums does not show.
  if (!isa<FloatType>(microKernel.getSum()) || microKernel.getK() > 1)
    return 0;
  if (steps <= kMaxUnblockedSteps)
    return steps;
  // A block that divides the loop needs no remainder.
  int64_t block = kStepsPerBlock;
  while (block > kStepsPerBlock / 2 && steps % block != 0)
    block -= 4;
  return block;
}

InnerLoopAttr fuse::chooseInnerLoop(const MicroKernel &microKernel,
                                    int64_t steps, PrefetchAttr weights) {
  // LLVM would regroup unrolled additions that are separate, and spill.
  // It would also load all steps of a matrix instruction ahead.
  MicroKernelAttr signature = microKernel.signature;
  int64_t unroll = microKernel.addsSeparately || signature.getM() > 1 ? 1 : 4;
  return InnerLoopAttr::get(signature.getContext(), signature,
                            chooseBlock(signature, steps), unroll, weights,
                            /*prefetch_operands=*/true);
}

int64_t fuse::chooseProductSumBlock(MicroKernelAttr microKernel,
                                    ArrayRef<int64_t> depth) {
  // Deep enough to hide that the sums go through memory.
  constexpr int64_t kDeepBlock = 2048;
  // A chain of this length rounds no more than bf16 factors do.
  constexpr int64_t kLongestRounded = 1 << 15;
  // This leaves the taps of common convolutions in one nest.
  constexpr int64_t kLongestOfTaps = 4096;
  if (!isa<FloatType>(microKernel.getSum()))
    return 0;
  auto exceeds = [&](int64_t longest) {
    return ShapedType::isDynamicShape(depth) ||
           llvm::product_of(depth) > longest;
  };
  if (microKernel.getK() > 1)
    return exceeds(kLongestRounded) ? kDeepBlock : 0;
  if (ShapedType::isStatic(depth.back()) && depth.back() <= kMaxUnblockedSteps)
    return exceeds(kLongestOfTaps) ? kLongestChain : 0;
  return exceeds(kLongestChain * kStepsPerBlock) ? kDeepBlock : 0;
}
