// A copy can stay for the next task if it is made from inputs and other such
// copies alone, and nothing writes to it after any other op has used it.

#include "RepeatedCopies.h"
#include "Fuse/Support/Simplify.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"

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

static bool isTemporary(Value buffer) {
  if (auto alloca = buffer.getDefiningOp<memref::AllocaOp>())
    return alloca.getType().hasStaticShape() &&
           alloca.getType().getLayout().isIdentity();
  // The last argument is the scratch.
  auto view = buffer.getDefiningOp<memref::ViewOp>();
  return view &&
         view.getSource() ==
             view->getParentOfType<func::FuncOp>().getArguments().back();
}

/// The temporaries that `op` uses, if it uses only those and inputs.
static std::optional<SetVector<Value>> getTemporaries(Operation *op) {
  auto effects = getEffectsRecursively(op);
  if (!effects)
    return std::nullopt;
  SetVector<Value> temporaries;
  for (const MemoryEffects::EffectInstance &effect : *effects) {
    Value buffer = effect.getValue() ? getBuffer(effect.getValue()) : nullptr;
    if (buffer && isTemporary(buffer))
      temporaries.insert(buffer);
    else if (!buffer || !isInput(buffer))
      return std::nullopt;
  }
  return temporaries;
}

/// How many of the last `indices` the operands of `op` do not depend on. None,
/// if one of them is read from a temporary.
static size_t countUnusedIndices(Operation *op, ValueRange indices) {
  SetVector<Operation *> slice;
  SetVector<Value> used;
  slice.insert(op);
  for (size_t next = 0; next < slice.size(); ++next) {
    if (next > 0 && !isa<memref::AllocaOp>(slice[next])) {
      std::optional<SetVector<Value>> read = getTemporaries(slice[next]);
      if (!read || !read->empty())
        return 0;
    }
    size_t known = used.size();
    used.insert_range(slice[next]->getOperands());
    getUsedValuesDefinedAbove(slice[next]->getRegions(), used);
    for (Value value : used.getArrayRef().drop_front(known))
      if (Operation *source = value.getDefiningOp())
        slice.insert(source);
  }
  size_t count = 0;
  while (count < indices.size() &&
         !used.contains(indices[indices.size() - 1 - count]))
    ++count;
  return count;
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

namespace {
/// An op that may be repeated work.
struct Candidate {
  SetVector<Value> temporaries;
  size_t unusedIndices;
};
using Candidates = llvm::MapVector<Operation *, Candidate>;

enum class Fate : uint8_t { Changes, OnlyForCandidates, ReadByOthers };
} // namespace

/// What becomes of `buffer` in a task that skips all `candidates`.
static Fate getFate(Value buffer, Block &task, const Candidates &candidates) {
  SmallPtrSet<Operation *, 8> users;
  if (!collectUsers(buffer, task, users))
    return Fate::Changes;
  Fate fate = Fate::OnlyForCandidates;
  for (Operation &op : task) {
    if (!users.contains(&op) || isMemoryEffectFree(&op))
      continue;
    bool isSkipped = candidates.contains(&op);
    if (mayWrite(&op, buffer) && (!isSkipped || fate == Fate::ReadByOthers))
      return Fate::Changes;
    if (!isSkipped)
      fate = Fate::ReadByOthers;
  }
  return fate;
}

fexec::RepeatedCopies fexec::findRepeatedCopies(scf::ForallOp tasks) {
  // Scalar kernels can become C source, whose scratch lasts for one task.
  if (!fuse::holdsProduct(tasks))
    return {};
  Block &task = *tasks.getBody();
  SmallVector<Value> indices = tasks.getInductionVars();
  Candidates candidates;
  for (Operation &op : task.without_terminator()) {
    std::optional<SetVector<Value>> temporaries = getTemporaries(&op);
    if (op.getNumResults() > 0 || !temporaries || temporaries->empty())
      continue;
    if (size_t count = countUnusedIndices(&op, indices))
      candidates.insert({&op, {*temporaries, count}});
  }
  for (size_t count = 0; count != candidates.size();) {
    count = candidates.size();
    for (auto [op, candidate] : Candidates(candidates))
      if (llvm::any_of(candidate.temporaries, [&](Value buffer) {
            return getFate(buffer, task, candidates) == Fate::Changes;
          }))
        candidates.erase(op);
  }

  RepeatedCopies copies{{}, indices.size(), {}};
  for (const auto &[op, candidate] : candidates) {
    copies.ops.push_back(op);
    copies.numIndices = std::min(copies.numIndices, candidate.unusedIndices);
    for (Value buffer : candidate.temporaries)
      if (auto alloca = buffer.getDefiningOp<memref::AllocaOp>();
          alloca && !llvm::is_contained(copies.onStack, alloca) &&
          getFate(buffer, task, candidates) == Fate::ReadByOthers)
        copies.onStack.push_back(alloca);
  }
  // Without a loop, the work is too little to be worth leaving the registers.
  if (!copies.onStack.empty() && llvm::none_of(copies.ops, [](Operation *op) {
        return op->getNumRegions() > 0;
      }))
    return {};
  return copies;
}
