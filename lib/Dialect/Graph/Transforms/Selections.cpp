// Whatever depends on constants alone is computed once and kept. That is a
// waste if it is far larger than what it is made of, as a triangular mask or a
// dequantized table is, and calls read only a part. So slices and gathers move
// up to the small constants.

#include "Selections.h"
#include "Fuse/Analysis/Sizes/Extent.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fgraph;

/// A smaller constant is better kept than computed in each call.
constexpr int64_t kSmallBytes = 256 << 10;
/// The most values that a constant's formula may have. Each selection gets a
/// copy of it.
constexpr size_t kMaxValues = 64;

static RankedTensorType typeOf(Value value) {
  return cast<RankedTensorType>(value.getType());
}

static int64_t countBytes(Value value) {
  RankedTensorType type = typeOf(value);
  return type.getNumElements() *
         llvm::divideCeilSigned<int64_t>(type.getElementTypeBitWidth(), 8);
}

static bool dependsOnConstantsAlone(Value root) {
  llvm::SmallSetVector<Value, 16> values;
  values.insert(root);
  for (size_t next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    auto type = dyn_cast<RankedTensorType>(values[next].getType());
    if (!op || !isa_and_present<GraphDialect>(op->getDialect()) || !type ||
        !type.hasStaticShape() || values.size() > kMaxValues)
      return false;
    values.insert_range(op->getOperands());
  }
  return true;
}

static bool onlyChangesUnitAxes(ReshapeOp reshape) {
  auto getLongAxes = [](Value value) {
    return llvm::filter_to_vector(typeOf(value).getShape(),
                                  [](int64_t size) { return size != 1; });
  };
  return getLongAxes(reshape) == getLongAxes(reshape.getInput());
}

namespace {
/// What is taken along one axis: evenly spaced elements, or those at `indices`,
/// a vector of `size` elements.
struct Pick {
  OpFoldResult offset, size;
  int64_t step = 1;
  Value indices = nullptr;
};
/// One for each axis, so that a selection keeps the rank.
using Picks = SmallVector<Pick, 4>;

/// Builds a part of a constant from the same part of what it is computed from.
class Selector {
public:
  /// `gatheredSize` is that of the axis with indices, or 0 for a slice.
  Selector(PatternRewriter &rewriter, Operation *root, int64_t gatheredSize)
      : b(root->getLoc(), rewriter.getContext()), gatheredSize(gatheredSize) {
    b.setInsertionPoint(root);
    b.setListener(rewriter.getListener());
  }

  /// Whether it pays to compute just `part` of `whole`.
  bool saves(Value whole, Value part) {
    return typeOf(whole).hasStaticShape() && countBytes(whole) > kSmallBytes &&
           (!typeOf(part).hasStaticShape() ||
            2 * typeOf(part).getNumElements() <=
                typeOf(whole).getNumElements()) &&
           dependsOnConstantsAlone(whole) && isComputed(whole);
  }

  /// What `picks`, of the result of `slice`, are of its input.
  Picks pickThrough(SliceOp slice, Picks picks) {
    auto toValue = [&](OpFoldResult index) {
      return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
    };
    for (auto [pick, offset, step] :
         llvm::zip_equal(picks, slice.getMixedOffsets(), slice.getSteps())) {
      Value skipped = b.createOrFold<arith::MulIOp>(
          toValue(pick.offset), toValue(b.getIndexAttr(step)));
      pick.offset = getAsOpFoldResult(
          b.createOrFold<arith::AddIOp>(toValue(offset), skipped));
      // A step that overflows passes the end at once, so any other will do.
      if (llvm::MulOverflow(pick.step, step, pick.step))
        pick.step = 1;
    }
    return picks;
  }

  Pick pickAll(int64_t size) {
    return {b.getIndexAttr(0), b.getIndexAttr(size)};
  }

  Value select(Value value, const Picks &picks) {
    SmallVector<const void *> key{value.getAsOpaquePointer()};
    for (const Pick &pick : picks)
      key.append({pick.offset.getOpaqueValue(), pick.size.getOpaqueValue(),
                  b.getIndexAttr(pick.step).getAsOpaquePointer(),
                  pick.indices.getAsOpaquePointer()});
    if (Value known = selected.lookup(key))
      return known;
    Value part = isComputed(value) ? compute(value.getDefiningOp(), picks)
                                   : read(value, picks);
    return selected[key] = part;
  }

private:
  bool isComputed(Value value) {
    return countKeptBytes(value) < countBytes(value);
  }

