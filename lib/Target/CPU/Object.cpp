// Translates to LLVM IR, applies the target, optimizes and generates code.

#include "Fuse/Target/CPU/Object.h"

#include "LongEntries.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"

using namespace mlir;
using namespace mlir::fuse;

namespace {
/// A module in LLVM IR, and the machine that it is for.
struct Translation {
  LogicalResult translate(ModuleOp source, const Target &target);

  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> module;
};
} // namespace

/// LLVM would turn pow(2^n, x) into exp2(n * x), which rounds the product.
static void keepPowers(llvm::Function &pow) {
  for (llvm::User *user : pow.users())
    if (auto *call = dyn_cast<llvm::CallInst>(user);
        call && !isa<llvm::Constant>(call->getArgOperand(1)))
      call->addFnAttr(llvm::Attribute::NoBuiltin);
}

static bool onlyCopiesVectors(llvm::Function &function) {
  return llvm::all_of(
      llvm::instructions(function), [](llvm::Instruction &step) {
        auto *store = dyn_cast<llvm::StoreInst>(&step);
        return !store || (isa<llvm::LoadInst>(store->getValueOperand()) &&
                          store->getValueOperand()->getType()->isVectorTy());
      });
}

LogicalResult Translation::translate(ModuleOp source, const Target &target) {
  llvm::Expected<const llvm::Target &> backend = target.getBackend();
  if (!backend)
    return emitError(source.getLoc()) << llvm::toString(backend.takeError());
  llvm::Triple triple(target.triple);
  machine.reset(
      backend->createTargetMachine(triple, target.cpu, target.features,
                                   llvm::TargetOptions(), llvm::Reloc::PIC_));

  module = translateModuleToLLVMIR(source, context, "fuse");
  if (!module)
    return failure();
  module->setTargetTriple(triple);
  module->setDataLayout(machine->createDataLayout());
  std::string vectorBits = std::to_string(8 * target.vectorBytes);
  for (llvm::Function &function : *module) {
    if (function.getIntrinsicID() == llvm::Intrinsic::pow)
      keepPowers(function);
    if (function.isDeclaration())
      continue;
    function.addFnAttr("target-cpu", target.cpu);
    function.addFnAttr("target-features", target.features);
    // Otherwise Intel's CPUs get each 512-bit vector in two halves.
    function.addFnAttr("prefer-vector-width", vectorBits);
    function.addFnAttr("min-legal-vector-width", vectorBits);
    // On Zen 3, glibc's memcpy takes eight times as long as the loop if the
    // destination is just ahead of the source within a page.
    if (onlyCopiesVectors(function))
      function.addFnAttr("no-builtin-memcpy");
  }
  return success();
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The pipeline has chosen the shape of every loop.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  tuning.LoopInterleaving = false;
  tuning.LoopVectorization = false;
  tuning.SLPVectorization = false;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  // Without this, passes ignore that an entry is `optnone`.
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation skipping(/*DebugLogging=*/false);
  skipping.registerCallbacks(callbacks);
  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::ModulePassManager passes;
  passes.addPass(llvm::GlobalDCEPass());
  passes.addPass(
      builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2));
  passes.run(module, modules);

  auto entries = llvm::filter_to_vector(
      llvm::make_pointer_range(module),
      [](llvm::Function *function) { return function->hasOptNone(); });
  for (llvm::Function *entry : entries)
    splitLongEntry(*entry, functions);
}

LogicalResult fuse::printLLVMIR(ModuleOp module, const Target &target,
                                raw_ostream &os) {
  Translation translation;
  if (failed(translation.translate(module, target)))
    return failure();
  os << *translation.module;
  return success();
}

std::unique_ptr<llvm::MemoryBuffer>
fuse::emitObject(ModuleOp module, const Target &target,
                 ArrayRef<std::string> exports,
                 ArrayRef<ObjectConstant> constants) {
  Translation translation;
  if (failed(translation.translate(module, target)))
    return nullptr;
  llvm::Module &code = *translation.module;
  for (const std::string &name : exports) {
    llvm::Function *function = code.getFunction(name);
    if (!function || function->isDeclaration()) {
      emitError(module.getLoc()) << "the module does not define @" << name;
      return nullptr;
    }
  }
  // Internal, unlike private, symbols keep their names for profilers.
  for (llvm::GlobalObject &global : code.global_objects())
    if (!global.isDeclaration() && !global.hasLocalLinkage() &&
        !llvm::is_contained(exports, global.getName()))
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
  for (const ObjectConstant &constant : constants) {
    const auto *text = std::get_if<std::string>(&constant.value);
    llvm::Constant *value =
        text ? llvm::ConstantDataArray::getString(translation.context, *text)
             : llvm::ConstantInt::get(
                   llvm::Type::getInt64Ty(translation.context),
                   std::get<uint64_t>(constant.value));
    code.insertGlobalVariable(new llvm::GlobalVariable(
        value->getType(), /*isConstant=*/true,
        llvm::GlobalValue::ExternalLinkage, value, constant.name));
  }

  optimize(code, *translation.machine);

  SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream os(bytes);
  llvm::legacy::PassManager passes;
  if (translation.machine->addPassesToEmitFile(
          passes, os, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    emitError(module.getLoc()) << "LLVM emits no objects for " << target.triple;
    return nullptr;
  }
  passes.run(code);
  return std::make_unique<llvm::SmallVectorMemoryBuffer>(
      std::move(bytes), "fuse.o", /*RequiresNullTerminator=*/false);
}
