// Folds identities, chains of views, and views of small constants. Every fold
// is exact, for signed zeros and NaN too.

#include "GraphDetail.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"

using namespace mlir;
using namespace mlir::fgraph;
using fgraph::detail::getBroadcastElement;
using fgraph::detail::tabulate;

using Index = ArrayRef<int64_t>;

/// `value`, if it can stand for the result of `op`.
static OpFoldResult forward(Operation *op, Value value) {
  return value.getType() == op->getResult(0).getType() ? value : Value();
}

/// Makes `op` read the input of `producer`, whose work it has taken over.
static OpFoldResult bypass(Operation *op, Operation *producer) {
  op->setOperand(0, producer->getOperand(0));
  op->setLoc(
      FusedLoc::get(op->getContext(), {producer->getLoc(), op->getLoc()}));
  return op->getResult(0);
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

static bool isOne(Attribute value) {
  return value &&
         (matchPattern(value, m_OneFloat()) || matchPattern(value, m_One()));
}

static bool isIntegerZero(Attribute value) {
  return value && matchPattern(value, m_Zero());
}

static bool isAllOnes(Attribute value) {
  APInt bits;
  return value && matchPattern(value, m_ConstantInt(&bits)) && bits.isAllOnes();
}

OpFoldResult AddOp::fold(FoldAdaptor constants) {
  Attribute rhs = constants.getRhs();
  if (isIntegerZero(rhs) || (rhs && matchPattern(rhs, m_NegZeroFloat())))
    return forward(*this, getLhs());
  return {};
}

OpFoldResult SubOp::fold(FoldAdaptor constants) {
  Attribute rhs = constants.getRhs();
  if (isIntegerZero(rhs) || (rhs && matchPattern(rhs, m_PosZeroFloat())))
    return forward(*this, getLhs());
  return {};
}

OpFoldResult MulOp::fold(FoldAdaptor constants) {
  return isOne(constants.getRhs()) ? forward(*this, getLhs()) : OpFoldResult();
}

OpFoldResult DivOp::fold(FoldAdaptor constants) {
  return isOne(constants.getRhs()) ? forward(*this, getLhs()) : OpFoldResult();
}

OpFoldResult PowOp::fold(FoldAdaptor constants) {
  return isOne(constants.getRhs()) ? forward(*this, getLhs()) : OpFoldResult();
}

OpFoldResult AndOp::fold(FoldAdaptor constants) {
  return isAllOnes(constants.getRhs()) ? forward(*this, getLhs())
                                       : OpFoldResult();
}

OpFoldResult OrOp::fold(FoldAdaptor constants) {
  return isIntegerZero(constants.getRhs()) ? forward(*this, getLhs())
                                           : OpFoldResult();
}

OpFoldResult NegOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<NegOp>();
  return inner ? inner.getInput() : Value();
}

OpFoldResult NotOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<NotOp>();
  return inner ? inner.getInput() : Value();
}

OpFoldResult SelectOp::fold(FoldAdaptor constants) {
  if (getOnTrue() == getOnFalse() || isAllOnes(constants.getCondition()))
    return forward(*this, getOnTrue());
  if (isIntegerZero(constants.getCondition()))
    return forward(*this, getOnFalse());
  return {};
}

/// Whether `to` holds every value of `from`.
static bool holdsAll(Type to, Type from) {
  if (from.isInteger(1))
    return true;
  if (isa<FloatType>(from) != isa<FloatType>(to) ||
      (to.isUnsignedInteger() && !from.isUnsignedInteger()))
    return false;
  return to.getIntOrFloatBitWidth() > from.getIntOrFloatBitWidth();
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  if (OpFoldResult same = forward(*this, getInput()))
    return same;
  auto inner = getInput().getDefiningOp<CastOp>();
  if (!inner || !holdsAll(getElementTypeOrSelf(inner.getType()),
                          getElementTypeOrSelf(inner.getInput())))
    return {};
  if (OpFoldResult original = forward(*this, inner.getInput()))
    return original;
  return bypass(*this, inner);
}

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

static Attribute getNumber(Type type, int64_t value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, static_cast<double>(value));
  return IntegerAttr::get(type,
                          APInt(64, value).trunc(type.getIntOrFloatBitWidth()));
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult IotaOp::fold(FoldAdaptor) {
  return tabulate(getType(), [&](Index index) {
    return getNumber(getType().getElementType(), index[0]);
  });
}

OpFoldResult FromSizeOp::fold(FoldAdaptor constants) {
  auto size = dyn_cast_if_present<IntegerAttr>(constants.getSize());
  if (!size)
    return {};
  return DenseElementsAttr::get(
      getType(), getNumber(getType().getElementType(), size.getInt()));
}

//===----------------------------------------------------------------------===//
// Views, gathers and reductions
//===----------------------------------------------------------------------===//

