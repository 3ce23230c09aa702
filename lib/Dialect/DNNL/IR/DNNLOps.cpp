// The dnnl dialect and the verifiers of its ops.

#include "Fuse/Dialect/DNNL/IR/DNNLOps.h"
#include "Fuse/Runtime/DNNL.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::dnnl;

#include "Fuse/Dialect/DNNL/IR/DNNLDialect.cpp.inc"
#include "Fuse/Dialect/DNNL/IR/DNNLEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/DNNL/IR/DNNLAttributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Fuse/Dialect/DNNL/IR/DNNLTypes.cpp.inc"

#define GET_OP_CLASSES
#include "Fuse/Dialect/DNNL/IR/DNNLOps.cpp.inc"

void DNNLDialect::initialize() {
  addAttributes<PostOpsAttr>();
  addTypes<LayoutType, PrimitiveType>();
  addOperations<
#define GET_OP_LIST
#include "Fuse/Dialect/DNNL/IR/DNNLOps.cpp.inc"
      >();
}

SmallVector<Value> dnnl::getLayouts(Operation *primitive) {
  Value none;
  auto ofProduct = [&](auto op) {
    SmallVector<Value> layouts{op.getSrc(), op.getWeights(), op.getBias(), none,
                               none,        op.getDst()};
    llvm::append_range(layouts, op.getPostOperands());
    return layouts;
  };
  if (auto op = dyn_cast_if_present<MatmulOp>(primitive))
    return ofProduct(op);
  if (auto op = dyn_cast_if_present<ConvolutionOp>(primitive))
    return ofProduct(op);
  if (auto op = dyn_cast_if_present<LayerNormOp>(primitive))
    return {op.getData(),  none,          none,
            op.getScale(), op.getShift(), op.getData()};
  if (auto op = dyn_cast_if_present<SoftmaxOp>(primitive))
    return {op.getData(), none, none, none, none, op.getData()};
  return {};
}

void LayoutOp::build(OpBuilder &builder, OperationState &state,
                     ArrayRef<OpFoldResult> sizes,
                     ArrayRef<OpFoldResult> strides, OpFoldResult offset,
                     Element element) {
  auto [staticSizes, dynamicSizes] = decomposeMixedValues(sizes);
  auto [staticStrides, dynamicStrides] = decomposeMixedValues(strides);
  auto [staticOffset, dynamicOffset] = decomposeMixedValues(offset);
  build(builder, state, builder.getType<LayoutType>(), dynamicSizes,
        dynamicStrides, dynamicOffset, staticSizes, staticStrides, staticOffset,
        element);
}

LogicalResult LayoutOp::verify() {
  size_t rank = getStaticSizes().size();
  if (rank == 0 || rank > FUSE_DNNL_MAX_RANK ||
      getStaticStrides().size() != rank || getStaticOffset().size() != 1)
    return emitOpError("(1) needs one offset, from 1 to ")
           << FUSE_DNNL_MAX_RANK << " sizes, and as many strides";
  return failure(
      failed(verifyListOfOperandsOrIntegers(*this, "size", rank,
                                            getStaticSizes(), getSizes())) ||
      failed(verifyListOfOperandsOrIntegers(
          *this, "stride", rank, getStaticStrides(), getStrides())) ||
      failed(verifyListOfOperandsOrIntegers(*this, "offset", 1,
                                            getStaticOffset(), getOffset())));
}

/// Empty unless `layout` comes from `dnnl.layout`.
static ArrayRef<int64_t> getShape(Value layout) {
  auto op = layout.getDefiningOp<LayoutOp>();
  return op ? op.getStaticSizes() : ArrayRef<int64_t>();
}

static bool mayBeEqual(int64_t a, int64_t b) {
  return a == b || ShapedType::isDynamic(a) || ShapedType::isDynamic(b);
}

static bool mayBroadcast(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return llvm::equal(from, to, [](int64_t a, int64_t b) {
    return a == 1 || mayBeEqual(a, b);
  });
}

static LogicalResult verifyPostOps(Operation *op, ArrayRef<PostOp> steps,
                                   ValueRange operands) {
  if (steps.size() > FUSE_DNNL_MAX_POST_OPS ||
      static_cast<size_t>(llvm::count_if(steps, isBinary)) != operands.size())
    return op->emitOpError("(3) needs at most ")
           << FUSE_DNNL_MAX_POST_OPS
           << " post-ops, and an operand for each binary one";
  return success();
}

static bool holdsFloats(Value layout) {
  return layout.getDefiningOp<LayoutOp>().getElement() <= Element::BF16;
}

static bool holdsBytes(Value layout) {
  return layout.getDefiningOp<LayoutOp>().getElement() >= Element::U8;
}

LogicalResult MatmulOp::verify() {
  ArrayRef<int64_t> src = getShape(getSrc()), weights = getShape(getWeights()),
                    dst = getShape(getDst());
  size_t rank = dst.size();
  if (rank < 2 ||
      llvm::any_of(
          getOperands(),
          [&](Value layout) { return getShape(layout).size() != rank; }))
    return emitOpError("(1) needs layouts of one rank, of at least 2");
  if (!mayBeEqual(src[rank - 2], dst[rank - 2]) ||
      !mayBeEqual(src.back(), weights[rank - 2]) ||
      !mayBeEqual(weights.back(), dst.back()) ||
      !mayBroadcast(src.drop_back(2), dst.drop_back(2)) ||
      !mayBroadcast(weights.drop_back(2), dst.drop_back(2)) ||
      !llvm::all_of(getOperands().drop_front(2), [&](Value layout) {
        return mayBroadcast(getShape(layout), dst);
      }))
    return emitOpError("(2) has sizes that do not fit a matrix product");
  bool sumsBytes =
      holdsBytes(getSrc()) && holdsBytes(getWeights()) &&
      getDst().getDefiningOp<LayoutOp>().getElement() == Element::S32;
  if (sumsBytes ? getBias() || getPostOps()
                : !llvm::all_of(getOperands(), holdsFloats))
    return emitOpError("(4) needs floats, or a bare product of bytes in s32");
  return verifyPostOps(*this, getSteps(), getPostOperands());
}

