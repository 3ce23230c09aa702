// The arithmetic of a few queries takes nearly as long as fetching their keys
// and values, so the two must overlap. Each step of a product's innermost loop
// therefore asks for its share of what the next product reads. Bursts of such
// requests would stall, and so would any order but that of memory.

#include "DecodingProducts.h"
#include "OnlineSoftmax.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Values = SmallVector<Value>;

constexpr int64_t kLineBytes = 64;

std::optional<Extent> fuse::findHeadPitch(const AttentionFunction &f,
                                          Value factor, unsigned other) {
  if (!f.findInPlace(factor, other))
    return std::nullopt;
  const Kernel &kernel = f.attention.kernel;
  ArrayRef<Dim> dims = kernel
                           .sources[cast<BlockArgument>(factor).getArgNumber() -
                                    kernel.prologueInputs.size()]
                           .dims;
  const Dim &keys = dims[dims.size() - 2];
  if (keys.loop != f.attention.key || !kernel.isWhole(dims.back()))
    return std::nullopt;
  return keys.extent;
}

namespace {
/// Divides a block into equal streams, and walks them all in step.
class Prefetcher {
public:
  /// The product takes `steps` for every `keys` keys.
  Prefetcher(AttentionFunction &f, const NextBlock &next, int64_t streams,
             int64_t steps, int64_t keys)
      : f(f), locality(streams == 1 ? kIntoL1 : kIntoL2) {
    if (streams == 0 || !next.factor)
      return;
    std::optional<LoopTensor> block = f.findInPlace(next.factor, next.other);
    if (!block || block->loops.front() != f.attention.key)
      return;
    auto type = cast<RankedTensorType>(block->tensor.getType());
    buffer = bufferization::ToBufferOp::create(
        f.getBuilder(),
        bufferization::getMemRefTypeWithFullyDynamicLayout(type), block->tensor,
        /*read_only=*/true);
    hasGaps = !findHeadPitch(f, next.factor, next.other);
    width = type.getShape().back();
    int64_t share = llvm::divideCeilSigned(width * keys, steps);
    lines = llvm::divideCeilSigned(
        share, kLineBytes / getStorageBytes(type.getElementType()));
    advance = llvm::divideCeilSigned(share, lines);
    turns = llvm::divideCeilSigned(streams, lines);
    start = f.apply<arith::MulIOp>(next.ahead, f.index(width));
    streamLength = f.apply<arith::MulIOp>(
        f.apply<arith::CeilDivUIOp>(f.part.sizes[f.attention.key],
                                    f.index(lines * turns)),
        f.index(width));
  }

  /// For the step `outer * count + inner` of the product.
  void emitStep(OpFoldResult outer, OpFoldResult count,
                OpFoldResult inner) const {
    if (!buffer)
      return;
    auto multiplyAdd = [&](OpFoldResult x, OpFoldResult y, OpFoldResult z) {
      return f.apply<arith::AddIOp>(f.apply<arith::MulIOp>(x, y), z);
    };
    OpFoldResult step = multiplyAdd(outer, count, inner);
    OpFoldResult first =
        multiplyAdd(f.apply<arith::RemUIOp>(step, f.index(turns)),
                    f.apply<arith::MulIOp>(streamLength, f.index(lines)),
                    multiplyAdd(f.apply<arith::DivUIOp>(step, f.index(turns)),
                                f.index(advance), start));
    for (int64_t line : llvm::seq(lines)) {
      OpFoldResult key = f.index(0);
      OpFoldResult element = multiplyAdd(streamLength, f.index(line), first);
      if (hasGaps) {
        key = f.apply<arith::DivUIOp>(element, f.index(width));
        element = f.apply<arith::RemUIOp>(element, f.index(width));
      }
      memref::PrefetchOp::create(
          f.getBuilder(), buffer, Values{f.toValue(key), f.toValue(element)},
          /*isWrite=*/false, locality, /*isDataCache=*/true);
    }
  }

private:
  /// One stream keeps enough requests in flight only if they are L1's.
  static constexpr unsigned kIntoL1 = 3, kIntoL2 = 2;