  /// The bytes that must exist for a part of `value` to be had.
  int64_t countKeptBytes(Value value) {
    if (auto known = keptBytes.find(value); known != keptBytes.end())
      return known->second;
    int64_t own = countBytes(value);
    Operation *op = value.getDefiningOp();
    if (own <= kSmallBytes || !commutes(op))
      return own;
    // An axis that only repeats needs a byte for each index that is in range.
    int64_t sources = isa<BroadcastOp, ConstantOp>(op) ? gatheredSize : 0;
    for (Value operand :
         llvm::SmallSetVector<Value, 4>(op->operand_begin(), op->operand_end()))
      sources += countKeptBytes(operand);
    // A scale beside a table of f16 may take it a little over half.
    return keptBytes[value] = 4 * sources <= 3 * own ? sources : own;
  }

  bool commutes(Operation *op) const {
    return TypeSwitch<Operation *, bool>(op)
        .Case<BroadcastOp, TransposeOp>([](auto) { return true; })
        .Case([](ConstantOp constant) {
          return isa<SplatElementsAttr>(constant.getValue());
        })
        .Case([&](IotaOp iota) {
          return gatheredSize == 0 &&
                 iota.getType().getElementType().isSignlessInteger(64);
        })
        .Case([&](SliceOp) { return gatheredSize == 0; })
        .Case(onlyChangesUnitAxes)
        .Case([](GatherOp gather) {
          return gather.getIndices().getType().getRank() == 1;
        })
        .Default(op->hasTrait<ElementwiseOpTrait>());
  }

  static SmallVector<OpFoldResult> getSizes(const Picks &picks) {
    return llvm::map_to_vector(picks, [](Pick pick) { return pick.size; });
  }

  /// The selection itself, of a value that exists.
  Value read(Value value, const Picks &picks) {
    SmallVector<OpFoldResult> offsets, sizes;
    SmallVector<int64_t> steps;
    for (auto [pick, size] : llvm::zip_equal(picks, typeOf(value).getShape())) {
      Pick span = pick.indices ? pickAll(size) : pick;
      offsets.push_back(span.offset);
      sizes.push_back(span.size);
      steps.push_back(span.step);
    }
    value = b.createOrFold<SliceOp>(value, offsets, sizes, steps);
    for (auto [axis, pick] : llvm::enumerate(picks))
      if (pick.indices)
        value = GatherOp::create(b, value, pick.indices, axis);
    return value;
  }

  Value compute(Operation *op, const Picks &picks) {
    return TypeSwitch<Operation *, Value>(op)
        .Case<BroadcastOp, ConstantOp, GatherOp, IotaOp, ReshapeOp, SliceOp,
              TransposeOp>([&](auto typed) { return compute(typed, picks); })
        .Default([&](Operation *) { return computeElementwise(op, picks); });
  }

  /// The part of `operand` that broadcasts to the picked part of `result`.
  Value selectOperand(Value operand, Value result, const Picks &picks) {
    ArrayRef<int64_t> shape = typeOf(operand).getShape();
    Picks own(ArrayRef(picks).take_back(shape.size()));
    for (auto [pick, size, whole] : llvm::zip_equal(
             own, shape, typeOf(result).getShape().take_back(shape.size())))
      if (size != whole)
        pick = pickAll(1);
    return select(operand, own);
  }

