// A copy can stay for the next task if it is made from inputs alone, and
// nothing writes to it after its first use.

#include "RepeatedCopies.h"
#include "Fuse/Support/Simplify.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

/// The argument, allocation or part of the scratch that `memory` lies in.
static Value getBuffer(Value memory) {
  while (auto view = memory.getDefiningOp<ViewLikeOpInterface>()) {
    if (isa<memref::ViewOp>(view.getOperation()))
      break;
    memory = view.getViewSource();
  }
  return memory;
}

static bool mayWrite(Operation *op, Value buffer) {
  auto effects = getEffectsRecursively(op);
  return !effects || llvm::any_of(*effects, [&](const auto &effect) {
    return isa<MemoryEffects::Write>(effect.getEffect()) && effect.getValue() &&
           getBuffer(effect.getValue()) == buffer;
  });
}

static bool isInput(Value buffer) {
  Block *block = buffer.getParentBlock();
  return isa<BlockArgument>(buffer) &&
         isa<func::FuncOp>(block->getParentOp()) &&
         llvm::none_of(block->without_terminator(),
                       [&](Operation &op) { return mayWrite(&op, buffer); });
}

/// Whether `op` reads only inputs, and writes only to `output`.
static bool touchesOnlyInputsAnd(Operation *op, Value output) {
  auto effects = getEffectsRecursively(op);
  return effects && llvm::all_of(*effects, [&](const auto &effect) {
           Value buffer =
               effect.getValue() ? getBuffer(effect.getValue()) : nullptr;
           return buffer && (isInput(buffer) ||
                             (buffer == output &&
                              isa<MemoryEffects::Write>(effect.getEffect())));
         });
}

/// Whether `op` writes the same to `buffer` at each value of `index`.
static bool isRepeated(Operation *op, Value buffer, Value index) {
  SetVector<Operation *> slice;
  slice.insert(op);
  for (size_t next = 0; next < slice.size(); ++next) {
    if (!touchesOnlyInputsAnd(slice[next], buffer))
      return false;
    SetVector<Value> used(llvm::from_range, slice[next]->getOperands());
    getUsedValuesDefinedAbove(slice[next]->getRegions(), used);
    if (used.contains(index))
      return false;
    for (Value value : used)
      if (Operation *source = value.getDefiningOp())
        slice.insert(source);
  }
  return op->getNumResults() == 0;
}

/// Adds the ops of `task` that use `memory`. Fails if it may get another name
/// than a view's, or is used outside.
static bool collectUsers(Value memory, Block &task,
                         SmallPtrSetImpl<Operation *> &users) {
  return llvm::all_of(memory.getUsers(), [&](Operation *user) {
    if (isa<ViewLikeOpInterface>(user))
      return collectUsers(user->getResult(0), task, users);
    Operation *outermost = task.findAncestorOpInBlock(*user);
    users.insert(outermost);
    return outermost && !user->hasTrait<OpTrait::IsTerminator>() &&
           llvm::none_of(user->getResultTypes(), llvm::IsaPred<BaseMemRefType>);
  });
}

static SmallVector<Operation *> findCopiesTo(Value buffer,
                                             scf::ForallOp tasks) {
  SmallPtrSet<Operation *, 8> users;
  if (!collectUsers(buffer, *tasks.getBody(), users))
    return {};
  SmallVector<Operation *> copies;
  bool wasRead = false;
  for (Operation &op : *tasks.getBody()) {
    if (!users.contains(&op))
      continue;
    if (!mayWrite(&op, buffer))
      wasRead = true;
    else if (!wasRead &&
             isRepeated(&op, buffer, tasks.getInductionVars().back()))
      copies.push_back(&op);
    else
      return {};
  }
  return copies;
}

SmallVector<Operation *> fexec::findRepeatedCopies(scf::ForallOp tasks,
                                                   Value scratch) {
  SmallVector<Operation *> copies;
  // Scalar kernels can become C source, whose scratch lasts for one task.
  if (!fuse::holdsProduct(tasks))
    return copies;
  for (Operation *view : scratch.getUsers())
    llvm::append_range(copies, findCopiesTo(view->getResult(0), tasks));
  return copies;
}
