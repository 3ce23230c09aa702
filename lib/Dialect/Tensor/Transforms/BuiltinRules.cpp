// Sorts the rules of FuseKernels.pdll into families and phases.

#include "BuiltinRules.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::ftensor;

#include "FuseKernels.h.inc"

template <typename... Patterns>
static RuleGroup compile(MLIRContext *context) {
  return {KernelRule(Patterns(context))...};
}

namespace {
enum Group : uint8_t {
  Epilogues,
  Transposes,
  Slices,
  Pairs,
  Masks,
  Addressing,
  Prologues,
  Siblings,
  Attention,
  Strides
};

struct GroupInfo {
  llvm::StringLiteral family;
  RuleGroup (*compile)(MLIRContext *);
};
} // namespace

/// In the order of `Group`.
constexpr GroupInfo kGroups[] = {
    {"epilogue", compile<DenseEpilogue, AnchorEpilogue, ElementwiseChain>},
    {"epilogue", compile<StoreTransposed>},
    {"epilogue", compile<NarrowToSlice>},
    {"epilogue", compile<SwapPairs>},
    {"prologue", compile<RecomputeMask, BroadcastIntoMask>},
    {"prologue", compile<AddressOperand>},
    {"prologue",
     compile<AddressAnyOperand, InlineFill, RecomputeMask, ElementwisePrologue,
             ResidualIntoNorm, CheapTermIntoDense>},
    {"siblings", compile<MergeSiblings>},
    {"attention", compile<Attend, AbsorbScores>},
    {"prologue", compile<AddressStridedOperand>}};

SmallVector<Phase> ftensor::getPhases(MLIRContext *context,
                                      function_ref<bool(StringRef)> isWanted) {
  auto compiled = llvm::map_to_vector(kGroups, [&](const GroupInfo &group) {
    return isWanted(group.family) ? group.compile(context) : RuleGroup();
  });
  auto phase = [&](ArrayRef<Group> groups,
                   Concession concession = Concession::None) {
    Phase result{{}, concession};
    for (Group group : groups)
      if (!compiled[group].empty())
        result.groups.push_back(compiled[group]);
    return result;
  };
  return {
      // A mask would otherwise absorb its readers, and be stored for them.
      phase({Masks}),
      // The best use of each transpose comes first: in an operand's addressing,
      // then in a result's, and only then at the price of split loops.
      phase({Epilogues, Slices}), phase({Epilogues, Addressing, Siblings}),
      // Pairs follow siblings, which have equal loops only until then.
      phase({Epilogues, Pairs, Transposes, Prologues}),
      phase({Epilogues, Transposes}, Concession::SimpleLoops),
      phase({Epilogues, Transposes, Prologues, Siblings},
            Concession::SimpleLoops),
      // By now scales, masks and transposes are part of its three kernels,
      // however they were spelled.
      phase({Attention}, Concession::SimpleLoops), phase({Strides})};
}

SmallVector<RuleGroup> ftensor::getRuleFamily(MLIRContext *context,
                                              StringRef family) {
  SmallVector<RuleGroup> groups;
  for (const GroupInfo &group : kGroups)
    if (group.family == family)
      groups.push_back(group.compile(context));
  return groups;
}
