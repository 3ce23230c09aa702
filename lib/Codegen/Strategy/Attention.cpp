// Attention.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Selection.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// A multiple of every register tile's height. The block's scores stay in L1,
/// and are enough work to hide the rescaling of the sums.
constexpr int64_t kKeysPerBlock = 192;
/// A shorter product does not repay the rounding of its factors to bf16.
constexpr int64_t kFewestRoundedTerms = 16;

/// The last task pays for all its lanes, and a tile of two registers' width is
/// nearly as fast as a wider one. So on AVX-512 a task takes 32 queries instead
/// of 64 where that wastes fewer lanes, or their number is dynamic.
static int64_t chooseQueries(const Machine &machine, Type type,
                             int64_t queries) {
  int64_t widest = RegisterTile::choose(machine, type, queries).columns;
  int64_t narrow = std::min(widest, 2 * machine.getLanes(type));
  return ShapedType::isStatic(queries) && llvm::alignTo(queries, widest) ==
                                              llvm::alignTo(queries, narrow)
             ? widest
             : narrow;
}

/// The keys in a block, or 0 for all: a probability can be mapped only once its
/// row has a total. Keeping the task's scores, which 4096 keys bring to the
/// size of L2, costs less than computing them twice.
static int64_t chooseKeys(const Attention &attention) {
  return attention.weight ? 0 : kKeysPerBlock;
}

/// Whether one block may have so many keys that its sums need compensation.
static bool hasLongBlock(const Attention &attention) {
  const Extent &keys = attention.getExtent(attention.key);
  return attention.weight &&
         (!keys.isStatic() || keys.getFactor() > kLongestChain);
}

/// The first block is never skipped, since no query has a score before it.
static bool shouldSkipMasked(const Attention &attention) {
  const Extent &keys = attention.getExtent(attention.key);
  Value score = attention.yielded[Attention::kScore];
  return attention.product && !attention.weight &&
         (!keys.isStatic() || keys.getFactor() > kKeysPerBlock) &&
         attention.kernel.dependsOn(score, attention.key) &&
         isDecidedByMask(score, attention.product);
}

/// For the product along `loop`: in bf16 if that is allowed and faster.
static MicroKernel chooseMicroKernel(KernelOp op, const Attention &attention,
                                     unsigned loop, RegisterTile tile,
                                     const Machine &machine) {
  MicroKernel plain = getMultiplyAdd(machine, attention.type, tile.columns);
  const Extent &terms = attention.getExtent(loop);
  // What runs once, on the host, must not use the target's instructions.
  if (!machine.allowsBFloat16 || op->hasAttr(kConstantAttr) ||
      (terms.isStatic() && terms.getFactor() < kFewestRoundedTerms))
    return plain;
  auto fits = [&](MicroKernelAttr dot) {
    // The scores go from one product straight to their mask, so no terms may be
    // left over for a second.
    return dot.getSum() == attention.type &&
           (loop == attention.key ||
            (terms.isStatic() && terms.divideBy(dot.getK())));
  };
  return findMicroKernel(machine, tile, fits).value_or(plain);
}

static AttentionStrategyAttr selectRegisterTiles(KernelOp op,
                                                 const Attention &attention,
                                                 const Machine &machine) {
  int64_t queries =
      chooseQueries(machine, attention.type,
                    attention.getExtent(attention.query).getStatic());
  auto tile = RegisterTile::choose(machine, attention.type, queries);
  auto chooseLoop = [&](unsigned loop, int64_t terms) {
    MicroKernel chosen = chooseMicroKernel(op, attention, loop, tile, machine);
    return chooseInnerLoop(chosen, terms / chosen.signature.getK());
  };
  const Extent &depth = attention.getExtent(attention.depth);
  InnerLoopAttr scores;
  if (attention.product)
    scores = chooseLoop(attention.depth,
                        depth.isStatic() ? depth.getFactor() : kLongestChain);
  return AttentionStrategyAttr::get(
      op.getContext(), queries, chooseKeys(attention), tile.rows,
      chooseLowerTiles(tile.rows), scores,
      chooseLoop(attention.key, kKeysPerBlock),
      std::min(machine.getLanes(attention.type), kMaxSquareSide),
      /*vector=*/1, /*sum_vector=*/1,
      hasLongBlock(attention) ? kLongestChain / 2 : 0,
      shouldSkipMasked(attention));
}

StrategyAttrInterface fuse::selectAttention(KernelOp op, const Machine &machine,
                                            bool vectorize) {
  Attention attention(op);
  vectorize &= !isEmpty(attention.kernel);
  if (vectorize && attention.getExtent(attention.query) != 1)
    return selectRegisterTiles(op, attention, machine);

  // Lanes of queries would be wasted on a single one, and the test for a masked
  // block would cost as much as the block. Sums need more registers in flight
  // than elementwise work, to hide their latency.
  int64_t lanes = machine.getLanes(attention.type);
  int64_t vector = vectorize ? 2 * lanes : 1;
  int64_t sumVector = vectorize ? 4 * lanes : 1;
  const Extent &depth = attention.getExtent(attention.depth);
  bool isDeep = !depth.isStatic() || depth.getFactor() > kLongestChain ||
                hasLongBlock(attention);
  return AttentionStrategyAttr::get(op.getContext(), /*queries=*/1,
                                    chooseKeys(attention), /*tile_rows=*/0, {},
                                    {}, {},
                                    /*transpose=*/1, vector, sumVector,
                                    vectorize && isDeep ? kLongestChain / 2 : 0,
                                    /*skip_masked=*/false);
}
