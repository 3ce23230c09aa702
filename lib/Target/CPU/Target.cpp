// Describes a CPU from LLVM's subtarget tables, and stores the description.

#include "Fuse/Target/CPU/Target.h"

#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <unistd.h>

using namespace mlir;
using namespace mlir::fuse;

// Passes look the target up for each function, and in a virtual machine each
// `cpuid` traps. So the host is asked once.
static const llvm::StringMap<bool> &getHostFeatures() {
  static const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return features;
}

static StringRef getHostName() {
  static const StringRef name = llvm::sys::getHostCPUName();
  return name;
}

bool Target::hasFeature(StringRef name) const {
  return llvm::any_of(llvm::split(features, ','), [&](StringRef feature) {
    return feature.consume_front("+") && feature == name;
  });
}

// No other maker's cores have SSE4a.
bool Target::isAmd() const { return hasFeature("sse4a"); }

bool Target::hasFma() const {
  // It is an extension on x86, and part of the base of every other 64-bit CPU.
  return !llvm::Triple(triple).isX86() || hasFeature("fma") ||
         hasFeature("fma4");
}

llvm::Error Target::checkRunsOnHost() const {
  llvm::Triple host(llvm::sys::getProcessTriple());
  if (llvm::Triple(triple).getArch() != host.getArch())
    return llvm::createStringError("code for " + triple + " cannot run on " +
                                   host.str());
  SmallVector<std::string> missing;
  for (const auto &[name, present] : getHostFeatures())
    if (!present && hasFeature(name))
      missing.push_back(name.str());
  if (missing.empty())
    return llvm::Error::success();
  llvm::sort(missing);
  return llvm::createStringError("code for the cpu '" + cpu +
                                 "' cannot run on this one, which lacks " +
                                 llvm::join(missing, ", "));
}

llvm::Expected<const llvm::Target &> Target::getBackend() const {
  // LLVM's registry is process-wide, and filling it is not thread-safe.
  static const bool registered = !llvm::InitializeNativeTarget() &&
                                 !llvm::InitializeNativeTargetAsmPrinter();
  std::string error = "LLVM has no backend for this machine";
  if (registered)
    if (const llvm::Target *backend =
            llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error))
      return *backend;
  return llvm::createStringError(error);
}

/// Lists the extensions that `target.cpu` implies. On the host, a hypervisor
/// may have switched some off, and a CPU newer than LLVM has more.
static llvm::Expected<std::string> listFeatures(const Target &target,
                                                bool isHost) {
  llvm::Expected<const llvm::Target &> backend = target.getBackend();
  if (!backend)
    return backend.takeError();
  llvm::Triple triple(target.triple);
  auto describe = [&](StringRef cpu) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        backend->createMCSubtargetInfo(triple, cpu, ""));
  };
  if (!describe("")->isCPUStringValid(target.cpu))
    return llvm::createStringError(
        "unknown cpu '" + target.cpu + "': use 'native' or an LLVM name for " +
        triple.getArchName() + ", as listed by `llc -mcpu=help`");
  std::unique_ptr<llvm::MCSubtargetInfo> info = describe(target.cpu);
  if (!isHost && triple.isX86() && !info->checkFeatures("+64bit"))
    return llvm::createStringError("the cpu '" + target.cpu +
                                   "' cannot run 64-bit code");

  const llvm::StringMap<bool> &host = getHostFeatures();
  llvm::SubtargetFeatures features;
  for (const llvm::SubtargetFeatureKV &feature :
       info->getAllProcessorFeatures()) {
    bool implied = info->hasFeature(feature.Value);
    auto detected = host.find(feature.Key);
    bool detectable = detected != host.end();
    // On x86 the rest are tuning hints, which the CPU's name brings back.
    if (triple.isX86() && !detectable)
      continue;
    bool present = isHost && detectable ? detected->second : implied;
    if (present || implied)
      features.AddFeature(feature.Key, present);
  }
  return features.getString();
}

static void readHostCaches([[maybe_unused]] Target &target) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
    target.l1Bytes = bytes;
  if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.l2Bytes = bytes;
#endif
}

llvm::Expected<Target> Target::describe(StringRef cpu) {
  bool isHost = cpu == "native";
  Target target;
  target.triple = llvm::sys::getProcessTriple();
  target.cpu = isHost ? getHostName() : cpu;
  if (llvm::Error error =
          listFeatures(target, isHost).moveInto(target.features))
    return error;

  if (target.hasFeature("avx512f")) {
    target.vectorBytes = 64;
    target.vectorRegisters = 32;
    target.l2Bytes = 1 << 20;
  } else if (target.hasFeature("avx")) {
    target.vectorBytes = 32;
  } else if (llvm::Triple(target.triple).isAArch64()) {
    target.vectorRegisters = 32;
  }
  if (isHost)
    readHostCaches(target);
  return target;
}

FailureOr<Target> Target::lookup(Operation *op) {
  // Of nested modules, the innermost that names a CPU counts.
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  while (module && !module->hasAttr(kTargetAttr))
    module = module->getParentOfType<ModuleOp>();
  FailureOr<fexec::TargetAttr> stored =
      module ? readTarget(module) : fexec::TargetAttr();
  if (failed(stored))
    return failure();

  fexec::TargetAttr given = *stored;
  Target target;
  if (llvm::Error error = describe(given ? given.getCpu().getValue() : "native")
                              .moveInto(target))
    return emitError((module ? module.getOperation() : op)->getLoc())
           << "in '" << kTargetAttr
           << "': " << llvm::toString(std::move(error));
  if (!given)
    return target;
  if (StringAttr triple = given.getTriple())
    target.triple = triple.str();
  if (StringAttr features = given.getFeatures())
    target.features = features.str();
  target.vectorBytes = given.getVectorBytes().value_or(target.vectorBytes);
  target.vectorRegisters =
      given.getVectorRegisters().value_or(target.vectorRegisters);
  target.l1Bytes = given.getL1Bytes().value_or(target.l1Bytes);
  target.l2Bytes = given.getL2Bytes().value_or(target.l2Bytes);
  return target;
}

void Target::attachTo(ModuleOp module) const {
  Builder builder(module);
  module->setAttr(kTargetAttr,
                  builder.getAttr<fexec::TargetAttr>(
                      builder.getStringAttr(cpu), builder.getStringAttr(triple),
                      builder.getStringAttr(features), vectorBytes,
                      vectorRegisters, l1Bytes, l2Bytes));
}