/// Whether `channels` may be `groups` times `each`.
static bool mayBeGrouped(int64_t channels, int64_t groups, int64_t each) {
  int64_t all = 0;
  return ShapedType::isDynamic(groups) || ShapedType::isDynamic(each) ||
         (!llvm::MulOverflow(groups, each, all) && mayBeEqual(channels, all));
}

LogicalResult ConvolutionOp::verify() {
  size_t axes = getStrides().size();
  auto fits = [&](ArrayRef<int64_t> values, int64_t least) {
    return values.size() == axes && llvm::all_of(values, [&](int64_t value) {
             return value >= least && llvm::isInt<32>(value);
           });
  };
  if (axes == 0 || axes > FUSE_DNNL_MAX_AXES || !fits(getStrides(), 1) ||
      !fits(getDilations(), 1) || !fits(getPads(), 0))
    return emitOpError("(1) does not describe from 1 to ")
           << FUSE_DNNL_MAX_AXES << " spatial axes";

  ArrayRef<int64_t> src = getShape(getSrc()), weights = getShape(getWeights()),
                    dst = getShape(getDst());
  bool hasGroups = weights.size() == axes + 3;
  int64_t groups = hasGroups ? weights[axes + 1] : 1;
  if (src.size() != axes + 2 || dst.size() != axes + 2 ||
      weights.size() != axes + 2 + hasGroups ||
      !mayBeEqual(src.front(), dst.front()) ||
      !mayBeGrouped(src.back(), groups, weights[axes]) ||
      !mayBeGrouped(dst.back(), groups, weights.back()) ||
      (getBias() &&
       !llvm::equal(getShape(getBias()), dst.take_back(), mayBeEqual)) ||
      !llvm::all_of(getPostOperands(), [&](Value layout) {
        return mayBroadcast(getShape(layout), dst);
      }))
    return emitOpError("(2) has sizes that do not fit a convolution");
  return verifyPostOps(*this, getSteps(), getPostOperands());
}

LogicalResult LayerNormOp::verify() {
  ArrayRef<int64_t> data = getShape(getData());
  if (data.size() != 2 ||
      !llvm::all_of(getOperands().drop_front(), [&](Value layout) {
        return llvm::equal(getShape(layout), data.drop_front(), mayBeEqual);
      }))
    return emitOpError("(1) needs a matrix, and vectors as long as its rows");
  return success();
}

LogicalResult SoftmaxOp::verify() {
  if (getAxis() >= getShape(getData()).size())
    return emitOpError("(1) has no axis ") << getAxisAttr().getInt();
  return success();
}

/// Whether `layout` is known to reach outside of `buffer`.
static bool overruns(LayoutOp layout, ShapedType buffer) {
  if (!layout || layout->getNumOperands() > 0 || !buffer.hasStaticShape() ||
      llvm::is_contained(layout.getStaticSizes(), 0))
    return false;
  int64_t last = layout.getStaticOffset().front();
  bool isOutside = last < 0;
  for (auto [size, stride] :
       llvm::zip(layout.getStaticSizes(), layout.getStaticStrides())) {
    int64_t span = 0;
    isOutside |= size < 0 || stride < 0 ||
                 llvm::MulOverflow(size - 1, stride, span) ||
                 llvm::AddOverflow(last, span, last);
  }
  return isOutside || last >= buffer.getNumElements();
}

static bool isStoredAs(Element element, Type type) {
  switch (element) {
  case Element::F32:
    return type.isF32();
  case Element::BF16:
    return type.isBF16();
  case Element::S32:
    return type.isInteger(32);
  default:
    return type.isInteger(8);
  }
}

LogicalResult ExecuteOp::verify() {
  SmallVector<Value> layouts = getLayouts(getPrimitive().getDefiningOp());
  SmallVector<Value> buffers{getSrc(),   getWeights(), getBias(),
                             getScale(), getShift(),   getDst()};
  llvm::append_range(buffers, getPostOperands());
  if (!llvm::equal(layouts, buffers, [](Value a, Value b) { return !a == !b; }))
    return emitOpError("(1) needs a buffer for each operand of a primitive");

  for (auto [layout, buffer] : llvm::zip(layouts, buffers)) {
    if (!buffer)
      continue;
    auto memref = dyn_cast<MemRefType>(buffer.getType());
    if (getResult() ? memref != nullptr
                    : !memref || !memref.getLayout().isIdentity())
      return emitOpError(
          "(2) needs tensors and a result, or row-major memrefs");
    if (overruns(layout.getDefiningOp<LayoutOp>(),
                 cast<ShapedType>(buffer.getType())))
      return emitOpError("(3) has a layout that reaches outside of ")
             << buffer.getType();
    auto described = layout.getDefiningOp<LayoutOp>();
    Element element = described ? described.getElement() : Element::F32;
    if (!isStoredAs(element, getElementTypeOrSelf(buffer)) ||
        (element != Element::F32 && !getPrimitive().getDefiningOp<MatmulOp>()))
      return emitOpError("(4) cannot take ")
             << buffer.getType() << " as " << stringifyElement(element);
  }
  return success();
}

void ExecuteOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : (*this)->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (&operand == &getDstMutable())
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    else
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}
