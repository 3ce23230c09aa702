// A value owns its memory if the call made it, and no other value that is still
// needed shares it. The last use of such a value takes the memory over, so
// control flow passes ownership on.

#include "Ownership.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

std::optional<int64_t> fexec::getCacheNumber(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(stripViews(tensor));
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  auto number = function && argument.getOwner()->isEntryBlock()
                    ? function.getArgAttrOfType<IntegerAttr>(
                          argument.getArgNumber(), kCacheAttr)
                    : nullptr;
  return number ? std::optional(number.getInt()) : std::nullopt;
}

/// Whether `op` has tensors of its own as results, and keeps no operand.
static bool makesNewTensors(Operation *op) {
  return isa<KernelOp>(op) || isLibraryCall(op) ||
         isa_and_present<fgraph::GraphDialect>(op->getDialect());
}

/// Whether `other` is done with its operands by the time that `op` runs. No
/// loop lies between either of them and the block that defines those.
static bool isDoneBefore(Operation *other, Operation *op) {
  for (Operation *around = op;; around = around->getParentOp()) {
    if (Operation *peer = around->getBlock()->findAncestorOpInBlock(*other))
      return peer->isBeforeInBlock(around) &&
             (makesNewTensors(other) || isa<RangeOp, tensor::ExtractOp>(other));
    // It is in the other branch.
    if (around->getParentOp()->isProperAncestor(other))
      return true;
  }
}

static bool isLastUse(OpOperand &use) {
  Value buffer = stripViews(use.get());
  Operation *op = use.getOwner();
  for (Operation *around = op; around->getBlock() != buffer.getParentBlock();
       around = around->getParentOp())
    if (!isControlFlow(around->getParentOp()) || isLoop(around->getParentOp()))
      return false;
  for (SmallVector<Value> views{buffer}; !views.empty();) {
    for (OpOperand &other : views.pop_back_val().getUses()) {
      Operation *user = other.getOwner();
      if (isa<ViewOp>(user))
        views.push_back(user->getResult(0));
      else if (&other != &use && !isa<tensor::DimOp>(user) &&
               !isDoneBefore(user, op))
        return false;
    }
  }
  return true;
}

namespace {
class Search {
public:
  explicit Search(SmallVectorImpl<OpOperand *> &toCopy) : toCopy(toCopy) {}

  bool takesOver(OpOperand &use) {
    return isLastUse(use) && owns(stripViews(use.get()));
  }

private:
  bool owns(Value value) {
    if (auto insert = value.getDefiningOp<InsertOp>())
      return !fexec::getCacheNumber(insert.getDest());
    SmallVector<OpOperand *, 2> incoming = getIncoming(value);
    if (incoming.empty())
      return isa<OpResult>(value) && !isConstant(value) &&
             makesNewTensors(value.getDefiningOp());
    // What a loop owns at the start of one iteration, it owns at the next.
    auto [verdict, isNew] = verdicts.try_emplace(value, true);
    if (!isNew)
      return verdict->second;
    bool isOwned = llvm::all_of(incoming, [&](OpOperand *use) {
      return isLoop(use->getOwner()) ? entersLoop(*use) : takesOver(*use);
    });
    return verdicts[value] = isOwned;
  }

  /// A copy before the loop is cheaper than one in each iteration. What the
  /// failed search took for granted is forgotten.
  bool entersLoop(OpOperand &first) {
    DenseMap<Value, bool> known = verdicts;
    size_t count = toCopy.size();
    if (takesOver(first))
      return true;
    verdicts = std::move(known);
    toCopy.truncate(count);
    toCopy.push_back(&first);
    return true;
  }

  SmallVectorImpl<OpOperand *> &toCopy;
  DenseMap<Value, bool> verdicts;
};
} // namespace

bool fexec::mayOverwrite(OpOperand &use, SmallVectorImpl<OpOperand *> &toCopy) {
  return Search(toCopy).takesOver(use);
}
