// A dense layer on weights that are quantized in blocks, as three ops for each
// right factor: one unpacks its words, one sums the products of each block, and
// one scales those sums and adds them up.

#include "BlockedInput.h"
#include "BlockedMatrix.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "PackWeights.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

/// The first level within one panel.
constexpr int64_t kPanelLevel = 2;

static Operation *getOp(const LoopTensor &result) {
  return result.tensor.getDefiningOp();
}

namespace {
class BlockedLowering {
public:
  BlockedLowering(const BlockedProduct &blocked,
                  BlockedProductStrategyAttr strategy, Lowering &lowering)
      : blocked(blocked), product(blocked.product), strategy(strategy),
        lowering(lowering),
        microKernel(strategy.getInnerLoop().getMicroKernel()),
        loops(blocked, microKernel),
        function(getKernelKind(product.op), product.op->getLoc(), loops.all),
        row(product.rows.back()), column(product.columns.back()),
        outerColumns(ArrayRef(product.columns).drop_back()),
        perBlock(joinLoops({ArrayRef(product.rows).drop_back(), outerColumns,
                            loops.block, row, column})),
        // Tasks follow this order, in which neighbours share their rows.
        perResult(joinLoops({product.rows, product.columns})),
        input(readBlockedInput(function, blocked, loops, microKernel)) {}

  func::CallOp lower() {
    auto totals = llvm::map_to_vector(
        blocked.weights,
        [&](const BlockedWeights &weights) { return multiply(weights); });
    ResultRange results = emitEpilogue(
        function, product.op, product.kernel, perResult, totals,
        [](Emitter &, ValueRange values) { return Values(values); });
    shareLevels(results.front().getOwner())
        .attachVectorLoops(getRowVector(perResult));
    return function.finish(results, lowering.library, lowering.caller);
  }

private:
  bool takesGroups() const { return microKernel.getK() > 1; }

  Tile getRowVector(ArrayRef<unsigned> domain) const {
    return loops.makeTile(domain, 1, {{column, strategy.getTileColumns()}});
  }

  Tile getRegisterTile(ArrayRef<unsigned> domain) const {
    return loops.makeTile(
        domain, 1,
        {{row, strategy.getTileRows()}, {column, strategy.getTileColumns()}});
  }

  /// The levels down to one register tile, for an op along `perResult`.
  ScheduleBuilder shareLevels(Operation *op) const {
    int64_t width = strategy.getTileColumns();
    ScheduleBuilder schedule(op, 0);
    schedule
        .add(Tiling::Tasks,
             loops.makeTile(perResult, 1,
                            {{row, strategy.getTaskRows()},
                             {column, width * strategy.getTaskPanels()}}))
        .add(Tiling::Peeled, loops.makeTile(perResult, 0, {{column, width}}))
        .addRowTiles(product.rows.size() - 1, strategy.getTileRows(),
                     strategy.getLowerTiles());
    return schedule;
  }

  LoopTensor startSums(ArrayRef<unsigned> domain, Type type) {
    return function.fill(function.addTemporary(domain, type),
                         emitConstant(function.getBuilder(), 0, type));
  }

  LoopTensor readPanels(const Access &panels, ArrayRef<unsigned> depth) {
    return unpackPanels(function, panels,
                        joinLoops({outerColumns, depth, column}), depth.size());
  }

  /// Groups of fields, or else single ones as floats less their zero points.
  LoopTensor unpack(fgraph::DequantizeBlocksOp op, const LoopTensor &words,
                    const std::optional<LoopTensor> &zeros) {
    LoopList domain =
        joinLoops({outerColumns, loops.block, loops.group, loops.word, column});
    SmallVector<LoopTensor> inputs{words};
    if (zeros && !takesGroups())
      inputs.push_back(*zeros);
    int64_t bits = blocked.layout.bits;
    unsigned wordBits = words.element.getIntOrFloatBitWidth();
    unsigned placeBits = wordBits / microKernel.getK();
    APInt mask =
        APInt::getSplat(wordBits, APInt::getLowBitsSet(placeBits, bits));
    APInt excess = APInt::getSplat(
        wordBits, APInt(placeBits, blocked.layout.getExcess(microKernel)));
    auto body = [&](Emitter &b, ValueRange values) {
      Type word = words.element;
      Value group = linalg::IndexOp::create(b, outerColumns.size() + 1);
      Value shift = arith::MulIOp::create(
          b, emitFromIndex(b, group, word),
          emitConstant(b, static_cast<double>(bits), word));
      Value fields = arith::AndIOp::create(
          b, arith::ShRUIOp::create(b, values[0], shift),
          arith::ConstantOp::create(b, b.getIntegerAttr(word, mask)));
      if (takesGroups())
        return Values{b.createOrFold<arith::XOrIOp>(
            fields,
            arith::ConstantOp::create(b, b.getIntegerAttr(word, excess)))};
      return Values{arith::SubFOp::create(
          b, arith::SIToFPOp::create(b, b.getF32Type(), fields),
          emitZeroPoint(b, op, zeros ? values[1] : Value()))};
    };
    Type element = takesGroups() ? words.element : product.sumType;
    return function.map(domain, inputs, function.addTemporary(domain, element),
                        body)[0];
  }

