// Dense layers, batched products, and convolutions that run as one.

#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Selection.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// A panel of weights is reused by this many rows at most. Fewer would stream
/// the weights more often, and more would push the rows out of cache.
constexpr int64_t kMaxTaskRows = 256;
/// Up to this many rows use their weights about as fast as memory brings them.
constexpr int64_t kFewRows = 64;
/// Up to this many wait for them.
constexpr int64_t kShortRows = 16;
/// Enough tasks for a few threads to share.
constexpr int64_t kMinTasks = 4;

/// The fewest equal blocks that are small enough.
static int64_t chooseBlock(int64_t extent, int64_t limit, int64_t multiple) {
  if (ShapedType::isDynamic(extent))
    return llvm::alignTo(limit, multiple);
  int64_t blocks = llvm::divideCeilSigned(extent, limit);
  return llvm::alignTo(llvm::divideCeilSigned(extent, blocks), multiple);
}

/// Rows that need several blocks get shorter ones, which leave the cache room
/// for weights, unless each has to copy those. Equal blocks make each loop's
/// length static.
static int64_t chooseTaskRows(int64_t rows, int64_t height, bool isPacked) {
  if (!isPacked || ShapedType::isDynamic(rows) || rows <= kMaxTaskRows)
    return chooseBlock(rows, kMaxTaskRows, height);
  int64_t limit = kMaxTaskRows / 2;
  int64_t block = chooseBlock(rows, limit, 1);
  return rows % block == 0 ? block : chooseBlock(rows, limit, height);
}

/// A thread that copies a block of rows keeps it for its next panels. So the
/// blocks are a power of two, which threads share without copying one twice,
/// and a narrow product has enough of them to be shared.
static int64_t chooseCopiedRows(int64_t rows, int64_t columns,
                                RegisterTile tile) {
  if (ShapedType::isDynamic(rows) || ShapedType::isDynamic(columns))
    return chooseBlock(rows, kMaxTaskRows, tile.rows);
  int64_t panels = llvm::divideCeilSigned(columns, tile.columns);
  auto blocks = static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeilSigned(rows, kMaxTaskRows)));
  while (blocks * panels < kMinTasks && rows / (2 * blocks) >= kFewRows)
    blocks *= 2;
  return rows % blocks == 0
             ? rows / blocks
             : llvm::alignTo(llvm::divideCeilSigned(rows, blocks), tile.rows);
}

/// A last tile of a row or two waits on its own sums, and takes nearly as long
/// as a full one. One row less in each tile may avoid it: 49 = 9 * 5 + 4.
static int64_t chooseHeight(int64_t rows, int64_t height) {
  int64_t lowest = llvm::divideCeilSigned(height * 2, 3);
  // A few rows wait on memory, and only full tiles prefetch: 16 = 4 * 4.
  if (rows <= 4 * height) {
    for (int64_t each = height; each >= lowest; --each)
      if (rows % each == 0)
        return each;
    return height;
  }
  auto cost = [&](int64_t each) {
    int64_t rest = rows % each;
    return rows - rest + (rest ? std::max(rest, lowest) : 0);
  };
  return 20 * cost(height - 1) < 19 * cost(height) ? height - 1 : height;
}

/// The deepest block of weights, of which each step reads `stepBytes`.
static int64_t limitDepth(const Target &target, int64_t stepBytes,
                          bool waitsOnMemory) {
  // So short a block stays in L1, and hardly any of a kernel's weights come
  // before its first prefetch.
  constexpr int64_t kShortBlockBytes = 32 << 10;
  // With the next block, that leaves half of L2 to the rows.
  int64_t bytes = target.l2Bytes / 4;
  if (waitsOnMemory)
    bytes = std::min(bytes, kShortBlockBytes);
  return std::max<int64_t>(bytes / stepBytes, 1);
}

static Type getNarrowType(Value factor) {
  return stripWidening(factor).getType();
}

namespace {
class ProductSelection {
public:
  ProductSelection(KernelOp op, const Machine &machine)
      : product(op), machine(machine), context(op.getContext()),
        rows(product.getInnermost(product.rows)),
        columns(product.getInnermost(product.columns)),
        tile(RegisterTile::choose(machine, product.sumType, columns)),
        microKernel(chooseMicroKernel()) {}

