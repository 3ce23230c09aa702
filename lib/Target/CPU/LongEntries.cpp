// An entry has a block for each launch and each check. LLVM's liveness analysis
// and register allocator take quadratic time in the blocks and calls of one
// function. CodeExtractor would take quadratic time itself, since it visits
// every use of an argument for each part.

#include "LongEntries.h"

#include "llvm/IR/CFG.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Scalar/Reg2Mem.h"

using namespace llvm;

constexpr unsigned kStepsPerPart = 256;

namespace {
/// Each part takes the entry's arguments and a frame with all its variables.
class Splitter {
public:
  explicit Splitter(Function &entry) : entry(entry), b(entry.getContext()) {
    uint64_t bytes = 0;
    Align alignment;
    for (Instruction &instruction : entry.front()) {
      if (auto *variable = dyn_cast<AllocaInst>(&instruction)) {
        alignment = std::max(alignment, variable->getAlign());
        bytes = offsets[variable] = alignTo(bytes, variable->getAlign());
        bytes += *variable->getAllocationSize(entry.getDataLayout());
      }
    }
    b.SetInsertPoint(entry.front().begin());
    frame = b.CreateAlloca(b.getInt8Ty(), b.getInt64(bytes));
    frame->setAlignment(alignment);
  }

  void split() {
    struct Step {
      BasicBlock *block;
      Function *part;
      unsigned depth;
    };
    for (SmallVector<Step> steps{{&entry.front(), &entry, 0}};
         !steps.empty();) {
      auto [block, part, depth] = steps.pop_back_val();
      if (depth == kStepsPerPart) {
        part = continueInNewPart(block, *part);
        depth = 0;
      }
      if (part != &entry)
        part->splice(part->end(), &entry, block->getIterator());
      rebindOperands(*block, *part);
      for (BasicBlock *next : successors(block))
        steps.push_back({next, part, depth + 1});
    }
    for (Instruction &instruction : make_early_inc_range(entry.front()))
      if (offsets.contains(&instruction))
        instruction.eraseFromParent();
  }

private:
  Value *getFrame(Function &part) const {
    if (&part == &entry)
      return frame;
    return part.getArg(entry.arg_size());
  }

  /// Has `caller` return what a new function does, where it went on to `block`.
  Function *continueInNewPart(BasicBlock *block, Function &caller) {
    SmallVector<Type *> types(entry.getFunctionType()->params());
    types.push_back(frame->getType());
    Function *part = Function::Create(
        FunctionType::get(entry.getReturnType(), types, /*isVarArg=*/false),
        Function::InternalLinkage, entry.getName() + "_part",
        entry.getParent());
    part->setAttributes(entry.getAttributes());

    SmallVector<Value *> arguments(make_pointer_range(caller.args()));
    arguments.resize(entry.arg_size());
    arguments.push_back(getFrame(caller));
    b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", &caller));
    b.CreateRet(b.CreateCall(part, arguments));
    block->replaceAllUsesWith(b.GetInsertBlock());
    return part;
  }

  void rebindOperands(BasicBlock &block, Function &part) {
    for (Instruction &instruction : block) {
      b.SetInsertPoint(&instruction);
      for (Use &use : instruction.operands()) {
        if (auto *argument = dyn_cast<Argument>(use))
          use.set(part.getArg(argument->getArgNo()));
        else if (auto offset = offsets.find(use); offset != offsets.end())
          use.set(b.CreatePtrAdd(getFrame(part), b.getInt64(offset->second)));
      }
    }
  }

  Function &entry;
  IRBuilder<> b;
  AllocaInst *frame = nullptr;
  DenseMap<Value *, uint64_t> offsets;
};
} // namespace

void mlir::fuse::splitLongEntry(Function &entry,
                                FunctionAnalysisManager &analyses) {
  // Since paths never meet again, all that follows a block can move with it.
  bool isTree = all_of(drop_begin(entry), [](BasicBlock &block) {
    return block.getSinglePredecessor();
  });
  if (!isTree || entry.size() <= size_t{2} * kStepsPerPart)
    return;
  RegToMemPass().run(entry, analyses);
  Splitter(entry).split();
  analyses.invalidate(entry, PreservedAnalyses::none());
}
