// Moves index arithmetic out of a tile, where it is done once and on scalars.
// Upstream's vectorizer would do it in every lane, and often gather.

#include "Lookups.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fuse;

namespace {
/// A lookup along a tensor's last dimension, which has padding beyond its ends:
///
///   fits = position <u size
///   select(isInside & fits, tensor[..., select(fits, position, 0)], padding)
struct PaddedRun {
  arith::SelectOp result;
  tensor::ExtractOp lookup;
  /// Only the position changes along the run. `isInside` is optional.
  Value position, size, isInside;
  int64_t step;
  /// The ops above, with users before what they use.
  SmallVector<Operation *, 5> ops;
};

/// How the values in an op's body change from one iteration of a loop to the
/// next.
class Steps {
public:
  Steps(linalg::LinalgOp op, std::optional<unsigned> loop)
      : body(op.getBlock()), loop(loop) {
    for (OpOperand *input : op.getDpsInputOperands())
      if (!loop || !op.getMatchingIndexingMap(input).isFunctionOfDim(*loop))
        steps[op.getMatchingBlockArgument(input)] = 0;
    for (Operation &nested : body->without_terminator())
      if (std::optional<int64_t> step = infer(&nested))
        steps[nested.getResult(0)] = *step;
    for (auto select : body->getOps<arith::SelectOp>())
      if (std::optional<PaddedRun> run = matchPaddedRun(select))
        paddedRuns.push_back(*run);
  }

  /// Nothing if `value` is not linear in the index, as an element is that
  /// changes with it.
  std::optional<int64_t> get(Value value) const {
    if (value.getParentBlock() != body)
      return 0;
    auto found = steps.find(value);
    return found == steps.end() ? std::nullopt : std::optional(found->second);
  }

  bool isIndexArithmetic(Operation &op) const {
    return op.getNumResults() == 1 && get(op.getResult(0));
  }

  /// The one that `op` is part of, or null.
  const PaddedRun *findPaddedRun(Operation &op) const {
    const auto *run = llvm::find_if(paddedRuns, [&](const PaddedRun &each) {
      return llvm::is_contained(each.ops, &op);
    });
    return run == paddedRuns.end() ? nullptr : run;
  }

  /// Whether nothing but runs of one tensor's elements uses the index.
  bool onlyReadRuns() const {
    return llvm::all_of(*body, [&](Operation &op) {
      if (isIndexArithmetic(op) || findPaddedRun(op))
        return true;
      auto count = [&](int64_t step) {
        return llvm::count_if(op.getOperands(),
                              [&](Value value) { return get(value) == step; });
      };
      if (isa<cf::AssertOp>(op))
        return count(0) == 1;
      if (isa<tensor::ExtractOp>(op))
        return count(1) == 1 && count(0) + 1 == op.getNumOperands();
      return (OpTrait::hasElementwiseMappableTraits(&op) ||
              isa<linalg::YieldOp>(op)) &&
             llvm::all_of(op.getOperands(), [&](Value value) {
               return get(value).value_or(0) == 0;
             });
    });
  }

private:
  std::optional<PaddedRun> matchPaddedRun(arith::SelectOp result) const {
    auto lookup = result.getTrueValue().getDefiningOp<tensor::ExtractOp>();
    if (!lookup || lookup.getIndices().empty())
      return std::nullopt;
    auto clamp = lookup.getIndices().back().getDefiningOp<arith::SelectOp>();
    auto fits =
        clamp ? clamp.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (!fits || fits.getPredicate() != arith::CmpIPredicate::ult ||
        fits.getLhs() != clamp.getTrueValue())
      return std::nullopt;
    PaddedRun run{result,        lookup,  fits.getLhs(),
                  fits.getRhs(), nullptr, get(fits.getLhs()).value_or(0),
                  {result}};
    SmallVector<Value> fixed(lookup.getOperands().drop_back());
    fixed.append({run.size, result.getFalseValue()});
    if (result.getCondition() != fits) {
      auto both = result.getCondition().getDefiningOp<arith::AndIOp>();
      if (!both || !llvm::is_contained(both.getOperands(), fits.getResult()))
        return std::nullopt;
      run.isInside = both.getOperand(both.getLhs() == fits);
      fixed.push_back(run.isInside);
      run.ops.push_back(both);
    }
    run.ops.append({lookup, clamp, fits});
    auto isPrivate = [&](Operation *op) {
      return llvm::all_of(op->getUsers(), [&](Operation *user) {
        return llvm::is_contained(run.ops, user);
      });
    };
    if (run.step <= 0 || !llvm::all_of(llvm::drop_begin(run.ops), isPrivate) ||
        llvm::any_of(fixed, [&](Value value) { return get(value) != 0; }))
      return std::nullopt;
    return run;
  }

