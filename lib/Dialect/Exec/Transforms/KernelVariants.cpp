// A variant is a copy of the kernel with one branch in place of the `scf.if`.

#include "KernelVariants.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fexec;
using arith::CmpIPredicate;

static Value emitTest(ImplicitLocOpBuilder &b, SizeTest test, Value size) {
  return b.createOrFold<arith::CmpIOp>(
      test.predicate, size, arith::ConstantIndexOp::create(b, test.bound));
}

static int64_t getNearestPassing(SizeTest test) {
  // Unsigned, so that an extreme bound wraps.
  auto bound = static_cast<uint64_t>(test.bound);
  switch (test.predicate) {
  case CmpIPredicate::slt:
  case CmpIPredicate::ult:
    return static_cast<int64_t>(bound - 1);
  case CmpIPredicate::sgt:
  case CmpIPredicate::ugt:
  case CmpIPredicate::ne:
    return static_cast<int64_t>(bound + 1);
  default:
    return test.bound;
  }
}

Value KernelVariant::isTaken(ImplicitLocOpBuilder &b,
                             ValueRange arguments) const {
  Value all = arith::ConstantIntOp::create(b, 1, /*width=*/1);
  for (SizeTest test : tests)
    all = b.createOrFold<arith::AndIOp>(
        emitTest(b, test, arguments[test.argument]), all);
  return all;
}

SmallVector<Value> KernelVariant::clamp(ImplicitLocOpBuilder &b,
                                        ValueRange arguments) const {
  SmallVector<Value> clamped(arguments);
  for (SizeTest test : tests) {
    Value &size = clamped[test.argument];
    Value passes = emitTest(b, test, size);
    size = b.createOrFold<arith::SelectOp>(
        passes, size,
        arith::ConstantIndexOp::create(b, getNearestPassing(test)));
  }
  return clamped;
}

/// Canonicalization has put the constant on the right.
static std::optional<SizeTest> matchSizeTest(scf::IfOp branch) {
  auto comparison = branch.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!comparison)
    return std::nullopt;
  auto size = dyn_cast<BlockArgument>(comparison.getLhs());
  std::optional<int64_t> bound = getConstantIntValue(comparison.getRhs());
  if (!size || !size.getType().isIndex() || !bound)
    return std::nullopt;
  return SizeTest{size.getArgNumber(), comparison.getPredicate(), *bound};
}

/// Null if there are several, whose combinations could be very many.
static scf::IfOp findBranchOnSize(func::FuncOp kernel) {
  auto branches =
      llvm::filter_to_vector(kernel.getOps<scf::IfOp>(), matchSizeTest);
  return branches.size() == 1 ? branches.front() : nullptr;
}

static void keepOneSide(scf::IfOp branch, bool condition) {
  IRRewriter rewriter(branch);
  Block *side = condition ? branch.thenBlock() : branch.elseBlock();
  if (!side)
    return rewriter.eraseOp(branch);
  Operation *yield = side->getTerminator();
  rewriter.inlineBlockBefore(side, branch);
  rewriter.replaceOp(branch, yield->getOperands());
  rewriter.eraseOp(yield);
}

/// Takes a function that is in no module.
static void split(KernelVariant variant,
                  SmallVectorImpl<KernelVariant> &variants) {
  scf::IfOp branch = findBranchOnSize(variant.function);
  if (!branch) {
    // Such as the temporaries of the other variants.
    IRRewriter rewriter(variant.function.getContext());
    (void)runRegionDCE(rewriter, variant.function->getRegions());
    variants.push_back(std::move(variant));
    return;
  }
  SizeTest test = *matchSizeTest(branch);
  KernelVariant other{variant.function.clone(), variant.tests};
  keepOneSide(branch, /*condition=*/true);
  variant.tests.push_back(test);
  split(std::move(variant), variants);

  keepOneSide(findBranchOnSize(other.function), /*condition=*/false);
  test.predicate = arith::invertPredicate(test.predicate);
  other.tests.push_back(test);
  split(std::move(other), variants);
}

SmallVector<KernelVariant> fexec::splitIntoVariants(func::FuncOp kernel,
                                                    SymbolTable &symbols) {
  if (!findBranchOnSize(kernel))
    return {{kernel, {}}};
  SmallVector<KernelVariant> variants;
  split({kernel.clone(), {}}, variants);
  for (auto [position, variant] : llvm::enumerate(variants)) {
    variant.function.setName(
        (kernel.getName() + "_variant" + Twine(position)).str());
    symbols.insert(variant.function, kernel->getIterator());
  }
  symbols.erase(kernel);
  return variants;
}
