// The arithmetic of a few queries takes nearly as long as fetching their keys
// and values, so the two must overlap. Each step of a product's innermost loop
// therefore asks for its share of what the next product reads. Bursts of such
// requests would stall, and so would any order but that of memory.

#include "DecodingProducts.h"
#include "../TensorToLinalg/Scalars.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

constexpr int64_t kLineBytes = 64;

namespace {
/// Divides a block into equal streams, and walks them all in step.
class Prefetcher {
public:
  /// The product takes `steps` for every `keys` keys.
  Prefetcher(AttentionFunction &f, const NextBlock &next, int64_t streams,
             int64_t steps, int64_t keys)
      : f(f), ahead(next.ahead) {
    if (streams == 0 || !next.block ||
        next.block->loops.front() != f.attention.key)
      return;
    auto type = cast<RankedTensorType>(next.block->tensor.getType());
    buffer = bufferization::ToBufferOp::create(
        f.getBuilder(),
        bufferization::getMemRefTypeWithFullyDynamicLayout(type),
        next.block->tensor, /*read_only=*/true);
    width = type.getShape().back();
    int64_t share = llvm::divideCeilSigned(width * keys, steps);
    lines = llvm::divideCeilSigned(
        share, kLineBytes / getStorageBytes(type.getElementType()));
    advance = llvm::divideCeilSigned(share, lines);
    turns = llvm::divideCeilSigned(streams, lines);
    streamKeys = f.apply<arith::CeilDivUIOp>(f.part.sizes[f.attention.key],
                                             f.index(lines * turns));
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
    OpFoldResult position = f.apply<arith::MulIOp>(
        f.apply<arith::DivUIOp>(step, f.index(turns)), f.index(advance));
    OpFoldResult key = multiplyAdd(
        f.apply<arith::RemUIOp>(step, f.index(turns)),
        f.apply<arith::MulIOp>(streamKeys, f.index(lines)),
        f.apply<arith::AddIOp>(
            ahead, f.apply<arith::DivUIOp>(position, f.index(width))));
    Value element =
        f.toValue(f.apply<arith::RemUIOp>(position, f.index(width)));
    for (int64_t line : llvm::seq(lines)) {
      Value row = f.toValue(multiplyAdd(streamKeys, f.index(line), key));
      memref::PrefetchOp::create(f.getBuilder(), buffer, Values{row, element},
                                 /*isWrite=*/false, /*localityHint=*/2,
                                 /*isDataCache=*/true);
    }
  }

private:
  AttentionFunction &f;
  Value buffer;
  OpFoldResult ahead, streamKeys;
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
    SmallVector<Cut> cuts;
    LoopList loops;
    Tile shape;
    for (auto [loop, offset, size] :
         {std::tuple(group, row, rows), std::tuple(key, first, numKeys)}) {
      cuts.push_back({loop, offset, size > 1 ? f.index(size) : nullptr});
      if (size > 1) {
        loops.push_back(loop);
        shape.push_back(size);
      }
    }
    LoopTensor sums = asOneVector(f.start(f.take(products, cuts), -0.0), shape);
    loops.push_back(depth);
    shape.push_back(lanes);
    Value empty =
        tensor::EmptyOp::create(f.getBuilder(), shape, f.attention.type);
    LoopTensor partial = asOneVector(
        f.start({empty, {loops.begin(), loops.end()}, f.attention.type}, 0),
        shape);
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
                       carried, [](Emitter &b, ValueRange values) {
                         return Values{emitMultiplyAdd(b, values[0], values[1],
                                                       values[2])};
                       });
          return LoopTensors{asOneVector(carried.front(), shape)};
        })[0];
    sums = f.update(loops, partial, sums, [](Emitter &b, ValueRange values) {
      return Values{emitAdd(b, values[0], values[1])};
    })[0];
    return f.put(asOneVector(sums, shape), products, cuts);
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

  auto emitTile = [&](OpFoldResult row, OpFoldResult column, int64_t width,
                      const LoopTensor &all) {
    SmallVector<Cut> cuts{{group, row, f.index(rows)},
                          {feature, column, f.index(width)}};
    OpFoldResult pass = f.apply<arith::AddIOp>(
        f.apply<arith::MulIOp>(f.apply<arith::DivUIOp>(row, f.index(rows)),
                               f.index(passes)),
        f.apply<arith::DivUIOp>(column, f.index(columns)));
    LoopTensor tile =
        f.emitLoop(f.index(0), count, f.index(1), f.take(all, cuts),
                   [&](OpFoldResult step, LoopTensors carried) {
                     prefetcher.emitStep(pass, count, step);
                     SmallVector<Cut> terms = cuts;
                     terms.push_back({key, step, f.index(1)});
                     LoopTensor lhs = f.take(weights, terms);
                     LoopTensor added =
                         f.contract({group, feature, key}, lhs,
                                    f.take(values, terms), carried.front());
                     added.tensor.getDefiningOp()->setAttr(kInnerLoopAttr,
                                                           strategy.getSums());
                     return LoopTensors{asOneVector(added, {rows, columns, 1})};
                   })[0];
    return f.put(tile, all, cuts);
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