  std::optional<int64_t> infer(Operation *op) const {
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      return index.getDim() == loop;
    if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
        !isMemoryEffectFree(op))
      return std::nullopt;
    SmallVector<int64_t> inputs;
    for (Value operand : op->getOperands()) {
      std::optional<int64_t> step = get(operand);
      if (!step)
        return std::nullopt;
      inputs.push_back(*step);
    }
    if (llvm::all_of(inputs, [](int64_t step) { return step == 0; }))
      return 0;
    if (isa<arith::AddIOp>(op))
      return inputs[0] + inputs[1];
    if (isa<arith::SubIOp>(op))
      return inputs[0] - inputs[1];
    if (isa<arith::MulIOp>(op))
      if (std::optional<int64_t> factor =
              getConstantIntValue(op->getOperand(1)))
        return inputs[0] * *factor;
    if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
      return infer(apply.getMap().getResult(0), apply.getMap().getNumDims(),
                   inputs);
    return std::nullopt;
  }

  static std::optional<int64_t> infer(AffineExpr expr, unsigned numDims,
                                      ArrayRef<int64_t> inputs) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return inputs[dim.getPosition()];
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return inputs[numDims + symbol.getPosition()];
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary)
      return 0;
    std::optional<int64_t> lhs = infer(binary.getLHS(), numDims, inputs);
    std::optional<int64_t> rhs = infer(binary.getRHS(), numDims, inputs);
    if (!lhs || !rhs ||
        (expr.getKind() != AffineExprKind::Add && (*lhs != 0 || *rhs != 0)))
      return std::nullopt;
    return *lhs + *rhs;
  }

  Block *body;
  std::optional<unsigned> loop;
  DenseMap<Value, int64_t> steps;
  SmallVector<PaddedRun, 1> paddedRuns;
};
} // namespace

/// Where a lookup's element is unused, the check of its index remains.
static bool hasLookups(linalg::LinalgOp op) {
  return llvm::any_of(*op.getBlock(),
                      llvm::IsaPred<tensor::ExtractOp, cf::AssertOp>);
}

/// The `length` elements that `lookup` reads, given its indices at the start.
static Value sliceRun(OpBuilder &builder, tensor::ExtractOp lookup,
                      const Steps &steps, const IRMapping &start,
                      OpFoldResult length) {
  OpFoldResult one = builder.getIndexAttr(1);
  SmallVector<OpFoldResult> offsets, sizes;
  for (Value index : lookup.getIndices()) {
    offsets.push_back(start.lookupOrDefault(index));
    sizes.push_back(steps.get(index) == 1 ? length : one);
  }
  auto type = RankedTensorType::get(
      getConstantIntValue(length).value_or(ShapedType::kDynamic),
      lookup.getType());
  return tensor::ExtractSliceOp::create(
      builder, lookup.getLoc(), type, lookup.getTensor(), offsets, sizes,
      SmallVector<OpFoldResult>(sizes.size(), one));
}

/// `count` neighbouring elements from where `run` starts, or padding. LLVM
/// would pack a mask into bytes and back unless it is one register wide, so
/// that is how many `lanes` are read at a time.
static Value readWithMasks(ImplicitLocOpBuilder &b, PaddedRun &run,
                           const IRMapping &start, int64_t count,
                           int64_t lanes) {
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto type = VectorType::get(lanes, b.getI32Type());
  Value first = start.lookupOrDefault(run.position);
  auto splatLaneOf = [&](Value position) -> Value {
    Value lane = arith::SubIOp::create(b, position, first);
    lane = arith::MaxSIOp::create(
        b, arith::MinSIOp::create(b, lane, index(count)), index(-1));
    return vector::BroadcastOp::create(
        b, type, arith::IndexCastOp::create(b, b.getI32Type(), lane));
  };
  Value before = splatLaneOf(index(-1));
  Value after = splatLaneOf(start.lookupOrDefault(run.size));
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(type));
  auto indices = llvm::map_to_vector(run.lookup.getIndices(), [&](Value each) {
    return start.lookupOrDefault(each);
  });

  SmallVector<Value> pieces;
  for (int64_t offset = 0; offset < count; offset += lanes) {
    Value lane = arith::ConstantOp::create(
        b, b.getI32VectorAttr(
               llvm::to_vector_of<int32_t>(llvm::seq(offset, offset + lanes))));
    // The sign bits are the mask. A window's rows share the first two.
    Value signs =
        arith::AndIOp::create(b, arith::SubIOp::create(b, before, lane),
                              arith::SubIOp::create(b, lane, after));
    if (run.isInside)
      signs = arith::AndIOp::create(
          b, signs,
          vector::BroadcastOp::create(
              b, type,
              arith::ExtSIOp::create(b, b.getI32Type(),
                                     start.lookupOrDefault(run.isInside))));
    indices.back() = arith::AddIOp::create(b, first, index(offset));
    pieces.push_back(vector::TransferReadOp::create(
        b, type.clone(run.lookup.getType()), run.lookup.getTensor(), indices,
        AffineMap::getMinorIdentityMap(indices.size(), 1, b.getContext()),
        start.lookupOrDefault(run.result.getFalseValue()),
        arith::CmpIOp::create(b, arith::CmpIPredicate::slt, signs, zeros),
        b.getBoolArrayAttr(true)));
  }
  for (; lanes < count; lanes *= 2) {
    auto both = llvm::to_vector(llvm::seq(2 * lanes));
    for (size_t i : llvm::seq(pieces.size() / 2))
      pieces[i] =
          vector::ShuffleOp::create(b, pieces[2 * i], pieces[2 * i + 1], both);
    pieces.truncate(pieces.size() / 2);
  }
  return pieces.front();
}

