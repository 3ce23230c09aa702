// What several code generation passes share.

#include "Simplify.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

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
    auto op = value.getDefiningOp<DestinationStyleOpInterface>();
    if (!isa_and_present<linalg::LinalgOp>(op.getOperation()))
      continue;
    builder.setInsertionPointAfter(op);
    auto pinned = bufferization::MaterializeInDestinationOp::create(
        builder, op.getLoc(), value,
        op.getTiedOpOperand(cast<OpResult>(value))->get());
    // A range is gathered from the stores to the buffer that it reads.
    value.replaceAllUsesExcept(pinned.getResult(), pinned);
  }
}

void fuse::pinResults(func::FuncOp function) {
  pinOperands(function.front().getTerminator());
}
