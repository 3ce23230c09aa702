// Has each backend turn its bufferized ops into calls of its runtime.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Partition/Backend.h"
#include "Fuse/Partition/Passes.h"
#include "Fuse/Support/ControlFlow.h"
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
    auto calls = llvm::filter_to_vector(getProgramOps(getOperation().getBody()),
                                        isLibraryCall);
    if (calls.empty())
      return markAllAnalysesPreserved();

    for (Operation *call : calls) {
      rewriter.setInsertionPoint(call);
      Attribute record = call->getAttr(fexec::kRecordAttr);
      Operation *next = call->getNextNode();
      const Backend *backend = Backends::lookup(call);
      if (!backend || failed(backend->lowerCall(rewriter, call)))
        return signalPassFailure();
      if (record && isa_and_present<fexec::InvokeOp>(next->getPrevNode()))
        next->getPrevNode()->setAttr(fexec::kRecordAttr, record);
    }
    // The ops that described the calls.
    (void)runRegionDCE(rewriter, getOperation()->getRegions());
  }
};
} // namespace
