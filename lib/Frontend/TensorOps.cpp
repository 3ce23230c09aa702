// The ops of the tensor dialect as graph ops.

#include "Converters.h"
#include "Formulas.h"
#include "Fuse/Support/ControlFlow.h"
#include "LoopNest.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;

/// `sizes` without the axes of size 1 that a slice's type leaves out.
static SymbolicShape dropAxes(ArrayRef<Size> sizes,
                              const llvm::SmallBitVector &dropped) {
  SymbolicShape kept;
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (!dropped[axis])
      kept.push_back(size);
  return kept;
}

static Value convert(Draft &graph, tensor::CastOp op) {
  return graph.read(op.getSource());
}

static Value convert(Draft &graph, tensor::EmptyOp op) {
  return graph.read(op.getResult());
}

static Value convert(Draft &graph, tensor::CollapseShapeOp op) {
  Value input = graph.read(op.getSrc());
  SmallVector<size_t> counts;
  for (const ReassociationIndices &axes : op.getReassociationIndices())
    counts.push_back(axes.size());
  return counts.empty() ? graph.reshape(input, {})
                        : graph.mergeAxes(input, counts);
}

static Value convert(Draft &graph, tensor::ExpandShapeOp op) {
  return graph.reshape(graph.read(op.getSrc()),
                       graph.readSizes(op.getMixedOutputShape()));
}

static Value convert(Draft &graph, tensor::ReshapeOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  auto listed = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  DenseIntElementsAttr constant;
  SymbolicShape sizes;
  if (type && type.hasStaticShape()) {
    sizes = SymbolicShape(type.getShape());
  } else if (matchPattern(op.getShape(), m_Constant(&constant))) {
    for (const APInt &size : constant)
      sizes.push_back(size.getSExtValue());
  } else if (listed) {
    for (Value size : listed.getElements())
      sizes.push_back(graph.readSize(size));
  } else {
    return graph.fail("its shape depends on data");
  }
  return graph.reshape(graph.read(op.getSource()), sizes);
}

static Value convert(Draft &graph, tensor::ExtractSliceOp op) {
  std::optional<SmallVector<int64_t>> steps =
      getConstantIntValues(op.getMixedStrides());
  if (!steps)
    return graph.fail("its strides are not constant");
  SymbolicShape sizes = graph.readSizes(op.getMixedSizes());
  Value slice =
      graph.extractSlice(graph.read(op.getSource()),
                         graph.readSizes(op.getMixedOffsets()), sizes, *steps);
  llvm::SmallBitVector dropped = op.getDroppedDims();
  return dropped.any() ? graph.reshape(slice, dropAxes(sizes, dropped)) : slice;
}

/// Whether `dest` is in memory whatever `op` becomes, and may be dead after it.
static bool isWorthUpdating(Operation *op, Value dest) {
  while (auto view = dest.getDefiningOp<fgraph::ReshapeOp>())
    dest = view.getInput();
  for (Operation *around = op; (around = around->getParentOp());)
    if (isLoop(around))
      return true;
  using namespace fgraph;
  return isControlFlow(dest.getDefiningOp()) ||
         isa_and_present<DenseOp, InsertOp, MatmulOp>(dest.getDefiningOp());
}

/// Outside of loops an insertion mostly pads or joins. As a concatenation that
/// is one pass, and fuses with its neighbours.
static Value insert(Draft &graph, Operation *op, Value inner, Value dest,
                    ArrayRef<OpFoldResult> offsets) {
  Value outer = graph.read(dest);
  SymbolicShape starts = graph.readSizes(offsets);
  if (graph.hasFailed() || starts.empty() || !isWorthUpdating(op, dest))
    return insertSlice(graph, inner, outer, starts);
  auto [constants, values] = decomposeMixedValues(offsets);
  return graph.create<fgraph::InsertOp>(
      inner, outer, /*positions=*/Value(), values, constants,
      llvm::to_vector(llvm::seq(typeOf(outer).getRank())), /*axis=*/0);
}

