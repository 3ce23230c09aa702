// The ftensor dialect and its small ops.

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.h"
#include "mlir/IR/DialectImplementation.h"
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

#define GET_OP_CLASSES
#include "Fuse/Dialect/Tensor/IR/TensorOps.cpp.inc"

void FTensorDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "Fuse/Dialect/Tensor/IR/TensorOps.cpp.inc"
      >();
  addOperations<SparsePanelsOp>();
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

Type ftensor::getRegisterType(Type element) {
  if (element.isF16() || element.isBF16())
    return Float32Type::get(element.getContext());
  return element.isInteger(1) ? element : getStorageType(element);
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

/// The verifier has checked all sizes that are static.
static Speculation::Speculatability speculateIfStatic(Operation *op) {
  bool isStatic = llvm::all_of(op->getOperandTypes(), [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped && shaped.hasStaticShape();
  });
  return isStatic ? Speculation::Speculatable : Speculation::NotSpeculatable;
}

Speculation::Speculatability KernelOp::getSpeculatability() {
  return getTable() ? Speculation::NotSpeculatable : speculateIfStatic(*this);
}

Speculation::Speculatability ViewOp::getSpeculatability() {
  return speculateIfStatic(*this);
}

Speculation::Speculatability WindowsOp::getSpeculatability() {
  return speculateIfStatic(*this);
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

SmallVector<OpFoldResult> WindowsOp::getMixedSizes() {
  return getMixedValues(getStaticSizes(), getSizes(), getContext());
}

static bool isOnlyReadAsWindows(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    if (auto view = dyn_cast<ViewOp>(use.getOwner()))
      return isOnlyReadAsWindows(view);
    auto kernel = dyn_cast<KernelOp>(use.getOwner());
    return isa<tensor::DimOp>(use.getOwner()) ||
           (kernel && isWindowed(kernel.getAnchor()) &&
            !kernel.getSources().empty() &&
            &use == &kernel.getSourcesMutable()[0]);
  });
}

LogicalResult WindowsOp::verify() {
  RankedTensorType from = getInput().getType(), to = getType();
  if (to.getShape() != getStaticSizes() ||
      to.getNumDynamicDims() != getSizes().size())
    return emitOpError("(1) has sizes that are not the shape of its result");
  int64_t rank = from.getRank() - 2;
  auto fits = [&](ArrayRef<int64_t> values, int64_t least) {
    return static_cast<int64_t>(values.size()) == rank &&
           llvm::all_of(values, [&](int64_t value) {
             return value >= least && llvm::isInt<32>(value);
           });
  };
  if (to.getRank() != 2 * rank + 2 || !fits(getStrides(), 1) ||
      !fits(getDilations(), 1) || !fits(getPads(), 0))
    return emitOpError("(2) does not describe each spatial axis");
  std::optional<fuse::Extents> input = getKnownExtents(getInput());
  fuse::Extents result = fuse::Extent::from(getMixedSizes());
  if (!input || llvm::is_contained(from.getShape().drop_front(), 0) ||
      input->front() != result.front() ||
      (*input)[getChannelsFirst() ? 1 : rank + 1] != result.back() ||
      from.getElementType() != to.getElementType())
    return emitOpError("(3) does not suit its input");
  if (!isOnlyReadAsWindows(getResult()))
    return emitOpError("(4) is read by an op that needs it in memory");
  return success();
}

LogicalResult
WindowsOp::reifyResultShapes(OpBuilder &, ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(getMixedSizes());
  return success();
}
