// Each op's shape rule: the sizes of its results, and what it needs of those of
// its operands. Front ends, checks at the call and reification all follow it.

#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "GraphDetail.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fgraph;
using fuse::atMost;
using fuse::equal;
using fuse::Size;
using fuse::SizeAnalysis;
using Require = function_ref<void(fuse::Condition)>;

namespace {
struct Axis {
  Value tensor;
  int64_t index;
};
using Axes = SmallVector<Axis, 3>;
} // namespace

/// The axis of a reduction's input that its result's `axis` keeps, if any.
static Axes getKeptAxis(Value input, ArrayRef<int64_t> reduced, bool keepDims,
                        int64_t axis) {
  for (int64_t gone : reduced)
    axis += !keepDims && gone <= axis;
  return llvm::is_contained(reduced, axis) ? Axes() : Axes{{input, axis}};
}

/// The operands' axes that must be as long as `axis` of the results.
static Axes getEqualAxes(Operation *op, int64_t axis) {
  int64_t fromEnd = rankOf(op->getResult(0)) - axis;
  auto last = [&](Value tensor) {
    return Axis{tensor, rankOf(tensor) - fromEnd};
  };
  // Only a static 1 stretches.
  auto broadcast = [&](ValueRange operands, Axes axes = {}) {
    for (Axis own : llvm::map_range(operands, last))
      if (own.index >= 0 && shapeOf(own.tensor)[own.index] != 1)
        axes.push_back(own);
    return axes;
  };
  if (op->hasTrait<ElementwiseOpTrait>())
    return broadcast(op->getOperands());

  return TypeSwitch<Operation *, Axes>(op)
      .Case([&](BroadcastOp view) { return broadcast(view.getInput()); })
      .Case([&](TransposeOp view) {
        return Axes{{view.getInput(), view.getPermutation()[axis]}};
      })
      .Case([&](ConcatOp concat) {
        return axis == concat.getAxis()
                   ? Axes()
                   : llvm::map_to_vector<3>(concat.getInputs(), last);
      })
      .Case([&](InsertOp insert) { return Axes{last(insert.getDest())}; })
      .Case([&](AppendOp append) -> Axes {
        if (axis == append.getAxis())
          return {};
        Axes axes{last(append.getPast()), last(append.getAdded())};
        if (axis == 0)
          axes.push_back({append.getStarts(), 0});
        return axes;
      })
      .Case([&](GatherOp gather) -> Axes {
        int64_t own = axis - gather.getAxis();
        if (own < 0)
          return {{gather.getInput(), axis}};
        if (own < rankOf(gather.getIndices()))
          return {{gather.getIndices(), own}};
        return {last(gather.getInput())};
      })
      .Case([&](GatherElementsOp gather) {
        return Axes{last(gather.getIndices())};
      })
      .Case([&](GatherNdOp gather) -> Axes {
        if (axis < gather.getBatchDims())
          return {{gather.getIndices(), axis}, {gather.getInput(), axis}};
        if (axis < rankOf(gather.getIndices()) - 1)
          return {{gather.getIndices(), axis}};
        return {last(gather.getInput())};
      })
      .Case([&](ScatterOp scatter) -> Axes {
        if (axis == scatter.getAxis())
          return {{scatter.getInput(), axis}};
        return {{scatter.getInput(), axis}, {scatter.getUpdates(), axis}};
      })
      .Case([&](DenseOp dense) -> Axes {
        if (fromEnd > 1)
          return {last(dense.getInput())};
        return {{dense.getWeights(), dense.getTransposed() ? 0 : 1}};
      })
      .Case([&](MatmulOp matmul) -> Axes {
        if (fromEnd > 2)
          return broadcast(matmul->getOperands());
        return {last(fromEnd == 2 ? matmul.getLhs() : matmul.getRhs())};
      })
      .Case<SumOp, MeanOp, ReduceProdOp, ReduceMaxOp, ReduceMinOp>(
          [&](auto reduce) {
            return getKeptAxis(reduce.getInput(), reduce.getAxes(),
                               reduce.getKeepDims(), axis);
          })
      .Case<ArgMaxOp, ArgMinOp>([&](auto position) {
        return getKeptAxis(position.getInput(), position.getAxis(),
                           position.getKeepDims(), axis);
      })
      .Case([&](TopKOp top) {
        return getKeptAxis(top.getInput(), top.getAxis(), true, axis);
      })
      .Case<CumsumOp, SoftmaxOp, LayerNormOp, RmsNormOp>([&](auto same) {
        return broadcast(op->getOperands().drop_front(),
                         {last(same.getInput())});
      })
      .Case<ConvOp, MaxPoolOp, MeanPoolOp>([&](auto sliding) {
        return axis == 0 ? Axes{{sliding.getInput(), 0}} : Axes();
      })
      .Default(Axes());
}

