// Attention.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Selection.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// A multiple of every register tile's height. The block's scores stay in L1,
/// and are enough work to hide the rescaling of the sums.
constexpr int64_t kKeysPerBlock = 192;
/// A shorter product does not repay the rounding of its factors to bf16.
constexpr int64_t kFewestRoundedTerms = 16;

/// With more queries for each head, tiles of queries are faster than a pass
/// over the keys for each.
constexpr int64_t kFewQueries = 8;
/// The same where all keys are one block, which a pass cannot leave in L2 for
/// the next.
constexpr int64_t kFewQueriesOfOneBlock = 4;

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

/// Whether the score compares the positions of a query and a key, as a causal
/// or sliding mask does. Finding the bounds of any other mask would cost
/// encoders time to compile and to run, and rarely save any.
static bool shouldBoundKeys(const Attention &attention) {
  const Kernel &kernel = attention.kernel;
  Value score = attention.yielded[Attention::kScore];
  auto comparesPositions = [&](Value value) {
    auto comparison = value.getDefiningOp<fgraph::CompareOp>();
    return comparison && isa<IntegerType>(comparison.getLhs().getType()) &&
           kernel.dependsOn(value, attention.key) &&
           kernel.dependsOn(value, attention.query);
  };
  return attention.usesProduct() && !attention.weight &&
         isDecidedByMask(score, attention.product) &&
         (llvm::any_of(getSlice(score), comparesPositions) ||
          (attention.mayLeaveMaskedUnread() &&
           kernel.dependsOn(score, attention.key)));
}

/// Whether other heads lie between the keys of one, and those are too many for
/// the few sets of L2 that they share. Both products then run at half speed.
/// A dynamic number is mostly small, so it counts only where the copy vanishes
/// beside the storing of the probabilities.
static bool shouldCopyKeys(const Attention &attention) {
  constexpr int64_t kManyKeys = 768, kManyQueries = 64;
  auto isAtLeast = [&](unsigned loop, int64_t least) {
    const Extent &extent = attention.getExtent(loop);
    return extent.isStatic() ? extent.getFactor() >= least
                             : storesProbabilities(attention.op);
  };
  const Kernel &kernel = attention.kernel;
  auto hasGaps = [&](unsigned argument) {
    const Access &source =
        kernel.sources[argument - kernel.prologueInputs.size()];
    std::optional<unsigned> keys = source.find(attention.key);
    return keys && (*keys + 2 < source.dims.size() ||
                    (*keys + 2 == source.dims.size() &&
                     !kernel.isWhole(source.dims.back())));
  };
  return isAtLeast(attention.key, kManyKeys) &&
         isAtLeast(attention.query, kManyQueries) &&
         llvm::any_of(getUsedArguments(attention.yielded[Attention::kValue]),
                      hasGaps);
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
  bool boundsKeys = !isRagged(op) && shouldBoundKeys(attention);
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
      !boundsKeys && shouldSkipMasked(attention), boundsKeys,
      !boundsKeys && shouldCopyKeys(attention));
}

/// Whether vectors along the depth and the features suit the kernel.
static bool canDecode(const Attention &attention) {
  const Kernel &kernel = attention.kernel;
  auto isContiguous = [&](Value factor, unsigned loop) {
    const Extent &extent = attention.getExtent(loop);
    return extent.isStatic() && extent.getFactor() <= kLongestChain &&
           llvm::all_of(getUsedArguments(factor), [&](unsigned argument) {
             const Access &source =
                 kernel.sources[argument - kernel.prologueInputs.size()];
             return !source.find(attention.key) || !source.find(loop) ||
                    source.getLastLoop() == loop;
           });
  };
  return attention.usesProduct() && attention.hasConsistentRoles() &&
         attention.getExtent(attention.depth).divideBy(2) &&
         attention.getExtent(attention.feature) != 1 &&
         isContiguous(attention.yielded[Attention::kKey], attention.depth) &&
         isContiguous(attention.yielded[Attention::kValue], attention.feature);
}

static int64_t getFewQueries(const Attention &attention) {
  return attention.weight ? kFewQueriesOfOneBlock : kFewQueries;
}

