// A rule is recorded as the metadata of a fused location.

#include "Fuse/Support/Provenance.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir;

static constexpr llvm::StringLiteral kRuleKey = "fuse.rule";

/// Visits children before parents, and each location once: rewrites share
/// locations, so a walk over the tree can take exponential time.
static void visitOnce(Location loc, DenseSet<Location> &seen,
                      function_ref<void(Location)> visit) {
  if (!seen.insert(loc).second)
    return;
  if (auto fused = dyn_cast<FusedLoc>(loc)) {
    for (Location part : fused.getLocations())
      visitOnce(part, seen, visit);
  } else if (auto call = dyn_cast<CallSiteLoc>(loc)) {
    visitOnce(call.getCallee(), seen, visit);
  }
  visit(loc);
}

/// The distinct non-empty names that `getName` gives to the parts of `loc`.
static SmallVector<std::string>
collectNames(Location loc, function_ref<std::string(Location)> getName) {
  SmallVector<std::string> names;
  llvm::StringSet<> known;
  DenseSet<Location> seen;
  visitOnce(loc, seen, [&](Location part) {
    std::string name = getName(part);
    if (!name.empty() && known.insert(name).second)
      names.push_back(std::move(name));
  });
  return names;
}

SmallVector<std::string> fuse::getSourceNodes(Location loc) {
  return collectNames(loc, [](Location part) -> std::string {
    if (auto named = dyn_cast<NameLoc>(part))
      return named.getName().str();
    if (auto place = dyn_cast<FileLineColRange>(part))
      return llvm::formatv("{0}:{1}:{2}",
                           llvm::sys::path::filename(place.getFilename()),
                           place.getStartLine(), place.getStartColumn());
    return "";
  });
}

SmallVector<std::string> fuse::getRules(Location loc) {
  return collectNames(loc, [](Location part) -> std::string {
    auto fused = dyn_cast<FusedLocWith<DictionaryAttr>>(part);
    auto rule =
        fused ? fused.getMetadata().getAs<StringAttr>(kRuleKey) : StringAttr();
    return rule ? rule.str() : "";
  });
}

Location fuse::withRule(Location loc, StringRef rule) {
  MLIRContext *context = loc.getContext();
  NamedAttribute entry(kRuleKey, StringAttr::get(context, rule));
  auto fused = dyn_cast<FusedLoc>(loc);
  ArrayRef<Location> parts =
      fused && !fused.getMetadata() ? fused.getLocations() : ArrayRef(loc);
  return FusedLoc::get(parts, DictionaryAttr::get(context, entry), context);
}
