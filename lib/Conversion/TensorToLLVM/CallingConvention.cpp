// A task reads its arguments from an array of words: each index, and each
// buffer's address and dynamic sizes.

#include "CallingConvention.h"
#include "Entries.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"

using namespace mlir;
using namespace mlir::fuse;

/// Makes the kernel take plain pointers, and returns the FuseTask that calls
/// it. The pointers must be arguments for LLVM to know that they do not
/// overlap.
static LLVM::LLVMFuncOp lowerTask(AbiBuilder &b, func::FuncOp kernel) {
  SmallVector<Type> original(kernel.getArgumentTypes()), flat;
  for (Type type : original) {
    auto memref = dyn_cast<MemRefType>(type);
    flat.push_back(memref ? b.pointer : b.word);
    flat.append(memref ? memref.getNumDynamicDims() : 0, b.word);
  }
  b.changeSignature(kernel, flat, b.pointer, [&](ValueRange rest) {
    SmallVector<Value> arguments;
    for (Type type : original) {
      auto memref = dyn_cast<MemRefType>(type);
      size_t numSizes = memref ? memref.getNumDynamicDims() : 0;
      arguments.push_back(
          memref ? b.toMemRef(type, rest[0], rest.slice(1, numSizes))
                 : b.toIndex(rest[0]));
      rest = rest.drop_front(1 + numSizes);
    }
    return arguments;
  });
  for (auto [position, type] : llvm::enumerate(flat))
    if (type == b.pointer)
      kernel.setArgAttr(position, LLVM::LLVMDialect::getNoAliasAttrName(),
                        b.getUnitAttr());
  kernel->setAttr("llvm.linkage", LLVM::LinkageAttr::get(
                                      b.getContext(), LLVM::Linkage::Internal));
  kernel->removeAttr(fexec::kTaskAttr);

  for (auto exit : llvm::to_vector(kernel.getOps<func::ReturnOp>())) {
    b.setInsertionPoint(exit);
    exit->setOperands(Value(LLVM::ZeroOp::create(b, b.pointer)));
  }
  for (auto check : llvm::to_vector(kernel.getOps<cf::AssertOp>())) {
    b.setInsertionPoint(check);
    b.returnUnless(check.getArg(),
                   [&] { return b.getMessage(check.getMsg()); });
    check.erase();
  }
  b.splitAtExits();

  b.clearInsertionPoint();
  auto task = LLVM::LLVMFuncOp::create(
      b, (kernel.getName() + "_task").str(),
      LLVM::LLVMFunctionType::get(b.pointer, {b.pointer, b.word, b.pointer}),
      LLVM::Linkage::Internal);
  b.symbols.insert(task, std::next(kernel->getIterator()));
  b.setInsertionPointToStart(task.addEntryBlock(b));
  SmallVector<Value> operands;
  // The last three are the task's number, and its scratch with an unused size.
  for (auto [position, type] : llvm::enumerate(ArrayRef(flat).drop_back(3)))
    operands.push_back(
        b.load(type, task.getArgument(0), position * kWordBytes));
  operands.append({task.getArgument(1), task.getArgument(2), b.constant(0)});
  LLVM::ReturnOp::create(
      b, func::CallOp::create(b, kernel, operands).getResults());
  return task;
}

static std::string getSymbolName(func::FuncOp entry, bool runs) {
  return ("fuse_" + entry.getName() + (runs ? "_run" : "_plan")).str();
}

static LogicalResult checkLowerable(func::FuncOp function,
                                    const SymbolTable &symbols,
                                    const LLVMTypeConverter &converter) {
  if (fexec::isKernel(function))
    return function.emitError("is no task yet: run fuse-outline-tasks first");
  if (!fexec::isEntry(function) && !fexec::isTask(function))
    return success();
  auto isUnfit = [&](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return isa<TensorType>(type) ||
           (buffer &&
            (!buffer.getLayout().isIdentity() || buffer.getMemorySpace() ||
             !converter.convertType(type)));
  };
  if (llvm::any_of(function.getArgumentTypes(), isUnfit))
    return function.emitError(
        "the ABI passes only row-major memrefs: run fuse-bufferize first");
  if (fexec::isTask(function))
    return success();
  for (auto weight : function.getOps<fexec::WeightOp>())
    if (isUnfit(weight.getType()))
      return weight.emitOpError("is no row-major memref");
  for (const std::string &name :
       {getSymbolName(function, /*runs=*/false),
        getSymbolName(function, /*runs=*/true), std::string("fuseLaunch")})
    if (Operation *other = symbols.lookup(name);
        other && !fexec::isEntry(other))
      return other->emitError("the ABI needs the name @") << name;
  return checkEntry(function);
}

LogicalResult fuse::applyCallingConvention(ModuleOp module,
                                           const LLVMTypeConverter &converter) {
  AbiBuilder b(module, converter);
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  auto entries = llvm::filter_to_vector(functions, fexec::isEntry);
  for (func::FuncOp function : functions)
    if (failed(checkLowerable(function, b.symbols, converter)))
      return failure();

  Tasks tasks;
  for (func::FuncOp kernel : llvm::filter_to_vector(functions, fexec::isTask))
    tasks[kernel.getNameAttr()] = lowerTask(b, kernel);

  b.clearInsertionPoint();
  auto launcher = LLVM::LLVMFuncOp::create(
      b, "fuseLaunch",
      LLVM::LLVMFunctionType::get(b.getI32Type(),
                                  {b.pointer, b.word, b.pointer, b.pointer,
                                   b.word, b.word, b.word, b.word}));
  for (func::FuncOp entry : entries)
    b.symbols.remove(entry);
  b.symbols.insert(launcher);
  for (func::FuncOp entry : entries) {
    for (bool runs : {false, true}) {
      func::FuncOp function = entry.clone();
      function.setName(getSymbolName(entry, runs));
      function->removeAttr(fexec::kEntryAttr);
      b.symbols.insert(function);
      lowerEntry(b, function, runs, tasks, launcher);
    }
    entry.erase();
  }
  return success();
}
