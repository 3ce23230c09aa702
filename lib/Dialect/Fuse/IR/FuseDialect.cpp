// Verifies the `fuse.` attributes.

#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;

#include "Fuse/Dialect/Fuse/IR/FuseDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Fuse/IR/FuseAttributes.cpp.inc"

void FuseDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Fuse/Dialect/Fuse/IR/FuseAttributes.cpp.inc"
      >();
}

/// An error without a copy of `op`, which may be a whole model.
static InFlightDiagnostic refuse(Operation *op, StringRef name) {
  return emitError(op->getLoc()) << "'" << name << "' ";
}

static bool isListOfStrings(Attribute value) {
  auto list = dyn_cast<ArrayAttr>(value);
  return list && llvm::all_of(list, llvm::IsaPred<StringAttr>);
}

static LogicalResult verifyStage(ModuleOp module, Attribute value) {
  auto name = dyn_cast<StringAttr>(value);
  if (!name || !llvm::is_contained(kStageNames, name.getValue()))
    return emitError(module.getLoc())
           << kStageAttr << " is " << value << ", which is no stage";
  return success();
}

static LogicalResult verifyOnModule(ModuleOp module, StringRef name,
                                    Attribute value) {
  if (name == kStageAttr)
    return verifyStage(module, value);
  if (name == kTargetAttr)
    return readTarget(module);
  if (name == kEntriesAttr)
    return readEntries(module);
  if (name == kMissedAttr)
    return readMisses(module);
  if (name == kCarriedAttr) {
    auto list = dyn_cast<ArrayAttr>(value);
    if (!list || !llvm::all_of(list, llvm::IsaPred<fexec::CarriedAttr>))
      return refuse(module, name) << "must be a list of #fexec.carried";
    return success();
  }
  if (name == kPaddingAttr) {
    if (!isa<PaddingAttr>(value))
      return refuse(module, name) << "must be a #fuse.padding";
    return success();
  }
  if (name == kAbiAttr) {
    if (value != StringAttr::get(module.getContext(), "memref"))
      return refuse(module, name) << "must be \"memref\", or be left out";
    return success();
  }
  if (name == kThreadsAttr) {
    auto count = dyn_cast<IntegerAttr>(value);
    if (!count || count.getValue().isNegative())
      return refuse(module, name) << "must be an integer from 0";
    return success();
  }
  if (name != kConstantInputsAttr)
    return refuse(module, name) << "is no attribute of a module";
  if (!isListOfStrings(value))
    return refuse(module, name) << "must be a list of strings";
  return success();
}

LogicalResult FuseDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (auto module = dyn_cast<ModuleOp>(op))
    return verifyOnModule(module, name, attribute.getValue());
  if (!llvm::is_contained({kBackendAttr, kReasonAttr, kKindAttr}, name))
    return refuse(op, name) << "is no attribute of " << op->getName();
  if (!isa<StringAttr>(attribute.getValue()))
    return refuse(op, name) << "must be a string";
  if (name == kKindAttr && !op->hasAttr(kBackendAttr))
    return refuse(op, name)
           << "marks a library call, which needs a '" << kBackendAttr << "'";
  return success();
}

/// `port` says which argument or result has `attribute`.
static LogicalResult verifyOnPort(Operation *function, const Twine &port,
                                  Type type, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == kNameAttr) {
    if (!isa<StringAttr>(value))
      return refuse(function, name) << "of " << port << " must be a string";
    return success();
  }
  if (name != kDimsAttr)
    return refuse(function, name) << "is no attribute of " << port;
  // Names that did not line up with the axes would go unchecked at the call.
  auto shaped = dyn_cast<ShapedType>(type);
  if (!isListOfStrings(value) ||
      (shaped && shaped.hasRank() &&
       shaped.getShape().size() != cast<ArrayAttr>(value).size()))
    return refuse(function, name)
           << "of " << port << " must have a string for each axis of " << type;
  return success();
}

/// Compares all names when it is asked about the first, to take linear time.
static LogicalResult verifyNamesDiffer(FunctionOpInterface function,
                                       unsigned position) {
  for (unsigned earlier : llvm::reverse(llvm::seq(position)))
    if (function.getArgAttr(earlier, kNameAttr))
      return success();
  DenseSet<Attribute> names;
  for (unsigned index : llvm::seq(function.getNumArguments()))
    if (Attribute name = function.getArgAttr(index, kNameAttr);
        name && !names.insert(name).second)
      return emitError(function.getLoc()) << "two inputs are named " << name;
  return success();
}

LogicalResult FuseDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned position,
                                                    NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  if (failed(verifyOnPort(op, "argument " + Twine(position),
                          function.getArgumentTypes()[position], attribute)))
    return failure();
  return attribute.getName() == kNameAttr
             ? verifyNamesDiffer(function, position)
             : success();
}

LogicalResult FuseDialect::verifyRegionResultAttribute(
    Operation *op, unsigned, unsigned position, NamedAttribute attribute) {
  return verifyOnPort(op, "result " + Twine(position),
                      cast<FunctionOpInterface>(op).getResultTypes()[position],
                      attribute);
}
