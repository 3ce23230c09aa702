// Keeps channels last between convolutions, and moves scales into weights.

#include "Bounds.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_ARRANGECONVOLUTIONS
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;

static RankedTensorType typeOf(Value value) {
  return cast<RankedTensorType>(value.getType());
}

/// Whether `accepts` holds for `root`, or for a value that it is computed from
/// by ops that `enters`.
static bool reaches(Value root, function_ref<bool(Operation *)> enters,
                    function_ref<bool(Value)> accepts) {
  SetVector<Value> seen;
  seen.insert(root);
  for (size_t next = 0; next < seen.size(); ++next) {
    if (accepts(seen[next]))
      return true;
    if (Operation *op = seen[next].getDefiningOp(); op && enters(op))
      seen.insert_range(op->getOperands());
  }
  return false;
}

static bool isConstantExpression(Value root) {
  return !reaches(
      root, [](Operation *) { return true; },
      [](Value value) {
        return !value.getDefiningOp() ||
               !isa_and_present<GraphDialect>(
                   value.getDefiningOp()->getDialect());
      });
}

/// Whether `op` works the same in any layout.
static bool ignoresLayout(Operation *op) {
  return isa<ConcatOp>(op) || (op->hasTrait<ElementwiseOpTrait>() &&
                               isa<RankedTensorType>(op->getResultTypes()[0]));
}

/// The permutation that moves the last axis to second place.
static SmallVector<int64_t> getChannelsFirstOrder(int64_t rank) {
  auto order = llvm::to_vector(llvm::seq(rank));
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

/// The op that makes `value` by that permutation, if any.
static TransposeOp getChannelsFirst(Value value) {
  auto transpose = value.getDefiningOp<TransposeOp>();
  if (!transpose || transpose.getPermutation().size() < 3)
    return nullptr;
  auto order = getChannelsFirstOrder(transpose.getType().getRank());
  return transpose.getPermutation() == ArrayRef(order) ? transpose : nullptr;
}

static bool isWindowOp(Operation *op) {
  return isa_and_present<ConvOp, MaxPoolOp, MeanPoolOp>(op);
}

/// Whether `value` is in the layout of a convolution's or pooling's result.
static bool comesFromWindows(Value value) {
  return reaches(value, ignoresLayout, [](Value source) {
    return isWindowOp(source.getDefiningOp());
  });
}

/// reshape(transpose(x), [n, c, s...]) = transpose(reshape(x, [n, s..., c])),
/// where an image becomes a sequence of tokens or the reverse.
static LogicalResult reshapeChannelsLast(ReshapeOp reshape,
                                         PatternRewriter &rewriter) {
  TransposeOp transpose = getChannelsFirst(reshape.getInput());
  SmallVector<OpFoldResult> sizes = reshape.getMixedSizes();
  auto keepsSize = [&](int64_t axis) {
    auto size = dyn_cast<Value>(sizes[axis]);
    return size ? isSizeOf(size, transpose, axis)
                : reshape.getType().getDimSize(axis) ==
                      transpose.getType().getDimSize(axis);
  };
  if (!transpose || sizes.size() < 3 ||
      (llvm::none_of(reshape->getUsers(), isWindowOp) &&
       !comesFromWindows(transpose.getInput())) ||
      !keepsSize(0) || !keepsSize(1))
    return failure();
  SmallVector<int64_t> order = getChannelsFirstOrder(sizes.size());
  Value tokens = ReshapeOp::create(
      rewriter, reshape.getLoc(), transpose.getInput(),
      applyPermutation(sizes, invertPermutationVector(order)));
  rewriter.replaceOp(reshape, TransposeOp::create(rewriter, transpose.getLoc(),
                                                  tokens, order));
  return success();
}

/// conv(transpose(x), channels_first) = conv(x), and likewise for pooling.
template <typename WindowOp>
static LogicalResult readChannelsLast(WindowOp op, PatternRewriter &rewriter) {
  TransposeOp transpose = getChannelsFirst(op.getInput());
  if (!op.getChannelsFirst() || !transpose)
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getInputMutable().assign(transpose.getInput());
    op.setChannelsFirst(false);
  });
  return success();
}

/// What `order` transposes to `value`, or to something that broadcasts alike.
static Value untranspose(OpBuilder &builder, Location loc, Value value,
                         ArrayRef<int64_t> order) {
  auto transpose = value.getDefiningOp<TransposeOp>();
  if (transpose && transpose.getPermutation() == order)
    return transpose.getInput();
  if (typeOf(value).getRank() == 0)
    return value;
  if (size_t missing = order.size() - typeOf(value).getRank()) {
    SmallVector<OpFoldResult> sizes(missing, builder.getIndexAttr(1));
    sizes.append(tensor::getMixedSizes(builder, loc, value));
    value = ReshapeOp::create(builder, loc, value, sizes);
  }
  return TransposeOp::create(builder, loc, value,
                             invertPermutationVector(order));
}

