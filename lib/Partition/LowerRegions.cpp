// Has each backend convert its regions, and puts the result back in the entry.

#include "Fuse/Partition/Backend.h"
#include "Fuse/Partition/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_LOWERREGIONS
#include "Fuse/Partition/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

/// Upstream's inliner would wrap each location in that of the call, and so hide
/// the source nodes from the report.
static void inlineRegion(func::CallOp call, func::FuncOp region) {
  IRRewriter rewriter(call);
  IRMapping mapping;
  mapping.map(region.getArguments(), call.getOperands());
  for (Operation &op : region.front().without_terminator())
    rewriter.clone(op, mapping);
  rewriter.replaceOp(
      call,
      llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                          [&](Value value) { return mapping.lookup(value); }));
}

namespace {
struct LowerRegions : fuse::impl::LowerRegionsBase<LowerRegions> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<StringRef, func::FuncOp> regions;
    for (auto function : module.getOps<func::FuncOp>()) {
      if (!function->hasAttr(kBackendAttr))
        continue;
      if (!function.isPrivate() || !function.getBody().hasOneBlock() ||
          !isa<func::ReturnOp>(function.front().back()) ||
          !function.getOps<func::CallOp>().empty()) {
        function.emitError("a region must be private, with one block and no "
                           "calls");
        return signalPassFailure();
      }
      const Backend *backend = Backends::lookup(function);
      if (!backend || failed(backend->lowerRegion(function)))
        return signalPassFailure();
      regions[function.getName()] = function;
    }
    if (regions.empty())
      return markAllAnalysesPreserved();

    module.walk([&](func::CallOp call) {
      if (func::FuncOp region = regions.lookup(call.getCallee());
          region && call->getParentOfType<ModuleOp>() == module)
        inlineRegion(call, region);
    });
    for (func::FuncOp region : regions.values())
      region.erase();
  }
};
} // namespace