static Value convert(Draft &graph, tensor::InsertSliceOp op) {
  if (!op.hasUnitStride())
    return graph.fail("its strides are not 1");
  Value inner = graph.reshape(graph.read(op.getSource()),
                              graph.readSizes(op.getMixedSizes()));
  return insert(graph, op, inner, op.getDest(), op.getMixedOffsets());
}

static Value convert(Draft &graph, tensor::InsertOp op) {
  SymbolicShape ones(op.getIndices().size(), 1);
  Value inner = graph.reshape(readTensorOrScalar(graph, op.getScalar()), ones);
  return insert(graph, op, inner, op.getDest(),
                getAsOpFoldResult(op.getIndices()));
}

static Value convert(Draft &graph, tensor::PadOp op) {
  Value filler = op.getConstantPaddingValue();
  if (!filler)
    return graph.refuse({"its padding is not one value",
                         "Compute the padded tensor with tensor.generate, and "
                         "tensor.insert_slice the source into it"});
  return pad(graph, graph.read(op.getSource()),
             readTensorOrScalar(graph, filler),
             graph.readSizes(op.getMixedLowPad()),
             graph.readSizes(op.getMixedHighPad()));
}

static Value convert(Draft &graph, tensor::ConcatOp op) {
  SmallVector<Value> parts;
  for (Value input : op.getInputs())
    parts.push_back(graph.read(input));
  return graph.create<fgraph::ConcatOp>(parts, op.getDim());
}

static SymbolicShape getSizes(Draft &graph, ShapedType type,
                              ValueRange dynamicSizes) {
  return graph.readSizes(
      getMixedValues(type.getShape(), dynamicSizes, type.getContext()));
}

/// Fuse places every tensor itself, so this one is only a value.
static Value convert(Draft &graph, bufferization::AllocTensorOp op) {
  if (op.getMemorySpace())
    return graph.refuse(
        {"it asks for a memory space", "Remove the attribute memory_space"});
  if (op.getCopy())
    return graph.read(op.getCopy());
  return graph.broadcast(graph.like(op, 0),
                         getSizes(graph, op.getType(), op.getDynamicSizes()));
}

static Value convert(Draft &graph, tensor::SplatOp op) {
  return graph.broadcast(readTensorOrScalar(graph, op.getInput()),
                         getSizes(graph, op.getType(), op.getDynamicSizes()));
}

static Value convert(Draft &graph, tensor::FromElementsOp op) {
  SmallVector<Value> parts;
  for (Value element : op.getElements())
    parts.push_back(graph.reshape(readTensorOrScalar(graph, element), Size(1)));
  return graph.reshape(graph.create<fgraph::ConcatOp>(parts, 0),
                       getSizes(graph, op.getType(), {}));
}

static Value convert(Draft &graph, tensor::GenerateOp op) {
  LoopNest nest{getSizes(graph, op.getType(), op.getDynamicExtents()),
                &op.getBody().front(),
                {}};
  auto loops = llvm::to_vector_of<unsigned>(llvm::seq(nest.sizes.size()));
  Value element = nest.body->getTerminator()->getOperand(0);
  nest.keepEffects(graph);
  return Tabulator(graph, nest, loops).tabulate(element);
}

Value fuse::convertTensorOp(Draft &graph, Operation *op) {
  using namespace tensor;
  return TypeSwitch<Operation *, Value>(op)
      .Case<CastOp, CollapseShapeOp, ConcatOp, EmptyOp, ExpandShapeOp,
            ExtractSliceOp, FromElementsOp, GenerateOp, InsertOp, InsertSliceOp,
            PadOp, ReshapeOp, SplatOp, bufferization::AllocTensorOp>(
          [&](auto typed) { return convert(graph, typed); })
      .Default([&](Operation *) { return graph.lack(op); });
}
