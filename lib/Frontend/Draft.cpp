// Reads the source op's tensors and sizes, and fits results to its types.

#include "Draft.h"
#include "Fuse/Support/Refusal.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fuse;

TypedAttr fuse::getSplat(Value tensor) {
  if (!tensor)
    return {};
  while (isa_and_present<fgraph::BroadcastOp, fgraph::ReshapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  SplatElementsAttr splat;
  return matchPattern(tensor, m_Constant(&splat))
             ? splat.getSplatValue<TypedAttr>()
             : TypedAttr();
}

bool fuse::isZeroSplat(Value tensor) {
  TypedAttr splat = getSplat(tensor);
  return splat && (matchPattern(splat, m_AnyZeroFloat()) ||
                   matchPattern(splat, m_Zero()));
}

bool fuse::isExtremeSplat(Value tensor, bool lowest) {
  TypedAttr splat = getSplat(tensor);
  if (auto real = dyn_cast_if_present<FloatAttr>(splat))
    return real.getValue().isInfinity() &&
           real.getValue().isNegative() == lowest;
  if (!splat)
    return false;
  APInt bits = cast<IntegerAttr>(splat).getValue();
  if (splat.getType().isUnsignedInteger() || bits.getBitWidth() == 1)
    return lowest ? bits.isMinValue() : bits.isMaxValue();
  return lowest ? bits.isMinSignedValue() : bits.isMaxSignedValue();
}

Value Draft::refuse(const Refusal &refusal) {
  if (!hasFailed())
    nextStep = refusal.nextStep;
  return fail("{0}", refusal.reason);
}

Value Draft::lack(Operation *op) {
  if (op == source)
    return fail("{0}", kNoCounterpart);
  return fail("it uses '{0}', which has no counterpart among Fuse's operations",
              op->getName());
}

StringRef Draft::getNextStep() const {
  return nextStep.empty() ? suggestNextStep(source) : nextStep;
}

bool Draft::accepts(Type type) {
  if (std::optional<Refusal> refusal = checkType(type))
    refuse(*refusal);
  return !hasFailed();
}

SmallVector<fgraph::Tensor, 2> Draft::insert(OperationState &state) {
  llvm::SaveAndRestore<std::optional<OperationName>> scope(pending, state.name);
  return GraphBuilder::insert(state);
}

void Draft::reject(const Diagnostic &) {
  if (pending)
    refuse(explainInvalidOp(source, *pending));
  else
    refuse({"its elements are not dense",
            "Write them as dense<...> or dense_resource<...>"});
}

void Draft::commit(RewriterBase &rewriter, ArrayRef<Value> results) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*ops)))
    if (isOpTriviallyDead(&op) && !llvm::is_contained(results, op.getResult(0)))
      op.erase();
  rewriter.setInsertionPoint(source);
  for (Operation &op : llvm::make_early_inc_range(*ops)) {
    op.remove();
    rewriter.insert(&op);
  }
  for (auto [old, result] : llvm::zip_equal(source->getResults(), results))
    if (result)
      rewriter.replaceAllUsesWith(old, result);
  rewriter.eraseOp(source);
}

//===----------------------------------------------------------------------===//
// Reading the source
//===----------------------------------------------------------------------===//

Value Draft::read(Value tensor) {
  // These two are how `fit` hides what it knows.
  if (auto erasure = tensor.getDefiningOp<tensor::CastOp>();
      erasure && !erasure.getType().hasRank())
    return read(erasure.getSource());
  if (!accepts(tensor.getType()))
    return {};
  if (auto view = tensor.getDefiningOp<fgraph::ReshapeOp>();
      view && llvm::any_of(view.getSizes(), [](Value size) {
        return matchPattern(size, m_Constant());
      }))
    return reshape(view.getInput(), getShape(tensor));
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return broadcast(like(tensor, 0), readSizes(empty.getMixedSizes()));
  return wrap(tensor);
}

Value Draft::readScalar(Value scalar) {
  if (!accepts(scalar.getType()))
    return {};
  return tensor::FromElementsOp::create(
      builder, loc, RankedTensorType::get({}, scalar.getType()), scalar);
}

bool fuse::isSizeOfKnownAxis(Operation *op) {
  auto dim = dyn_cast_if_present<tensor::DimOp>(op);
  if (!dim)
    return false;
  auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
  int64_t axis = dim.getConstantIndex().value_or(-1);
  return type && axis >= 0 && axis < type.getRank();
}

Size Draft::readSize(OpFoldResult size) {
  if (std::optional<int64_t> number = getConstantIntValue(size))
    return *number;
  auto value = llvm::cast<Value>(size);
  OpBuilder &top = sizes.getEmitter().getBuilder();
  if (!value.getType().isIndex())
    return readSize(
        top.createOrFold<arith::IndexCastOp>(loc, top.getIndexType(), value));
  if (auto dim = value.getDefiningOp<tensor::DimOp>(); isSizeOfKnownAxis(dim))
    return getSize(dim.getSource(), *dim.getConstantIndex());
  sizes.addSource(value, "a size");
  return sizes.getSize(value);
}

