// One tile of ftensor.online_attention as scheduled linalg ops.
//
// The queries lie along the vector lanes. Scores are then K Q' and sums are
// V' P, so that keys and values are the factor that is broadcast, which needs
// no packing whatever its strides, and the softmax runs down the rows with no
// work across lanes.

#include "../TensorToLinalg/Scalars.h"
#include "AttentionSchedule.h"
#include "BlockProduct.h"
#include "Fuse/Conversion/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "MaskedBlocks.h"
#include "OnlineSoftmax.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_DECOMPOSEATTENTION
#include "Fuse/Conversion/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;
using Shape = SmallVector<OpFoldResult>;

constexpr unsigned kQuery = OnlineAttentionOp::kQuery,
                   kFeature = OnlineAttentionOp::kFeature,
                   kKey = OnlineAttentionOp::kKey,
                   kDepth = OnlineAttentionOp::kDepth;

static Values getTensors(ArrayRef<LoopTensor> operands) {
  return llvm::map_to_vector<6>(
      operands, [](const LoopTensor &each) { return each.tensor; });
}

/// Writes `part` to the start of `whole`, in a slice of `sizes`.
static Value insertAtOrigin(Emitter &b, Value part, Value whole,
                            const Shape &sizes) {
  return tensor::InsertSliceOp::create(
      b, part, whole, Shape(sizes.size(), b.getIndexAttr(0)), sizes,
      Shape(sizes.size(), b.getIndexAttr(1)));
}

namespace {
/// The loops of its tensors are the op's roles.
class Decomposition : OpBuilder::Listener {
public:
  Decomposition(OnlineAttentionOp op, AttentionStrategyAttr strategy)
      : op(op), strategy(strategy),
        type(op.getValues().getType().getElementType()), linalg(op.getLoc()),
        b(linalg.getBuilder()) {
    b.setInsertionPoint(op);
    b.setListener(this);
    for (OpOperand &operand : op->getOpOperands())
      operands.push_back(dropBatches(operand));
  }

  /// The new ops take the levels of their schedules from `level` on.
  void run(int64_t level) {
    Values results = strategy.getSkipMasked() ? emitBlockUnlessMasked()
                                              : getTensors(emitBlock());
    for (auto [result, init] : llvm::zip(results, op.getState()))
      result = insertAtOrigin(b, result, init,
                              tensor::getMixedSizes(b, b.getLoc(), init));
    op->replaceAllUsesWith(results);
    op.erase();
    scheduleAttentionBlock(created, strategy, level);
  }

private:
  void notifyOperationInserted(Operation *inserted,
                               OpBuilder::InsertPoint) override {
    if (auto structured = dyn_cast<linalg::LinalgOp>(inserted))
      created.push_back(structured);
  }

  /// `operand` without its batch dimensions, whose extent is 1.
  LoopTensor dropBatches(OpOperand &operand) {
    auto whole = cast<RankedTensorType>(operand.get().getType());
    AffineMap map = op.getMatchingIndexingMap(&operand);
    LoopTensor part{nullptr, {}, whole.getElementType()};
    SmallVector<int64_t> shape;
    for (auto [dim, size] : llvm::enumerate(whole.getShape())) {
      if (map.getDimPosition(dim) < op.getNumBatchLoops())
        continue;
      part.loops.push_back(map.getDimPosition(dim) - op.getNumBatchLoops());
      shape.push_back(size);
    }
    auto slice = tensor::ExtractSliceOp::create(
        b, whole.clone(shape), operand.get(),
        Shape(whole.getRank(), b.getIndexAttr(0)),
        tensor::getMixedSizes(b, b.getLoc(), operand.get()),
        Shape(whole.getRank(), b.getIndexAttr(1)));
    // Prefetching would take a task's keys for an operand beside the product,
    // unless each block is cut from the whole tensor at once.
    while (auto outer =
               slice.getSource().getDefiningOp<tensor::ExtractSliceOp>()) {
      Shape offsets, sizes, strides;
      if (op.isDpsInit(&operand) ||
          failed(affine::mergeOffsetsSizesAndStrides(
              b, b.getLoc(), outer, slice, outer.getDroppedDims(), offsets,
              sizes, strides)))
        break;
      auto merged = tensor::ExtractSliceOp::create(
          b, slice.getType(), outer.getSource(), offsets, sizes, strides);
      std::exchange(slice, merged).erase();
    }
    part.tensor = slice;
    return part;
  }

