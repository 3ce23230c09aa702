// A rotary embedding takes the halves of each head apart, mixes them, and joins
// them again. With an axis of 2 for the halves, that is elementwise work on `x`
// and on `x` reversed along that axis, which `SwapPairs` has the dense layer
// give. The same operations run on the same numbers, so no result changes.

#include "Rotations.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fgraph;
using Sizes = SmallVector<OpFoldResult>;

/// The most ops between a rotation's result and a half, and between its input
/// and the dense layer.
constexpr unsigned kMaxDepth = 6;

/// Whether the first `count` of the `stated` sizes are those of `whole`.
static bool keepsSizes(ArrayRef<OpFoldResult> stated, Value whole,
                       size_t count) {
  for (int64_t axis : llvm::seq<int64_t>(static_cast<int64_t>(count))) {
    auto size = dyn_cast<Value>(stated[axis]);
    if (ShapedType::isDynamic(shapeOf(whole)[axis])
            ? !size || !isSizeOf(size, whole, axis)
            : size || !isConstantIntValue(stated[axis], shapeOf(whole)[axis]))
      return false;
  }
  return true;
}

/// 0 or 1, if `value` is that half of another along the last axis.
static std::optional<bool> getHalf(Value value) {
  auto slice = value.getDefiningOp<SliceOp>();
  if (!slice || shapeOf(value).empty())
    return std::nullopt;
  int64_t width = shapeOf(value).back();
  ArrayRef<int64_t> offsets = slice.getStaticOffsets();
  if (width <= 0 || shapeOf(slice.getInput()).back() != 2 * width ||
      (offsets.back() != 0 && offsets.back() != width) ||
      llvm::any_of(offsets.drop_back(), [](int64_t x) { return x != 0; }) ||
      llvm::any_of(slice.getSteps(), [](int64_t x) { return x != 1; }) ||
      !keepsSizes(slice.getMixedSizes(), slice.getInput(), offsets.size() - 1))
    return std::nullopt;
  return offsets.back() == width;
}

/// Whether `op` may be a step between the halves and a rotation's result.
static bool mixes(Operation *op) {
  if (auto concat = dyn_cast_if_present<ConcatOp>(op))
    return concat.getAxis() == concat.getType().getRank() - 1 &&
           op->getNumOperands() == 2 && llvm::all_equal(op->getOperandTypes());
  return op && op->hasTrait<ElementwiseOpTrait>();
}

/// The tensor whose second half `op` is computed from, or null.
static Value findRotated(Operation *op, unsigned depth = kMaxDepth) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (getHalf(operand) == true)
      return source->getOperand(0);
    if (depth > 1 && mixes(source) && source->hasOneUse())
      if (Value rotated = findRotated(source, depth - 1))
        return rotated;
  }
  return nullptr;
}

/// Whether `value` is the epilogue of a dense layer, or some of its columns.
static bool comesFromDense(Value value, unsigned depth = kMaxDepth) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0 || isa<DenseOp>(op))
    return isa_and_present<DenseOp>(op);
  if (auto slice = dyn_cast<SliceOp>(op))
    return llvm::all_of(slice.getSteps(), [](int64_t x) { return x == 1; }) &&
           slice.getOffsets().empty() &&
           comesFromDense(slice.getInput(), depth - 1);
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return comesFromDense(reshape.getInput(), depth - 1);
  return op->hasTrait<ElementwiseOpTrait>() &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return comesFromDense(operand, depth - 1);
         });
}

namespace {
/// A rotation of `x`, which is rebuilt before any transpose of the heads. There
/// its rows are still those of the dense layer.
class Rotation {
public:
  Rotation(Value x, Location loc)
      : x(x), width(shapeOf(x).back() / 2), source(x), b(loc, x.getContext()) {
    Value heads = x;
    // Neighbours are paired by a reshape of the last axis.
    if (auto reshape = x.getDefiningOp<ReshapeOp>()) {
      ArrayRef<int64_t> shape = shapeOf(x), whole = shapeOf(reshape.getInput());
      if (!whole.empty() && whole.size() + 1 == shape.size() &&
          whole.back() > 0 && shape[whole.size() - 1] > 0 &&
          keepsSizes(reshape.getMixedSizes(), reshape.getInput(),
                     whole.size() - 1))
        heads = reshape.getInput();
    }
    auto moved = heads.getDefiningOp<TransposeOp>();
    if (moved &&
        moved.getPermutation().back() == moved.getType().getRank() - 1) {
      transpose = moved;
      source = moved.getInput();
    }
  }

