// A block falls into stretches, each of which ends with an op that reveals new
// sizes: a read of data, or control flow. The arithmetic and the checks of a
// stretch stand at its start. An op may rely on all the checks of its own
// stretch, but on no later one.

#include "BlockSizes.h"
#include "Fuse/Analysis/Sizes/SizeChecks.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "Fuse/Support/ControlFlow.h"
#include "Fuse/Support/Provenance.h"
#include "Fuse/Support/UsesTensors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Comparison;
using fuse::Condition;
using fuse::Size;
using fuse::SizeAnalysis;

bool fgraph::isControlFlowOnTensors(Operation *op) {
  return fuse::isControlFlow(op) && fuse::usesTensors(op);
}

std::string fgraph::describeArgument(BlockArgument argument) {
  unsigned position = argument.getArgNumber();
  auto name = cast<func::FuncOp>(argument.getOwner()->getParentOp())
                  .getArgAttrOfType<StringAttr>(position, fuse::kNameAttr);
  return "'" + (name ? name.str() : "arg" + std::to_string(position)) + "'";
}

static std::string describe(Operation *op) {
  SmallVector<std::string> nodes = fuse::getSourceNodes(op->getLoc());
  std::string kind = op->getName().stripDialect().str();
  return nodes.empty() ? kind : kind + " '" + nodes.back() + "'";
}

static std::string describeElement(tensor::ExtractOp read) {
  auto argument = dyn_cast<BlockArgument>(read.getTensor());
  if (!argument || !isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return "a value read from a tensor";
  return (read.getIndices().empty() ? "" : "an element of ") +
         describeArgument(argument);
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

/// Makes `root`, and the ops in it that see the values around it, use resolved
/// sizes. Nested arithmetic stays, since it may be guarded by a condition.
static void useResolvedSizes(Operation *root, SizeAnalysis &sizes) {
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (value.getType().isIndex() &&
          (value.getParentRegion()->isAncestor(root->getParentRegion()) ||
           value.getDefiningOp<tensor::DimOp>()))
        if (Value size = sizes.hoist(value))
          operand.set(size);
    }
    return op->hasTrait<OpTrait::IsIsolatedFromAbove>() ||
                   (op == root && isControlFlowOnTensors(op))
               ? WalkResult::skip()
               : WalkResult::advance();
  });
}

/// Any value of `type`, which is a scalar or a ranked tensor.
static Value createPlaceholder(ImplicitLocOpBuilder &b, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return arith::ConstantOp::create(b, b.getZeroAttr(type));
  SmallVector<Value> sizes(tensor.getNumDynamicDims(),
                           arith::ConstantIndexOp::create(b, 0));
  return tensor::EmptyOp::create(b, tensor, sizes);
}

/// Erases all that follows `last` in its block, if the terminator can do
/// without.
static void eraseUnreachable(Operation *last) {
  Operation *exit = last->getBlock()->getTerminator();
  if (!llvm::all_of(exit->getOperandTypes(), [](Type type) {
        return type.isSignlessIntOrIndexOrFloat() ||
               isa<RankedTensorType>(type);
      }))
    return;
  ImplicitLocOpBuilder b(last->getLoc(), last);
  for (OpOperand &operand : exit->getOpOperands())
    operand.set(createPlaceholder(b, operand.get().getType()));
  while (exit->getPrevNode() != last)
    exit->getPrevNode()->erase();
}

namespace {
class BlockResolver {
public:
  BlockResolver(Block &block, SizeAnalysis &sizes)
      : block(block), function(dyn_cast<func::FuncOp>(block.getParentOp())),
        sizes(sizes), checks(sizes), top(sizes.getEmitter().getBuilder()) {}

  LogicalResult run(function_ref<void(Operation *)> resolveControlFlow);

private:
  bool endsStretch(Operation *op) const;
  void checkDimensionNames();
  bool hoist(cf::AssertOp assertion);
  void checkDivisor(Operation *division);
  void check(Operation *op);
  void rewrite(Operation *op);
  LogicalResult reportConflict(Location loc);

  Block &block;
  /// Null for a block of control flow.
  func::FuncOp function;
  SizeAnalysis &sizes;
  fuse::SizeChecks checks;
  /// Points to the start of the stretch.
  OpBuilder &top;
  /// Views that change nothing, and assertions that have moved or are certain.
  SmallVector<Operation *> obsolete;
};
} // namespace

bool BlockResolver::endsStretch(Operation *op) const {
  if (isa<tensor::ExtractOp>(op))
    return !op->use_empty();
  // What another compiler's op does in a region precedes the checks after it.
  return fuse::isControlFlow(op) ||
         (!function && !isa<cf::AssertOp>(op) && !isMemoryEffectFree(op));
}

