// Constants, sizes and views of a draft.

#include "GraphEmitter.h"
#include "Fuse/Dialect/Graph/IR/Sizes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

#include <thread>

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

GraphEmitter::GraphEmitter(Operation *source)
    : source(source), loc(source->getLoc()), builder(source->getContext()),
      // Handlers belong to the context, which other threads may be using.
      verifierErrors(
          source->getContext(),
          [this, owner = std::this_thread::get_id()](Diagnostic &error) {
            if (std::this_thread::get_id() != owner)
              return failure();
            refuse(error.str());
            return success();
          }) {
  builder.setInsertionPointToEnd(&draft);
}

Value GraphEmitter::refuse(const Twine &why) {
  if (!hasRefused())
    reason = why.str();
  return {};
}

bool GraphEmitter::accepts(Type type) {
  Type element = getElementTypeOrSelf(type);
  bool isNumber =
      isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element) ||
      element.isSignlessInteger(1);
  if (auto integer = dyn_cast<IntegerType>(element))
    isNumber |= !integer.isSigned() &&
                llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth());
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!isNumber || (isa<ShapedType>(type) && (!tensor || tensor.getEncoding())))
    refuse("the graph has no type ", type);
  return !hasRefused();
}

void GraphEmitter::commit(RewriterBase &rewriter, ArrayRef<Value> results) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(draft)))
    if (isOpTriviallyDead(&op) && !llvm::is_contained(results, op.getResult(0)))
      op.erase();
  rewriter.setInsertionPoint(source);
  for (Operation &op : llvm::make_early_inc_range(draft)) {
    op.remove();
    rewriter.insert(&op);
  }
  for (auto [old, result] : llvm::zip_equal(source->getResults(), results))
    if (result)
      rewriter.replaceAllUsesWith(old, result);
  rewriter.eraseOp(source);
}

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

Value GraphEmitter::constant(TypedAttr value) {
  if (isa<FloatAttr, IntegerAttr>(value))
    value = DenseElementsAttr::get(RankedTensorType::get({}, value.getType()),
                                   ArrayRef<Attribute>(value));
  return create<fgraph::ConstantOp>(value);
}

Value GraphEmitter::real(double value, Type element) {
  return constant(FloatAttr::get(element, value));
}

Value GraphEmitter::integer(int64_t value, Type element) {
  return constant(IntegerAttr::get(
      element, APInt(64, value).trunc(element.getIntOrFloatBitWidth())));
}

Value GraphEmitter::like(Value other, double value) {
  if (hasRefused())
    return {};
  Type element = getElementTypeOrSelf(other);
  return isa<FloatType>(element)
             ? real(value, element)
             : integer(static_cast<int64_t>(value), element);
}

Value GraphEmitter::convert(Value tensor, Type element) {
  if (!accepts(element))
    return {};
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return fgraph::CastOp::create(builder, loc, tensor, element);
}

Value GraphEmitter::repeatOn(OpOperand &use, Value tensor) {
  if (hasRefused())
    return {};
  Operation *copy = builder.clone(*use.getOwner());
  copy->setOperand(use.getOperandNumber(), tensor);
  Value result = copy->getResult(0);
  result.setType(typeOf(result).clone(typeOf(tensor).getShape()));
  return result;
}

Value GraphEmitter::iota(OpFoldResult size) {
  if (hasRefused())
    return {};
  return fgraph::IotaOp::create(builder, loc, size, builder.getI64Type());
}

Value GraphEmitter::fromSize(OpFoldResult size) {
  if (hasRefused())
    return {};
  return fgraph::FromSizeOp::create(
      builder, loc, RankedTensorType::get({}, builder.getI64Type()),
      materialize(size));
}

//===----------------------------------------------------------------------===//
// Types and sizes
//===----------------------------------------------------------------------===//

Value GraphEmitter::read(Value tensor) {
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
    return reshape(view.getInput(), readSizes(view.getMixedSizes()));
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return broadcast(like(tensor, 0), readSizes(empty.getMixedSizes()));
  return tensor;
}

Value GraphEmitter::fit(Value tensor, TensorType type) {
  if (hasRefused() || tensor.getType() == type)
    return hasRefused() ? Value() : tensor;
  if (getElementTypeOrSelf(tensor) != type.getElementType() ||
      failed(verifyCompatibleShape(tensor.getType(), type)))
    return refuse("the operands give a result of type ", tensor.getType());
  if (!type.hasRank())
    return tensor::CastOp::create(builder, loc, type, tensor);

  Sizes sizes = getSizes(tensor);
  for (auto [size, wanted] : llvm::zip_equal(sizes, type.getShape())) {
    if (ShapedType::isDynamic(wanted)) {
      size = materialize(size);
    } else if (auto actual = dyn_cast<Value>(size)) {
      size = index(wanted);
      cf::AssertOp::create(
          builder, loc,
          arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, actual,
                                materialize(size)),
          llvm::formatv("{0} needs a dynamic size to be {1}",
                        source->getName().getStringRef(), wanted)
              .str());
    }
  }
  auto [shape, dynamic] = decomposeMixedValues(sizes);
  return create<fgraph::ReshapeOp>(tensor, dynamic, shape);
}