/// The view of the constant `input` that reads it at `getSource`.
static Attribute foldView(RankedTensorType type, Attribute input,
                          function_ref<SmallVector<int64_t>(Index)> getSource) {
  auto values = dyn_cast_if_present<DenseElementsAttr>(input);
  if (!values || !type.hasStaticShape())
    return {};
  if (values.isSplat() && type.getNumElements() != 0)
    return values.resizeSplat(type);
  return tabulate(type, [&](Index index) {
    return getBroadcastElement(values, getSource(index));
  });
}

OpFoldResult ReshapeOp::fold(FoldAdaptor constants) {
  RankedTensorType type = getType(), source = getInput().getType();
  // The number of elements fixes one dynamic size.
  if (type == source && type.getNumDynamicDims() <= 1 &&
      !llvm::is_contained(type.getShape(), 0))
    return getInput();
  if (auto inner = getInput().getDefiningOp<ReshapeOp>()) {
    RankedTensorType first = inner.getInput().getType();
    if (!first.hasStaticShape() || !type.hasStaticShape() ||
        first.getNumElements() == type.getNumElements())
      return bypass(*this, inner);
  }
  return foldView(type, constants.getInput(), [&](Index index) {
    return delinearize(linearize(index, computeStrides(type.getShape())),
                       computeStrides(source.getShape()));
  });
}

OpFoldResult BroadcastOp::fold(FoldAdaptor constants) {
  if (getType() == getInput().getType())
    return getInput();
  if (auto inner = getInput().getDefiningOp<BroadcastOp>()) {
    // A size that turns from dynamic to static, or back, is a check.
    Index first = inner.getInput().getType().getShape();
    if (llvm::equal(first, inner.getStaticSizes().take_back(first.size()),
                    [](int64_t a, int64_t b) { return a == 1 || a == b; }))
      return bypass(*this, inner);
  }
  return foldView(getType(), constants.getInput(),
                  [](Index index) { return llvm::to_vector(index); });
}

OpFoldResult TransposeOp::fold(FoldAdaptor constants) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  if (auto inner = getInput().getDefiningOp<TransposeOp>()) {
    setPermutation(applyPermutation(inner.getPermutation(), getPermutation()));
    return bypass(*this, inner);
  }
  return foldView(getType(), constants.getInput(), [&](Index index) {
    return applyPermutation(index, invertPermutationVector(getPermutation()));
  });
}

OpFoldResult SliceOp::fold(FoldAdaptor constants) {
  if (!getOffsets().empty())
    return {};
  auto isUnit = [](int64_t step) { return step == 1; };
  if (getType() == getInput().getType() && getType().hasStaticShape() &&
      llvm::all_of(getSteps(), isUnit))
    return getInput();
  return foldView(getType(), constants.getInput(), [&](Index index) {
    SmallVector<int64_t> source(getStaticOffsets());
    for (auto [position, i, step] : llvm::zip_equal(source, index, getSteps()))
      position += i * step;
    return source;
  });
}

OpFoldResult ConcatOp::fold(FoldAdaptor constants) {
  if (getInputs().size() == 1)
    return getInputs().front();
  ArrayRef<Attribute> parts = constants.getInputs();
  if (!llvm::all_of(parts, llvm::IsaAndPresentPred<DenseElementsAttr>))
    return {};
  return tabulate(getType(), [&](Index index) {
    SmallVector<int64_t> source(index);
    for (Attribute part : parts) {
      auto values = cast<DenseElementsAttr>(part);
      int64_t size = values.getType().getDimSize(getAxis());
      if (source[getAxis()] < size)
        return getBroadcastElement(values, source);
      source[getAxis()] -= size;
    }
    llvm_unreachable("the parts fill the result");
  });
}

OpFoldResult GatherOp::fold(FoldAdaptor constants) {
  auto values = dyn_cast_if_present<DenseElementsAttr>(constants.getInput());
  auto indices = dyn_cast_if_present<DenseElementsAttr>(constants.getIndices());
  if (!values || !indices)
    return {};
  int64_t axis = getAxis(), indexRank = indices.getType().getRank();
  int64_t size = values.getType().getDimSize(axis);
  return tabulate(getType(), [&](Index index) -> Attribute {
    auto element = cast<IntegerAttr>(
        getBroadcastElement(indices, index.slice(axis, indexRank)));
    llvm::APSInt chosen(element.getValue(),
                        element.getType().isUnsignedInteger());
    // An index that is out of range stays, to be an error at run time.
    if (chosen < -size || chosen >= size)
      return {};
    SmallVector<int64_t> source(index.take_front(axis));
    source.push_back(llvm::mod(chosen.getExtValue(), size));
    llvm::append_range(source, index.drop_front(axis + indexRank));
    return getBroadcastElement(values, source);
  });
}

OpFoldResult fgraph::detail::foldReduction(Operation *op) {
  // The type stays the same only if each result has one term.
  return forward(op, op->getOperand(0));
}
