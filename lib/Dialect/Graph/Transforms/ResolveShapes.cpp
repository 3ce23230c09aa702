// Turns what each op needs of its dynamic sizes into checks at the call.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/Manifest.h"
#include "Fuse/Support/Provenance.h"
#include "SizeResolver.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace mlir::fgraph {
#define GEN_PASS_DEF_RESOLVESHAPES
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;
using arith::CmpIPredicate;
using fuse::Extent;

static ArrayRef<int64_t> shapeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}

static int64_t rankOf(Value tensor) { return shapeOf(tensor).size(); }

static bool isNeverNegative(Value size, unsigned depth = 8) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant >= 0;
  Operation *op = size.getDefiningOp();
  if (!op || depth == 0)
    return false;
  auto holds = [&](Value operand) {
    return isNeverNegative(operand, depth - 1);
  };
  if (isa<arith::MaxSIOp>(op))
    return llvm::any_of(op->getOperands(), holds);
  if (isa<arith::AddIOp, arith::MulIOp, arith::MinSIOp, arith::DivSIOp,
          arith::DivUIOp, arith::CeilDivSIOp>(op))
    return llvm::all_of(op->getOperands(), holds);
  return isa<tensor::DimOp>(op);
}

namespace {
/// Emits the checks of one function.
class Checker {
public:
  Checker(SizeResolver &sizes, func::FuncOp function)
      : sizes(sizes), current(function) {}

  void checkDimensionNames(func::FuncOp function);
  void check(Operation *op);
  /// Emits `assertion` again at the top, if it is about sizes.
  bool hoist(cf::AssertOp assertion);

  bool canPass() const { return !isImpossible; }

private:
  void require(Value condition, function_ref<std::string()> getMessage);
  void requireEqual(Value a, Value b, function_ref<std::string()> getMessage);
  void requireEqual(Value a, Value b);
  void requireAtMost(Value a, Value b);
  std::string needs(const Twine &what);

  void checkBroadcast(Operation *op, ValueRange operands, int64_t ignored = 0);
  void checkSizes(ValueRange dynamicSizes);
  void checkReshape(ReshapeOp reshape);
  void checkSlice(SliceOp slice);

  Value sizeFromEnd(Value tensor, int64_t distance) {
    return sizes.getSize(tensor, rankOf(tensor) - distance);
  }

  SizeResolver &sizes;
  Operation *current;
  DenseSet<Value> checked;
  bool isImpossible = false;
};
} // namespace

std::string Checker::needs(const Twine &what) {
  SmallVector<std::string> nodes = fuse::getSourceNodes(current->getLoc());
  std::string subject = current->getName().stripDialect().str();
  if (!nodes.empty())
    subject += " '" + nodes.back() + "'";
  return (subject + " needs " + what).str();
}

void Checker::require(Value condition, function_ref<std::string()> getMessage) {
  if (!condition || matchPattern(condition, m_One()) ||
      !checked.insert(condition).second)
    return;
  if (matchPattern(condition, m_Zero())) {
    emitError(current->getLoc(), getMessage());
    isImpossible = true;
    return;
  }
  cf::AssertOp::create(sizes.getBuilder(), current->getLoc(), condition,
                       getMessage());
}

void Checker::requireEqual(Value a, Value b,
                           function_ref<std::string()> getMessage) {
  if (!a || !b || a == b)
    return;
  require(sizes.compare(CmpIPredicate::eq, a, b), getMessage);
  sizes.equate(a, b);
}

void Checker::requireEqual(Value a, Value b) {
  requireEqual(a, b, [&] {
    return needs(sizes.describe(a) + " to equal " + sizes.describe(b));
  });
}

void Checker::requireAtMost(Value a, Value b) {
  require(sizes.compare(CmpIPredicate::sle, a, b), [&] {
    if (matchPattern(b, m_Constant()))
      return needs(sizes.describe(a) + " to be at most " + sizes.describe(b));
    return needs(sizes.describe(b) + " to be at least " + sizes.describe(a));
  });
}

void Checker::checkDimensionNames(func::FuncOp function) {
  llvm::StringMap<std::pair<Value, int64_t>> firstUses;
  for (BlockArgument argument : function.getArguments()) {
    auto names = function.getArgAttrOfType<ArrayAttr>(argument.getArgNumber(),
                                                      fuse::kDimsAttr);
    if (!names)
      continue;
    for (auto [axis, entry] : llvm::enumerate(names)) {
      auto name = dyn_cast<StringAttr>(entry);
      if (!name || name.empty())
        continue;
      auto [tensor, firstAxis] =
          firstUses.try_emplace(name, argument, axis).first->second;
      Value size = sizes.getSize(argument, axis);
      Value first = sizes.getSize(tensor, firstAxis);
      requireEqual(size, first, [&] {
        return sizes.describe(size) + " must equal " + sizes.describe(first) +
               ", since both are '" + name.str() + "'";
      });
    }
  }
}

