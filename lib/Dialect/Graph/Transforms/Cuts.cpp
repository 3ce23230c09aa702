// The axes along which each op treats its rows independently. An op that is not
// listed here needs its operands whole.

#include "Cuts.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Size;

namespace {
class NeedFinder {
public:
  NeedFinder(OpResult result, fuse::SizeAnalysis &sizes)
      : result(result), op(result.getOwner()), sizes(sizes),
        table(sizes.getTable()) {}

  SmallVector<Need, 1> find(ArrayRef<Cut> wanted) && {
    if (auto slice = dyn_cast<SliceOp>(op)) {
      for (int64_t axis : llvm::seq(rankOf(result)))
        passThrough(slice, axis, wanted);
      return std::move(needs);
    }
    if (auto gather = dyn_cast<GatherOp>(op))
      takeOneIndex(gather);
    for (const Cut &cut : wanted)
      pass(cut);
    return std::move(needs);
  }

private:
  void pass(const Cut &cut) {
    int64_t axis = cut.axis, fromEnd = rankOf(result) - axis;
    auto toAllIf = [&](bool isIndependent) {
      if (isIndependent)
        toBroadcastOperands(cut);
    };
    if (op->hasTrait<ElementwiseOpTrait>())
      return toBroadcastOperands(cut);
    TypeSwitch<Operation *>(op)
        .Case([&](BroadcastOp) { toBroadcastOperands(cut); })
        .Case<ConcatOp, CumsumOp, SoftmaxOp>(
            [&](auto along) { toAllIf(axis != along.getAxis()); })
        .Case<LayerNormOp, RmsNormOp>(
            [&](auto norm) { toAllIf(axis < norm.getAxis()); })
        .Case([&](TransposeOp transpose) {
          toOperand(0, transpose.getPermutation()[axis], cut);
        })
        // Columns are left to `NarrowToSlice`, which packs only their weights.
        .Case([&](DenseOp) {
          if (fromEnd > 1)
            toOperand(0, axis, cut);
        })
        .Case([&](MatmulOp) {
          if (fromEnd > 2)
            return toBroadcastOperands(cut);
          unsigned factor = fromEnd == 1;
          toOperand(factor, rankOf(op->getOperand(factor)) - fromEnd, cut);
        })
        .Case<ConvOp, MaxPoolOp, MeanPoolOp>([&](auto) {
          if (axis == 0)
            toOperand(0, 0, cut);
        })
        .Case<SumOp, MeanOp, ReduceProdOp, ReduceMaxOp, ReduceMinOp>(
            [&](auto reduce) {
              toKeptAxis(reduce.getAxes(), reduce.getKeepDims(), cut);
            })
        .Case<ArgMaxOp, ArgMinOp>([&](auto search) {
          toKeptAxis(search.getAxis(), search.getKeepDims(), cut);
        })
        .Case<GatherOp, ReshapeOp>([&](auto typed) { passThrough(typed, cut); })
        .Case([&](scf::IfOp choice) {
          for (scf::YieldOp yield : {choice.thenYield(), choice.elseYield()})
            needs.push_back(
                {&yield->getOpOperand(result.getResultNumber()), cut, cut});
        });
  }

  void toOperand(unsigned number, int64_t axis, const Cut &cut) {
    needs.push_back({&op->getOpOperand(number), cut, cut});
    needs.back().cut.axis = axis;
  }

  /// To each operand that is not repeated along the axis.
  void toBroadcastOperands(const Cut &cut) {
    for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
      if (!isa<RankedTensorType>(operand.getType()))
        continue;
      int64_t axis = cut.axis + rankOf(operand) - rankOf(result);
      if (axis >= 0 && shapeOf(operand)[axis] != 1)
        toOperand(number, axis, cut);
    }
  }

  void toKeptAxis(ArrayRef<int64_t> reduced, bool keepDims, const Cut &cut) {
    int64_t axis = cut.axis;
    for (int64_t gone : reduced)
      axis += !keepDims && gone <= axis;
    if (!llvm::is_contained(reduced, axis))
      toOperand(0, axis, cut);
  }

  /// Every index must still be checked. So the indices stay whole, and the
  /// result may not become empty.
  void passThrough(GatherOp gather, const Cut &cut) {
    int64_t indexRank = rankOf(gather.getIndices());
    Size least = table.min(sizes.getSize(result, cut.axis), 1);
    if (!least.isValid() ||
        !(table.isAtMost(1, cut.size) || table.isAtMost(least, cut.size)))
      return;
    if (cut.axis < gather.getAxis())
      toOperand(0, cut.axis, cut);
    else if (cut.axis >= gather.getAxis() + indexRank)
      toOperand(0, cut.axis - indexRank + 1, cut);
  }

