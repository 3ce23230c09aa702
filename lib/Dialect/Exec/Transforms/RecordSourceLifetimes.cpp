// Finds the launches of `<entry>_prepare` during which each source is needed.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "mlir/Analysis/SliceAnalysis.h"

namespace mlir::fexec {
#define GEN_PASS_DEF_RECORDSOURCELIFETIMES
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"
} // namespace mlir::fexec

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fuse;

/// Only then is it known which launches come before an op.
static bool isStraightLine(func::FuncOp function) {
  return function.getBody().hasOneBlock() &&
         llvm::all_of(function.front(), [](Operation &op) {
           auto launch = dyn_cast<LaunchOp>(op);
           return op.getNumRegions() == 0 &&
                  !(launch && launch.getOwnScratch());
         });
}

static std::vector<WeightsInfo::Lifetime> findLifetimes(func::FuncOp prepare) {
  DenseMap<Operation *, int64_t> launchesBefore;
  int64_t launches = 0;
  for (Operation &op : prepare.front()) {
    launchesBefore[&op] = launches;
    launches += isa<LaunchOp>(op) ? 1 : 0;
  }

  std::vector<WeightsInfo::Lifetime> lifetimes;
  for (Value source : prepare.getArguments()) {
    SetVector<Operation *> readers;
    getForwardSlice(source, &readers);
    WeightsInfo::Lifetime lifetime{INT64_MAX, 0};
    for (Operation *reader : readers) {
      lifetime.end = std::max(lifetime.end, launchesBefore[reader] + 1);
      // A view may be taken long before, and needs only the address.
      if (!isMemoryEffectFree(reader))
        lifetime.begin = std::min(lifetime.begin, launchesBefore[reader]);
    }
    lifetime.begin = std::min(lifetime.begin, lifetime.end);
    lifetimes.push_back(lifetime);
  }
  return lifetimes;
}

namespace {
struct RecordSourceLifetimes
    : fexec::impl::RecordSourceLifetimesBase<RecordSourceLifetimes> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<std::vector<EntryInfo>> entries = readEntries(module);
    if (failed(entries))
      return signalPassFailure();
    for (EntryInfo &info : *entries) {
      auto prepare = module.lookupSymbol<func::FuncOp>(info.name + "_prepare");
      info.weights.lifetimes.clear();
      if (prepare && isStraightLine(prepare) &&
          prepare.getNumArguments() == info.weights.sources.size())
        info.weights.lifetimes = findLifetimes(prepare);
    }
    if (!entries->empty() && failed(writeEntries(module, *entries)))
      signalPassFailure();
  }
};
} // namespace