namespace {
/// f(transpose(x), y) = transpose(f(x, untranspose(y))), if x comes from a
/// convolution or pooling and f is elementwise or a concatenation.
struct SinkTranspose : RewritePattern {
  explicit SinkTranspose(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!ignoresLayout(op))
      return failure();
    RankedTensorType type = typeOf(op->getResult(0));
    auto found = llvm::find_if(op->getOperands(), [&](Value operand) {
      TransposeOp transpose = getChannelsFirst(operand);
      return transpose && transpose.getType().getRank() == type.getRank() &&
             comesFromWindows(transpose.getInput());
    });
    if (found == op->operand_end())
      return failure();

    ArrayRef<int64_t> order = getChannelsFirst(*found).getPermutation();
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return untranspose(rewriter, op->getLoc(), operand, order);
    });
    Operation *moved = rewriter.clone(*op);
    moved->setOperands(operands);
    moved->getResult(0).setType(type.clone(
        applyPermutation(type.getShape(), invertPermutationVector(order))));
    if (auto concat = dyn_cast<ConcatOp>(moved))
      concat.setAxis(order[concat.getAxis()]);
    rewriter.replaceOpWithNewOp<TransposeOp>(op, moved->getResult(0), order);
    return success();
  }
};
} // namespace

/// Whether `value` is a constant that varies along the channels at most.
static bool isPerChannel(Value value, ConvOp conv) {
  ArrayRef<int64_t> shape = typeOf(value).getShape();
  return typeOf(value).getRank() <= conv.getType().getRank() &&
         (shape.empty() ||
          (llvm::all_of(shape.drop_back(), [](int64_t s) { return s == 1; }) &&
           llvm::is_contained({int64_t{1}, conv.getType().getShape().back()},
                              shape.back()))) &&
         isConstantExpression(value);
}

/// The only user of `value`, if it adds, subtracts or multiplies by a constant
/// for each channel, and that constant.
static std::pair<Operation *, Value> getAffineUser(Value value, ConvOp conv) {
  if (!value.hasOneUse())
    return {};
  Operation *user = *value.user_begin();
  unsigned position = value.use_begin()->getOperandNumber();
  if (!isa<AddOp, SubOp, MulOp, FmaOp>(user) ||
      position > (isa<SubOp>(user) ? 0U : 1U) ||
      !isPerChannel(user->getOperand(1 - position), conv))
    return {};
  return {user, user->getOperand(1 - position)};
}

/// (conv(x, w) + b - m) * s + t = conv(x, w * s) + ((b - m) * s + t), for
/// constant w, b and m, a finite constant s, and any number of addends.
static LogicalResult scaleWeights(ConvOp conv, PatternRewriter &rewriter) {
  SmallVector<std::pair<Operation *, Value>> chain{getAffineUser(conv, conv)};
  while (isa_and_present<AddOp, SubOp>(chain.back().first))
    chain.push_back(getAffineUser(chain.back().first->getResult(0), conv));
  auto [product, scale] = chain.pop_back_val();
  // Weights of 16 bits would lose more than the graph does.
  if (!product || conv.getType().getElementTypeBitWidth() < 32 ||
      !isConstantExpression(conv.getWeights()) || !isKnownFinite(scale))
    return failure();

  rewriter.setInsertionPoint(product);
  Location loc = product->getLoc();
  SmallVector<Location> sources{conv.getLoc()};
  Value shift;
  for (auto [sum, term] : chain) {
    sources.push_back(sum->getLoc());
    if (isa<SubOp>(sum))
      term = NegOp::create(rewriter, loc, term);
    shift = shift ? AddOp::create(rewriter, loc, shift, term) : term;
  }
  if (shift)
    shift = MulOp::create(rewriter, loc, shift, scale);
  if (isa<FmaOp>(product)) {
    Value addend = product->getOperand(2);
    shift = shift ? AddOp::create(rewriter, loc, shift, addend) : addend;
  }

  Value weights = MulOp::create(rewriter, loc, conv.getWeights(), scale);
  auto scaled = cast<ConvOp>(rewriter.clone(*conv));
  scaled.getWeightsMutable().assign(weights);
  sources.push_back(loc);
  scaled->setLoc(fuse::withRule(rewriter.getFusedLoc(sources), "ScaleWeights"));
  if (shift)
    rewriter.replaceOpWithNewOp<AddOp>(product, scaled, shift);
  else
    rewriter.replaceOp(product, scaled);
  return success();
}

namespace {
struct ArrangeConvolutions
    : fgraph::impl::ArrangeConvolutionsBase<ArrangeConvolutions> {
  void runOnOperation() override {
    // The layout goes first, so that the uses of each convolution are final.
    RewritePatternSet layout(&getContext()), scales(&getContext());
    layout.add<SinkTranspose>(&getContext())
        .add(reshapeChannelsLast)
        .add(readChannelsLast<ConvOp>)
        .add(readChannelsLast<MaxPoolOp>)
        .add(readChannelsLast<MeanPoolOp>);
    scales.add(scaleWeights);
    auto config = GreedyRewriteConfig().setUseTopDownTraversal();
    // Stopping short of a fixed point costs speed, not correctness.
    (void)applyPatternsGreedily(getOperation(), std::move(layout), config);
    (void)applyPatternsGreedily(getOperation(), std::move(scales), config);
  }
};
} // namespace
