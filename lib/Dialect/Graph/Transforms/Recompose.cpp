// Runs the user's rules and the built-in families, then reports near misses.

#include "Families.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/Provenance.h"
#include "Fuse/Support/UsesTensors.h"
#include "UserRules.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/IR/Remarks.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_RECOMPOSE
#define GEN_PASS_REGISTRATION
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;

void fgraph::registerPasses() { registerGraphPasses(); }

/// The functions of `module` that use tensors, or the module itself if it uses
/// one outside of any function.
static SmallVector<Operation *> findGraphs(ModuleOp module) {
  SmallVector<Operation *> graphs;
  for (Operation &child : *module.getBody()) {
    if (!fuse::usesTensors(&child))
      continue;
    if (!child.hasTrait<OpTrait::IsIsolatedFromAbove>())
      return {module};
    graphs.push_back(&child);
  }
  return graphs;
}

namespace {
struct Recompose : fgraph::impl::RecomposeBase<Recompose> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(checkFamilyNames()) || failed(applyRules()))
      signalPassFailure();
  }

private:
  bool isEnabled(const Family &family) const {
    return !llvm::is_contained(disable, family.name);
  }

  LogicalResult checkFamilyNames() {
    SmallVector<StringRef> known = getRuleFamilies();
    for (StringRef name : disable)
      if (!llvm::is_contained(known, name))
        return emitError(UnknownLoc::get(&getContext()))
               << "cannot disable '" << name
               << "': the families of graph rules are "
               << llvm::join(known, ", ");
    return success();
  }

  LogicalResult applyRules() {
    OwningOpRef<ModuleOp> userRules;
    if (!rules.empty()) {
      userRules = loadUserRules(rules, &getContext());
      if (!userRules)
        return failure();
      if (userRules->getBody()->empty())
        userRules = nullptr;
    }

    RuleTracker tracker;
    auto applyWith = [&](function_ref<bool(const Family &)> isChosen) {
      RewritePatternSet patterns(&getContext());
      for (const Family &family : getFamilies())
        if (isEnabled(family) && isChosen(family))
          family.populate(patterns);
      if (userRules)
        populateUserRules(patterns, *userRules, tracker);
      registerNativeFunctions(patterns.getPDLPatterns());
      FrozenRewritePatternSet frozen = tracker.freeze(std::move(patterns));
      // The driver would also fold the functions that hold no graph.
      for (Operation *scope : findGraphs(getOperation()))
        if (failed(tracker.apply(scope, frozen)))
          return failure();
      return success();
    };
    // The user's rules get the first look, and see composites as they appear.
    if (userRules && failed(applyWith([](const Family &) { return false; })))
      return failure();
    if (failed(applyWith([](const Family &family) { return !family.isLate; })))
      return failure();
    // Late rules would hide what the larger ones declined.
    reportMisses();
    return applyWith([](const Family &family) { return family.isLate; });
  }

  void reportMisses() {
    std::vector<fuse::MissInfo> misses;
    DenseSet<Operation *> accounted;
    for (auto search : {&Family::explain, &Family::explainRest}) {
      for (const Family &family : getFamilies()) {
        if (!(family.*search) || !isEnabled(family))
          continue;
        DenseSet<Operation *> blamed;
        getOperation().walk([&](Operation *op) {
          Verdict verdict =
              accounted.contains(op) ? std::nullopt : (family.*search)(op);
          if (!verdict)
            return;
          accounted.insert(verdict->reduction);
          if (blamed.insert(verdict->op).second)
            misses.push_back(remarkOn(family.name, *verdict));
        });
      }
    }
    fuse::appendMisses(getOperation(), misses);
  }

  static fuse::MissInfo remarkOn(StringRef family, const Objection &objection) {
    Location loc = objection.op->getLoc();
    SmallVector<std::string> nodes = fuse::getSourceNodes(loc);
    std::string node = nodes.empty()
                           ? objection.op->getName().getStringRef().str()
                           : nodes.back();
    remark::missed(loc, remark::RemarkOpts::name(family).category("fuse"))
        << remark::reason("{0}", objection.reason);
    return {family.str(), node, objection.reason};
  }
};
} // namespace
