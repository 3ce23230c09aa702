// Verifies that a function is what its attribute says: entry, kernel or task.

#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::fexec;

void fexec::markAsEntry(Operation *function) {
  function->setAttr(kEntryAttr, UnitAttr::get(function->getContext()));
}

void fexec::markAsKernel(Operation *function, AffineMap work) {
  function->setAttr(kKernelAttr, WorkAttr::get(work.getContext(), work));
}

static LogicalResult verifyEntry(func::FuncOp function) {
  auto isPort = llvm::IsaPred<RankedTensorType, MemRefType>;
  if (!function.isPublic())
    return function.emitError("an entry must be public");
  if (!llvm::all_of(function.getArgumentTypes(), isPort) ||
      !llvm::all_of(function.getResultTypes(), isPort))
    return function.emitError(
        "an entry takes and returns only ranked tensors or memrefs");
  return success();
}

static LogicalResult verifyKernel(func::FuncOp function, Attribute value) {
  auto work = dyn_cast<WorkAttr>(value);
  if (!work)
    return function.emitError("'") << kKernelAttr << "' must be an #fexec.work";
  ArrayRef<Type> types = function.getArgumentTypes();
  unsigned numSizes = work.getMap().getNumSymbols();
  if (types.take_while(llvm::IsaPred<IndexType>).size() < numSizes)
    return function.emitError("the kernel's work needs ")
           << numSizes << " leading 'index' arguments";
  return success();
}

static LogicalResult verifyTask(func::FuncOp function) {
  ArrayRef<Type> types = function.getArgumentTypes();
  if (types.size() < 2 || !types.end()[-2].isIndex() ||
      types.back() != getBytesType(function.getContext()) ||
      function.getNumResults() != 0)
    return function.emitError("a task ends its arguments with an 'index' and a "
                              "'memref<?xi8>', and returns nothing");
  // A launch passes only a buffer's address and sizes.
  for (Type type : types) {
    auto buffer = dyn_cast<MemRefType>(type);
    if (buffer ? !buffer.getLayout().isIdentity() || buffer.getMemorySpace()
               : !type.isIndex())
      return function.emitError(
                 "a task takes 'index' values and row-major memrefs, not ")
             << type;
  }
  return success();
}

LogicalResult FExecDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == kRecordAttr) {
    auto position = dyn_cast<IntegerAttr>(attribute.getValue());
    if (!position || !position.getType().isSignlessInteger(64) ||
        position.getInt() < 0)
      return op->emitError("'") << name << "' must be an i64 from 0";
    return success();
  }
  if (!llvm::is_contained({kEntryAttr, kKernelAttr, kTaskAttr}, name))
    return op->emitError("unknown attribute '") << name << "'";
  auto function = dyn_cast<func::FuncOp>(op);
  // An op's own invariants are verified after its discardable attributes.
  if (!function || !function.getFunctionTypeAttr() || function.isExternal())
    return op->emitError("'") << name << "' belongs on a function with a body";
  if (isEntry(op) + isKernel(op) + isTask(op) > 1)
    return op->emitError("a function is only one of entry, kernel and task");
  if (name == kKernelAttr)
    return verifyKernel(function, attribute.getValue());
  if (!isa<UnitAttr>(attribute.getValue()))
    return op->emitError("'") << name << "' takes no value";
  return name == kEntryAttr ? verifyEntry(function) : verifyTask(function);
}

LogicalResult FExecDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned position,
                                                     NamedAttribute attribute) {
  if (attribute.getName() != kCacheAttr)
    return op->emitError("unknown attribute ")
           << attribute.getName() << " on an argument";
  auto number = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!number || !number.getType().isSignlessInteger(64) ||
      number.getInt() < 0 ||
      !isa<RankedTensorType, MemRefType>(
          cast<FunctionOpInterface>(op).getArgumentTypes()[position]))
    return op->emitError("'")
           << kCacheAttr << "' must be an i64 from 0, on a tensor or memref";
  return success();
}
