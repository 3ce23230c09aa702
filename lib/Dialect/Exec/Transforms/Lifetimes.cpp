// Follows each allocation through views and control flow to its uses.

#include "Lifetimes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fuse;
using Aliases = SetVector<Value>;

Extent fexec::countBytes(MemRefType type, ArrayRef<OpFoldResult> sizes) {
  return Extent::product(Extent::from(sizes)) *
         ftensor::getStorageBytes(type.getElementType());
}

/// The values that the owner of `use` may pass its buffer on as. Upstream's
/// analysis loses a buffer in `arith.select` unless the context has a model.
static SmallVector<Value, 2> getOutgoing(OpOperand &use) {
  Operation *op = use.getOwner();
  unsigned position = use.getOperandNumber();
  if (isa<ViewLikeOpInterface, arith::SelectOp>(op))
    return {op->getResult(0)};
  if (auto condition = dyn_cast<scf::ConditionOp>(op)) {
    scf::WhileOp loop = condition.getParentOp();
    return {loop.getAfterArguments()[position - 1],
            loop.getResult(position - 1)};
  }
  if (isa<scf::YieldOp>(op))
    op = op->getParentOp();
  else if (auto loop = dyn_cast<scf::ForOp>(op))
    position -= loop.getNumControlOperands();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {loop.getRegionIterArgs()[position], loop.getResult(position)};
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getBeforeArguments()[position]};
  if (isa<scf::IfOp>(op))
    return {op->getResult(position)};
  return {};
}

static Aliases findAliases(Value buffer) {
  Aliases aliases;
  aliases.insert(buffer);
  for (size_t next = 0; next < aliases.size(); ++next)
    for (OpOperand &use : aliases[next].getUses())
      aliases.insert_range(getOutgoing(use));
  return aliases;
}

namespace {
/// An allocation, and what control flow makes of it.
struct Allocation {
  Allocation(memref::AllocOp alloc, size_t time, const Aliases &aliases)
      : lifetime{alloc, countBytes(alloc.getType(), alloc.getMixedSizes()),
                 time} {
    auto isAlias = [&](Value value) { return aliases.contains(value); };
    for (Region *region = alloc->getParentRegion();
         isControlFlow(region->getParentOp());
         region = region->getParentRegion()) {
      Operation *op = region->getParentOp();
      llvm::copy_if(region->getArguments(),
                    std::back_inserter(lifetime.holders), isAlias);
      if (!isLoop(op)) {
        lifetime.branches.push_back(region);
      } else if (llvm::any_of(op->getRegions(), [&](Region &own) {
                   return llvm::any_of(own.getArguments(), isAlias);
                 })) {
        lifetime.branches.clear();
        carrier = op;
      }
    }
  }

  /// `user`, or the outermost loop around it that the buffer outlasts.
  Operation *getSpan(Operation *user) const {
    Operation *span = user;
    while (isControlFlow(user = user->getParentOp()))
      if (user == carrier ||
          (isLoop(user) && !user->isAncestor(lifetime.alloc)))
        span = user;
    return span;
  }

  Lifetime lifetime;
  /// The outermost loop around it that carries it.
  Operation *carrier = nullptr;
};
} // namespace

SmallVector<Lifetime, 0> fexec::findLifetimes(func::FuncOp entry) {
  SmallVector<Operation *> ops = getProgramOps(entry.getBody());
  std::vector<Allocation> allocations;
  DenseMap<Value, SmallVector<size_t, 1>> sources;
  DenseMap<Operation *, std::pair<size_t, size_t>> times;
  for (auto [time, op] : llvm::enumerate(ops)) {
    times[op].first = time;
    for (Operation *around = op; around != entry;
         around = around->getParentOp())
      times[around].second = time;
    if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
      Aliases aliases = findAliases(alloc);
      for (Value alias : aliases)
        sources[alias].push_back(allocations.size());
      allocations.emplace_back(alloc, time, aliases);
    }
  }

  SetVector<Lifetime *> used;
  for (Operation *op : ops) {
    if (isa<ViewLikeOpInterface>(op))
      continue;
    for (Value operand : op->getOperands()) {
      for (size_t source : sources.lookup(operand)) {
        Lifetime &lifetime = allocations[source].lifetime;
        auto [start, end] = times.at(allocations[source].getSpan(op));
        lifetime.first = std::min(lifetime.first, start);
        lifetime.last = std::max(lifetime.last, end);
        used.insert(&lifetime);
      }
    }
  }
  return llvm::to_vector<0>(llvm::make_pointee_range(used));
}

static bool areInOppositeBranches(const Lifetime &a, const Lifetime &b) {
  return llvm::any_of(a.branches, [&](Region *one) {
    return llvm::any_of(b.branches, [&](Region *other) {
      return one != other && one->getParentOp() == other->getParentOp();
    });
  });
}

namespace {
struct Occupancy {
  bool isFree(const Lifetime &buffer) const {
    for (auto next = buffers.lower_bound(buffer.first); next != buffers.end();
         ++next) {
      if (buffer.last >= next->second->first) {
        if (!areInOppositeBranches(buffer, *next->second))
          return false;
      } else if (!hasBranches) {
        break; // Times are disjoint, so all the others start later still.
      }
    }
    return true;
  }

  /// By the time of their last use.
  std::multimap<size_t, Lifetime *> buffers;
  bool hasBranches = false;
};
} // namespace

/// Largest first, each buffer takes the smallest slot that is free in its time.
/// A wrong guess at a size costs some memory: a slot is always as large as its
/// largest buffer.
SmallVector<Slot> fexec::assignSlots(SmallVector<Lifetime *> buffers) {
  llvm::sort(buffers, [](Lifetime *a, Lifetime *b) {
    return std::pair(-a->bytes.getTypical(), a->first) <
           std::pair(-b->bytes.getTypical(), b->first);
  });
  SmallVector<Occupancy> slots;
  for (Lifetime *buffer : buffers) {
    auto free = llvm::find_if(llvm::reverse(slots), [&](const Occupancy &slot) {
      return slot.isFree(*buffer);
    });
    Occupancy &slot = free == slots.rend() ? slots.emplace_back() : *free;
    slot.buffers.emplace(buffer->last, buffer);
    slot.hasBranches |= !buffer->branches.empty();
  }
  return llvm::map_to_vector<1>(slots, [](const Occupancy &slot) {
    return Slot(llvm::make_second_range(slot.buffers));
  });
}