SymbolicShape Draft::readSizes(ArrayRef<OpFoldResult> given) {
  return llvm::map_to_vector(given,
                             [&](OpFoldResult size) { return readSize(size); });
}

SymbolicShape Draft::getShape(Value tensor) {
  SymbolicShape known = sizes.getShape(tensor);
  if (llvm::all_of(known, std::mem_fn(&Size::isValid)))
    return known;
  // The shape of a tensor from outside the draft is learnt on first use.
  if (auto view = tensor.getDefiningOp<fgraph::ReshapeOp>())
    sizes.setShape(tensor, readSizes(view.getMixedSizes()));
  else if (auto view = tensor.getDefiningOp<fgraph::BroadcastOp>())
    sizes.setShape(tensor, readSizes(view.getMixedSizes()));
  else if (auto cast = tensor.getDefiningOp<tensor::CastOp>();
           cast && cast.getSource().getType().hasRank())
    getShape(cast.getSource());
  else
    sizes.addSource(tensor, "an operand");
  return sizes.getShape(tensor);
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

Value Draft::fit(Value tensor, TensorType type) {
  if (hasFailed() || tensor.getType() == type)
    return hasFailed() ? Value() : tensor;
  if (getElementTypeOrSelf(tensor) != type.getElementType() ||
      failed(verifyCompatibleShape(tensor.getType(), type)))
    return refuse({llvm::formatv("its operands give {0}, not {1}",
                                 tensor.getType(), type),
                   "Correct the type of its result"});
  if (!type.hasRank())
    return tensor::CastOp::create(builder, loc, type, tensor);

  SmallVector<Value> dynamic;
  SymbolicShape shape = getShape(tensor);
  for (auto [size, wanted] : llvm::zip_equal(shape, type.getShape())) {
    if (ShapedType::isDynamic(wanted))
      dynamic.push_back(sizes.materialize(size));
    else if (size != wanted)
      cf::AssertOp::create(builder, loc,
                           sizes.getEmitter().emit(equal(size, wanted)),
                           llvm::formatv("{0} needs a dynamic size to be {1}",
                                         source->getName(), wanted)
                               .str());
  }
  // Not `create`, whose result is as static as it can be.
  OperationState state(loc, fgraph::ReshapeOp::getOperationName());
  fgraph::ReshapeOp::build(builder, state, type, tensor, dynamic,
                           type.getShape());
  llvm::SaveAndRestore<std::optional<OperationName>> scope(pending, state.name);
  Operation *view = createOp(state);
  return view ? view->getResult(0) : Value();
}

void Draft::assertAll(Value holds, const Size &iterations, StringRef message) {
  if (hasFailed() || iterations == 0)
    return;
  Value all = reduce<fgraph::ReduceMinOp>(
      holds, llvm::to_vector(llvm::seq(typeOf(holds).getRank())), false);
  if (!all)
    return;
  Value flag = tensor::ExtractOp::create(builder, loc, all, ValueRange());
  if (iterations.isValid() && !iterations.getConstant())
    flag = arith::OrIOp::create(builder, loc, flag,
                                sizes.getEmitter().emit(equal(iterations, 0)));
  cf::AssertOp::create(builder, loc, flag, message);
}

/// Whether the static sizes are the same, and the others are dynamic in both.
static bool hasTypeOfShape(Value tensor, ArrayRef<Size> shape) {
  return llvm::equal(
      typeOf(tensor).getShape(), shape, [](int64_t typed, const Size &size) {
        return typed == size.getConstant().value_or(ShapedType::kDynamic);
      });
}

fgraph::Tensor Draft::reshape(Value input, ArrayRef<Size> shape) {
  // The number of elements fixes one dynamic size.
  if (!hasFailed() && hasTypeOfShape(input, shape) &&
      typeOf(input).getNumDynamicDims() == 1 &&
      !llvm::is_contained(typeOf(input).getShape(), 0))
    return wrap(input);
  return GraphBuilder::reshape(input, shape);
}

fgraph::Tensor Draft::broadcast(Value input, ArrayRef<Size> shape) {
  // A dynamic size does not stretch.
  if (!hasFailed() && hasTypeOfShape(input, shape))
    return wrap(input);
  return GraphBuilder::broadcast(input, shape);
}

Value Draft::extractSlice(Value tensor, ArrayRef<Size> offsets,
                          ArrayRef<Size> shape, ArrayRef<int64_t> steps) {
  if (TypedAttr splat = getSplat(tensor))
    return broadcast(constant(splat), shape);
  SmallVector<fgraph::SliceRange> ranges;
  for (auto [axis, offset, count] : llvm::enumerate(offsets, shape))
    ranges.push_back({offset, count, steps.empty() ? 1 : steps[axis]});
  return slice(tensor, ranges);
}
