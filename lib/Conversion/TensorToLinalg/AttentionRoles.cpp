// A loop's role follows from which of the factors vary along it.

#include "AttentionRoles.h"
#include "Fuse/Codegen/Kernels.h"
#include "Scores.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

AttentionRoles AttentionRoles::assign(Kernel &kernel, ValueRange factors) {
  auto choose = [&](bool reduced,
                    function_ref<bool(unsigned)> fits) -> unsigned {
    // As unsigned numbers, dynamic extents are the largest.
    auto size = [&](unsigned loop) {
      return static_cast<uint64_t>(kernel.loops[loop].extent.getStatic());
    };
    std::optional<unsigned> best;
    for (unsigned loop : llvm::seq(kernel.loops.size()))
      if (kernel.loops[loop].reduced == reduced &&
          kernel.loops[loop].extent != 1 && fits(loop) &&
          (!best || size(loop) >= size(*best)))
        best = loop;
    if (best)
      return *best;
    kernel.loops.push_back({1, reduced});
    return kernel.loops.size() - 1;
  };
  auto varies = [&](Factor factor, unsigned loop) {
    return factor < factors.size() && kernel.dependsOn(factors[factor], loop);
  };
  AttentionRoles roles{};
  roles.depth =
      choose(true, [&](unsigned loop) { return varies(kQuery, loop); });
  roles.key = choose(true, [&](unsigned loop) { return loop != roles.depth; });
  roles.query = choose(false, [&](unsigned loop) {
    return !varies(kKey, loop) && !varies(kValue, loop);
  });
  roles.feature = choose(false, [&](unsigned loop) {
    return loop != roles.query && !varies(kScore, loop) &&
           !varies(kQuery, loop) && !varies(kKey, loop);
  });
  for (Access &output : kernel.outputs)
    for (unsigned loop : {roles.query, roles.feature})
      if (!output.find(loop))
        output.dims.push_back({1, loop});
  return roles;
}

std::pair<int64_t, int64_t> fuse::chooseTile(const Target &target, Type type,
                                             int64_t columns) {
  int64_t lanes = target.vectorBytes / getStorageBytes(type);
  int64_t vectors = target.vectorRegisters / 8;
  while (vectors > 1 && ShapedType::isStatic(columns) &&
         columns <= vectors / 2 * lanes)
    vectors /= 2;
  return {std::min<int64_t>(target.vectorRegisters * 3 / 4 / vectors, 12),
          vectors * lanes};
}

/// The last task pays for all its lanes, and a tile of
/// two registers' width is nearly as fast as a wider one.
int64_t fuse::chooseQueryLanes(const Target &target, Type type,
                               int64_t queries) {
  int64_t widest = chooseTile(target, type, queries).second;
  int64_t narrow =
      std::min(widest, 2 * target.vectorBytes / getStorageBytes(type));
  return ShapedType::isStatic(queries) && llvm::alignTo(queries, widest) ==
                                              llvm::alignTo(queries, narrow)
             ? widest
             : narrow;
}