bool Checker::hoist(cf::AssertOp assertion) {
  current = assertion;
  Value condition = sizes.resolve(assertion.getArg());
  if (!condition)
    return false;
  auto getMessage = [&] { return assertion.getMsg().str(); };
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (comparison && comparison.getPredicate() == CmpIPredicate::eq &&
      comparison.getLhs().getType().isIndex())
    requireEqual(comparison.getLhs(), comparison.getRhs(), getMessage);
  else
    require(condition, getMessage);
  return true;
}

/// Apart from the last `ignored` axes, each size of `operands` is a static 1 or
/// the result's.
void Checker::checkBroadcast(Operation *op, ValueRange operands,
                             int64_t ignored) {
  for (Value operand : operands)
    for (int64_t fromEnd = rankOf(operand); fromEnd > ignored; --fromEnd)
      if (shapeOf(operand).take_back(fromEnd).front() != 1)
        requireEqual(sizeFromEnd(operand, fromEnd),
                     sizeFromEnd(op->getResult(0), fromEnd));
}

void Checker::checkSizes(ValueRange dynamicSizes) {
  for (Value value : dynamicSizes)
    if (Value size = sizes.resolve(value); size && !isNeverNegative(size))
      requireAtMost(sizes.getConstant(0), size);
}

void Checker::checkReshape(ReshapeOp reshape) {
  checkSizes(reshape.getSizes());
  auto count = [&](Value tensor) -> std::optional<Extent> {
    Extent product;
    for (int64_t axis : llvm::seq(rankOf(tensor))) {
      Value size = sizes.getSize(tensor, axis);
      if (!size)
        return std::nullopt;
      product = product * Extent(size);
    }
    return product;
  };
  std::optional<Extent> before = count(reshape.getInput());
  std::optional<Extent> after = count(reshape);
  if (!before || !after || *before == *after)
    return;
  Extent common(std::gcd(before->getFactor(), after->getFactor()));
  requireEqual(sizes.getProduct(before->divideBy(common).value_or(*before)),
               sizes.getProduct(after->divideBy(common).value_or(*after)));
}

void Checker::checkSlice(SliceOp slice) {
  checkSizes(slice.getSizes());
  Value zero = sizes.getConstant(0), one = sizes.getConstant(1);
  for (auto [axis, offset, step] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getSteps())) {
    Value extent = sizes.getSize(slice.getInput(), axis);
    Value count = sizes.getSize(slice, axis), first = sizes.resolve(offset);
    if (first == zero && step == 1) {
      requireAtMost(count, extent);
      continue;
    }
    Value last = sizes.combine<arith::AddIOp>(
        first,
        sizes.combine<arith::MulIOp>(sizes.combine<arith::SubIOp>(count, one),
                                     sizes.getConstant(step)));
    // Compared without sign, a negative index is too large.
    Value isInside = sizes.combine<arith::AndIOp>(
        sizes.compare(CmpIPredicate::ult, first, extent),
        sizes.compare(CmpIPredicate::ult, last, extent));
    Value isEmpty = sizes.compare(CmpIPredicate::eq, count, zero);
    require(sizes.combine<arith::OrIOp>(isEmpty, isInside), [&] {
      return needs(sizes.describe(count) + " elements from " +
                   sizes.describe(first) + " on to lie within " +
                   sizes.describe(extent));
    });
  }
}

