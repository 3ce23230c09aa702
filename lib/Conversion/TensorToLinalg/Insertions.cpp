// An insertion's operands become arguments of the kernel's call.

#include "Insertions.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

static bool isReadyFor(InsertOp insert, func::CallOp call) {
  return insert->getBlock() == call->getBlock() &&
         llvm::all_of(insert->getOperands().drop_front(), [&](Value operand) {
           Operation *op = operand.getDefiningOp();
           return !op || op->getBlock() != call->getBlock() ||
                  op->isBeforeInBlock(call);
         });
}

static func::CallOp absorb(InsertOp insert, unsigned result, func::CallOp call,
                           KernelLibrary &library) {
  func::FuncOp function = library.lookup(call).clone();
  Operation *exit = function.front().getTerminator();
  OpBuilder caller(call), inside(exit);
  SmallVector<Value> operands = call.getOperands();
  auto pass = [&](Value operand, DictionaryAttr attributes = {}) -> Value {
    (void)function.insertArgument(operands.size(), operand.getType(),
                                  attributes, function.getLoc());
    operands.push_back(operand);
    return function.getArguments().back();
  };
  // A division by a constant is cheaper, so only the offset is always passed.
  auto passSize = [&](Value size) -> Value {
    return matchPattern(size, m_Constant())
               ? OpBuilder::atBlockBegin(&function.front())
                     .clone(*size.getDefiningOp())
                     ->getResult(0)
               : pass(size);
  };

  Value offset = pass(insert.getOffset());
  auto sizes = llvm::map_to_vector(insert.getSizes(), passSize);
  auto strides = llvm::map_to_vector(insert.getStrides(), passSize);
  Value limit, positions;
  if (insert.getPositions()) {
    limit = pass(insert.getLimit());
    positions = pass(insert.getPositions(),
                     inside.getDictionaryAttr(NamedAttribute(
                         bufferization::BufferizationDialect::kWritableAttrName,
                         inside.getBoolAttr(false))));
  }
  Location glue = caller.getUnknownLoc();
  Value flat = insert.getDest();
  SmallVector<OpFoldResult> count = materializeSizes(caller, flat);
  Value dest = pass(caller.createOrFold<ViewOp>(
      glue, flat, count, getStorageType(getElementTypeOrSelf(flat))));
  auto moved = InsertOp::create(
      inside, function.getLoc(), dest.getType(), exit->getOperand(result), dest,
      positions, offset, sizes, strides, limit, insert.getAxis());
  exit->insertOperands(exit->getNumOperands(), moved.getResult());
  function.setType(inside.getFunctionType(function.getArgumentTypes(),
                                          exit->getOperandTypes()));

  auto extended = func::CallOp::create(caller, call.getLoc(),
                                       library.intern(function), operands);
  insert.getResult().replaceAllUsesWith(caller.createOrFold<ViewOp>(
      glue, extended.getResults().back(), count, getElementTypeOrSelf(flat)));
  insert.erase();
  call.replaceAllUsesWith(extended.getResults().drop_back());
  call.erase();
  return extended;
}

func::CallOp fuse::absorbInsertions(KernelOp kernel, func::CallOp call,
                                    KernelLibrary &library) {
  if (kernel->hasAttr(kConstantAttr))
    return call;
  for (OpResult result : kernel.getResults()) {
    if (hasManyReaders(result))
      continue;
    SmallVector<Operation *> readers = getReaders(result);
    auto insert =
        readers.size() == 1 ? dyn_cast<InsertOp>(readers.front()) : nullptr;
    if (insert && stripViews(insert.getSource()) == result &&
        isReadyFor(insert, call))
      call = absorb(insert, result.getResultNumber(), call, library);
  }
  return call;
}