  Value computeElementwise(Operation *op, const Picks &picks) {
    Value result = op->getResult(0);
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return selectOperand(operand, result, picks);
    });
    Operation *part = op->clone();
    part->setOperands(operands);
    part->getResult(0).setType(
        typeOf(result).clone(decomposeMixedValues(getSizes(picks)).first));
    return b.insert(part)->getResult(0);
  }

  /// The picked part of `result`, which repeats `input`. Indices along an axis
  /// that repeats are still checked: they look up zeros, which index `input`.
  Value repeat(Value input, Value result, const Picks &picks) {
    SmallVector<int64_t> shape(picks.size() - typeOf(input).getRank(), 1);
    llvm::append_range(shape, typeOf(input).getShape());
    Value part = selectOperand(input, result, picks);
    for (auto [axis, pick] : llvm::enumerate(picks)) {
      if (!pick.indices || shape[axis] != 1)
        continue;
      SmallVector<OpFoldResult> sizes = getSizes(picks);
      for (auto [size, own] : llvm::zip_equal(sizes, shape))
        if (own == 1)
          size = b.getIndexAttr(1);
      Value zeros = ConstantOp::create(
          b, cast<TypedAttr>(b.getZeroAttr(
                 RankedTensorType::get(gatheredSize, b.getI8Type()))));
      part =
          GatherOp::create(b, b.createOrFold<ReshapeOp>(part, sizes),
                           GatherOp::create(b, zeros, pick.indices, 0), axis);
    }
    return b.createOrFold<BroadcastOp>(part, getSizes(picks));
  }

  Value compute(BroadcastOp op, const Picks &picks) {
    return repeat(op.getInput(), op, picks);
  }

  Value compute(ConstantOp op, const Picks &picks) {
    auto splat = cast<DenseElementsAttr>(op.getValue());
    return repeat(ConstantOp::create(b, splat.resizeSplat(splat.getType().clone(
                                            ArrayRef<int64_t>()))),
                  op, picks);
  }

  Value compute(IotaOp op, const Picks &picks) {
    Type type = op.getType().getElementType();
    auto toScalar = [&](OpFoldResult size) {
      return b.createOrFold<FromSizeOp>(
          RankedTensorType::get({}, type),
          getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
    };
    Value counts = IotaOp::create(b, picks[0].size, type);
    Value steps =
        b.createOrFold<MulOp>(counts, toScalar(b.getIndexAttr(picks[0].step)));
    return b.createOrFold<AddOp>(steps, toScalar(picks[0].offset));
  }

  Value compute(SliceOp op, const Picks &picks) {
    return select(op.getInput(), pickThrough(op, picks));
  }

  Value compute(TransposeOp op, const Picks &picks) {
    Picks own(applyPermutation(ArrayRef(picks),
                               invertPermutationVector(op.getPermutation())));
    return TransposeOp::create(b, select(op.getInput(), own),
                               op.getPermutation());
  }

  Value compute(ReshapeOp op, const Picks &picks) {
    // What is picked along an axis of size 1 is picked last.
    Picks longAxes, last = picks;
    SmallVector<OpFoldResult> sizes;
    for (auto [pick, size] : llvm::zip_equal(last, op.getType().getShape())) {
      sizes.push_back(size == 1 ? b.getIndexAttr(1) : pick.size);
      if (size != 1)
        longAxes.push_back(std::exchange(pick, {b.getIndexAttr(0), pick.size}));
    }
    Picks own;
    const Pick *next = longAxes.begin();
    for (int64_t size : op.getInput().getType().getShape())
      own.push_back(size == 1 ? pickAll(1) : *next++);
    return read(ReshapeOp::create(b, select(op.getInput(), own), sizes), last);
  }

  /// Blocks of a table share a scale, which a gather repeats.
  Value compute(GatherOp op, const Picks &picks) {
    int64_t axis = op.getAxis();
    Picks own = picks;
    own[axis] = pickAll(op.getInput().getType().getDimSize(axis));
    Value input = select(op.getInput(), own);
    return GatherOp::create(b, input, select(op.getIndices(), {picks[axis]}),
                            axis);
  }

  ImplicitLocOpBuilder b;
  int64_t gatheredSize;
  DenseMap<Value, int64_t> keptBytes;
  DenseMap<SmallVector<const void *>, Value> selected;
};
} // namespace

/// Replaces `lookup`, which takes its table's `axis` at each of its indices, by
/// the table's formula. `rank` axes of the indices become those of the result.
static LogicalResult gatherFirst(PatternRewriter &rewriter, Operation *lookup,
                                 int64_t axis, int64_t rank) {
  Value table = lookup->getOperand(0), indices = lookup->getOperand(1);
  ArrayRef<int64_t> shape = typeOf(table).getShape();
  Selector selector(rewriter, lookup, shape[axis]);
  if (shape[axis] == 1 || !selector.saves(table, lookup->getResult(0)))
    return failure();

  Location loc = lookup->getLoc();
  SmallVector<OpFoldResult> counts =
      tensor::getMixedSizes(rewriter, loc, indices);
  counts.truncate(rank);
  OpFoldResult count = fuse::Extent::product(fuse::Extent::from(counts))
                           .materialize(rewriter, loc);
  auto picks = llvm::map_to_vector<4>(
      shape, [&](int64_t size) { return selector.pickAll(size); });
  picks[axis].size = count;
  picks[axis].indices =
      rewriter.createOrFold<ReshapeOp>(loc, indices, ArrayRef(count));
  SmallVector<OpFoldResult> sizes =
      getAsIndexOpFoldResult(rewriter.getContext(), shape);
  sizes.insert(sizes.erase(sizes.begin() + axis), counts.begin(), counts.end());
  rewriter.replaceOpWithNewOp<ReshapeOp>(lookup, selector.select(table, picks),
                                         sizes);
  return success();
}