  StrategyAttrInterface select(NarrowSteps &choices) {
    if (failed(trySummingNarrowly(choices)))
      return nullptr;
    lhs = chooseLhs();
    for (Value factor : product.rhs)
      rhs.push_back(chooseRhs(factor));
    // Narrow sums take registers too, and so do the weights of two steps.
    if (narrowSteps != 0)
      tile.rows = tile.rows * 2 / 3;
    else if (microKernel.addsSeparately && machine.target.vectorRegisters <= 16)
      --tile.rows;
    if (int64_t most = machine.architecture.countRowsByLane(
            tile.columns / microKernel.signature.getN());
        most > 0 && !takesGroups())
      tile.rows = std::min(tile.rows, most);
    if (llvm::all_of(rhs, [](FactorAttr factor) {
          return factor.getLayout() == Layout::InPlace;
        }))
      widenTile();
    return selectVariants();
  }

private:
  StrategyAttrInterface selectVariants() const {
    // Beyond this, tiles that fit the rows gain more than several streams.
    constexpr int64_t kShortFixedRows = 12;
    if (!streamsWeights() ||
        (ShapedType::isStatic(rows) && rows > kShortFixedRows))
      return selectFor(rows);
    if (ShapedType::isStatic(rows))
      return selectForFew(rows);
    // Each further variant would add a third to the time that BERT takes to
    // compile.
    return VariantsAttr::get(context, product.rows.back(), kShortRows,
                             {selectForFew(kShortRows), selectFor(rows)});
  }

  bool arePackable() const {
    return llvm::all_of(product.rhs, [&](Value factor) {
      return product.getPackableFactor(factor).has_value();
    });
  }

  /// Whether a dot product instruction is exact for these factors, or rounds
  /// them as the user has allowed.
  bool fits(MicroKernelAttr dot) const {
    int64_t depth = product.getInnermost(product.depth);
    if (dot.getSum() != product.sumType ||
        depth < std::max<int64_t>(dot.getK(), 4))
      return false;
    Type type = product.lhs.getType();
    if (isa<FloatType>(type))
      return machine.allowsBFloat16 && !type.isF16() && arePackable() &&
             depth % dot.getK() == 0;
    if (!type.isSignlessInteger() || !getNarrowType(product.lhs).isInteger(8))
      return false;
    // Packed weights pad the depth, and make up for a change of sign.
    return (arePackable() ||
            (depth % dot.getK() == 0 && dot.getLhs().isInteger(16))) &&
           llvm::all_of(product.rhs, [&](Value factor) {
             Type narrow = getNarrowType(factor);
             return narrow.isInteger(8) &&
                    (dot.getRhs().isInteger(16) || dot.getRhs() == narrow);
           });
  }

  MicroKernel chooseMicroKernel() const {
    MicroKernel plain = getMultiplyAdd(machine, product.sumType, tile.columns);
    // What runs once, on the host, must not use the target's instructions.
    if (getWindows(product.kernel) || product.op->hasAttr(kConstantAttr))
      return plain;
    return findMicroKernel(machine, tile,
                           [&](MicroKernelAttr dot) { return fits(dot); })
        .value_or(plain);
  }

  /// Takes an instruction that needs small weights, if it beats the one that
  /// has been chosen and the weights allow it.
  LogicalResult trySummingNarrowly(NarrowSteps &choices) {
    std::optional<MicroKernel> narrow = findMicroKernel(
        machine, tile,
        [&](MicroKernelAttr dot) {
          return takesGroups() && dot.getK() > microKernel.signature.getK() &&
                 fits(dot);
        },
        /*needsSmallWeights=*/true);
    if (!narrow)
      return success();
    FailureOr<int64_t> steps = choices.choose(product, tile.columns);
    narrowSteps = steps.value_or(0);
    if (narrowSteps != 0)
      microKernel = *narrow;
    return steps;
  }

  InnerLoopAttr chooseLoop(int64_t steps, PrefetchAttr prefetch) const {
    if (narrowSteps == 0)
      return chooseInnerLoop(microKernel, steps, prefetch);
    return InnerLoopAttr::get(context, microKernel.signature, narrowSteps,
                              /*unroll=*/1, prefetch,
                              /*prefetch_operands=*/true);
  }

  bool takesGroups() const { return microKernel.signature.getK() > 1; }

  /// Each task fills a block of `element`, in vectors of `width` or else of two
  /// registers.
  FactorAttr copy(Value factor, ArrayRef<unsigned> loops, Type element,
                  std::optional<int64_t> width = std::nullopt) const {
    const Kernel &nest = product.kernel;
    SmallVector<Access, 2> inputs;
    SmallVector<Type> types{element};
    for (unsigned source : getUsedArguments(factor)) {
      inputs.push_back(nest.sources[source]);
      types.push_back(inputs.back().elementType);
    }
    int64_t lanes = machine.getLanes(types);
    bool readsWindows = factor == product.lhs && getWindows(nest);
    Tile vector;
    if (!readsWindows || looksUpConsecutively(product.op, nest, loops.back()))
      vector = chooseVector(nest, readsWindows ? ArrayRef<Access>() : inputs,
                            loops.back(), width.value_or(2 * lanes), lanes);
    return FactorAttr::get(context, Layout::Copied, element, vector);
  }

