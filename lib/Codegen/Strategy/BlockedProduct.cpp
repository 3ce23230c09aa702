// Dense layers whose weights are quantized in blocks.

#include "Selection.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// A thread quantizes a task's rows before it can start, so threads had better
/// not share them. This many hide the time that their weights take to arrive.
constexpr int64_t kQuantizedTaskRows = 64;
/// With this many, unpacking a panel to floats takes a hundredth of the time.
constexpr int64_t kFloatTaskRows = 256;
/// For a single row, a shorter task would show the cost of claiming it.
constexpr int64_t kTaskBytes = 16 << 10;
/// Enough tasks for a few threads to share evenly.
constexpr int64_t kMinTasks = 16;
/// About what memory delivers to a core while it answers one request.
constexpr int64_t kPrefetchBytes = 4096;

namespace {
class BlockedSelection {
public:
  BlockedSelection(const BlockedProduct &blocked, const Machine &machine)
      : blocked(blocked), product(blocked.product), layout(blocked.layout),
        machine(machine), context(product.op->getContext()),
        rows(product.getInnermost(product.rows)),
        tile(RegisterTile::choose(machine, product.sumType,
                                  product.getInnermost(product.columns))),
        microKernel(chooseMicroKernel()) {
    layout = layout.adaptTo(microKernel.signature);
    // The words of a matrix instruction take twice the registers.
    if (microKernel.signature.getM() > 1) {
      tile = RegisterTile::choose(
          machine, product.sumType,
          std::min(tile.columns, 2 * machine.getLanes(product.sumType)));
      tile.rows = tile.rows * 3 / 4;
    }
  }

  StrategyAttrInterface select() const {
    // Unpacking takes registers: for the words, their mask, and any products
    // that wait to be added.
    int64_t low = tile.rows - (machine.target.vectorRegisters > 16 ? 1 : 2);
    low -= low % microKernel.signature.getM();
    // A shift and a mask make four terms of each sum, which costs so little
    // that one strategy serves any number of rows. A float costs twice that.
    if (takesGroups() || (ShapedType::isStatic(rows) && rows <= low))
      return selectFor(low, /*unpacksPanels=*/false);
    StrategyAttrInterface many = selectFor(tile.rows, /*unpacksPanels=*/true);
    if (ShapedType::isStatic(rows))
      return many;
    return VariantsAttr::get(context, product.rows.back(), low,
                             {selectFor(low, /*unpacksPanels=*/false), many});
  }

private:
  MicroKernel chooseMicroKernel() const {
    MicroKernel plain = getMultiplyAdd(machine, product.sumType, tile.columns);
    auto allowsInt8 = [](BlockedWeights weights) {
      return weights.op.getAllowsInt8();
    };
    if (!machine.allowsInt8 && !llvm::all_of(blocked.weights, allowsInt8))
      return plain;
    return findMicroKernel(
               machine, tile,
               [&](MicroKernelAttr dot) { return layout.suits(dot); })
        .value_or(plain);
  }

  bool takesGroups() const { return microKernel.signature.getK() > 1; }

  int64_t chooseTaskPanels() const {
    int64_t bytes = tile.columns * layout.depth * layout.bits / 8 *
                    static_cast<int64_t>(blocked.weights.size());
    ArrayRef<int64_t> columns = blocked.weights.front().extents;
    int64_t panels = llvm::divideCeilSigned(columns.back(), tile.columns);
    int64_t all = panels * llvm::product_of(columns.drop_back());
    int64_t count = 1;
    while (count * bytes < kTaskBytes && panels % (2 * count) == 0 &&
           all / (2 * count) >= kMinTasks)
      count *= 2;
    return count;
  }

  /// 16-bit floats stay narrow, unless widening one would be a library call.
  Type chooseScales() const {
    Type own = product.rhs.front().getType();
    return own.isF16() && !machine.architecture.widensHalves ? product.sumType
                                                             : own;
  }

  StrategyAttrInterface selectFor(int64_t height, bool unpacksPanels) const {
    int64_t taskRows = takesGroups() ? kQuantizedTaskRows : kFloatTaskRows;
    if (ShapedType::isStatic(rows))
      taskRows =
          llvm::divideCeilSigned(rows, llvm::divideCeilSigned(rows, taskRows));
    taskRows = llvm::alignTo(taskRows, height);
    Tile lower;
    if (ShapedType::isDynamic(rows) ||
        (rows > taskRows && rows % taskRows != 0))
      lower = chooseLowerTiles(height);

    // The steps of one word are unrolled, so that its shifts are constants.
    MicroKernelAttr signature = microKernel.signature;
    int64_t groups = layout.countFields() / signature.getK();
    int64_t unroll = unpacksPanels ? 4 : groups;
    int64_t wordBlock = microKernel.narrowSteps / groups;
    auto loop = InnerLoopAttr::get(
        context, signature, /*block=*/0, unroll,
        PrefetchAttr::get(context, 0, 0, 0, kPrefetchBytes, /*min_rows=*/0),
        /*prefetch_operands=*/false);
    int64_t sumBlock =
        layout.countBlocks() > kLongestChain ? kLongestChain / 2 : 0;
    return BlockedProductStrategyAttr::get(
        context, {height, tile.columns}, lower, taskRows, chooseTaskPanels(),
        wordBlock < layout.countWords() ? wordBlock : 0, sumBlock,
        chooseScales(), unpacksPanels, loop);
  }

  const BlockedProduct &blocked;
  const Product &product;
  BlockLayout layout;
  const Machine &machine;
  MLIRContext *context;
  /// The extent of the loop of rows that is tiled, which may be dynamic.
  int64_t rows;
  RegisterTile tile;
  MicroKernel microKernel;
};
} // namespace

StrategyAttrInterface fuse::selectBlockedProduct(const BlockedProduct &blocked,
                                                 const Machine &machine) {
  return BlockedSelection(blocked, machine).select();
}
