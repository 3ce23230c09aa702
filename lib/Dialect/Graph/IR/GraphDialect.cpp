// Registers the fgraph dialect, and holds its syntax and builders.

#include "GraphDetail.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fgraph;

/// Parses `(operands...) -> result`, or one type that they all have.
template <typename... Types>
static ParseResult parseSignature(OpAsmParser &parser, Type &result,
                                  Types &...operands) {
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseType(result))
    return failure();
  auto signature = dyn_cast<FunctionType>(result);
  if (!signature) {
    ((operands = result), ...);
    return success();
  }
  if (signature.getNumInputs() != sizeof...(operands) ||
      signature.getNumResults() != 1)
    return parser.emitError(start, "expected ")
           << sizeof...(operands) << " operand types and one result type";
  unsigned position = 0;
  ((operands = signature.getInput(position++)), ...);
  result = signature.getResult(0);
  return success();
}

template <typename... Types>
static void printSignature(OpAsmPrinter &printer, Operation *op, Type result,
                           Types... operands) {
  if (((operands == result) && ...))
    printer << result;
  else
    printer.printFunctionalType(op);
}

#include "Fuse/Dialect/Graph/IR/GraphDialect.cpp.inc"
#include "Fuse/Dialect/Graph/IR/GraphEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Graph/IR/GraphAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "Fuse/Dialect/Graph/IR/GraphOps.cpp.inc"

namespace {
struct GraphInliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void GraphDialect::initialize() {
  addAttributes<FileAttr>();
  addOperations<
#define GET_OP_LIST
#include "Fuse/Dialect/Graph/IR/GraphOps.cpp.inc"
      >();
  addInterfaces<GraphInliner>();
}

Operation *GraphDialect::materializeConstant(OpBuilder &builder,
                                             Attribute value, Type type,
                                             Location loc) {
  auto typed = dyn_cast<TypedAttr>(value);
  if (!typed || typed.getType() != type)
    return nullptr;
  return ConstantOp::create(builder, loc, typed);
}

bool fgraph::detail::canFail(Operation *op) {
  if (isa<GatherOp, GatherElementsOp, GatherNdOp, ScatterOp>(op))
    return true;
  if (auto insert = dyn_cast<InsertOp>(op); insert && insert.getPositions())
    return true;
  // These take one operand of any size.
  if ((op->hasTrait<ElementwiseOpTrait>() && op->getNumOperands() == 1) ||
      isa<FromSizeOp, TransposeOp, SumOp, MeanOp, ReduceMaxOp, ReduceMinOp,
          ReduceProdOp, CumsumOp, SoftmaxOp>(op))
    return false;
  // The verifier has checked all that is static.
  return llvm::any_of(op->getOperandTypes(), [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor ? !tensor.hasStaticShape() : type.isIndex();
  });
}

LogicalResult FileAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               Type type, StringRef path, uint64_t, uint64_t) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape())
    return emitError() << "a file holds a tensor of static shape, not " << type
                       << " (C1)";
  if (!llvm::sys::path::is_absolute(path))
    return emitError() << "the path '" << path << "' is not absolute (C2)";
  return success();
}

void CastOp::build(OpBuilder &builder, OperationState &state, Value input,
                   Type elementType) {
  auto tensor = dyn_cast<RankedTensorType>(input.getType());
  build(builder, state, tensor ? tensor.clone(elementType) : elementType,
        input);
}

void IotaOp::build(OpBuilder &builder, OperationState &state, OpFoldResult size,
                   Type elementType) {
  auto [staticSizes, sizes] = decomposeMixedValues({size});
  build(builder, state, RankedTensorType::get(staticSizes, elementType), sizes,
        staticSizes);
}

void SliceOp::build(OpBuilder &builder, OperationState &state, Value input,
                    ArrayRef<OpFoldResult> offsets,
                    ArrayRef<OpFoldResult> sizes, ArrayRef<int64_t> steps) {
  auto [staticOffsets, dynamicOffsets] = decomposeMixedValues(offsets);
  auto [staticSizes, dynamicSizes] = decomposeMixedValues(sizes);
  build(builder, state, input, dynamicOffsets, dynamicSizes, staticOffsets,
        staticSizes, steps);
}

FailureOr<Operation *> fgraph::createChecked(OpBuilder &builder,
                                             OperationState &state) {
  if (auto *inference = state.name.getInterface<InferTypeOpInterface>()) {
    // Inference reads properties, which `state` may still hold as attributes.
    state.types.clear();
    OwningOpRef<Operation *> draft = Operation::create(state);
    if (failed(inference->inferReturnTypes(
            builder.getContext(), state.location, state.operands,
            draft.get()->getRawDictionaryAttrs(),
            draft.get()->getPropertiesStorage(), {}, state.types)))
      return failure();
  }
  Operation *op = Operation::create(state);
  if (failed(verify(op))) {
    op->erase();
    return failure();
  }
  return builder.insert(op);
}
