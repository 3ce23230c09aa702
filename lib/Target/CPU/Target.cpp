// Describes a CPU from LLVM's subtarget tables, and stores the description.

#include "Fuse/Target/CPU/Target.h"

#include "../../Codegen/CPU/Family.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>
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

static llvm::Triple getHostTriple() {
  return llvm::Triple(llvm::sys::getProcessTriple());
}

bool Target::isForeign() const {
  return llvm::Triple(triple).getArch() != getHostTriple().getArch();
}

llvm::Error Target::checkArchitecture() const {
  if (!isForeign())
    return llvm::Error::success();
  return llvm::createStringError(
      "code for " + triple + " cannot run on " + getHostTriple().str() +
      ": compile without the option 'target' to run it here, or make a "
      "library with fuse-compile and call that on the other machine");
}

llvm::Error Target::checkRunsOnHost() const {
  if (llvm::Error error = checkArchitecture())
    return error;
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
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    for (const Family &family : Family::getAll())
      family.registerBackend();
  });
  std::string ignored;
  if (const llvm::Target *backend =
          llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), ignored))
    return *backend;
  return llvm::createStringError("this LLVM has no backend for " + triple +
                                 ": build Fuse with one that has");
}

/// The full spelling of `given`, if the runtime is written for that system.
static llvm::Expected<std::string> normalizeTriple(StringRef given) {
  llvm::Triple host = getHostTriple(), triple(llvm::Triple::normalize(given));
  if (given.empty() || triple == host)
    return host.str();
  const Family *family = Family::find(triple);
  if (family && triple.isOSLinux() &&
      (triple.getEnvironment() == llvm::Triple::GNU ||
       !triple.hasEnvironment()))
    return triple.getArch() == host.getArch()
               ? host.str()
               : llvm::Triple::normalize(family->triple);
  return llvm::createStringError(
      "unknown target '" + given + "': use " +
      llvm::join(
          llvm::map_range(Family::getAll(), std::mem_fn(&Family::triple)),
          " or "));
}

/// Null unless LLVM knows `cpu` for this triple.
static std::unique_ptr<llvm::MCSubtargetInfo>
findCpu(const llvm::Triple &triple, StringRef cpu) {
  std::string ignored;
  const llvm::Target *backend =
      llvm::TargetRegistry::lookupTarget(triple, ignored);
  auto describe = [&](StringRef name) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        backend->createMCSubtargetInfo(triple, name, ""));
  };
  return backend && describe("")->isCPUStringValid(cpu) ? describe(cpu)
                                                        : nullptr;
}

static llvm::Error refuseCpu(const Target &target) {
  StringRef triple = target.triple, architecture = triple.split('-').first;
  for (const Family &family : Family::getAll())
    if (findCpu(llvm::Triple(llvm::Triple::normalize(family.triple)),
                target.cpu))
      return llvm::createStringError("the cpu '" + target.cpu +
                                     "' is not one of " + architecture +
                                     ": set the option 'target' to " +
                                     family.triple + ", or name another cpu");
  return llvm::createStringError(
      "unknown cpu '" + target.cpu + "': use 'native' or an LLVM name for " +
      architecture + ", as listed by `llc -mtriple=" + architecture +
      " -mcpu=help`");
}

/// Lists the extensions that `target.cpu` implies. On the host, a hypervisor
/// may have switched some off, and a CPU newer than LLVM has more.
static llvm::Expected<std::string> listFeatures(const Target &target,
                                                bool isHost) {
  if (llvm::Error error = target.getBackend().takeError())
    return error;
  llvm::Triple triple(target.triple);
  std::unique_ptr<llvm::MCSubtargetInfo> info = findCpu(triple, target.cpu);
  if (!info)
    return refuseCpu(target);
  const Family *family = Family::find(triple);
  if (!isHost && family && !info->checkFeatures(family->requiredFeatures))
    return llvm::createStringError("the cpu '" + target.cpu +
                                   "' cannot run 64-bit code");

  const llvm::StringMap<bool> &host = getHostFeatures();
  bool dropsHints =
      family && family->detectsAllExtensions && !target.isForeign();
  // `SubtargetFeatures` would put them in lower case, which not all are.
  SmallVector<std::string> features;
  for (const llvm::SubtargetFeatureKV &feature :
       info->getAllProcessorFeatures()) {
    bool implied = info->hasFeature(feature.Value);
    auto detected = host.find(feature.Key);
    bool detectable = detected != host.end();
    if (dropsHints && !detectable)
      continue;
    bool present = isHost && detectable ? detected->second : implied;
    if (present || implied)
      features.push_back((Twine(present ? "+" : "-") + feature.Key).str());
  }
  return llvm::join(features, ",");
}

static void readHostCaches([[maybe_unused]] Target &target) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
    target.l1Bytes = bytes;
  if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.l2Bytes = bytes;
#endif
}

llvm::Expected<Target> Target::describe(StringRef cpu, StringRef triple) {
  Target target;
  if (llvm::Error error = normalizeTriple(triple).moveInto(target.triple))
    return error;
  const Family *family = Family::find(llvm::Triple(target.triple));
  bool isHost = cpu == "native" && !target.isForeign();
  target.cpu = cpu;
  if (cpu == "native")
    target.cpu = isHost ? getHostName() : family->baseline;
  if (llvm::Error error =
          listFeatures(target, isHost).moveInto(target.features))
    return error;
  if (family)
    family->describeCore(target);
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
  StringRef cpu = given ? given.getCpu().getValue() : "native";
  StringRef triple =
      given && given.getTriple() ? given.getTriple().getValue() : "";
  if (llvm::Error error = describe(cpu, triple).moveInto(target))
    return emitError((module ? module.getOperation() : op)->getLoc())
           << "in '" << kTargetAttr
           << "': " << llvm::toString(std::move(error));
  if (!given)
    return target;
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