  FactorAttr chooseLhs() const {
    LoopList loops = product.getLhsLoops();
    if (!takesGroups() && product.getReadableFactor(product.lhs, loops))
      return FactorAttr::get(context, Layout::InPlace, product.sumType, {});
    return copy(product.lhs, loops, microKernel.signature.getLhs());
  }

  FactorAttr chooseRhs(Value factor) const {
    LoopList loops = product.getRhsLoops();
    Type narrow = getNarrowType(factor), element = product.sumType;
    if (takesGroups())
      element = narrow.isInteger() ? narrow : microKernel.signature.getRhs();
    // Bytes that no instruction takes are widened a panel at a time.
    if (product.getPackableFactor(factor) &&
        (takesGroups() || getRegisterType(narrow) == element)) {
      // 16-bit floats stay narrow, unless widening one would be a library call.
      if (!takesGroups() &&
          (narrow.isBF16() ||
           (narrow.isF16() && machine.architecture.widensHalves)))
        element = narrow;
      return FactorAttr::get(context, Layout::Packed, element, {});
    }
    // A panel that one tile reads once gains nothing from a copy.
    std::optional<Access> readable = product.getReadableFactor(factor, loops);
    if (!takesGroups() && readable && ShapedType::isStatic(rows) &&
        rows <= tile.rows && readable->getLastLoop() == loops.back())
      return FactorAttr::get(context, Layout::InPlace, element, {});
    return copy(factor, loops, element, tile.columns);
  }

  /// A factor in place arrives in pieces as long as the tile is wide. So the
  /// registers that a few rows leave over go to more columns.
  void widenTile() {
    if (ShapedType::isDynamic(columns))
      return;
    int64_t most =
        machine.target.vectorRegisters / 2 * microKernel.signature.getN();
    while (2 * tile.columns * rows <= most &&
           2 * tile.columns * kMinTasks <= columns)
      tile.columns *= 2;
  }

  bool isPacked() const { return rhs.front().getLayout() == Layout::Packed; }

  /// Whether all rows pass each panel of weights together, once.
  bool streamsWeights() const {
    return isPacked() && product.depth.size() == 1 &&
           !getWindows(product.kernel);
  }

  PrefetchAttr choosePrefetch() const {
    // More tiles would each ask for less than a few bytes in a step.
    constexpr int64_t kMinTiles = 2, kMaxTiles = 16;
    if (llvm::none_of(rhs, [](FactorAttr factor) {
          return factor.getLayout() == Layout::Packed;
        }))
      return {};
    return PrefetchAttr::get(context, kMinTiles, kMaxTiles,
                             machine.architecture.prefetchStreams,
                             /*distance=*/0, /*min_rows=*/0);
  }

  /// How many panels a task reads side by side. Most cores' own prefetchers
  /// draw a third more from three or four places than from one.
  int64_t chooseStreams() const {
    int64_t panels = llvm::divideCeilSigned(columns, tile.columns), others = 1;
    for (unsigned loop : joinLoops({product.batch, product.columns}))
      if (loop != product.columns.back())
        others *= product.kernel.loops[loop].extent.getStatic();
    auto countTasks = [&](int64_t streams) {
      return others * llvm::divideCeilSigned(panels, streams);
    };
    // Few tasks must at least be equal, and divide between two threads.
    for (int64_t streams : {4, 3})
      if (panels % streams == 0 && countTasks(streams) % 2 == 0 &&
          countTasks(streams) >= kMinTasks)
        return streams;
    for (int64_t streams : {4, 3, 2})
      if (panels >= streams && countTasks(streams) >= 2 * kMinTasks)
        return streams;
    return 1;
  }