void BlockResolver::checkDimensionNames() {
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
}

/// Emits `assertion` again at the top, if it is about sizes.
bool BlockResolver::hoist(cf::AssertOp assertion) {
  auto getMessage = [&] { return assertion.getMsg().str(); };
  if (auto condition = sizes.getCondition(assertion.getArg()))
    checks.require(*condition, getMessage);
  else if (Value flag = sizes.hoist(assertion.getArg()))
    checks.require(flag, getMessage);
  else
    return false;
  return true;
}

static bool dividesIndices(Operation *op) {
  using namespace arith;
  return isa<DivSIOp, DivUIOp, RemSIOp, RemUIOp, CeilDivSIOp, CeilDivUIOp,
             FloorDivSIOp>(op) &&
         op->getResult(0).getType().isIndex();
}

/// The algebra would divide by 1 in place of 0. A factor that cancels may be 0,
/// so that the sizes of an empty tensor can be inferred.
void BlockResolver::checkDivisor(Operation *division) {
  Size dividend = sizes.getSize(division->getOperand(0)),
       divisor = sizes.getSize(division->getOperand(1));
  if (dividend.isValid() && divisor.isValid() &&
      !dividend.divideExactly(divisor))
    checks.require(notEqual(divisor, 0), [&] {
      return (division->getName().getStringRef() + " divides by 0").str();
    });
}

void BlockResolver::check(Operation *op) {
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
      obsolete.push_back(op);
  } else if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
    for (auto [axis, index] : llvm::enumerate(read.getIndices())) {
      require(fuse::atMost(0, sizes.getSize(index)));
      require(atMost(sizes.getSize(index),
                     sizes.getSize(read.getTensor(), axis) - 1));
    }
  } else if (op->hasTrait<ShapeRuleOpTrait>() &&
             isa<RankedTensorType>(op->getResult(0).getType())) {
    inferShape(op, sizes, require);
  } else {
    if (auto empty = dyn_cast<tensor::EmptyOp>(op); empty && !op->use_empty())
      for (Value size : empty.getDynamicSizes())
        require(fuse::atMost(0, sizes.getSize(size)));
    if (dividesIndices(op) && !op->use_empty())
      checkDivisor(op);
    sizes.visit(op);
  }
}

void BlockResolver::rewrite(Operation *op) {
  useResolvedSizes(op, sizes);
  if (isIdentityView(op, sizes)) {
    op->getResult(0).replaceAllUsesWith(op->getOperand(0));
    obsolete.push_back(op);
  }
}

LogicalResult BlockResolver::reportConflict(Location loc) {
  if (function)
    return emitError(loc, *checks.getConflict());
  auto failure = cf::AssertOp::create(
      top, loc, arith::ConstantIntOp::create(top, loc, 0, 1),
      *checks.getConflict());
  for (Operation *op : obsolete)
    op->erase();
  eraseUnreachable(failure);
  return success();
}

LogicalResult
BlockResolver::run(function_ref<void(Operation *)> resolveControlFlow) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  // A front end's guards come first. A call that breaks one may be valid, so no
  // requirement that follows from it may be what fails.
  Operation *afterGuards = *llvm::find_if_not(ops, [](Operation *op) {
    return op->getNextNode() &&
           (SizeAnalysis::isSizeOp(op) || isa<cf::AssertOp>(op) ||
            op->hasTrait<OpTrait::ConstantLike>());
  });
  top.setInsertionPointToStart(&block);
  SmallVector<Operation *> stretch;
  for (Operation *op : ops) {
    if (function && op == afterGuards) {
      checkDimensionNames();
      if (checks.getConflict())
        return reportConflict(function.getLoc());
    }
    check(op);
    if (checks.getConflict())
      return reportConflict(op->getLoc());
    stretch.push_back(op);
    if (op != ops.back() && !endsStretch(op))
      continue;

    // Only now is every equality known.
    for (Operation *each : std::exchange(stretch, {}))
      rewrite(each);
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      sizes.addSource(read, describeElement(read));
    else if (fuse::isControlFlow(op))
      resolveControlFlow(op);
    top.setInsertionPointAfter(op);
  }
  for (Operation *op : obsolete)
    op->erase();
  return success();
}

LogicalResult
fgraph::resolveBlock(Block &block, SizeAnalysis &sizes,
                     function_ref<void(Operation *)> resolveControlFlow) {
  return BlockResolver(block, sizes).run(resolveControlFlow);
}