void Checker::check(Operation *op) {
  current = op;
  if (op->hasTrait<ElementwiseOpTrait>() &&
      isa<RankedTensorType>(op->getResult(0).getType()))
    return checkBroadcast(op, op->getOperands());

  TypeSwitch<Operation *>(op)
      .Case<LayerNormOp, RmsNormOp>(
          [&](auto) { checkBroadcast(op, op->getOperands()); })
      .Case([&](IotaOp iota) { checkSizes(iota.getSizes()); })
      .Case([&](ReshapeOp reshape) { checkReshape(reshape); })
      .Case([&](SliceOp slice) { checkSlice(slice); })
      .Case([&](BroadcastOp broadcast) {
        checkSizes(broadcast.getSizes());
        checkBroadcast(op, broadcast.getInput());
      })
      .Case([&](ConcatOp concat) {
        for (Value input : concat.getInputs())
          for (int64_t axis : llvm::seq(rankOf(input)))
            if (axis != concat.getAxis())
              requireEqual(sizes.getSize(input, axis),
                           sizes.getSize(concat, axis));
      })
      .Case([&](GatherElementsOp gather) {
        for (int64_t axis : llvm::seq(rankOf(gather)))
          if (axis != gather.getAxis())
            requireAtMost(sizes.getSize(gather.getIndices(), axis),
                          sizes.getSize(gather.getInput(), axis));
      })
      .Case([&](GatherNdOp gather) {
        for (int64_t axis : llvm::seq(gather.getBatchDims()))
          requireEqual(sizes.getSize(gather.getIndices(), axis),
                       sizes.getSize(gather.getInput(), axis));
      })
      .Case([&](DenseOp dense) {
        requireEqual(
            sizeFromEnd(dense.getInput(), 1),
            sizes.getSize(dense.getWeights(), dense.getTransposed() ? 1 : 0));
      })
      .Case([&](MatmulOp matmul) {
        requireEqual(sizeFromEnd(matmul.getLhs(), 1),
                     sizeFromEnd(matmul.getRhs(), 2));
        checkBroadcast(op, op->getOperands(), /*ignored=*/2);
      })
      .Case<ConvOp, MaxPoolOp, MeanPoolOp>([&](auto sliding) {
        ArrayRef<int64_t> pads = sliding.getPads();
        for (auto [axis, taps] : llvm::enumerate(sliding.getWindow())) {
          int64_t least = (taps - 1) * sliding.getDilations()[axis] + 1 -
                          pads[axis] - pads[axis + pads.size() / 2];
          requireAtMost(sizes.getConstant(std::max<int64_t>(least, 1)),
                        sizes.getSize(sliding.getInput(),
                                      axis + 1 + sliding.getChannelsFirst()));
        }
      })
      .Case<ArgMaxOp, ArgMinOp>([&](auto position) {
        requireAtMost(sizes.getConstant(1),
                      sizes.getSize(position.getInput(), position.getAxis()));
      })
      .Case([&](TopKOp top) {
        requireAtMost(sizes.getConstant(top.getK()),
                      sizes.getSize(top.getInput(), top.getAxis()));
      });
}

static bool isIdentityView(Operation *op, SizeResolver &sizes) {
  if (!isa<ReshapeOp, BroadcastOp, SliceOp>(op))
    return false;
  // A slice as large as its input passes the check of its bounds only at 0.
  auto slice = dyn_cast<SliceOp>(op);
  if (slice &&
      llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
    return false;
  Value input = op->getOperand(0), result = op->getResult(0);
  return input.getType() == result.getType() &&
         llvm::all_of(llvm::seq(rankOf(input)), [&](int64_t axis) {
           Value size = sizes.getSize(input, axis);
           return size && size == sizes.getSize(result, axis);
         });
}

/// Makes `root`, and the ops in it that see the function's values, use resolved
/// sizes. Nested arithmetic stays, since it may be guarded by a condition.
static void useResolvedSizes(Operation *root, SizeResolver &sizes) {
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (value.getType().isIndex() &&
          (value.getParentBlock() == root->getBlock() ||
           value.getDefiningOp<tensor::DimOp>()))
        if (Value size = sizes.resolve(value))
          operand.set(size);
    }
    return op->hasTrait<OpTrait::IsIsolatedFromAbove>() ? WalkResult::skip()
                                                        : WalkResult::advance();
  });
}

namespace {
struct ResolveShapes : fgraph::impl::ResolveShapesBase<ResolveShapes> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    auto ops = llvm::to_vector(llvm::make_pointer_range(function.front()));
    SizeResolver sizes(function);
    Checker checker(sizes, function);
    SmallVector<Operation *> obsolete;

    checker.checkDimensionNames(function);
    for (Operation *op : ops) {
      sizes.visit(op);
      checker.check(op);
      auto assertion = dyn_cast<cf::AssertOp>(op);
      if (assertion && checker.hoist(assertion))
        obsolete.push_back(op);
      if (!checker.canPass())
        return signalPassFailure();
    }

    // Only now is every equality known.
    for (Operation *op : ops) {
      useResolvedSizes(op, sizes);
      if (isIdentityView(op, sizes)) {
        op->getResult(0).replaceAllUsesWith(op->getOperand(0));
        obsolete.push_back(op);
      }
    }
    for (Operation *op : obsolete)
      op->erase();
    function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (op->use_empty() && SizeResolver::isSizeOp(op))
        op->erase();
    });
  }
};
} // namespace
