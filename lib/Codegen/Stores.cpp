// Follows a kernel's result through its views and variants.

#include "Stores.h"
#include "Fuse/Support/Simplify.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fuse;

/// The buffer that `memref` is a view of, in whichever branch it was made.
static Value getBuffer(Value memref) {
  memref = getRootBuffer(memref);
  auto branch = memref.getDefiningOp<scf::IfOp>();
  if (!branch)
    return memref;
  unsigned number = cast<OpResult>(memref).getResultNumber();
  Value buffer = getBuffer(branch.thenYield().getOperand(number));
  return buffer == getBuffer(branch.elseYield().getOperand(number)) ? buffer
                                                                    : memref;
}

template <typename Effect>
static SmallVector<Operation *> findAccesses(Value memref, Operation *end) {
  Value buffer = getBuffer(memref);
  SmallVector<Operation *> found;
  Block *body = end->getBlock();
  body->walk(body->begin(), end->getIterator(), [&](Operation *op) {
    auto effects = dyn_cast<MemoryEffectOpInterface>(op);
    if (llvm::any_of(op->getOperands(), [&](Value operand) {
          return (effects
                      ? effects.getEffectOnValue<Effect>(operand).has_value()
                      : isa<CallOpInterface>(op)) &&
                 getBuffer(operand) == buffer;
        }))
      found.push_back(op);
  });
  return found;
}

static void expandToStores(Operation *writer) {
  IRRewriter rewriter(writer);
  if (auto copy = dyn_cast<memref::CopyOp>(writer))
    writer = rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                         copy.getTarget());
  rewriter.setInsertionPoint(writer);
  if (auto op = dyn_cast<linalg::LinalgOp>(writer);
      op && succeeded(linalg::linalgOpToLoops(rewriter, op)))
    rewriter.eraseOp(op);
}

bool fuse::isKernelResult(Value memref, Block &body) {
  Value buffer = getBuffer(memref);
  return isa<BlockArgument>(buffer) &&
         llvm::is_contained(
             llvm::map_range(body.getTerminator()->getOperands(), getBuffer),
             buffer);
}

SmallVector<Operation *> fuse::findStores(Value memref, Operation *end) {
  llvm::for_each(findAccesses<MemoryEffects::Write>(memref, end),
                 expandToStores);
  return findAccesses<MemoryEffects::Write>(memref, end);
}

bool fuse::isReadBack(Value memref, Operation *end) {
  // Loops over scalars load each element of their output, used or not.
  return !llvm::all_of(findAccesses<MemoryEffects::Read>(memref, end),
                       isOpTriviallyDead);
}
