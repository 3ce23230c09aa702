// Makes one module of the host and its compiled graphs.

#include "Fuse/MemRefABI/Passes.h"
#include "Fuse/Runtime/Runtime.h"
#include "GraphCalls.h"
#include "GraphRecord.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_LINKGRAPHS
#include "Fuse/MemRefABI/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

/// The host's code generator may be set up for any CPU.
static void applyTarget(LLVM::LLVMFuncOp function, const Target &target) {
  Builder b(function);
  function.setTargetCpu(target.cpu);
  if (!target.features.empty())
    function.setTargetFeaturesAttr(
        LLVM::TargetFeaturesAttr::get(b.getContext(), target.features));
  SmallVector<Attribute> attributes;
  if (ArrayAttr given = function.getPassthroughAttr())
    llvm::append_range(attributes, given);
  std::string bits = std::to_string(8 * target.vectorBytes);
  // Otherwise Intel's CPUs get each 512-bit vector in two halves.
  for (StringRef name : {"prefer-vector-width", "min-legal-vector-width"})
    attributes.push_back(b.getStrArrayAttr({name, bits}));
  function.setPassthroughAttr(b.getArrayAttr(attributes));
}

/// Whether `declaration` still is what `fuse-outline-graphs` made for `entry`.
static bool fits(func::FuncOp declaration, const EntryInfo &entry) {
  auto fitsOutput = [](Type type, const PortInfo &port) {
    return type == port.type;
  };
  auto fitsInput = [](Type type, const PortInfo &port) {
    if (type.isIndex())
      return port.type.getShape().equals({ShapedType::kDynamic, 0});
    return type == port.type ||
           (type == port.type.getElementType() && port.type.getRank() == 0);
  };
  return declaration.isExternal() &&
         llvm::equal(declaration.getArgumentTypes(), entry.inputs, fitsInput) &&
         llvm::equal(declaration.getResultTypes(), entry.outputs, fitsOutput);
}

/// Has the runtime free what it keeps for `records` when the code is unloaded.
static LogicalResult addDestructor(Linker &linker, ModuleOp host,
                                   ArrayRef<FlatSymbolRefAttr> records) {
  ImplicitLocOpBuilder b(host.getLoc(), host.getContext());
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  Type nothing = b.getType<LLVM::LLVMVoidType>();
  LLVM::LLVMFuncOp release = linker.declare(
      "fuseReleaseGraph", LLVM::LLVMFunctionType::get(nothing, pointer));
  if (!release)
    return failure();
  auto destructor = LLVM::LLVMFuncOp::create(
      b, "fuse.release", LLVM::LLVMFunctionType::get(nothing, {}),
      LLVM::Linkage::Internal);
  Attribute name = SymbolRefAttr::get(linker.add(destructor));
  b.setInsertionPointToStart(destructor.addEntryBlock(b));
  for (FlatSymbolRefAttr record : records)
    LLVM::CallOp::create(b, release,
                         Value(LLVM::AddressOfOp::create(b, pointer, record)));
  LLVM::ReturnOp::create(b, ValueRange());

  constexpr int32_t kDefaultPriority = 65535;
  b.setInsertionPointToEnd(host.getBody());
  LLVM::GlobalDtorsOp::create(b, b.getArrayAttr(name),
                              b.getI32ArrayAttr(kDefaultPriority),
                              b.getArrayAttr(b.getAttr<LLVM::ZeroAttr>()));
  return success();
}

static int64_t getThreads(ModuleOp host) {
  auto threads = host->getAttrOfType<IntegerAttr>(kThreadsAttr);
  return threads ? static_cast<int64_t>(
                       threads.getValue().getLimitedValue(FUSE_MAX_THREADS))
                 : 0;
}

static LogicalResult linkGraphs(ModuleOp host, ModuleOp graphs) {
  FailureOr<std::vector<EntryInfo>> entries = readEntries(graphs);
  FailureOr<Target> target = Target::lookup(graphs);
  if (failed(entries) || failed(target))
    return failure();
  for (auto function : graphs.getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal())
      applyTarget(function, *target);
  Linker linker(host);
  if (failed(linker.absorb(graphs)))
    return failure();

  llvm::StringMap<SmallVector<func::CallOp>> calls;
  for (auto function : host.getOps<func::FuncOp>())
    function.walk(
        [&](func::CallOp call) { calls[call.getCallee()].push_back(call); });
  SmallVector<FlatSymbolRefAttr> records;
  for (const EntryInfo &entry : *entries) {
    auto declaration = linker.symbols.lookup<func::FuncOp>(entry.name);
    // The host's own passes may have dropped it with its callers.
    if (!declaration)
      continue;
    if (!fits(declaration, entry))
      return emitError(declaration.getLoc(), "@")
             << entry.name
             << " no longer declares its graph: bufferize the program only "
                "after Fuse's last stage";
    FailureOr<FlatSymbolRefAttr> record = addGraphRecord(
        linker, entry, *target, getThreads(host), declaration.getLoc());
    if (failed(record) || failed(lowerGraphCalls(linker, declaration, *record,
                                                 calls[entry.name])))
      return failure();
    records.push_back(*record);
  }
  linker.symbols.erase(graphs);
  return records.empty() ? success() : addDestructor(linker, host, records);
}

namespace {
struct LinkGraphs : fuse::impl::LinkGraphsBase<LinkGraphs> {
  void runOnOperation() override {
    ModuleOp host = getOperation();
    auto graphs = host.lookupSymbol<ModuleOp>(kGraphsModuleName);
    if (!graphs)
      return markAllAnalysesPreserved();
    // A program without graphs needs no runtime.
    if (llvm::all_of(graphs.getOps<FunctionOpInterface>(),
                     [](auto function) { return function.isExternal(); }))
      return graphs.erase();
    if (failed(linkGraphs(host, graphs)))
      signalPassFailure();
  }
};
} // namespace
