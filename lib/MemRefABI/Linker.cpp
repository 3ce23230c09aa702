// Keeps Fuse's symbols apart from those that the host has, or will get.

#include "Linker.h"
#include "Fuse/Runtime/Runtime.h"

using namespace mlir;
using namespace mlir::fuse;

/// No C identifier starts like this, nor any name that upstream's passes make.
constexpr StringLiteral kPrefix = "fuse.";
/// LLVM drops this from a name when it emits code. So the host can still
/// declare a function of libm in the `func` dialect, as `convert-math-to-libm`
/// does, beside the kernels' own declaration.
constexpr StringLiteral kVerbatim = "\01";

StringAttr Linker::add(Operation *symbol) {
  SymbolTable::setSymbolVisibility(symbol, SymbolTable::Visibility::Private);
  return symbols.insert(symbol);
}

LLVM::LLVMFuncOp Linker::declare(StringRef name, LLVM::LLVMFunctionType type) {
  Operation *other = symbols.lookup(name);
  if (!other) {
    auto declaration = LLVM::LLVMFuncOp::create(builder, name, type);
    add(declaration);
    return declaration;
  }
  auto function = dyn_cast<LLVM::LLVMFuncOp>(other);
  if (function && function.getFunctionType() == type)
    return function;
  emitError(other->getLoc(), "abi=memref needs the name @") << name;
  return nullptr;
}

LogicalResult Linker::absorb(ModuleOp code) {
  SmallVector<Operation *> moved;
  for (Operation &op : llvm::make_early_inc_range(*code.getBody())) {
    if (!isa<LLVM::GlobalOp, LLVM::LLVMFuncOp>(op))
      return op.emitOpError("is not lowered yet: run the stage 'llvm' first");
    StringAttr name = SymbolTable::getSymbolName(&op);
    auto function = dyn_cast<LLVM::LLVMFuncOp>(op);
    if (function && function.isExternal()) {
      bool isRuntime = name.strref().starts_with("fuse");
      LLVM::LLVMFuncOp declaration =
          declare(((isRuntime ? "" : kVerbatim) + name.strref()).str(),
                  function.getFunctionType());
      if (!declaration)
        return failure();
      absorbed[name] = SymbolRefAttr::get(declaration);
      continue;
    }
    if (function)
      function.setLinkage(LLVM::Linkage::Internal);
    op.remove();
    SymbolTable::setSymbolName(&op, (kPrefix + name.strref()).str());
    absorbed[name] = SymbolRefAttr::get(add(&op));
    moved.push_back(&op);
  }
  for (Operation *root : moved) {
    root->walk([&](Operation *op) {
      if (auto call = dyn_cast<LLVM::CallOp>(op); call && call.getCallee())
        call.setCalleeAttr(absorbed.at(call.getCalleeAttr().getAttr()));
      if (auto address = dyn_cast<LLVM::AddressOfOp>(op))
        address.setGlobalNameAttr(
            absorbed.at(address.getGlobalNameAttr().getAttr()));
    });
  }
  return success();
}

Word Linker::getAbsorbed(const Twine &name) {
  return absorbed.lookup(builder.getStringAttr(name));
}

Word Linker::addData(Attribute value, size_t bytes, uint64_t alignment) {
  Word &address = data[value];
  if (!address)
    address = SymbolRefAttr::get(add(LLVM::GlobalOp::create(
        builder, LLVM::LLVMArrayType::get(builder.getI8Type(), bytes),
        /*isConstant=*/true, LLVM::Linkage::Private,
        (kPrefix + "data_" + Twine(data.size())).str(), value, alignment)));
  return address;
}

Word Linker::addBytes(ArrayRef<char> bytes) {
  if (bytes.empty())
    return getNumber(0);
  auto type = RankedTensorType::get({static_cast<int64_t>(bytes.size())},
                                    builder.getI8Type());
  return addData(DenseElementsAttr::getFromRawBuffer(type, bytes), bytes.size(),
                 FUSE_ALIGNMENT);
}

Word Linker::addString(StringRef text) {
  return addData(builder.getStringAttr(text + Twine('\0')), text.size() + 1,
                 /*alignment=*/1);
}

Word Linker::addWords(StringRef name, ArrayRef<Word> words, bool isConstant) {
  if (words.empty())
    return getNumber(0);
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(), llvm::map_to_vector(words, [&](Word word) -> Type {
        return isa<IntegerAttr>(word) ? builder.getI64Type() : pointer;
      }));
  auto global =
      LLVM::GlobalOp::create(builder, type, isConstant, LLVM::Linkage::Internal,
                             (kPrefix + name).str(), Attribute(), kWordBytes);

  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&global.getInitializerRegion());
  Value fields = LLVM::ZeroOp::create(builder, type);
  for (auto [position, word] : llvm::enumerate(words)) {
    if (word == getNumber(0))
      continue;
    Value field;
    if (auto symbol = dyn_cast<FlatSymbolRefAttr>(word))
      field = LLVM::AddressOfOp::create(builder, pointer, symbol);
    else
      field = LLVM::ConstantOp::create(builder, builder.getI64Type(), word);
    fields = LLVM::InsertValueOp::create(builder, fields, field,
                                         static_cast<int64_t>(position));
  }
  LLVM::ReturnOp::create(builder, fields);
  return SymbolRefAttr::get(add(global));
}