  AttentionFunction &f;
  unsigned locality;
  Value buffer;
  bool hasGaps = false;
  /// In elements.
  OpFoldResult start, streamLength;
  /// A step asks for `lines` streams, and moves each on by `advance` elements.
  /// Steps take `turns` on so many. A key has `width` elements.
  int64_t lines = 0, advance = 0, turns = 0, width = 0;
};
} // namespace

/// Makes the op that gives `result` a single vector.
static LoopTensor asOneVector(LoopTensor result, ArrayRef<int64_t> shape) {
  ScheduleBuilder(result.tensor.getDefiningOp(), 0).attach(shape);
  return result;
}

static int64_t getKnownSize(const AttentionFunction &f, unsigned loop) {
  return f.attention.getExtent(loop).getFactor();
}

LoopTensor DecodingProducts::multiplyKeys(const LoopTensor &queries,
                                          const LoopTensor &keys,
                                          const NextBlock &next) const {
  unsigned key = f.attention.key, depth = f.attention.depth;
  int64_t rows = strategy.getTileRows(), tileKeys = strategy.getTileKeys();
  int64_t lanes = strategy.getDepthVector();
  int64_t steps = getKnownSize(f, depth) / lanes;
  Prefetcher prefetcher(f, next, strategy.getStreams(),
                        getKnownSize(f, group) / rows * steps, tileKeys);
  OpFoldResult count = f.part.sizes[key];
  OpFoldResult tiles = f.apply<arith::DivUIOp>(count, f.index(tileKeys));
  OpFoldResult whole = f.apply<arith::MulIOp>(tiles, f.index(tileKeys));

  // Each product is summed in lanes along the depth, which are joined last.
  auto emitTile = [&](OpFoldResult row, OpFoldResult first, int64_t numKeys,
                      const LoopTensor &products) {
    SmallVector<Cut> cuts{
        {group, row, rows > 1 ? f.index(rows) : nullptr},
        {key, first, numKeys > 1 ? f.index(numKeys) : nullptr}};
    auto getShape = [&](ArrayRef<unsigned> loops) {
      return llvm::map_to_vector<6>(loops, [&](unsigned loop) {
        return loop == group ? rows : loop == key ? numKeys : lanes;
      });
    };
    LoopTensor sums = f.take(products, cuts);
    sums = asOneVector(f.start(sums, -0.0), getShape(sums.loops));
    // The vectors of the inner loop all stay in registers, so it is the
    // shorter.
    SmallVector<unsigned, 4> loops = sums.loops;
    if (rows < numKeys)
      std::reverse(loops.begin(), loops.end());
    loops.push_back(depth);
    Tile shape = getShape(loops);
    Value empty =
        tensor::EmptyOp::create(f.getBuilder(), shape, f.attention.type);
    LoopTensor partial =
        asOneVector(f.start({empty, loops, f.attention.type}, 0), shape);
    OpFoldResult tile = f.apply<arith::AddIOp>(
        f.apply<arith::MulIOp>(f.apply<arith::DivUIOp>(row, f.index(rows)),
                               tiles),
        f.apply<arith::DivUIOp>(first, f.index(tileKeys)));
    partial = f.emitLoop(
        f.index(0), f.index(steps), f.index(1), partial,
        [&](OpFoldResult step, LoopTensors carried) {
          if (numKeys == tileKeys)
            prefetcher.emitStep(tile, f.index(steps), step);
          SmallVector<Cut> terms = cuts;
          terms.push_back({depth, f.apply<arith::MulIOp>(step, f.index(lanes)),
                           f.index(lanes)});
          carried =
              f.update(loops, {f.take(queries, terms), f.take(keys, terms)},
                       carried, addProducts);
          return LoopTensors{asOneVector(carried.front(), shape)};
        })[0];
    LoopList domain = joinLoops({sums.loops, depth});
    sums = f.update(domain, partial, sums, addElements)[0];
    return f.put(asOneVector(sums, getShape(domain)), products, cuts);
  };

  return f.emitLoop(
      f.index(0), f.part.sizes[group], f.index(rows), f.allocate({group, key}),
      [&](OpFoldResult row, LoopTensors products) {
        auto emitTiles = [&](OpFoldResult begin, OpFoldResult end,
                             int64_t numKeys) {
          products = f.emitLoop(begin, end, f.index(numKeys), products,
                                [&](OpFoldResult first, LoopTensors carried) {
                                  return LoopTensors{emitTile(
                                      row, first, numKeys, carried.front())};
                                });
        };
        emitTiles(f.index(0), whole, tileKeys);
        if (tileKeys > 1)
          emitTiles(whole, count, 1);
        return products;
      })[0];
}