  /// For at most `expected` rows, which wait on memory.
  StrategyAttrInterface selectForFew(int64_t expected) const {
    // A panel is left after this many steps, before its prefetcher runs dry.
    constexpr int64_t kStepsAtOnce = 16;
    // More rows leave the hardware time to fall behind. Fewer lose a tenth to
    // requests of their own.
    constexpr int64_t kMostRowsUnaided = 4;
    MicroKernelAttr signature = microKernel.signature;
    int64_t depth = llvm::divideCeilSigned(product.getInnermost(product.depth),
                                           signature.getK());
    // A single stream needs all requests in flight that several would share.
    constexpr int64_t kSingleStreamBytes = 8192;
    bool isSingle = machine.architecture.readStreams == 1;
    int64_t streams = isSingle ? 1 : chooseStreams();
    if ((streams == 1 && !isSingle) || depth < 4 * kStepsAtOnce ||
        depth > kStepsAtOnce * kLongestChain ||
        !llvm::all_of(rhs, [](FactorAttr factor) {
          return factor.getLayout() == Layout::Packed;
        }))
      return selectFor(expected);

    bool isFixed = ShapedType::isStatic(rows);
    int64_t height = isFixed ? chooseHeight(rows, tile.rows) : tile.rows;
    Tile lower;
    if (!isFixed)
      lower = llvm::filter_to_vector(
          Tile{4, 2, 1}, [&](int64_t each) { return each < height; });
    PrefetchAttr prefetch;
    if (isSingle)
      prefetch = PrefetchAttr::get(context, 0, 0, 0, kSingleStreamBytes, 0);
    else if (expected > kMostRowsUnaided)
      prefetch = PrefetchAttr::get(context, 0, 0, 0,
                                   kStepsAtOnce * countStepBytes(), height);
    return ProductStrategyAttr::get(
        context, {height, tile.columns}, lower, llvm::alignTo(expected, height),
        streams, kStepsAtOnce,
        /*sum_block=*/0, lhs, rhs, chooseLoop(kStepsAtOnce, prefetch));
  }

  /// Of the first right factor, in one step of a tile.
  int64_t countStepBytes() const {
    return tile.columns * microKernel.signature.getK() *
           getStorageBytes(rhs.front().getElement());
  }

  /// The strategy that suits `expected` rows, which may be dynamic.
  StrategyAttrInterface selectFor(int64_t expected) const {
    int64_t taskRows = lhs.getLayout() == Layout::Copied
                           ? chooseCopiedRows(rows, columns, tile)
                           : chooseTaskRows(rows, tile.rows, isPacked());
    int64_t height = tile.rows;
    if (ShapedType::isStatic(expected) && expected <= taskRows)
      height = llvm::alignTo(chooseHeight(expected, height),
                             microKernel.signature.getM());
    Tile lower;
    if (ShapedType::isDynamic(rows) ||
        (rows > taskRows && rows % taskRows != 0))
      lower = chooseLowerTiles(height);

    MicroKernelAttr signature = microKernel.signature;
    Tile depth = llvm::map_to_vector(product.depth, [&](unsigned loop) {
      return product.kernel.loops[loop].extent.getStatic();
    });
    if (takesGroups())
      depth.back() = llvm::divideCeilSigned(depth.back(), signature.getK());
    int64_t sumBlock = chooseProductSumBlock(signature, depth);

    // A panel may be taken in blocks of depth. Its sums then wait in memory for
    // the epilogue, which neither a deep product notices, nor a few tiles of
    // rows that wait for their weights.
    bool waitsOnMemory = isPacked() && depth.size() == 1 &&
                         ShapedType::isStatic(expected) && expected > height &&
                         expected <= kFewRows;
    int64_t maxDepth =
        limitDepth(machine.target, countStepBytes(), waitsOnMemory);
    int64_t depthBlock = depth.back() > maxDepth
                             ? chooseBlock(depth.back(), maxDepth,
                                           std::max<int64_t>(narrowSteps, 4))
                             : 0;

    int64_t steps = depthBlock ? depthBlock : depth.back();
    if (sumBlock &&
        (ShapedType::isDynamic(steps) || depth.back() > 2 * sumBlock))
      steps =
          ShapedType::isDynamic(steps) ? sumBlock : std::min(steps, sumBlock);
    return ProductStrategyAttr::get(
        context, {height, tile.columns}, lower, taskRows, /*task_panels=*/1,
        depthBlock, sumBlock, lhs, rhs, chooseLoop(steps, choosePrefetch()));
  }

  Product product;
  const Machine &machine;
  MLIRContext *context;
  /// The extents of the loops that are tiled, which may be dynamic.
  int64_t rows, columns;
  RegisterTile tile;
  MicroKernel microKernel;
  /// The steps that are summed in 16 bits, or 0.
  int64_t narrowSteps = 0;
  FactorAttr lhs;
  SmallVector<FactorAttr> rhs;
};
} // namespace

StrategyAttrInterface fuse::selectProduct(KernelOp op, const Machine &machine,
                                          NarrowSteps &narrowSteps) {
  return ProductSelection(op, machine).select(narrowSteps);
}
