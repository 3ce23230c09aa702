// An operand under a projection is a view. Under any other map it is a gather,
// at indices that the graph computes.

#include "LoopNest.h"
#include "Converters.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::fgraph;

/// The loop that `scalar` counts, if it is an index of the nest.
static std::optional<unsigned> getCountedLoop(const LoopNest &nest,
                                              Value scalar) {
  if (scalar.getParentBlock() != nest.body)
    return std::nullopt;
  if (auto index = scalar.getDefiningOp<linalg::IndexOp>())
    return index.getDim();
  if (isa<BlockArgument>(scalar) && nest.operands.empty())
    return cast<BlockArgument>(scalar).getArgNumber();
  return std::nullopt;
}

SymbolicShape LoopNest::getSizes(ArrayRef<unsigned> loops) const {
  SymbolicShape chosen;
  for (unsigned loop : loops)
    chosen.push_back(sizes[loop]);
  return chosen;
}

const LoopNest::Operand *LoopNest::getOperand(Value scalar) const {
  auto argument = dyn_cast<BlockArgument>(scalar);
  if (!argument || argument.getOwner() != body || operands.empty())
    return nullptr;
  return &operands[argument.getArgNumber()];
}

llvm::SmallBitVector LoopNest::getLoops(Value scalar) const {
  llvm::SmallBitVector loops(sizes.size());
  SetVector<Value> slice;
  slice.insert(scalar);
  for (size_t next = 0; next < slice.size(); ++next) {
    Value value = slice[next];
    if (std::optional<unsigned> loop = getCountedLoop(*this, value)) {
      loops.set(*loop);
    } else if (const Operand *operand = getOperand(value)) {
      loops |= getUnusedDimsBitVector(operand->map).flip();
    } else if (value.getParentBlock() == body) {
      slice.insert_range(value.getDefiningOp()->getOperands());
    }
  }
  return loops;
}

void LoopNest::keepEffects(Draft &graph) const {
  auto loops = llvm::to_vector_of<unsigned>(llvm::seq(sizes.size()));
  Tabulator tabulator(graph, *this, loops);
  for (Operation &op : body->without_terminator()) {
    if (auto assertion = dyn_cast<cf::AssertOp>(op))
      graph.assertAll(tabulator.evaluate(assertion.getArg()), product(sizes),
                      assertion.getMsg());
    else if (!isMemoryEffectFree(&op))
      graph.fail("its body has a side effect in {0}", op.getName());
  }
}

bool fuse::isOpaqueScalar(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  return scalar.getType().isIntOrFloat() &&
         (!op || (!isa<tensor::ExtractOp>(op) &&
                  !isa_and_present<arith::ArithDialect, math::MathDialect>(
                      op->getDialect())));
}

Value fuse::readTensorOrScalar(Draft &graph, Value value) {
  if (isa<ShapedType>(value.getType()))
    return graph.read(value);
  LoopNest none;
  return Tabulator(graph, none, {}).evaluate(value);
}

Value Tabulator::evaluate(Value scalar) {
  if (graph.hasFailed())
    return {};
  if (Value known = tensors.lookup(scalar))
    return known;
  Value tensor = compute(scalar);
  tensors[scalar] = tensor;
  return tensor;
}

Value Tabulator::tabulate(Value scalar) {
  return graph.broadcast(evaluate(scalar), nest.getSizes(axes));
}

Value Tabulator::compute(Value scalar) {
  if (std::optional<unsigned> loop = getCountedLoop(nest, scalar))
    return getIndex(*loop);
  if (const LoopNest::Operand *operand = nest.getOperand(scalar))
    return operand->isCarried
               ? graph.fail("it is no sum, maximum or minimum of terms")
               : read(*operand);
  if (isOpaqueScalar(scalar) && scalar.getParentBlock() != nest.body)
    return graph.readScalar(scalar);
  Operation *op = scalar.getDefiningOp();
  if (auto lookup = dyn_cast_if_present<tensor::ExtractOp>(op))
    return extract(lookup);

  auto apply = dyn_cast_if_present<affine::AffineApplyOp>(op);
  if (!apply && !(op && isa_and_present<arith::ArithDialect, math::MathDialect>(
                            op->getDialect()))) {
    // What is left of the sizes is known before the loops start.
    if (scalar.getType().isIndex() &&
        (scalar.getParentBlock() != nest.body || isSizeOfKnownAxis(op) ||
         getConstantIntValue(scalar)))
      return graph.fromSize(graph.readSize(scalar));
    return op ? graph.lack(op)
              : graph
                    .fail("it reads a scalar argument of type {0}",
                          scalar.getType())
                    .value;
  }

  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(evaluate(operand));
  if (!apply)
    return convertScalarOp(graph, op, operands);
  AffineMap map = apply.getAffineMap();
  return evaluate(
      map.getResult(0), [&](unsigned dim) { return operands[dim]; },
      ArrayRef(operands).drop_front(map.getNumDims()));
}

