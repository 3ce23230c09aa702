// Turns what each op needs of its dynamic sizes into checks at the call.

#include "Fuse/Analysis/Sizes/SizeChecks.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_RESOLVESHAPES
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Comparison;
using fuse::Condition;
using fuse::Size;
using fuse::SizeAnalysis;

namespace {
/// Analyses one function, and emits its checks at the top.
class Checker {
public:
  explicit Checker(func::FuncOp function);

  LogicalResult checkDimensionNames();
  LogicalResult check(Operation *op);

  SizeAnalysis sizes;
  /// The assertions that stand at the top again, or are certain.
  SmallVector<Operation *> hoisted;

private:
  bool hoist(cf::AssertOp assertion);
  LogicalResult reportConflict(Location loc) const;

  func::FuncOp function;
  fuse::SizeChecks checks;
};
} // namespace

Checker::Checker(func::FuncOp function)
    : sizes(OpBuilder::atBlockBegin(&function.front()), function.getLoc()),
      function(function), checks(sizes) {
  for (BlockArgument argument : function.getArguments()) {
    unsigned position = argument.getArgNumber();
    auto name =
        function.getArgAttrOfType<StringAttr>(position, fuse::kNameAttr);
    sizes.addSource(
        argument,
        "'" + (name ? name.str() : "arg" + std::to_string(position)) + "'");
  }
}

LogicalResult Checker::reportConflict(Location loc) const {
  const std::optional<std::string> &conflict = checks.getConflict();
  return conflict ? emitError(loc, *conflict) : success();
}

LogicalResult Checker::checkDimensionNames() {
  checks.setSubject(function.getLoc(), "");
  llvm::StringMap<Size> named;
  for (BlockArgument argument : function.getArguments()) {
    auto names = function.getArgAttrOfType<ArrayAttr>(argument.getArgNumber(),
                                                      fuse::kDimsAttr);
    if (!names)
      continue;
    for (auto [axis, entry] : llvm::enumerate(names)) {
      auto name = dyn_cast<StringAttr>(entry);
      Size size = sizes.getSize(argument, axis);
      if (!name || name.empty() || !size.isValid())
        continue;
      Comparison same =
          equal(size, named.try_emplace(name, size).first->second);
      checks.require(same, [&] {
        return sizes.getTable().print(same, "must") + ", since both are '" +
               name.str() + "'";
      });
    }
  }
  return reportConflict(function.getLoc());
}

/// Emits `assertion` again at the top, if it is about sizes.
bool Checker::hoist(cf::AssertOp assertion) {
  auto getMessage = [&] { return assertion.getMsg().str(); };
  if (auto condition = sizes.getCondition(assertion.getArg()))
    checks.require(*condition, getMessage);
  else if (Value flag = sizes.hoist(assertion.getArg()))
    checks.require(flag, getMessage);
  else
    return false;
  return true;
}

static std::string describe(Operation *op) {
  SmallVector<std::string> nodes = fuse::getSourceNodes(op->getLoc());
  std::string kind = op->getName().stripDialect().str();
  return nodes.empty() ? kind : kind + " '" + nodes.back() + "'";
}

LogicalResult Checker::check(Operation *op) {
  checks.setSubject(op->getLoc(), "");
  auto require = [&](Condition condition) {
    // Sizes that come out of other dialects' ops may be unknown.
    if (llvm::all_of(condition, std::mem_fn(&Comparison::isValid)))
      checks.require(condition, [&] {
        return describe(op) + " needs " +
               sizes.getTable().print(condition.back(), "to");
      });
  };
  if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
    if (hoist(assertion))
      hoisted.push_back(op);
  } else if (op->hasTrait<ShapeRuleOpTrait>() &&
             isa<RankedTensorType>(op->getResult(0).getType())) {
    inferShape(op, sizes, require);
  } else {
    sizes.visit(op);
  }
  return reportConflict(op->getLoc());
}

static bool isIdentityView(Operation *op, SizeAnalysis &sizes) {
  if (!isa<ReshapeOp, BroadcastOp, SliceOp>(op))
    return false;
  // A slice as large as its input passes the check of its bounds only at 0.
  auto slice = dyn_cast<SliceOp>(op);
  if (slice &&
      llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
    return false;
  Value input = op->getOperand(0), result = op->getResult(0);
  return input.getType() == result.getType() &&
         sizes.getShape(input) == sizes.getShape(result);
}

/// Makes `root`, and the ops in it that see the function's values, use resolved
/// sizes. Nested arithmetic stays, since it may be guarded by a condition.
static void useResolvedSizes(Operation *root, SizeAnalysis &sizes) {
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (value.getType().isIndex() &&
          (value.getParentBlock() == root->getBlock() ||
           value.getDefiningOp<tensor::DimOp>()))
        if (Value size = sizes.hoist(value))
          operand.set(size);
    }
    return op->hasTrait<OpTrait::IsIsolatedFromAbove>() ? WalkResult::skip()
                                                        : WalkResult::advance();
  });
}

static LogicalResult resolveShapes(func::FuncOp function) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(function.front()));
  Checker checker(function);
  // A front end's guards come first. A call that breaks one may be valid, so no
  // requirement that follows from it may be what fails.
  ArrayRef<Operation *> prologue = ArrayRef(ops).take_while([](Operation *op) {
    return SizeAnalysis::isSizeOp(op) || isa<cf::AssertOp>(op) ||
           op->hasTrait<OpTrait::ConstantLike>();
  });
  auto passes = [&](Operation *op) { return succeeded(checker.check(op)); };
  if (!llvm::all_of(prologue, passes) ||
      failed(checker.checkDimensionNames()) ||
      !llvm::all_of(llvm::drop_begin(ops, prologue.size()), passes))
    return failure();

  // Only now is every equality known.
  SmallVector<Operation *> obsolete = checker.hoisted;
  for (Operation *op : ops) {
    useResolvedSizes(op, checker.sizes);
    if (isIdentityView(op, checker.sizes)) {
      op->getResult(0).replaceAllUsesWith(op->getOperand(0));
      obsolete.push_back(op);
    }
  }
  for (Operation *op : obsolete)
    op->erase();
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() && SizeAnalysis::isSizeOp(op))
      op->erase();
  });
  return success();
}

namespace {
struct ResolveShapes : fgraph::impl::ResolveShapesBase<ResolveShapes> {
  void runOnOperation() override {
    if (!getOperation().isExternal() && failed(resolveShapes(getOperation())))
      signalPassFailure();
  }
};
} // namespace