LoopTensor DecodingProducts::addWeightedValues(const LoopTensor &weights,
                                               const LoopTensor &values,
                                               const LoopTensor &sums,
                                               const NextBlock &next) const {
  unsigned key = f.attention.key, feature = f.attention.feature;
  int64_t rows = strategy.getTileRows(), columns = strategy.getTileFeatures();
  int64_t features = getKnownSize(f, feature);
  int64_t passes = llvm::divideCeilSigned(features, columns);
  Prefetcher prefetcher(f, next, strategy.getStreams(),
                        getKnownSize(f, group) / rows * passes, 1);
  OpFoldResult count = f.part.sizes[key];

  // Each vector of features has a tile of its own, so that the weights stay in
  // registers and the values pass through one.
  int64_t lanes = strategy.getFeatureVector();
  auto emitTile = [&](OpFoldResult row, OpFoldResult column, int64_t width,
                      LoopTensor all) {
    SmallVector<std::array<Cut, 2>, 4> cuts;
    LoopTensors tiles;
    for (int64_t offset = 0; offset < width; offset += lanes) {
      Tile shape{rows, std::min(lanes, width - offset)};
      cuts.push_back(
          {Cut{group, row, f.index(rows)},
           Cut{feature, f.apply<arith::AddIOp>(column, f.index(offset)),
               f.index(shape.back())}});
      Value empty =
          tensor::EmptyOp::create(f.getBuilder(), shape, f.attention.type);
      tiles.push_back(
          asOneVector(f.start({empty, sums.loops, sums.element}, 0), shape));
    }
    OpFoldResult pass = f.apply<arith::AddIOp>(
        f.apply<arith::MulIOp>(f.apply<arith::DivUIOp>(row, f.index(rows)),
                               f.index(passes)),
        f.apply<arith::DivUIOp>(column, f.index(columns)));
    tiles =
        f.emitLoop(f.index(0), count, f.index(1), tiles,
                   [&](OpFoldResult step, LoopTensors carried) {
                     prefetcher.emitStep(pass, count, step);
                     for (auto [tile, own] : llvm::zip_equal(carried, cuts)) {
                       std::array<Cut, 3> terms{own[0], own[1],
                                                Cut{key, step, f.index(1)}};
                       LoopTensor lhs = f.take(weights, terms);
                       tile = f.contract({group, feature, key}, lhs,
                                         f.take(values, terms), tile);
                       asOneVector(tile, {rows, lanes, 1});
                     }
                     return carried;
                   });
    for (auto [tile, own] : llvm::zip_equal(tiles, cuts)) {
      LoopTensor added =
          f.update(sums.loops, tile, f.take(all, own), addElements)[0];
      all = f.put(asOneVector(added, {rows, lanes}), all, own);
    }
    return all;
  };

  int64_t rest = features % columns;
  return f.emitLoop(
      f.index(0), f.part.sizes[group], f.index(rows), sums,
      [&](OpFoldResult row, LoopTensors all) {
        all = f.emitLoop(f.index(0), f.index(features - rest), f.index(columns),
                         all, [&](OpFoldResult column, LoopTensors carried) {
                           return LoopTensors{
                               emitTile(row, column, columns, carried.front())};
                         });
        if (rest != 0)
          all = {emitTile(row, f.index(features - rest), rest, all.front())};
        return all;
      })[0];
}