  /// Whether `root` can be rebuilt, and that pays.
  bool match(Operation *root) {
    if (!comesFromDense(source) || !collect(root->getResult(0), kMaxDepth) ||
        shapeOf(root->getResult(0)) != shapeOf(x) ||
        !llvm::all_of(root->getOperands(),
                      [&](Value value) { return inside.contains(value); }))
      return false;
    return llvm::all_of(inside, [&](Value value) {
      Operation *op = value.getDefiningOp();
      if (value == x || isHalf(value))
        return true;
      return shapeOf(value).drop_back() == shapeOf(x).drop_back() &&
             llvm::is_contained({width, 2 * width}, shapeOf(value).back()) &&
             llvm::all_of(op->getOperands(), [&](Value operand) {
               if (isa<ConcatOp>(op))
                 return inside.contains(operand) &&
                        shapeOf(operand).back() == width;
               return ShapedType::isStaticShape(shapeOf(operand).take_back());
             });
    });
  }

  void rebuild(Operation *root, PatternRewriter &rewriter) {
    b.setInsertionPoint(root);
    b.setListener(rewriter.getListener());
    Sizes flat = getSizes(source), paired = flat;
    if (paired.size() < shapeOf(x).size())
      paired.back() = b.getIndexAttr(shapeOf(x).drop_back().back());
    else
      paired.pop_back();
    paired.append({b.getIndexAttr(2), b.getIndexAttr(width)});
    own = ReshapeOp::create(b, source, paired);

    size_t axis = paired.size() - 2;
    Sizes offsets(paired.size(), b.getIndexAttr(0));
    SmallVector<int64_t> steps(paired.size(), 1);
    offsets[axis] = b.getIndexAttr(1);
    steps[axis] = -1;
    partner = SliceOp::create(b, own, offsets, paired, steps);
    isFirst = ConstantOp::create(
        b, DenseElementsAttr::get(RankedTensorType::get({2, 1}, b.getI1Type()),
                                  ArrayRef({true, false})));

    Value old = root->getResult(0);
    Value result = ReshapeOp::create(b, compute(old, std::nullopt), flat);
    if (transpose) {
      takeScales(old, result);
      result = TransposeOp::create(b, result, transpose.getPermutation());
    }
    if (shapeOf(old).size() > flat.size())
      result = ReshapeOp::create(b, result,
                                 x.getDefiningOp<ReshapeOp>().getMixedSizes());
    rewriter.replaceOp(old.getDefiningOp(), result);
  }

private:
  bool isHalf(Value value) const {
    return getHalf(value) && value.getDefiningOp()->getOperand(0) == x;
  }

  /// Finds the values between `x` and `value`. Any other is taken for a table.
  bool collect(Value value, unsigned depth) {
    Operation *op = value.getDefiningOp();
    bool found = value == x || isHalf(value);
    if (!found && depth > 0 && mixes(op) &&
        (depth == kMaxDepth || op->hasOneUse()))
      for (Value operand : op->getOperands())
        found |= collect(operand, depth - 1);
    if (found)
      inside.insert(value);
    return found;
  }

  Sizes getSizes(Value value) {
    if (auto reshape = value.getDefiningOp<ReshapeOp>())
      return reshape.getMixedSizes();
    return tensor::getMixedSizes(b, b.getLoc(), value);
  }