/// The sizes that `op` has as operands or attributes, if it does.
static SmallVector<OpFoldResult> getStatedSizes(Operation *op) {
  return TypeSwitch<Operation *, SmallVector<OpFoldResult>>(op)
      .Case<IotaOp, ReshapeOp, BroadcastOp, SliceOp>(
          [](auto sized) { return sized.getMixedSizes(); })
      .Default(SmallVector<OpFoldResult>());
}

/// The input's size along a spatial axis, and the least that a window fits.
template <typename WindowOp>
static std::pair<Size, int64_t> getRoom(WindowOp op, size_t axis,
                                        SizeAnalysis &sizes) {
  ArrayRef<int64_t> pads = op.getPads();
  return {sizes.getSize(op.getInput(), axis + 1 + op.getChannelsFirst()),
          (op.getWindow()[axis] - 1) * op.getDilations()[axis] + 1 -
              pads[axis] - pads[axis + pads.size() / 2]};
}

/// A dynamic size of the results that is neither stated nor an operand's.
static Size computeSize(Operation *op, int64_t axis, SizeAnalysis &sizes) {
  return TypeSwitch<Operation *, Size>(op)
      .Case([&](ConcatOp concat) {
        Size total = 0;
        for (Value input : concat.getInputs())
          total = total + sizes.getSize(input, axis);
        return total;
      })
      .Case([&](AppendOp append) { return sizes.getSize(append.getLength()); })
      .Case<ConvOp, MaxPoolOp, MeanPoolOp>([&](auto sliding) {
        auto [size, least] = getRoom(sliding, axis - 1, sizes);
        int64_t stride = sliding.getStrides()[axis - 1];
        return sizes.getTable().divide(size - least + stride, stride);
      })
      .Default(Size::invalid());
}

static void checkSlice(SliceOp slice, SizeAnalysis &sizes, Require require) {
  for (auto [axis, offset, size, step] : llvm::enumerate(
           slice.getMixedOffsets(), slice.getMixedSizes(), slice.getSteps())) {
    Size extent = sizes.getSize(slice.getInput(), axis);
    Size count = sizes.getSize(size), first = sizes.getSize(offset);
    if (first == 0 && step == 1) {
      require(atMost(count, extent));
      continue;
    }
    Size last = first + (count - 1) * step;
    require({equal(count, 0), atMost(0, step > 0 ? first : last)});
    require({equal(count, 0), atMost((step > 0 ? last : first) + 1, extent)});
  }
}

static void checkInsert(InsertOp insert, SizeAnalysis &sizes, Require require) {
  Value positions = insert.getPositions();
  for (auto [axis, offset, own] :
       llvm::enumerate(insert.getMixedOffsets(), insert.getPermutation())) {
    Size count = sizes.getSize(insert.getSource(), own);
    if (positions && axis == 0)
      require(equal(sizes.getSize(positions, 0), count));
    if (positions && static_cast<int64_t>(axis) == insert.getAxis()) {
      require(equal(sizes.getSize(positions, 1), count));
      continue;
    }
    require(atMost(0, sizes.getSize(offset)));
    require(atMost(sizes.getSize(offset) + count,
                   sizes.getSize(insert.getDest(), axis)));
  }
}

