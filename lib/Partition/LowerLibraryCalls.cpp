// Has each backend turn its bufferized ops into calls of its runtime.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Partition/Backend.h"
#include "Fuse/Partition/Passes.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_LOWERLIBRARYCALLS
#include "Fuse/Partition/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

namespace {
struct LowerLibraryCalls
    : fuse::impl::LowerLibraryCallsBase<LowerLibraryCalls> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    SmallVector<Operation *> calls;
    for (Operation &op : getOperation().getOps())
      if (isLibraryCall(&op))
        calls.push_back(&op);
    if (calls.empty())
      return markAllAnalysesPreserved();

    for (Operation *call : calls) {
      rewriter.setInsertionPoint(call);
      const Backend *backend = Backends::lookup(call);
      if (!backend || failed(backend->lowerCall(rewriter, call)))
        return signalPassFailure();
    }
    // The ops that described the calls.
    (void)runRegionDCE(rewriter, getOperation()->getRegions());
  }
};
} // namespace