  ArrayRef<LoopTensor> getFactors() {
    return ArrayRef(operands).take_front(op.getFactors().size() + 1);
  }
  const LoopTensor &getValues() { return getFactors().back(); }
  ArrayRef<LoopTensor> getInputs() {
    return ArrayRef(operands).slice(getFactors().size(), op.getInputs().size());
  }
  ArrayRef<LoopTensor> getState() {
    return ArrayRef(operands).take_back(op.getState().size());
  }

  OpFoldResult getSize(const LoopTensor &tensor, unsigned loop) {
    return tensor::getMixedSize(b, b.getLoc(), tensor.tensor,
                                llvm::find(tensor.loops, loop) -
                                    tensor.loops.begin());
  }

  LoopTensor allocate(ArrayRef<unsigned> loops, Type element) {
    auto sizes = llvm::map_to_vector(loops, [&](unsigned loop) {
      return loop == kQuery ? b.getIndexAttr(strategy.getQueries())
                            : getSize(getValues(), loop);
    });
    return {tensor::EmptyOp::create(b, sizes, element),
            SmallVector<unsigned, 4>(loops), element};
  }

  LoopTensor fill(ArrayRef<unsigned> loops, double value) {
    return linalg.fill(allocate(loops, type), emitConstant(b, value, type));
  }

  /// An input of the score, with its queries along the lanes if it has any.
  LoopTensor readScoreInput(const LoopTensor &input) {
    if (!llvm::is_contained(input.loops, kQuery))
      return input;
    SmallVector<unsigned> loops{kQuery};
    if (llvm::is_contained(input.loops, kKey))
      loops.insert(loops.begin(), kKey);
    auto copyTo = [&](const LoopTensor &destination) {
      return linalg.map(
          loops, input, destination,
          [](Emitter &, ValueRange values) { return Values(values); })[0];
    };
    LoopTensor whole = allocate(loops, input.element);
    OpFoldResult queries = getSize(input, kQuery);
    if (getConstantIntValue(queries) == strategy.getQueries())
      return copyTo(whole);

    // A fill with +0 would be merged with that of the products, and then
    // copied.
    whole = linalg.fill(whole,
                        emitConstant(b, -0.0, getRegisterType(whole.element)));
    Shape sizes = tensor::getMixedSizes(b, b.getLoc(), whole.tensor);
    sizes.back() = queries;
    LoopTensor part = whole;
    part.tensor = tensor::ExtractSliceOp::create(
        b, whole.tensor, Shape(sizes.size(), b.getIndexAttr(0)), sizes,
        Shape(sizes.size(), b.getIndexAttr(1)));
    whole.tensor = insertAtOrigin(b, copyTo(part).tensor, whole.tensor, sizes);
    return whole;
  }

  /// The op's region, on `values` in register form.
  Value emitScore(Emitter &at, ValueRange values) {
    Block &body = op.getScore().front();
    IRMapping mapping;
    for (auto [argument, value] : llvm::zip_equal(body.getArguments(), values))
      mapping.map(argument, toStorage(at, value, argument.getType()));
    for (Operation &nested : body.without_terminator())
      at.clone(nested, mapping);
    return mapping.lookupOrDefault(body.back().getOperand(0));
  }

  bool givesProbabilities() {
    return getState().size() > OnlineAttentionOp::kTotals + 1;
  }

