// What several code generation passes share.

#include "Simplify.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

/// The tensor that a chain of linalg ops updates to make `value`. A link of the
/// chain would not do as a destination: once its store is forwarded to the next
/// op, the two are rival updates of one tensor, and one of them gets a copy.
static Value findFirstDestination(Value value) {
  while (auto op = value.getDefiningOp<linalg::LinalgOp>())
    value = op.getDpsInits()[cast<OpResult>(value).getResultNumber()];
  return value;
}

static void pinOperands(Operation *exit) {
  OpBuilder builder(exit);
  SmallPtrSet<Operation *, 1> branches;
  for (OpOperand &result : exit->getOpOperands()) {
    Value value = result.get();
    // Each variant of a kernel yields results of its own.
    if (auto branch = value.getDefiningOp<scf::IfOp>();
        branch && branches.insert(branch).second) {
      pinOperands(branch.thenYield());
      pinOperands(branch.elseYield());
    }
    auto op = value.getDefiningOp<linalg::LinalgOp>();
    if (!op)
      continue;
    builder.setInsertionPointAfter(op);
    auto pinned = bufferization::MaterializeInDestinationOp::create(
        builder, op.getLoc(), value, findFirstDestination(value));
    // A range is gathered from the stores to the buffer that it reads.
    value.replaceAllUsesExcept(pinned.getResult(), pinned);
  }
}

void fuse::pinResults(func::FuncOp function) {
  pinOperands(function.front().getTerminator());
}
