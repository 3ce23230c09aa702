// Turns each entry into a list of calls, and records what they are.

#include "BlockedMatrix.h"
#include "CarriedPorts.h"
#include "EntryOps.h"
#include "ForeignLinalg.h"
#include "Fuse/Conversion/Passes.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Dialect/Tensor/IR/SharedResults.h"
#include "Fuse/Support/ControlFlow.h"
#include "Fuse/Support/LinalgLoops.h"
#include "Fuse/Support/Refusal.h"
#include "Insertions.h"
#include "KernelList.h"
#include "Lowering.h"
#include "Ranges.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_TENSORTOLINALG
#include "Fuse/Conversion/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

StringRef fuse::getKernelKind(Operation *op) {
  if (auto kind = op->getAttrOfType<StringAttr>(kKindAttr))
    return kind.getValue();
  if (isa<fgraph::ArgMaxOp, fgraph::ArgMinOp>(op))
    return "reduce";
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel)
    return "other";
  return AnchorInterface::get(kernel.getAnchor()).getKind(kernel);
}

static FailureOr<PortInfo> describePort(func::FuncOp function, Type type,
                                        DictionaryAttr attributes,
                                        const Twine &fallback) {
  PortInfo port{fallback.str(), dyn_cast<RankedTensorType>(type), {}};
  if (attributes) {
    if (auto name = attributes.getAs<StringAttr>(kNameAttr))
      port.name = name.str();
    if (auto names = attributes.getAs<ArrayAttr>(kDimsAttr))
      for (Attribute name : names)
        port.dimNames.push_back(
            isa<StringAttr>(name) ? cast<StringAttr>(name).str() : "");
  }
  if (!port.type || !port.type.getElementType().isIntOrFloat())
    return function.emitError("'")
           << port.name << "' of @" << function.getName() << " is " << type
           << ", not a number or a ranked tensor of numbers";
  return port;
}

static FailureOr<EntryInfo> describeSignature(func::FuncOp function) {
  EntryInfo entry;
  entry.name = function.getName().str();
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    auto port = describePort(function, type, function.getArgAttrDict(i),
                             "arg" + Twine(i));
    if (failed(port))
      return failure();
    entry.inputs.push_back(*port);
  }
  for (auto [i, type] : llvm::enumerate(function.getResultTypes())) {
    auto port = describePort(function, type, function.getResultAttrDict(i),
                             "result" + Twine(i));
    if (failed(port))
      return failure();
    entry.outputs.push_back(*port);
  }
  return entry;
}

/// Whether `op` calls a library, or describes such a call in a backend's types.
static bool belongsToBackend(Operation *op) {
  return isLibraryCall(op) || llvm::any_of(op->getResults(), [](Value result) {
           return !isa<BuiltinDialect>(result.getType().getDialect()) &&
                  llvm::any_of(result.getUsers(), belongsToBackend);
         });
}

static LogicalResult checkCompilable(func::FuncOp function) {
  for (Operation *op : getProgramOps(function.getBody())) {
    bool isOwn = isa_and_present<fgraph::GraphDialect, FTensorDialect>(
                     op->getDialect()) &&
                 llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
    if (!isOwn && !isEntryOp(op) && !belongsToBackend(op) && !canRunAsLoops(op))
      return refuseUnknownOp(op);
  }
  return success();
}

/// Each result needs a kernel that writes it to the caller's memory.
static LogicalResult checkResults(func::FuncOp function) {
  SmallVector<SharedResult> shared =
      findSharedResults(&function.front().back());
  if (shared.empty())
    return success();
  return function.emitError("no kernel of its own writes result ")
         << shared.front().position
         << ": run ftensor-copy-shared-results first";
}

static void replaceWithCall(IRRewriter &rewriter, Operation *op,
                            func::CallOp call) {
  for (auto [old, result] : llvm::zip(op->getResults(), call.getResults())) {
    // Only views use a result whose sizes its op does not spell out.
    if (ToPackedOp packer = getPacker(old))
      rewriter.replaceOp(packer, result);
    else if (getKnownExtents(old))
      replaceWithView(rewriter, old, result);
    else
      rewriter.replaceAllUsesWith(old, result);
  }
  rewriter.eraseOp(op);
}

/// The last one gives the results of `op`, and is null if it has no lowering.
static SmallVector<func::CallOp> emitCalls(Operation *op, Lowering &lowering) {
  if (getStrategy(op) && getFamily(op) == AnchorFamily::Concat)
    return lowerConcat(cast<KernelOp>(op), lowering);
  if (getStrategy(op))
    return {lowerWithStrategy(op, lowering)};
  if (isa<linalg::LinalgOp>(op))
    return {lowerForeignLinalg(op, lowering)};
  return {nullptr};
}