OpFoldResult GraphEmitter::readSize(OpFoldResult size) {
  if (std::optional<int64_t> number = getConstantIntValue(size))
    return index(*number);
  auto value = cast<Value>(size);
  if (!value.getType().isIndex())
    return readSize(builder.createOrFold<arith::IndexCastOp>(
        loc, builder.getIndexType(), value));
  if (auto dim = value.getDefiningOp<tensor::DimOp>()) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    int64_t axis = dim.getConstantIndex().value_or(-1);
    if (type && axis >= 0 && axis < type.getRank())
      return getSize(dim.getSource(), axis);
  }
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>()) {
    SmallVector<Value> operands = getValueOrCreateConstantIndexOp(
        builder, loc, readSizes(getAsOpFoldResult(apply.getMapOperands())));
    if (auto expanded = affine::expandAffineMap(builder, loc,
                                                apply.getAffineMap(), operands))
      return expanded->front();
  }
  return size;
}

Sizes GraphEmitter::readSizes(ArrayRef<OpFoldResult> sizes) {
  Sizes known;
  for (OpFoldResult size : sizes)
    known.push_back(readSize(size));
  return known;
}

OpFoldResult GraphEmitter::getSize(Value tensor, int64_t axis) {
  if (!typeOf(tensor).isDynamicDim(axis))
    return index(typeOf(tensor).getDimSize(axis));
  if (auto view = tensor.getDefiningOp<fgraph::ReshapeOp>())
    return readSize(view.getMixedSizes()[axis]);
  if (auto view = tensor.getDefiningOp<fgraph::BroadcastOp>())
    return readSize(view.getMixedSizes()[axis]);
  return tensor::DimOp::create(builder, loc, tensor, axis).getResult();
}

Sizes GraphEmitter::getSizes(Value tensor) {
  Sizes sizes;
  for (int64_t axis : llvm::seq(typeOf(tensor).getRank()))
    sizes.push_back(getSize(tensor, axis));
  return sizes;
}

OpFoldResult GraphEmitter::getProduct(ArrayRef<OpFoldResult> sizes) {
  OpFoldResult product = index(1);
  for (OpFoldResult size : sizes)
    product = combine<arith::MulIOp>(size, product);
  return product;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

static bool hasShape(Value tensor, ArrayRef<OpFoldResult> sizes) {
  return typeOf(tensor).getShape() ==
         ArrayRef(decomposeMixedValues(sizes).first);
}

static bool hasSizes(Value tensor, ArrayRef<OpFoldResult> sizes) {
  return hasShape(tensor, sizes) &&
         llvm::all_of(llvm::enumerate(sizes), [&](auto entry) {
           auto size = dyn_cast<Value>(entry.value());
           return !size || fgraph::isSizeOf(size, tensor, entry.index());
         });
}

Value GraphEmitter::reshape(Value tensor, ArrayRef<OpFoldResult> sizes) {
  if (hasRefused())
    return {};
  // The number of elements fixes one dynamic size.
  if (hasSizes(tensor, sizes) ||
      (hasShape(tensor, sizes) && typeOf(tensor).getNumDynamicDims() == 1 &&
       !llvm::is_contained(typeOf(tensor).getShape(), 0)))
    return tensor;
  auto [shape, dynamic] = decomposeMixedValues(sizes);
  return create<fgraph::ReshapeOp>(tensor, dynamic, shape);
}

Value GraphEmitter::broadcast(Value tensor, ArrayRef<OpFoldResult> sizes) {
  if (hasRefused())
    return {};
  if (hasShape(tensor, sizes))
    return tensor;
  auto [shape, dynamic] = decomposeMixedValues(sizes);
  return create<fgraph::BroadcastOp>(tensor, dynamic, shape);
}

Value GraphEmitter::transpose(Value tensor, ArrayRef<int64_t> permutation) {
  if (!hasRefused() && isIdentityPermutation(permutation))
    return tensor;
  return create<fgraph::TransposeOp>(tensor, permutation);
}

Value GraphEmitter::slice(Value tensor, ArrayRef<OpFoldResult> offsets,
                          ArrayRef<OpFoldResult> sizes,
                          ArrayRef<int64_t> steps) {
  if (hasRefused())
    return {};
  if (TypedAttr splat = getSplat(tensor))
    return broadcast(constant(splat), sizes);
  SmallVector<int64_t> ones(sizes.size(), 1);
  if (steps.empty())
    steps = ones;
  if (steps == ArrayRef(ones) && areAllConstantIntValue(offsets, 0) &&
      hasSizes(tensor, sizes))
    return tensor;
  auto [starts, dynamicStarts] = decomposeMixedValues(offsets);
  auto [shape, dynamic] = decomposeMixedValues(sizes);
  return create<fgraph::SliceOp>(tensor, dynamicStarts, dynamic, starts, shape,
                                 steps);
}

Value GraphEmitter::mergeAxes(Value tensor, ArrayRef<size_t> counts) {
  if (hasRefused())
    return {};
  if (llvm::all_of(counts, [](size_t count) { return count == 1; }))
    return tensor;
  Sizes sizes = getSizes(tensor), merged;
  ArrayRef<OpFoldResult> rest = sizes;
  for (size_t count : counts) {
    merged.push_back(getProduct(rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  return reshape(tensor, merged);
}