Value Tabulator::evaluate(AffineExpr expression,
                          function_ref<Value(unsigned)> getDim,
                          ArrayRef<Value> symbols) {
  Type type = IntegerType::get(expression.getContext(), 64);
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return graph.integer(constant.getValue(), type);
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return getDim(dim.getPosition());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbols[symbol.getPosition()];

  auto binary = cast<AffineBinaryOpExpr>(expression);
  AffineExprKind kind = binary.getKind();
  if (kind == AffineExprKind::CeilDiv)
    return evaluate(-(-binary.getLHS()).floorDiv(binary.getRHS()), getDim,
                    symbols);
  Value lhs = evaluate(binary.getLHS(), getDim, symbols);
  Value rhs = evaluate(binary.getRHS(), getDim, symbols);
  if (kind == AffineExprKind::Add)
    return graph.create<AddOp>(lhs, rhs);
  if (kind == AffineExprKind::Mul)
    return graph.create<MulOp>(lhs, rhs);
  // An affine divisor is positive, and so is the remainder.
  Value modulus = graph.create<RemOp>(
      graph.create<AddOp>(graph.create<RemOp>(lhs, rhs), rhs), rhs);
  if (kind == AffineExprKind::Mod)
    return modulus;
  return graph.create<DivOp>(graph.create<SubOp>(lhs, modulus), rhs);
}

Value Tabulator::getIndex(unsigned loop) {
  if (!llvm::is_contained(axes, loop))
    return graph.integer(0, graph.getTypes().getI64Type());
  SymbolicShape sizes(axes.end() - llvm::find(axes, loop), 1);
  sizes.front() = nest.sizes[loop];
  return graph.reshape(
      graph.iota(nest.sizes[loop], graph.getTypes().getI64Type()), sizes);
}

/// Whether each index is a constant, or a loop that no other index is.
static bool isProjection(AffineMap map) {
  DenseSet<AffineExpr> seen;
  return llvm::all_of(map.getResults(), [&](AffineExpr index) {
    return isa<AffineConstantExpr>(index) ||
           (isa<AffineDimExpr>(index) && seen.insert(index).second);
  });
}

Value Tabulator::read(const LoopNest::Operand &operand) {
  if (graph.hasFailed())
    return {};
  if (!isa<ShapedType>(operand.value.getType()))
    return evaluate(operand.value);
  if (TypedAttr splat = getSplat(operand.value))
    return graph.constant(splat);
  if (isProjection(operand.map))
    return project(operand.value, operand.map);
  SmallVector<Value> indices;
  for (AffineExpr index : operand.map.getResults())
    indices.push_back(
        evaluate(index, [&](unsigned loop) { return getIndex(loop); }));
  return lookUp(operand.value, indices);
}