namespace {
/// slice(f(c...)) = f(slice(c)...). Exporters slice one axis at a time.
struct SliceBeforeComputing : OpRewritePattern<SliceOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(SliceOp slice,
                                PatternRewriter &rewriter) const override {
    // The last of a chain takes the others along, and its part is the smallest.
    if (slice->hasOneUse() && isa<SliceOp>(*slice->user_begin()))
      return failure();
    SmallVector<SliceOp> earlier;
    Value whole = slice.getInput();
    for (; whole.getDefiningOp<SliceOp>() && earlier.size() < kMaxValues;
         whole = earlier.back().getInput())
      earlier.push_back(whole.getDefiningOp<SliceOp>());
    Selector selector(rewriter, slice, /*gatheredSize=*/0);
    if (!selector.saves(whole, slice))
      return failure();

    Picks picks;
    for (auto [offset, size, step] : llvm::zip_equal(
             slice.getMixedOffsets(), slice.getMixedSizes(), slice.getSteps()))
      picks.push_back({offset, size, step});
    for (SliceOp other : earlier)
      picks = selector.pickThrough(other, picks);
    rewriter.replaceOp(slice, selector.select(whole, picks));
    return success();
  }
};

/// gather(f(c...), i) = f(gather(c, i)...)
struct GatherBeforeComputing : OpRewritePattern<GatherOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(GatherOp gather,
                                PatternRewriter &rewriter) const override {
    return gatherFirst(rewriter, gather, gather.getAxis(),
                       gather.getIndices().getType().getRank());
  }
};

/// The same for tuples of one index, which is how PyTorch exports `table[ids]`.
struct GatherRowsBeforeComputing : OpRewritePattern<GatherNdOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(GatherNdOp gather,
                                PatternRewriter &rewriter) const override {
    RankedTensorType tuples = gather.getIndices().getType();
    if (gather.getBatchDims() != 0 || tuples.getShape().back() != 1)
      return failure();
    return gatherFirst(rewriter, gather, 0, tuples.getRank() - 1);
  }
};

/// dequantize_blocks(bytes, s, z) = (bytes - gather(z)) * gather(s)
///
/// Only a product or a gather reads blocks in place. For a table that is sliced
/// instead, the rules above need the formula.
struct SpellOutSlicedBlocks : OpRewritePattern<DequantizeBlocksOp> {
  using Base::Base;

  static bool isSlicedForNoProduct(Operation *root) {
    llvm::SmallSetVector<Operation *, 16> readers(root->user_begin(),
                                                  root->user_end());
    for (size_t next = 0; next < readers.size(); ++next)
      if (Operation *op = readers[next];
          isa<ReshapeOp, SliceOp, TransposeOp>(op))
        readers.insert_range(op->getUsers());
    return llvm::any_of(readers, llvm::IsaPred<SliceOp>) &&
           llvm::none_of(readers, llvm::IsaPred<DenseOp, MatmulOp>);
  }

  LogicalResult matchAndRewrite(DequantizeBlocksOp op,
                                PatternRewriter &rewriter) const override {
    RankedTensorType type = typeOf(op), bytes = typeOf(op.getBytes());
    if (op.getBits() != 8 || bytes.getShape() != type.getShape() ||
        countBytes(op) <= kSmallBytes || !isSlicedForNoProduct(op))
      return failure();

    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    auto castTo = [&](Value value, Type element) {
      return b.createOrFold<CastOp>(typeOf(value).clone(element), value);
    };
    Type real = b.getF32Type();
    auto blocks = llvm::map_to_vector(
        llvm::seq(type.getDimSize(op.getAxis())),
        [&](int64_t position) -> int64_t { return position / op.getBlock(); });
    Value indices =
        ConstantOp::create(b, cast<TypedAttr>(b.getI64TensorAttr(blocks)));
    auto spread = [&](Value parameter) {
      return castTo(GatherOp::create(b, parameter, indices, op.getAxis()),
                    real);
    };
    float middle = bytes.getElementType().isUnsignedInteger() ? 128 : 0;
    Value zeros = op.getZeros()
                      ? spread(op.getZeros())
                      : ConstantOp::create(
                            b, cast<TypedAttr>(DenseElementsAttr::get(
                                   RankedTensorType::get({}, real), middle)));
    Value centred = SubOp::create(b, castTo(op.getBytes(), real), zeros);
    rewriter.replaceOp(op,
                       castTo(MulOp::create(b, centred, spread(op.getScales())),
                              type.getElementType()));
    return success();
  }
};
} // namespace

void fgraph::populateSelectionRules(RewritePatternSet &patterns) {
  patterns.add<GatherBeforeComputing, GatherRowsBeforeComputing,
               SliceBeforeComputing, SpellOutSlicedBlocks>(
      patterns.getContext());
}