  LoopTensor emitScores() {
    std::array<unsigned, 2> block{kKey, kQuery};
    SmallVector<LoopTensor> inputs;
    if (op.hasProduct())
      inputs.push_back(emitBlockProduct(linalg, {kKey, kQuery, kDepth},
                                        getFactors()[1], getFactors()[0],
                                        fill(block, 0), strategy.getScores()));
    for (const LoopTensor &input : getInputs())
      inputs.push_back(readScoreInput(input));
    return linalg.map(block, inputs,
                      givesProbabilities() ? getState().back()
                                           : allocate(block, type),
                      [&](Emitter &at, ValueRange values) {
                        return Values{emitScore(at, values)};
                      })[0];
  }

  /// A block is summed apart, since one chain through all keys would lose its
  /// terms. With +0 this fill would be merged with the state's, and copied.
  LoopTensor startSum(ArrayRef<unsigned> loops) { return fill(loops, -0.0); }

  LoopTensor addTo(const LoopTensor &total, const LoopTensor &part) {
    return linalg.update(total.loops, part, total, addElements)[0];
  }

  /// The state with its new maxima, what is subtracted from the block's scores,
  /// and the factor by which the earlier sums decay.
  struct Rescaled {
    LoopTensor maxima, totals, shift, decay;
  };

  /// In the product's loop, the maxima would take registers from its sums.
  LoopTensor findLargest(const LoopTensor &scores) {
    return linalg.update(scores.loops, scores, fill(kQuery, -INFINITY),
                         [](Emitter &at, ValueRange values) {
                           return Values{emitLarger(at, values[0], values[1])};
                         })[0];
  }

  Rescaled rescale(const LoopTensor &scores) {
    LoopTensor largest = findLargest(scores);
    SmallVector<LoopTensor> results =
        linalg.update(kQuery, largest,
                      {getState()[OnlineAttentionOp::kMaxima],
                       getState()[OnlineAttentionOp::kTotals],
                       allocate(kQuery, type), allocate(kQuery, type)},
                      [&](Emitter &at, ValueRange values) {
                        return emitRescaling(at, values[0], values[1],
                                             values[2], op.getGuarded());
                      });
    return {results[0], results[1], results[2], results[3]};
  }

  LoopTensor addWeightedValues(const LoopTensor &sums,
                               const LoopTensor &weights) {
    // Register tiles start from zero by themselves.
    bool addsInPlace = strategy.hasRegisterTiles();
    LoopTensor weighted = emitBlockProduct(
        linalg, {kFeature, kQuery, kKey}, getValues(), weights,
        addsInPlace ? sums : startSum(sums.loops), strategy.getSums());
    return addsInPlace ? weighted : addTo(sums, weighted);
  }

  /// Overwrites the scores with the probabilities, if the op gives those, and
  /// returns their weights last.
  SmallVector<LoopTensor> emitMappedSoftmax(const LoopTensor &scores) {
    LoopTensor powers =
        linalg.update(scores.loops, findLargest(scores), scores,
                      [](Emitter &at, ValueRange values) {
                        return Values{emitPower(at, values[1], values[0])};
                      })[0];
    LoopTensor totals =
        linalg.update(scores.loops, powers, startSum(kQuery), addElements)[0];
    bool keepsBoth =
        givesProbabilities() && !llvm::hasSingleElement(op.getWeight().front());
    SmallVector<LoopTensor> outputs{powers};
    if (keepsBoth)
      outputs.push_back(allocate(scores.loops, type));
    return linalg.update(
        scores.loops, totals, outputs, [&](Emitter &at, ValueRange values) {
          Value probability = arith::DivFOp::create(at, values[1], values[0]);
          Value weight = inlineBody(at, op.getWeight(), probability)[0];
          return keepsBoth ? Values{probability, weight} : Values{weight};
        });
  }