Value Tabulator::project(Value tensor, AffineMap map) {
  if (graph.hasFailed())
    return {};
  AffineExpr first = getAffineConstantExpr(0, map.getContext());
  for (unsigned loop : llvm::seq(map.getNumDims()))
    if (!llvm::is_contained(axes, loop))
      map = map.replace(getAffineDimExpr(loop, map.getContext()), first,
                        map.getNumDims(), map.getNumSymbols());
  SmallVector<int64_t> shape(typeOf(tensor).getShape());
  SymbolicShape offsets(shape.size(), 0), sizes = graph.getShape(tensor);
  bool isSliced = false;
  for (auto [axis, index] : llvm::enumerate(map.getResults())) {
    if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
      offsets[axis] = constant.getValue();
      sizes[axis] = 1;
      isSliced |= shape[axis] != 1;
    } else if (std::optional<int64_t> size =
                   nest.sizes[map.getDimPosition(axis)].getConstant()) {
      shape[axis] = *size;
      sizes[axis] = *size;
    }
  }
  tensor = graph.fit(tensor, typeOf(tensor).clone(shape));
  if (isSliced)
    tensor = graph.extractSlice(tensor, offsets, sizes);

  // The axes that loops walk trade places, and the others stay.
  SmallVector<int64_t> walked;
  SymbolicShape aligned;
  for (auto [position, loop] : llvm::enumerate(axes)) {
    std::optional<unsigned> axis =
        map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
    if (axis)
      walked.push_back(*axis);
    if (!walked.empty() || axes.size() - position <= shape.size())
      aligned.push_back(axis ? sizes[*axis] : 1);
  }
  SmallVector<int64_t> permutation;
  const int64_t *next = walked.begin();
  for (auto [axis, index] : llvm::enumerate(map.getResults()))
    permutation.push_back(isa<AffineDimExpr>(index) ? *next++ : axis);
  return graph.reshape(graph.transpose(tensor, permutation), aligned);
}

/// The map that `op` reads at, if that is a projection and stays in bounds as
/// far as static sizes tell.
static AffineMap getProjection(const LoopNest &nest, tensor::ExtractOp op,
                               ArrayRef<int64_t> shape) {
  SmallVector<AffineExpr> indices;
  for (auto [index, limit] : llvm::zip_equal(op.getIndices(), shape)) {
    std::optional<int64_t> last = getConstantIntValue(index);
    if (std::optional<unsigned> loop = getCountedLoop(nest, index)) {
      indices.push_back(getAffineDimExpr(*loop, op.getContext()));
      last = (nest.sizes[*loop] - 1).getConstant();
    } else if (last >= 0) {
      indices.push_back(getAffineConstantExpr(*last, op.getContext()));
    } else {
      return {};
    }
    if (ShapedType::isStatic(limit) && last >= limit)
      return {};
  }
  auto map = AffineMap::get(nest.sizes.size(), 0, indices, op.getContext());
  return isProjection(map) ? map : AffineMap();
}

Value Tabulator::extract(tensor::ExtractOp op) {
  Value table = graph.read(op.getTensor());
  if (!table || op.getTensor().getParentBlock() == nest.body)
    return graph.fail("its body makes a tensor");

  // The loops may walk less than the whole table.
  if (AffineMap map = getProjection(nest, op, typeOf(table).getShape())) {
    SymbolicShape sizes = graph.getShape(table);
    for (auto [size, index] : llvm::zip_equal(sizes, map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        size = nest.sizes[loop.getPosition()];
    return read(
        {graph.extractSlice(table, SymbolicShape(sizes.size(), 0), sizes),
         map});
  }

  // The last axes are copied as rows if the last loops do nothing but walk
  // them.
  SmallVector<Value> indices = op.getIndices();
  LoopList outer = axes;
  while (indices.size() > 1 && !outer.empty() &&
         getCountedLoop(nest, indices.back()) == outer.back() &&
         nest.sizes[outer.back()].getConstant() ==
             typeOf(table).getDimSize(indices.size() - 1) &&
         llvm::none_of(ArrayRef(indices).drop_back(), [&](Value other) {
           return nest.getLoops(other).test(outer.back());
         })) {
    indices.pop_back();
    outer.pop_back();
  }

  Tabulator rows(graph, nest, outer);
  Tabulator &tabulator = outer.size() == axes.size() ? *this : rows;
  for (Value &index : indices)
    index = tabulator.evaluate(index);
  return lookUp(table, indices);
}

/// Indexes the first axes of `tensor`.
Value Tabulator::lookUp(Value tensor, ArrayRef<Value> indices) {
  if (graph.hasFailed() || indices.empty())
    return tensor;
  SymbolicShape sizes = graph.getShape(tensor);
  Value position = indices.front();
  for (size_t axis = 1; axis < indices.size(); ++axis)
    position = graph.create<AddOp>(
        graph.create<MulOp>(position, graph.fromSize(sizes[axis])),
        indices[axis]);
  SmallVector<size_t> counts(sizes.size() - indices.size() + 1, 1);
  counts.front() = indices.size();
  return graph.gather(graph.mergeAxes(tensor, counts), position, 0);
}