/// Returns the call that has replaced `op`, or null after an error.
static func::CallOp lowerToCall(Operation *op, IRRewriter &rewriter,
                                Lowering &lowering, KernelList &kernels) {
  if (isa<RangeOp>(op)) {
    op->emitOpError("must read a kernel that runs in each call, and have "
                    "bounds that earlier kernels make for it alone");
    return nullptr;
  }
  if (isa<ftensor::InsertOp>(op)) {
    op->emitOpError("must be the only reader of a kernel that runs in each "
                    "call, and have its other operands made before that");
    return nullptr;
  }
  rewriter.setInsertionPoint(op);
  SmallVector<func::CallOp> calls = emitCalls(op, lowering);
  func::CallOp &call = calls.back();
  if (!call) {
    // The lowering of a strategy has given its own reason.
    if (!getStrategy(op))
      op->emitOpError(takesStrategy(op)
                          ? "has no strategy: run fuse-select-strategy first"
                          : "is no kernel yet: run fuse-graph-to-tensor first");
    return nullptr;
  }
  if (auto kernel = dyn_cast<KernelOp>(op)) {
    call = absorbRanges(kernel, call, lowering.library);
    call = absorbInsertions(kernel, call, lowering.library);
  }
  auto preparations = std::exchange(lowering.preparations, {});
  if (op->hasAttr(kConstantAttr))
    for (func::CallOp each : llvm::concat<func::CallOp>(preparations, calls))
      each->setAttr(kConstantAttr, rewriter.getUnitAttr());
  else
    for (func::CallOp each : calls)
      kernels.add(op, each, preparations);
  replaceWithCall(rewriter, op, call);
  return call;
}

/// Such an op waits for its readers, which mostly need only its operands.
static bool isBlockedConstant(Operation *op) {
  return isa<fgraph::DequantizeBlocksOp>(op) && op->hasAttr(kConstantAttr);
}

static LogicalResult lowerBlock(Block &block, IRRewriter &rewriter,
                                Lowering &lowering, KernelList &kernels) {
  for (Operation *op = &block.front(); op; op = op->getNextNode()) {
    if (isControlFlow(op))
      for (Region &region : op->getRegions())
        if (!region.empty() &&
            failed(lowerBlock(region.front(), rewriter, lowering, kernels)))
          return failure();
    if (isLibraryCall(op))
      kernels.add(op, op);
    if (!isa<ftensor::InsertOp, KernelOp, RangeOp, linalg::LinalgOp>(op) &&
        (!isa<fgraph::GraphDialect>(op->getDialect()) ||
         isa<fgraph::ConstantOp, fgraph::EntropyOp>(op) ||
         isBlockedConstant(op)))
      continue;
    op = lowerToCall(op, rewriter, lowering, kernels);
    if (!op)
      return failure();
  }
  return success();
}

/// Computes the matrices that something still reads whole.
static LogicalResult lowerBlockedConstants(func::FuncOp function,
                                           IRRewriter &rewriter,
                                           Lowering &lowering,
                                           KernelList &kernels) {
  // The panels come after these ops.
  lowering.blockPackers.clear();
  for (Operation *op : llvm::filter_to_vector(getProgramOps(function.getBody()),
                                              isBlockedConstant)) {
    if (getReaders(op->getResult(0)).empty())
      eraseWithViews(rewriter, op);
    else if (!lowerToCall(op, rewriter, lowering, kernels))
      return failure();
  }
  return success();
}

/// Moves `op`, which depends on constants alone, before the `outermost` control
/// flow around it.
static void moveOutOfControlFlow(Operation *op, Operation *outermost) {
  if (!op || !outermost->isProperAncestor(op))
    return;
  for (Value operand : op->getOperands())
    moveOutOfControlFlow(operand.getDefiningOp(), outermost);
  op->moveBefore(outermost);
}

static FailureOr<EntryInfo> lowerEntry(func::FuncOp function,
                                       KernelLibrary &library) {
  if (!function.getBody().hasOneBlock())
    return function.emitError(
        "Fuse cannot compile a function with branches. Run lift-cf-to-scf "
        "first, or use abi=memref, which leaves them to your own passes");
  wrapScalarPorts(function);
  FailureOr<EntryInfo> entry = describeSignature(function);
  if (failed(entry) || failed(checkCompilable(function)) ||
      failed(checkResults(function)))
    return failure();
  normalizeEntryOps(function);
  exposeLinalgSizes(function);

  IRRewriter rewriter(function.getContext());
  Lowering lowering{rewriter, library};
  KernelList kernels(function);
  findBlockPackers(function, lowering);
  if (failed(lowerBlock(function.front(), rewriter, lowering, kernels)) ||
      failed(lowerBlockedConstants(function, rewriter, lowering, kernels)))
    return failure();
  entry->kernels = kernels.take();
  for (Operation *op : llvm::filter_to_vector(getProgramOps(function.getBody()),
                                              llvm::IsaPred<FromPackedOp>))
    eraseWithViews(rewriter, op);
  // Weights are prepared once, and regions share those that they pack alike.
  for (Operation *op : getProgramOps(function.getBody()))
    if (op->hasAttr(kConstantAttr))
      moveOutOfControlFlow(op, function.front().findAncestorOpInBlock(*op));
  useStorageTypes(function);
  fexec::markAsEntry(function);
  // Folds the views, and drops the unused destinations.
  (void)applyPatternsGreedily(function, {});
  return entry;
}

/// Whether `function` is a public one of the source, which becomes an entry.
static bool isGraph(func::FuncOp function) {
  return function.isPublic() && !function.isExternal() &&
         !fexec::isKernel(function) && !fexec::isTask(function);
}

namespace {
struct TensorToLinalg : fuse::impl::TensorToLinalgBase<TensorToLinalg> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    KernelLibrary library(module);
    SmallVector<EntryInfo, 1> entries;
    for (func::FuncOp function :
         llvm::filter_to_vector(module.getOps<func::FuncOp>(), isGraph)) {
      FailureOr<EntryInfo> entry = lowerEntry(function, library);
      if (failed(entry) || failed(restoreSourcePorts(module, *entry)))
        return signalPassFailure();
      entries.push_back(std::move(*entry));
    }
    std::move(library).eraseUnused();
    if (failed(writeEntries(module, entries)))
      signalPassFailure();
  }
};
} // namespace