  /// Returns the new state.
  SmallVector<LoopTensor> emitBlock() {
    if (op.mapsProbabilities()) {
      SmallVector<LoopTensor> state(getState());
      LoopTensor &sums = state[OnlineAttentionOp::kSums];
      SmallVector<LoopTensor> mapped = emitMappedSoftmax(emitScores());
      sums = addWeightedValues(sums, mapped.back());
      if (givesProbabilities())
        state.back() = mapped.front();
      return state;
    }
    LoopTensor scores = emitScores();
    Rescaled rescaled = rescale(scores);
    // The weights overwrite the scores.
    SmallVector<LoopTensor> weights = linalg.update(
        scores.loops, rescaled.shift, {startSum(kQuery), scores},
        [&](Emitter &at, ValueRange values) {
          Value weight = emitPower(at, values[2], values[0]);
          return Values{emitAdd(at, values[1], weight),
                        op.getGuarded() ? emitGuard(at, weight) : weight};
        });
    LoopTensor sums = getState()[OnlineAttentionOp::kSums];
    sums = linalg.update(
        sums.loops, rescaled.decay, sums, [](Emitter &at, ValueRange values) {
          return Values{arith::MulFOp::create(at, values[0], values[1])};
        })[0];
    sums = addWeightedValues(sums, weights[1]);
    return {sums, rescaled.maxima, addTo(rescaled.totals, weights[0])};
  }

  /// The same, unless a mask hides the block: padding, or a decoder's future.
  Values emitBlockUnlessMasked() {
    auto mask = [&](Emitter &at, ValueRange elements) {
      Values arguments(elements);
      if (op.hasProduct())
        arguments.insert(arguments.begin(), emitConstant(at, 0, type));
      return emitScore(at, arguments);
    };
    Value isMasked =
        emitIsMaskedOut(linalg, getInputs(), mask,
                        getState()[OnlineAttentionOp::kMaxima], getFactors());
    Values state = getTensors(getState());
    auto branch = scf::IfOp::create(b, ValueRange(state).getTypes(), isMasked,
                                    /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(b, state);
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, getTensors(emitBlock()));
    return branch.getResults();
  }

  OnlineAttentionOp op;
  AttentionStrategyAttr strategy;
  Type type;
  LinalgBuilder linalg;
  Emitter &b;
  SmallVector<LoopTensor> operands;
  SmallVector<linalg::LinalgOp> created;
};
} // namespace

/// Whether `op` has been cut to the tile that its strategy describes.
static bool isOneTile(OnlineAttentionOp op, AttentionStrategyAttr strategy) {
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    auto type = cast<ShapedType>(operand.get().getType());
    for (auto [dim, size] : llvm::enumerate(type.getShape()))
      if (size == 0 ||
          (map.getDimPosition(dim) < op.getNumBatchLoops() && size != 1))
        return false;
  }
  int64_t keys = *op.getMatchingIndexingMap(&op.getValuesMutable())
                      .getResultPosition(getAffineDimExpr(
                          op.getNumBatchLoops() + kKey, op.getContext()));
  FailureOr<int64_t> most = ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, {op.getValues(), keys}, nullptr,
      /*closedUB=*/true);
  return (op.mapsProbabilities() ||
          (succeeded(most) && *most <= strategy.getKeys())) &&
         op.getStaticExtent(OnlineAttentionOp::kQuery) == strategy.getQueries();
}

namespace {
struct DecomposeAttention
    : fuse::impl::DecomposeAttentionBase<DecomposeAttention> {
  void runOnOperation() override {
    SmallVector<OnlineAttentionOp> ops;
    // Starting above every earlier level keeps tiled ops out of the new loops.
    int64_t level = 0;
    getOperation().walk([&](Operation *op) {
      if (auto attention = dyn_cast<OnlineAttentionOp>(op))
        ops.push_back(attention);
      if (ScheduleAttr schedule = getSchedule(op))
        level = std::max(level, schedule.getFrom());
    });
    for (OnlineAttentionOp op : ops) {
      auto strategy =
          dyn_cast_if_present<AttentionStrategyAttr>(getStrategy(op));
      if (!strategy) {
        op.emitOpError("needs an #ftensor.attention_strategy");
        return signalPassFailure();
      }
      if (!isOneTile(op, strategy)) {
        op.emitOpError("is not one tile of its strategy, with one batch, ")
            << strategy.getQueries() << " queries and 1 to "
            << strategy.getKeys()
            << " keys: give it a schedule, and run fuse-tile-and-fuse first";
        return signalPassFailure();
      }
      Decomposition(op, strategy).run(level);
    }
  }
};
} // namespace