  /// To the axis of the input that holds the same strides, if one does.
  void passThrough(ReshapeOp reshape, const Cut &cut) {
    fuse::SymbolicShape shape = sizes.getShape(result);
    Size extent = cut.isPlain() ? shape[cut.axis] : cut.extent;
    Size stride =
        cut.inner * fuse::product(ArrayRef(shape).drop_front(cut.axis + 1));
    for (int64_t axis = rankOf(reshape.getInput()); axis-- > 0;) {
      Size length = sizes.getSize(reshape.getInput(), axis);
      if (!length.isValid() || !stride.isValid() || !extent.isValid())
        return;
      if (std::optional<Size> outer = length.divideExactly(extent * stride)) {
        if (*outer == 0 || llvm::any_of(needs, [&](const Need &other) {
              return other.cut.axis == axis;
            }))
          return;
        toOperand(0, axis, cut);
        Cut &moved = needs.back().cut;
        std::tie(moved.outer, moved.extent, moved.inner) =
            std::tie(*outer, extent, stride);
        return;
      }
      stride = stride.divideExactly(length).value_or(Size::invalid());
    }
  }

  /// Asks for the wanted part of what the slice takes along `axis`, or else for
  /// all that it takes.
  void passThrough(SliceOp slice, int64_t axis, ArrayRef<Cut> wanted) {
    Cut own{axis, sizes.getSize(slice.getMixedOffsets()[axis]),
            sizes.getSize(slice.getMixedSizes()[axis]), slice.getSteps()[axis],
            op->getLoc()};
    if (!own.offset.isValid() || !own.size.isValid())
      return;
    const Cut *further =
        llvm::find_if(wanted, [&](const Cut &cut) { return cut.axis == axis; });
    bool isWhole = own.size == sizes.getSize(slice.getInput(), axis);
    // An index beyond the slice may still be within its input.
    if (further == wanted.end() || (further->mayFail && !isWhole))
      return take(own);
    if (own.offset == 0 && own.step == 1 && (further->isPlain() || isWhole))
      return toOperand(0, axis, *further);

    Cut both = *further;
    both.offset = own.offset + further->offset * own.step;
    both.origin = FusedLoc::get(op->getContext(), {own.origin, both.origin});
    if (!further->isPlain() || !both.offset.isValid() ||
        llvm::MulOverflow(own.step, further->step, both.step))
      return take(own);
    needs.push_back({&op->getOpOperand(0), both, *further});
  }

  /// A gather of one index that sizes decide is a slice.
  void takeOneIndex(GatherOp gather) {
    Value indices = gather.getIndices();
    if (llvm::any_of(shapeOf(indices), [](int64_t size) { return size != 1; }))
      return;
    Type element = gather.getIndices().getType().getElementType();
    if (auto reshape = indices.getDefiningOp<ReshapeOp>())
      indices = reshape.getInput();
    Size index = Size::invalid();
    if (APInt number; element.isSignlessInteger() &&
                      matchPattern(indices, m_ConstantInt(&number)))
      index = number.getSExtValue();
    else if (auto size = indices.getDefiningOp<FromSizeOp>();
             size && element.isSignlessInteger(64))
      index = sizes.getSize(size.getSize());
    Size length = sizes.getSize(gather.getInput(), gather.getAxis());
    if (!index.isValid() || !length.isValid())
      return;
    Size offset = index + length * table.indicate(fuse::atMost(index, -1));
    if (!offset.isValid())
      return;
    Cut cut{gather.getAxis(), offset, 1, 1, op->getLoc()};
    cut.mayFail =
        !table.isAtMost(0, offset) || !table.isAtMost(offset + 1, length);
    take(cut);
  }

  /// A cut that keeps more than half would gain too little for the copies and
  /// the siblings that it costs.
  void take(const Cut &cut) {
    std::optional<int64_t> size = table.getTypical(cut.size);
    std::optional<int64_t> length =
        table.getTypical(sizes.getSize(op->getOperand(0), cut.axis));
    if (size ? *size > 0 && (!length || *size <= *length / 2)
             : cut.step > 1 || cut.step < -1)
      needs.push_back({&op->getOpOperand(0), cut, std::nullopt});
  }

  OpResult result;
  Operation *op;
  fuse::SizeAnalysis &sizes;
  fuse::SizeTable &table;
  SmallVector<Need, 1> needs;
};
} // namespace

SmallVector<Need, 1> fgraph::findNeeds(OpResult result, ArrayRef<Cut> wanted,
                                       fuse::SizeAnalysis &sizes) {
  return NeedFinder(result, sizes).find(wanted);
}
