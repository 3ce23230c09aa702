// Loads an object with ORC, against the runtime and the system's libraries.

#include "Fuse/Execution/LoadedCode.h"

#include "Fuse/Runtime/BFloat16.h"
#include "Fuse/Runtime/Carry.h"
#include "Fuse/Runtime/DNNL.h"
#include "Fuse/Runtime/Entropy.h"
#include "Fuse/Runtime/Heap.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

using namespace llvm;
using mlir::fuse::LoadedCode;

namespace {
/// Names the generated functions in the file where `perf` looks for them.
class PerfMap : public orc::LinkGraphLinkingLayer::Plugin {
public:
  void modifyPassConfig(orc::MaterializationResponsibility &,
                        jitlink::LinkGraph &,
                        jitlink::PassConfiguration &config) override {
    // No relocation refers to a task that is called within its section.
    config.PrePrunePasses.emplace_back(jitlink::markAllSymbolsLive);
    config.PostFixupPasses.emplace_back(append);
  }
  Error notifyFailed(orc::MaterializationResponsibility &) override {
    return Error::success();
  }
  Error notifyRemovingResources(orc::JITDylib &, orc::ResourceKey) override {
    return Error::success();
  }
  void notifyTransferringResources(orc::JITDylib &, orc::ResourceKey,
                                   orc::ResourceKey) override {}

private:
  static Error append(jitlink::LinkGraph &graph) {
    std::string path =
        formatv("/tmp/perf-{0}.map", sys::Process::getProcessId());
    std::error_code code;
    raw_fd_ostream os(path, code, sys::fs::OF_Append);
    if (code)
      return createFileError(path, code);
    for (jitlink::Symbol *symbol : graph.defined_symbols())
      if (symbol->isCallable() && symbol->hasName())
        os << formatv("{0:x-} {1:x-} {2}\n", symbol->getAddress().getValue(),
                      symbol->getSize(), *symbol->getName());
    return Error::success();
  }
};
} // namespace

static Error linkLibraries(orc::LLJIT &jit, decltype(&fuseLaunch) launch) {
  orc::JITDylib &library = jit.getMainJITDylib();
  // A host such as Python may not have these among its global symbols.
  for (const char *name : {"libm.so.6", "libgcc_s.so.1"}) {
    auto generator = orc::DynamicLibrarySearchGenerator::Load(name, '\0');
    if (generator)
      library.addGenerator(std::move(*generator));
    else
      consumeError(generator.takeError());
  }

  orc::SymbolMap symbols;
  auto define = [&](StringRef name, auto *function) {
    symbols[jit.mangleAndIntern(name)] =
        orc::ExecutorSymbolDef::fromPtr(function, JITSymbolFlags::Exported);
  };
  define("fuseLaunch", launch);
  define("fuseReserve", fuseReserve);
  define("fuseLaunchWithHeap", fuseLaunchWithHeap);
  define("fuseHandOver", fuseHandOver);
  define("fuseReturnHeap", fuseReturnHeap);
  define("fuseDrawEntropy", fuseDrawEntropy);
  define("fuseSavePositions", fuseSavePositions);
  define("fuseDnnlPlan", fuseDnnlPlan);
  define("fuseDnnlRun", fuseDnnlRun);
  define("__truncsfbf2", fuseFloatToBFloat16);
  define("__truncdfbf2", fuseDoubleToBFloat16);
  return library.define(orc::absoluteSymbols(std::move(symbols)));
}

std::array<std::string, 2> mlir::fuse::getEntrySymbols(StringRef entry) {
  return {("fuse_" + entry + "_plan").str(), ("fuse_" + entry + "_run").str()};
}

Expected<LoadedCode> LoadedCode::load(std::unique_ptr<MemoryBuffer> object,
                                      StringRef entry, bool perfMap,
                                      decltype(&fuseLaunch) launch) {
  auto createLinker = [&](orc::ExecutionSession &session)
      -> Expected<std::unique_ptr<orc::ObjectLayer>> {
    auto linker = std::make_unique<orc::ObjectLinkingLayer>(session);
    if (perfMap)
      linker->addPlugin(std::make_shared<PerfMap>());
    return linker;
  };
  LoadedCode code;
  if (Error error = orc::LLJITBuilder()
                        .setPlatformSetUp(orc::setUpInactivePlatform)
                        .setObjectLinkingLayerCreator(createLinker)
                        .create()
                        .moveInto(code.jit))
    return error;

  // A lookup says only that linking failed. The session is told why.
  auto reason = std::make_shared<std::string>();
  code.jit->getExecutionSession().setErrorReporter(
      [reason](Error error) { *reason = toString(std::move(error)); });
  if (Error error = linkLibraries(*code.jit, launch))
    return error;
  if (Error error = code.jit->addObjectFile(std::move(object)))
    return error;

  auto [planSymbol, runSymbol] = getEntrySymbols(entry);
  for (const auto &[name, function] :
       {std::pair(planSymbol, &code.plan), std::pair(runSymbol, &code.run)}) {
    Expected<orc::ExecutorAddr> address = code.jit->lookup(name);
    if (!address) {
      std::string failure = toString(address.takeError());
      return createStringError("cannot link the generated code: " +
                               (reason->empty() ? failure : *reason));
    }
    *function = address->toPtr<FuseEntryPoint>();
  }
  return code;
}