/// What `op` needs, apart from the equal axes.
static void checkOperands(Operation *op, SizeAnalysis &sizes, Require require) {
  auto fromEnd = [&](Value tensor, int64_t distance) {
    return sizes.getSize(tensor, rankOf(tensor) - distance);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](ReshapeOp reshape) {
        Size count = 1;
        for (OpFoldResult size : reshape.getMixedSizes())
          count = count * sizes.getSize(size);
        require(equal(product(sizes.getShape(reshape.getInput())), count));
      })
      .Case([&](SliceOp slice) { checkSlice(slice, sizes, require); })
      .Case([&](InsertOp insert) { checkInsert(insert, sizes, require); })
      .Case([&](AppendOp append) {
        require(atMost(sizes.getSize(append.getPast(), append.getAxis()),
                       sizes.getSize(append.getLength())));
      })
      .Case([&](GatherElementsOp gather) {
        for (int64_t axis : llvm::seq(rankOf(gather)))
          if (axis != gather.getAxis())
            require(atMost(sizes.getSize(gather.getIndices(), axis),
                           sizes.getSize(gather.getInput(), axis)));
      })
      .Case([&](ScatterOp scatter) {
        int64_t first = scatter.updatesSlices() ? scatter.getAxis() : 0;
        for (int64_t axis : llvm::seq(rankOf(scatter.getIndices())))
          require(equal(sizes.getSize(scatter.getIndices(), axis),
                        sizes.getSize(scatter.getUpdates(), first + axis)));
      })
      .Case([&](DenseOp dense) {
        require(equal(fromEnd(dense.getInput(), 1),
                      fromEnd(dense.getWeights(), 2 - dense.getTransposed())));
      })
      .Case([&](MatmulOp matmul) {
        require(
            equal(fromEnd(matmul.getLhs(), 1), fromEnd(matmul.getRhs(), 2)));
      })
      .Case<ConvOp, MaxPoolOp, MeanPoolOp>([&](auto sliding) {
        for (size_t axis : llvm::seq(sliding.getWindow().size())) {
          auto [size, least] = getRoom(sliding, axis, sizes);
          require(atMost(std::max<int64_t>(least, 1), size));
        }
      })
      .Case<ArgMaxOp, ArgMinOp>([&](auto position) {
        require(
            atMost(1, sizes.getSize(position.getInput(), position.getAxis())));
      })
      .Case([&](TopKOp top) {
        require(
            atMost(top.getK(), sizes.getSize(top.getInput(), top.getAxis())));
      });
}

void fgraph::inferShape(Operation *op, SizeAnalysis &sizes, Require require) {
  // The verifier has checked what is static.
  auto isStatic = [](Type type) {
    auto tensor = dyn_cast<ShapedType>(type);
    return tensor && tensor.hasStaticShape();
  };
  if (llvm::all_of(op->getOperandTypes(), isStatic) &&
      llvm::all_of(op->getResultTypes(), isStatic))
    return;

  SmallVector<OpFoldResult> stated = getStatedSizes(op);
  for (OpFoldResult size : stated)
    require(atMost(0, sizes.getSize(size)));
  checkOperands(op, sizes, require);

  fuse::SymbolicShape shape;
  for (auto [axis, typed] : llvm::enumerate(shapeOf(op->getResult(0)))) {
    Axes partners = getEqualAxes(op, axis);
    auto getSize = [&](Axis of) { return sizes.getSize(of.tensor, of.index); };
    shape.push_back(ShapedType::isStatic(typed) ? Size(typed)
                    : !stated.empty()           ? sizes.getSize(stated[axis])
                    : !partners.empty()         ? getSize(partners.front())
                                                : computeSize(op, axis, sizes));
    for (Axis partner : partners)
      require(equal(getSize(partner), shape.back()));
  }
  for (Value result : op->getResults())
    sizes.setShape(result, shape);
}

bool fgraph::isSizeOf(Value size, Value tensor, int64_t axis) {
  auto dim = size.getDefiningOp<tensor::DimOp>();
  while (!dim || dim.getSource() != tensor || dim.getConstantIndex() != axis) {
    Operation *producer = tensor.getDefiningOp();
    if (!producer || !producer->hasTrait<ShapeRuleOpTrait>())
      return false;
    if (SmallVector<OpFoldResult> stated = getStatedSizes(producer);
        !stated.empty())
      return stated[axis] == OpFoldResult(size);
    Axes partners = getEqualAxes(producer, axis);
    if (partners.empty())
      return false;
    tensor = partners.front().tensor;
    axis = partners.front().index;
  }
  return true;
}

LogicalResult fgraph::detail::reifyShapes(OpBuilder &builder, Operation *op,
                                          ReifiedRankedShapedTypeDims &shapes) {
  if (!isa<RankedTensorType>(op->getResult(0).getType()))
    return failure();
  if (SmallVector<OpFoldResult> stated = getStatedSizes(op); !stated.empty()) {
    shapes.push_back(stated);
    return success();
  }
  SizeAnalysis sizes(builder, op->getLoc());
  for (Value operand : op->getOperands())
    sizes.addSource(operand, "an operand");
  inferShape(op, sizes, [](fuse::Condition) {});

  // Exactly the static sizes are attributes.
  SmallVector<OpFoldResult> shape;
  for (auto [axis, typed] : llvm::enumerate(shapeOf(op->getResult(0)))) {
    Size size = sizes.getSize(op->getResult(0), axis);
    if (!size.isValid())
      return failure();
    if (ShapedType::isStatic(typed))
      shape.push_back(builder.getIndexAttr(typed));
    else
      shape.push_back(sizes.materialize(size));
  }
  shapes.append(op->getNumResults(), shape);
  return success();
}
