// Writes each size of a producer's function once, and removes the broadcasts
// that repeat nothing.

#include "Fuse/Frontend/Passes.h"
#include "SizeReader.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_SIMPLIFYSIZES
#include "Fuse/Frontend/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

namespace {
class Simplifier {
public:
  explicit Simplifier(func::FuncOp function);

  LogicalResult run();

private:
  void learn(Operation *op);
  bool isTestForOne(Value flag, const Size &size);
  Value findForwarded(arith::SelectOp select);
  Value findForwarded(scf::IfOp branch);
  bool canComputeAtTop(Operation *op, const Size &size);
  void rewrite(Operation *op);

  func::FuncOp function;
  /// In the order in which they run.
  SmallVector<Operation *> ops;
  SizeReader reader;
  /// The assertions that stand at the top again, or are certain.
  SetVector<Operation *> hoisted;
};
} // namespace

Simplifier::Simplifier(func::FuncOp function)
    : function(function), reader(function.front(), function.getLoc()) {
  function.front().walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return op->hasTrait<OpTrait::IsIsolatedFromAbove>() ? WalkResult::skip()
                                                        : WalkResult::advance();
  });
}

/// Whether `flag` is `size == 1`.
bool Simplifier::isTestForOne(Value flag, const Size &size) {
  std::optional<Comparison> test = reader.getComparison(flag);
  return test && test->relation == Comparison::Equal && test->rhs == 1 &&
         size.isValid() &&
         reader.sizes.getTable().isCertain(equal(test->lhs, size));
}

/// n == 1 ? 0 : i = i, in a loop of n iterations
Value Simplifier::findForwarded(arith::SelectOp select) {
  Value flag = select.getCondition();
  if (std::optional<int64_t> decided = reader.getSize(flag).getConstant())
    return *decided ? select.getTrueValue() : select.getFalseValue();
  auto index = select.getFalseValue().getDefiningOp<linalg::IndexOp>();
  if (!index || reader.getSize(select.getTrueValue()) != 0)
    return {};
  SmallVector<std::pair<Value, unsigned>> walked;
  cast<linalg::LinalgOp>(index->getParentOp())
      .mapIterationSpaceDimToAllOperandDims(index.getDim(), walked);
  for (auto [tensor, axis] : walked)
    if (isTestForOne(flag, reader.sizes.getSize(tensor, axis)))
      return index;
  return {};
}

/// if n == 1 then broadcast(x) else x = x, if the broadcast has the shape of x.
/// This is how `tosa-to-linalg` stretches a dynamic size.
Value Simplifier::findForwarded(scf::IfOp branch) {
  if (branch.getNumResults() != 1)
    return {};
  Value tensor = branch.elseYield().getOperand(0);
  Value stretched = branch.thenYield().getOperand(0);
  if (auto cast = stretched.getDefiningOp<tensor::CastOp>())
    stretched = cast.getSource();
  auto copy = stretched.getDefiningOp<linalg::GenericOp>();
  if (!copy || !copy.isSingleInputOutput() || !copy.isSingleYieldOp() ||
      copy.getBody()->front().getOperand(0) != copy.getBody()->getArgument(0) ||
      copy.getInputs().front() != tensor ||
      !copy.getIndexingMapsArray().back().isIdentity())
    return {};
  SymbolicShape shape = reader.sizes.getShape(tensor);
  if (shape != reader.sizes.getShape(stretched))
    return {};
  AffineMap map = copy.getIndexingMapsArray().front();
  for (auto [axis, index] : llvm::enumerate(map.getResults()))
    if (index != getAffineDimExpr(axis, map.getContext()) &&
        !(index == 0 && (shape[axis] == 1 ||
                         isTestForOne(branch.getCondition(), shape[axis]))))
      return {};
  return tensor;
}

void Simplifier::learn(Operation *op) {
  reader.read(op);
  // Both bodies have been read, and what follows needs the result's shape.
  if (auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
      branch && branch.elseBlock() && op == branch.elseYield())
    if (Value same = findForwarded(branch))
      branch.getResult(0).replaceAllUsesWith(same);

  auto assertion = dyn_cast<cf::AssertOp>(op);
  if (!assertion || op->getParentOp() != function)
    return;
  std::optional<Comparison> test = reader.getComparison(assertion.getArg());
  if (!test || !hoisted.insert(op))
    return;
  reader.checks.setSubject(op->getLoc(), "");
  reader.checks.require(*test, [&] { return assertion.getMsg().str(); });
}

/// Arithmetic can overflow, which must fail no call in which `op` does not run.
bool Simplifier::canComputeAtTop(Operation *op, const Size &size) {
  if (!size.isValid())
    return false;
  std::optional<unsigned> atom = size.getAtom();
  return size.getConstant() ||
         (atom && reader.sizes.getTable().getAtom(*atom).value) ||
         !op->getParentOfType<RegionBranchOpInterface>();
}

void Simplifier::rewrite(Operation *op) {
  SizeEmitter &emitter = reader.sizes.getEmitter();
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op);
      reshape && isa<RankedTensorType>(reshape.getType())) {
    SymbolicShape shape = reader.sizes.getShape(reshape);
    if (shape.empty() || !llvm::all_of(shape, [&](const Size &size) {
          return canComputeAtTop(op, size);
        }))
      return;
    OpBuilder builder(op);
    return reshape.getShapeMutable().assign(tensor::FromElementsOp::create(
        builder, op->getLoc(),
        llvm::map_to_vector(
            shape, [&](const Size &size) { return emitter.emit(size); })));
  }
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 || op->use_empty())
    return;
  Value result = op->getResult(0), same;
  Type type = result.getType();
  Size size = reader.getSize(result);
  if (!canComputeAtTop(op, size))
    size = Size::invalid();
  if (std::optional<int64_t> number = size.getConstant())
    same = emitter.create<arith::ConstantOp>(IntegerAttr::get(type, *number));
  else if (size.isValid() && type.isIndex())
    same = emitter.emit(size);
  else if (size.isValid())
    same = emitter.create<arith::IndexCastOp>(type, emitter.emit(size));
  else if (auto select = dyn_cast<arith::SelectOp>(op))
    same = findForwarded(select);
  if (same)
    result.replaceAllUsesWith(same);
}

LogicalResult Simplifier::run() {
  // A later assertion can decide an earlier division or selection.
  for (int round = 0; round < 2; ++round) {
    for (Operation *op : ops) {
      learn(op);
      if (const auto &conflict = reader.checks.getConflict())
        return emitError(op->getLoc(), *conflict);
    }
  }
  // Backwards, so that each op still has the operands that were read.
  for (Operation *op : llvm::reverse(ops))
    rewrite(op);
  for (Operation *op : hoisted)
    op->erase();
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if ((SizeAnalysis::isSizeOp(op) ||
         isa<tensor::FromElementsOp, scf::IfOp>(op)) &&
        isOpTriviallyDead(op))
      op->erase();
  });
  return success();
}

namespace {
struct SimplifySizes : fuse::impl::SimplifySizesBase<SimplifySizes> {
  void runOnOperation() override {
    WalkResult search = getOperation().walk([](linalg::LinalgOp op) {
      return op->getNumResults() > 0 ? WalkResult::interrupt()
                                     : WalkResult::advance();
    });
    if (search.wasInterrupted() && failed(Simplifier(getOperation()).run()))
      signalPassFailure();
  }
};
} // namespace