/// As `sliceRun`, for a padded run of at most `lanes` elements.
static Value readPaddedRun(OpBuilder &builder, PaddedRun run,
                           const IRMapping &start, OpFoldResult length,
                           int64_t lanes, const Target &target) {
  ImplicitLocOpBuilder b(run.lookup.getLoc(), builder);
  Type element = run.lookup.getType();
  Value zero = arith::ConstantIndexOp::create(b, 0);
  auto count = static_cast<int64_t>(llvm::PowerOf2Ceil(lanes * run.step));
  Value elements = readWithMasks(b, run, start, count,
                                 std::min(count, target.vectorBytes / 4));
  auto taken = llvm::map_to_vector(
      llvm::seq(lanes), [&](int64_t lane) { return lane * run.step; });
  elements = vector::ShuffleOp::create(b, elements, elements, taken);
  // Unlike `tensor.empty`, this is never merged with the sums' destination.
  Value buffer = bufferization::AllocTensorOp::create(
      b, RankedTensorType::get(lanes, element), ValueRange());
  buffer =
      vector::TransferWriteOp::create(b, elements, buffer, zero, ArrayRef(true))
          .getResult();
  OpFoldResult origin = b.getIndexAttr(0), one = b.getIndexAttr(1);
  return tensor::ExtractSliceOp::create(b, buffer, ArrayRef(origin),
                                        ArrayRef(length), ArrayRef(one));
}

LogicalResult fuse::sliceLookups(RewriterBase &rewriter, linalg::GenericOp op,
                                 ArrayRef<int64_t> vector,
                                 const Target &target) {
  if (!hasLookups(op))
    return success();
  std::optional<unsigned> loop;
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  for (auto [position, extent] : llvm::enumerate(extents))
    if (extent != 1 && std::exchange(loop, position))
      return failure();
  Steps steps(op, loop);
  if (!steps.onlyReadRuns() ||
      (loop && linalg::isReductionIterator(op.getIteratorTypesArray()[*loop])))
    return failure();

  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  IRMapping start;
  SmallVector<Value> inputs(op.getInputs());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Block *body = op.getBody();
  Value zero = arith::ConstantIndexOp::create(rewriter, loc, 0);
  for (auto [input, element] : llvm::zip(inputs, body->getArguments())) {
    if (element.use_empty() || steps.get(element) != 0)
      continue;
    SmallVector<Value> origin(cast<ShapedType>(input.getType()).getRank(),
                              zero);
    rewriter.replaceAllUsesWith(
        element, tensor::ExtractOp::create(rewriter, loc, input, origin));
  }
  auto getLength = [&]() -> OpFoldResult {
    if (ShapedType::isStatic(extents[*loop]))
      return rewriter.getIndexAttr(extents[*loop]);
    return cast<linalg::LinalgOp>(*op)
        .createLoopRanges(rewriter, loc)[*loop]
        .size;
  };
  SmallVector<Value> lookups, runs;
  SmallVector<Operation *> moved;
  for (Operation &nested : body->without_terminator()) {
    const PaddedRun *padded = steps.findPaddedRun(nested);
    if (isa<linalg::IndexOp>(nested)) {
      start.map(nested.getResult(0), zero);
    } else if (steps.isIndexArithmetic(nested) || isa<cf::AssertOp>(nested)) {
      rewriter.clone(nested, start);
    } else if (padded) {
      if (&nested == padded->ops.front()) {
        lookups.push_back(nested.getResult(0));
        runs.push_back(readPaddedRun(rewriter, *padded, start, getLength(),
                                     vector[*loop], target));
      }
    } else if (auto lookup = dyn_cast<tensor::ExtractOp>(nested)) {
      lookups.push_back(lookup);
      runs.push_back(sliceRun(rewriter, lookup, steps, start, getLength()));
    } else {
      continue;
    }
    moved.push_back(&nested);
  }
  for (auto [lookup, run] : llvm::zip_equal(lookups, runs)) {
    start.map(lookup,
              body->insertArgument(inputs.size(), lookup.getType(), loc));
    maps.insert(
        maps.begin() + inputs.size(),
        AffineMap::get(extents.size(), 0, rewriter.getAffineDimExpr(*loop)));
    inputs.push_back(run);
  }
  for (Operation *nested : llvm::reverse(moved)) {
    if (nested->use_empty())
      rewriter.eraseOp(nested);
    else
      rewriter.replaceOp(nested, start.lookup(nested->getResult(0)));
  }
  rewriter.modifyOpInPlace(op, [&] {
    op.getInputsMutable().assign(inputs);
    op.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
  });
  return success();
}
