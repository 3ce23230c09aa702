// What the lowerings of entries and of tasks are built from.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLLVM_ABIBUILDER_H
#define FUSE_LIB_CONVERSION_TENSORTOLLVM_ABIBUILDER_H

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fuse {

inline constexpr int64_t kWordBytes = 8;

/// Emits the loads, stores and descriptors that the ABI is made of.
class AbiBuilder : public ImplicitLocOpBuilder {
public:
  AbiBuilder(ModuleOp module, const LLVMTypeConverter &converter)
      : ImplicitLocOpBuilder(module.getLoc(), module.getContext()),
        pointer(LLVM::LLVMPointerType::get(module.getContext())),
        word(getI64Type()), symbols(module), converter(converter) {}

  Value constant(int64_t value) {
    return LLVM::ConstantOp::create(*this, word, value);
  }
  Value toWord(Value index) {
    return arith::IndexCastOp::create(*this, word, index);
  }
  Value toIndex(Value value) {
    return arith::IndexCastOp::create(*this, getIndexType(), value);
  }

  Value advance(Value address, Value bytes) {
    return LLVM::GEPOp::create(*this, pointer, getI8Type(), address, bytes);
  }
  Value load(Type type, Value address, int64_t offset) {
    return LLVM::LoadOp::create(*this, type,
                                advance(address, constant(offset)));
  }
  void store(Value value, Value address, int64_t offset) {
    LLVM::StoreOp::create(*this, value, advance(address, constant(offset)));
  }

  /// A row-major memref at `address`. Its dynamic sizes are words.
  Value toMemRef(Type type, Value address, ValueRange dynamicSizes) {
    auto memref = cast<MemRefType>(type);
    auto descriptor =
        MemRefDescriptor::poison(*this, getLoc(), converter.convertType(type));
    descriptor.setAllocatedPtr(*this, getLoc(), address);
    descriptor.setAlignedPtr(*this, getLoc(), address);
    descriptor.setConstantOffset(*this, getLoc(), 0);
    Value stride = constant(1);
    for (int64_t dim : llvm::reverse(llvm::seq(memref.getRank()))) {
      Value size = memref.isDynamicDim(dim)
                       ? dynamicSizes[memref.getDynamicDimIndex(dim)]
                       : constant(memref.getDimSize(dim));
      descriptor.setSize(*this, getLoc(), dim, size);
      descriptor.setStride(*this, getLoc(), dim, stride);
      stride = LLVM::MulOp::create(*this, stride, size);
    }
    return UnrealizedConversionCastOp::create(*this, type, Value(descriptor))
        .getResult(0);
  }

  Value getMessage(StringRef text) {
    LLVM::GlobalOp &global = messages[text];
    if (!global) {
      OpBuilder detached(getContext());
      global = LLVM::GlobalOp::create(
          detached, getLoc(),
          LLVM::LLVMArrayType::get(getI8Type(), text.size() + 1),
          /*isConstant=*/true, LLVM::Linkage::Private, "message",
          getStringAttr(text + Twine('\0')));
      symbols.insert(global);
    }
    return LLVM::AddressOfOp::create(*this, global);
  }

  /// Calls a C function that returns a `FuseStatus`.
  Value callLibrary(StringRef name, ValueRange arguments) {
    auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
    if (!callee) {
      OpBuilder detached(getContext());
      callee = LLVM::LLVMFuncOp::create(
          detached, getLoc(), name,
          LLVM::LLVMFunctionType::get(getI32Type(),
                                      llvm::to_vector(arguments.getTypes())));
      symbols.insert(callee);
    }
    return LLVM::CallOp::create(*this, callee, arguments).getResult();
  }

  /// Continues only if `condition` holds; else returns what `result` makes.
  /// The function is valid again after `splitAtExits`.
  void returnUnless(Value condition, function_ref<Value()> result) {
    InsertPoint place = saveInsertionPoint();
    Block *exit = createBlock(getInsertionBlock()->getParent(),
                              getInsertionBlock()->getParent()->end());
    func::ReturnOp::create(*this, result());
    restoreInsertionPoint(place);
    exits.push_back(cf::CondBranchOp::create(*this, condition, exit, exit));
  }

  /// A split moves all later ops, so going backwards moves each just once.
  void splitAtExits() {
    for (cf::CondBranchOp branch : llvm::reverse(exits))
      branch->setSuccessor(
          branch->getBlock()->splitBlock(branch->getNextNode()), 0);
    exits.clear();
  }

  /// Gives `function` a new signature, in a block that precedes its old entry.
  /// `unpack` makes the old arguments from the new.
  void changeSignature(func::FuncOp function, TypeRange inputs, Type result,
                       function_ref<SmallVector<Value>(ValueRange)> unpack) {
    Block *old = &function.front();
    function.removeArgAttrsAttr();
    function.setType(getFunctionType(inputs, result));
    Block *entry = createBlock(old, inputs,
                               SmallVector<Location>(inputs.size(), getLoc()));
    Operation *end = cf::BranchOp::create(*this, old);
    setInsertionPoint(end);
    SmallVector<Value> arguments = unpack(entry->getArguments());
    for (auto [from, to] : llvm::zip_equal(old->getArguments(), arguments))
      from.replaceAllUsesWith(to);
    old->eraseArguments(0, old->getNumArguments());
  }

  Type pointer, word;
  SymbolTable symbols;

private:
  const LLVMTypeConverter &converter;
  llvm::StringMap<LLVM::GlobalOp> messages;
  SmallVector<cf::CondBranchOp> exits;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLLVM_ABIBUILDER_H