  /// total += (sum - zero * sum(input)) * (scale * the input's scale), of which
  /// the first factor is exact. Floats need only the weights' scale.
  LoopTensor addUp(fgraph::DequantizeBlocksOp op, const LoopTensor &sums,
                   const LoopTensor &scales,
                   const std::optional<LoopTensor> &zeros,
                   const LoopTensor &start) {
    SmallVector<LoopTensor> inputs{sums, scales};
    if (takesGroups())
      inputs.append({input.scales, input.sums});
    if (takesGroups() && zeros)
      inputs.push_back(*zeros);
    auto body = [&](Emitter &b, ValueRange values) {
      Value sum = values[0], scale = values[1];
      if (takesGroups()) {
        sum = arith::SIToFPOp::create(b, b.getF32Type(), sum);
        if (input.includesZero) {
          sum = arith::SubFOp::create(b, sum, values[3]);
        } else {
          Value zero = emitZeroPoint(b, op, zeros ? values[4] : Value());
          auto excess =
              static_cast<double>(blocked.layout.getExcess(microKernel));
          zero = b.createOrFold<arith::SubFOp>(
              zero, emitConstant(b, excess, zero.getType()));
          sum = emitMultiplyAdd(b, arith::NegFOp::create(b, zero), values[3],
                                sum);
        }
        scale = arith::MulFOp::create(b, scale, values[2]);
      }
      return Values{emitMultiplyAdd(b, sum, scale, values.back())};
    };
    return function.update(perBlock, inputs, start, body)[0];
  }

  LoopTensor multiply(const BlockedWeights &weights) {
    PackedBlocks packed = packBlocks(weights, strategy, lowering);
    LoopTensor words = readPanels(packed.words, {loops.block, loops.word});
    LoopTensor scales = readPanels(packed.scales, loops.block);
    std::optional<LoopTensor> zeros;
    if (packed.zeros)
      zeros = readPanels(*packed.zeros, loops.block);

    LoopTensor factor = unpack(weights.op, words, zeros);
    LoopList domain = joinLoops({perBlock, loops.word, loops.group});
    LoopTensor noSums = startSums(perBlock, microKernel.getSum());
    function.addFlops(2 * microKernel.getK(), domain);
    LoopTensor sums =
        takesGroups()
            ? function.dot(domain, input.factor, microKernel.getLhs(), factor,
                           getGroupElement(microKernel.getRhs()), noSums)
            : function.contract(domain, input.factor, factor, noSums);
    getOp(sums)->setAttr(kInnerLoopAttr, strategy.getInnerLoop());
    LoopTensor noTotals = startSums(product.getResultLoops(), product.sumType);
    LoopTensor totals = addUp(weights.op, sums, scales, zeros, noTotals);

    int64_t tileLevel = shareLevels(getOp(noTotals)).end();
    ScheduleBuilder(getOp(noTotals), tileLevel)
        .attach(getRegisterTile(noTotals.loops));
    ScheduleBuilder blocks(getOp(totals), tileLevel);
    blocks.compensate(Tile(perBlock.size(), 1), strategy.getSumBlock())
        .add(Tiling::Loops, loops.makeTile(perBlock, 0, {{loops.block, 1}}));

    ScheduleBuilder(getOp(noSums), blocks.end())
        .attach(getRegisterTile(perBlock));
    ScheduleBuilder steps(getOp(sums), blocks.end());
    steps
        .add(Tiling::Loops,
             loops.makeTile(domain, 0, {{loops.word, strategy.getWordBlock()}}))
        .add(Tiling::Loops,
             loops.makeTile(domain, 0, {{loops.word, 1}, {loops.group, 1}}))
        .attach(getRegisterTile(domain));
    blocks.add(Tiling::Loops, loops.makeTile(perBlock, 0, {{row, 1}}))
        .attach(getRowVector(perBlock));
    ScheduleBuilder(getOp(factor),
                    strategy.getUnpackPanels() ? kPanelLevel : steps.end())
        .attachVectorLoops(getRowVector(factor.loops));
    return totals;
  }

  const BlockedProduct &blocked;
  const Product &product;
  BlockedProductStrategyAttr strategy;
  Lowering &lowering;
  MicroKernelAttr microKernel;
  BlockLoops loops;
  KernelFunction function;
  /// The loops of the register tile.
  unsigned row, column;
  LoopList outerColumns, perBlock, perResult;
  BlockedInput input;
};
} // namespace

func::CallOp fuse::lowerBlockedProduct(KernelOp op,
                                       BlockedProductStrategyAttr strategy,
                                       Lowering &lowering) {
  BlockedProduct blocked = *BlockedProduct::match(op);
  return BlockedLowering(blocked, strategy, lowering).lower();
}
