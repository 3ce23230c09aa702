// The ftensor dialect and its small ops.

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ftensor;

static ParseResult
parseSizeList(OpAsmParser &parser,
              SmallVectorImpl<OpAsmParser::UnresolvedOperand> &sizes,
              DenseI64ArrayAttr &staticSizes) {
  return parseDynamicIndexList(parser, sizes, staticSizes);
}

static void printSizeList(OpAsmPrinter &printer, Operation *op,
                          OperandRange sizes, ArrayRef<int64_t> staticSizes) {
  printer << ' ';
  printDynamicIndexList(printer, op, sizes, staticSizes);
}

#include "Fuse/Dialect/Tensor/IR/TensorDialect.cpp.inc"
#include "Fuse/Dialect/Tensor/IR/TensorEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Tensor/IR/TensorAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "Fuse/Dialect/Tensor/IR/TensorOps.cpp.inc"

void FTensorDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Fuse/Dialect/Tensor/IR/TensorAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "Fuse/Dialect/Tensor/IR/TensorOps.cpp.inc"
      >();
}

Type ftensor::getStorageType(Type element) {
  if (auto integer = dyn_cast<IntegerType>(element))
    return IntegerType::get(element.getContext(),
                            std::max(8U, integer.getWidth()));
  return element;
}

int64_t ftensor::getStorageBytes(Type element) {
  return getStorageType(element).getIntOrFloatBitWidth() / 8;
}

Value ftensor::stripViews(Value value) {
  while (auto view = value.getDefiningOp<ViewOp>())
    value = view.getSource();
  return value;
}

bool ftensor::isConstant(Value value) {
  Operation *op = stripViews(value).getDefiningOp();
  return op &&
         (op->hasTrait<OpTrait::ConstantLike>() || op->hasAttr(kConstantAttr));
}

void ViewOp::build(OpBuilder &builder, OperationState &state, Value source,
                   ArrayRef<OpFoldResult> sizes, Type elementType) {
  auto [shape, dynamicSizes] = decomposeMixedValues(sizes);
  if (!elementType)
    elementType = cast<ShapedType>(source.getType()).getElementType();
  build(builder, state, RankedTensorType::get(shape, elementType), source,
        dynamicSizes, shape);
}

SmallVector<OpFoldResult> ViewOp::getMixedSizes() {
  return getMixedValues(getStaticSizes(), getSizes(), getContext());
}

LogicalResult ViewOp::verify() {
  RankedTensorType from = getSource().getType(), to = getType();
  if (to.getShape() != getStaticSizes() ||
      to.getNumDynamicDims() != getSizes().size())
    return emitOpError("(1) has sizes that are not the shape of its result");
  if (getStorageType(from.getElementType()) !=
      getStorageType(to.getElementType()))
    return emitOpError("(2) changes how elements are stored");
  if (from.hasStaticShape() && to.hasStaticShape() &&
      from.getNumElements() != to.getNumElements())
    return emitOpError("(2) turns ")
           << from.getNumElements() << " elements into " << to.getNumElements();
  return success();
}

OpFoldResult ViewOp::fold(FoldAdaptor) {
  if (getSource().getType() == getType() &&
      getKnownExtents(getSource()) == fuse::Extent::from(getMixedSizes()))
    return getSource();
  auto inner = getSource().getDefiningOp<ViewOp>();
  if (!inner)
    return {};
  getSourceMutable().assign(inner.getSource());
  return getResult();
}

LogicalResult ViewOp::reifyResultShapes(OpBuilder &,
                                        ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(getMixedSizes());
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
      *this, getCalleeAttr());
  if (!callee)
    return emitOpError("(1) names no function: ") << getCalleeAttr();
  Builder builder(getContext());
  SmallVector<Type> expected(getArguments().getTypes());
  expected.push_back(builder.getIndexType());
  expected.push_back(
      MemRefType::get(ShapedType::kDynamic, builder.getI8Type()));
  FunctionType type = builder.getFunctionType(expected, {});
  if (callee.getFunctionType() != type)
    return emitOpError("(1) needs a callee of type ") << type;
  return success();
}