/// Whether a call may well have few queries. One that has a query for each key,
/// or a grid of them, is an encoder's.
static bool mayHaveFewQueries(const Attention &attention) {
  const Extent &queries = attention.getExtent(attention.query);
  return queries.getFactor() <= getFewQueries(attention) &&
         queries.getSymbols().size() <= 1 &&
         queries != attention.getExtent(attention.key);
}

/// The spans depend on the sizes alone, so that results do not depend on the
/// threads. Their number is even, which balances two threads whatever the
/// heads. It grows as the root of the keys, so that both the tasks and the work
/// in each do.
static Tile chooseSplits(const Attention &attention) {
  constexpr int64_t kEnoughTasks = 4;
  if (attention.weight)
    return {};
  Tile splits{64, 256, 1024, 4096, 16384};
  int64_t tasks = 1;
  for (unsigned loop : attention.batch)
    if (attention.hasOwnKeys(loop))
      tasks *= attention.getExtent(loop).getFactor();
  for (; tasks >= kEnoughTasks && !splits.empty(); tasks /= kEnoughTasks)
    splits.erase(splits.begin());
  return splits;
}

/// The most of `group` that leave room for two vectors of each among `sums`
/// registers. A prime number takes what room there is.
static int64_t chooseTileRows(int64_t group, int64_t sums) {
  for (int64_t rows = sums / 2; rows > 1; --rows)
    if (group % rows == 0)
      return rows;
  return group <= sums ? group : 1;
}

static DecodingStrategyAttr selectDecoding(const Attention &attention,
                                           const Machine &machine) {
  // A block of keys and one of values take a quarter of a small L2.
  constexpr int64_t kBlockBytes = 64 << 10, kLongestBlock = 256;
  // Beyond these, a tile's loads and not its sums set the pace.
  constexpr int64_t kMostVectors = 8;

  int64_t lanes = machine.getLanes(attention.type);
  int64_t depth = attention.getExtent(attention.depth).getFactor();
  int64_t features = attention.getExtent(attention.feature).getFactor();
  std::optional<unsigned> group = attention.findGroup();
  // Memory sets the pace, so larger tiles gain nothing, and LLVM spills them.
  int64_t sums = machine.target.vectorRegisters / 2;
  int64_t rows =
      chooseTileRows(group ? attention.getExtent(*group).getFactor() : 1, sums);
  int64_t vectors =
      std::min<int64_t>(llvm::bit_floor<uint64_t>(sums / rows), kMostVectors);
  int64_t depthVector = std::gcd(depth, lanes);
  int64_t columns =
      std::min<int64_t>(vectors * lanes, llvm::PowerOf2Ceil(features));
  int64_t keys = std::min<int64_t>(
      llvm::bit_floor<uint64_t>(kBlockBytes / std::max(depth, features) /
                                getStorageBytes(attention.type)),
      kLongestBlock);

  return DecodingStrategyAttr::get(
      attention.type.getContext(), attention.weight ? 0 : keys,
      chooseSplits(attention), rows, std::min(vectors, depthVector),
      depthVector, columns, std::min(lanes, columns), kLongestBlock, 2 * lanes,
      machine.architecture.readStreams,
      hasLongBlock(attention) ? kLongestChain / 2 : 0,
      attention.mayLeaveMaskedUnread() && shouldBoundKeys(attention));
}

StrategyAttrInterface fuse::selectAttention(KernelOp op, const Machine &machine,
                                            bool vectorize) {
  Attention attention(op);
  vectorize &= !isEmpty(attention.kernel);
  const Extent &queries = attention.getExtent(attention.query);
  if (vectorize && !isRagged(op) && mayHaveFewQueries(attention) &&
      canDecode(attention)) {
    DecodingStrategyAttr decoding = selectDecoding(attention, machine);
    if (queries.isStatic())
      return decoding;
    return VariantsAttr::get(
        op.getContext(), attention.query, getFewQueries(attention),
        {decoding, selectRegisterTiles(op, attention, machine)});
  }
  if (vectorize && queries != 1)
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
  return AttentionStrategyAttr::get(
      op.getContext(), /*queries=*/1, chooseKeys(attention), /*tile_rows=*/0,
      {}, {}, {},
      /*transpose=*/1, vector, sumVector,
      vectorize && isDeep ? kLongestChain / 2 : 0,
      /*skip_masked=*/false, /*bound_keys=*/false, /*copy_keys=*/false);
}