  /// Repeats on `result` what follows `old` with scalars alone, as the scale of
  /// queries does. After the transpose it would draw that into the epilogue.
  void takeScales(Value &old, Value &result) {
    auto getOnlyUser = [](Value value) {
      return value.hasOneUse() ? *value.user_begin() : nullptr;
    };
    ArrayRef<int64_t> heads = shapeOf(transpose);
    if (auto back = dyn_cast_if_present<ReshapeOp>(getOnlyUser(old));
        back && shapeOf(back) == heads &&
        keepsSizes(back.getMixedSizes(), transpose, heads.size()))
      old = back;
    auto isScalar = [&](Value operand) {
      return operand == old || llvm::all_of(shapeOf(operand), [](int64_t size) {
               return size == 1;
             });
    };
    for (Operation *op = getOnlyUser(old);
         op && op->hasTrait<ElementwiseOpTrait>() && shapeOf(old) == heads &&
         shapeOf(op->getResult(0)) == heads &&
         llvm::all_of(op->getOperands(), isScalar) &&
         op->getBlock() == b.getBlock();
         op = getOnlyUser(old)) {
      b.setInsertionPoint(op);
      Operation *copy = op->clone();
      copy->replaceUsesOfWith(old, result);
      old = op->getResult(0);
      copy->getResult(0).setType(
          RankedTensorType::get(shapeOf(result), getElementTypeOrSelf(old)));
      result = b.insert(copy)->getResult(0);
    }
    b.setInsertionPoint(old.getDefiningOp());
  }

  /// `table` with the axes of `own`.
  Value adapt(Value table) {
    if (shapeOf(table).empty())
      return table;
    Sizes sizes = getSizes(table);
    sizes.insert(sizes.begin(), shapeOf(x).size() - sizes.size(),
                 b.getIndexAttr(1));
    bool isWhole = shapeOf(table).back() == 2 * width;
    if (isWhole)
      sizes.back() = b.getIndexAttr(width);
    sizes.insert(sizes.end() - 1, b.getIndexAttr(isWhole ? 2 : 1));
    table = ReshapeOp::create(b, table, sizes);
    if (!transpose)
      return table;
    SmallVector<int64_t> order =
        invertPermutationVector(transpose.getPermutation());
    while (order.size() < sizes.size())
      order.push_back(static_cast<int64_t>(order.size()));
    return TransposeOp::create(b, table, order);
  }

  /// `value` in the shape of `own`. If it goes into only one `half` of the
  /// result, it need be right only there.
  Value compute(Value value, std::optional<bool> half) {
    if (!inside.contains(value))
      return adapt(value);
    if (value == x)
      return own;
    if (isHalf(value) && half)
      return getHalf(value) == half ? own : partner;
    Operation *op = value.getDefiningOp();
    if (isHalf(value) || isa<ConcatOp>(op)) {
      auto getPart = [&](bool side) {
        return compute(isHalf(value) ? value : op->getOperand(side), side);
      };
      Value first = getPart(false), second = getPart(true);
      return SelectOp::create(b, isFirst, first, second);
    }
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return compute(operand, half);
    });
    Operation *copy = op->clone();
    copy->setOperands(operands);
    copy->getResult(0).setType(
        RankedTensorType::get(shapeOf(own), getElementTypeOrSelf(value)));
    return b.insert(copy)->getResult(0);
  }

  Value x;
  /// Of a half.
  int64_t width;
  /// `x` before the `transpose`, if there is one.
  Value source;
  TransposeOp transpose;
  DenseSet<Value> inside;
  ImplicitLocOpBuilder b;
  Value own, partner, isFirst;
};

/// concat(f(x1, x2), g(x1, x2)) = select([[true], [false]], f(x, swap(x)),
/// g(swap(x), x)), for the halves x1 and x2 of a dense layer's heads. A sum of
/// that and a function of x, as in x * cos + concat(-x2, x1) * sin, is rebuilt
/// with it.
struct PairHalves : RewritePattern {
  /// It goes before `JoinHalves`.
  PairHalves(MLIRContext *context, StringRef root)
      : RewritePattern(root, /*benefit=*/2, context) {}

  LogicalResult matchAndRewrite(Operation *root,
                                PatternRewriter &rewriter) const override {
    Value x = mixes(root) ? findRotated(root) : nullptr;
    if (!x)
      return failure();
    Rotation rotation(x, root->getLoc());
    if (!rotation.match(root))
      return failure();
    rotation.rebuild(root, rewriter);
    return success();
  }
};
} // namespace

void fgraph::populateRotationRules(RewritePatternSet &patterns) {
  for (StringRef root :
       {AddOp::getOperationName(), ConcatOp::getOperationName()})
    patterns.add<PairHalves>(patterns.getContext(), root);
}
