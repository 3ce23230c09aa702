// The fexec dialect and its ops.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace mlir::fexec;

static ParseResult parseCallees(OpAsmParser &parser, ArrayAttr &callees) {
  SmallVector<Attribute> names;
  if (parser.parseCommaSeparatedList([&] {
        FlatSymbolRefAttr name;
        ParseResult result = parser.parseAttribute(name);
        names.push_back(name);
        return result;
      }))
    return failure();
  callees = parser.getBuilder().getArrayAttr(names);
  return success();
}

static void printCallees(OpAsmPrinter &printer, Operation *,
                         ArrayAttr callees) {
  llvm::interleaveComma(callees, printer);
}

#include "Fuse/Dialect/Exec/IR/ExecDialect.cpp.inc"

#define GET_OP_CLASSES
#include "Fuse/Dialect/Exec/IR/ExecOps.cpp.inc"

void FExecDialect::initialize() {
  registerAttributes();
  registerBytecodeInterface();
  addOperations<
#define GET_OP_LIST
#include "Fuse/Dialect/Exec/IR/ExecOps.cpp.inc"
      >();
}

MemRefType fexec::getBytesType(MLIRContext *context) {
  return MemRefType::get(ShapedType::kDynamic, IntegerType::get(context, 8));
}

LogicalResult LaunchOp::verify() {
  if ((getCallees().size() > 1) != static_cast<bool>(getChoice()))
    return emitOpError("(2) needs a choice exactly if it has several callees");
  return success();
}

LogicalResult HandOverOp::verify() {
  size_t dynamic = llvm::count_if(getStaticSizes(), ShapedType::isDynamic);
  if (dynamic == 0 || dynamic != getSizes().size())
    return emitOpError("(1) needs a dynamic size, and a value for each");
  Operation *next = (*this)->getNextNode();
  if (!next || !(isa<HandOverOp>(next) || isa<func::ReturnOp>(next)))
    return emitOpError("(2) must stand just before the return");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  SmallVector<Type> expected(getArguments().getTypes());
  expected.append({IndexType::get(getContext()), getBytesType(getContext())});
  auto type = FunctionType::get(getContext(), expected, {});
  for (auto name : getCallees().getAsRange<FlatSymbolRefAttr>()) {
    auto callee =
        symbols.lookupNearestSymbolFrom<FunctionOpInterface>(*this, name);
    if (!callee || !isTask(callee))
      return emitOpError("(1) names no task: ") << name;
    if (callee.getFunctionType() != type)
      return emitOpError("(1) needs ") << name << " to have the type " << type;
  }
  return success();
}
