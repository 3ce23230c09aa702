// The innermost loop of a matrix product: a row of the right factor is loaded
// once, and each element of the left is broadcast and multiplied onto it.

#include "../CPU/Architecture.h"
#include "../Simplify.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "LoadSteps.h"
#include "NarrowSums.h"
#include "OuterProduct.h"
#include "PrefetchWeights.h"
#include "SumLayout.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_LOWERCONTRACTIONS
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

/// Adds the products of the scalar `lhs` and the vector `rhs` to `sums`.
static Value emitArithmetic(Emitter &b, Groups lhs, Groups rhs, Value sums) {
  auto type = cast<VectorType>(sums.getType());
  lhs.bits =
      vector::BroadcastOp::create(b, type.clone(lhs.bits.getType()), lhs.bits);
  if (lhs.countElements() > 1)
    return emitDotArithmetic(b, lhs, rhs, sums);
  if (isa<FloatType>(type.getElementType()))
    return vector::FMAOp::create(b, lhs.bits, rhs.bits, sums);
  return arith::AddIOp::create(b, arith::MulIOp::create(b, lhs.bits, rhs.bits),
                               sums);
}

/// `multiply_add` with several rows, on the operands of an instruction.
static MicroKernel getPortable(MicroKernelAttr signature) {
  return {signature, [signature](Emitter &b, InstructionOperands in) {
            int64_t n = signature.getN();
            Value rhs = in.rhs;
            Type element = getGroupElement(signature.getRhs());
            if (signature.getK() > 1)
              rhs = vector::BitCastOp::create(
                  b,
                  VectorType::get(n, getGroupType(element, signature.getK())),
                  rhs);
            for (auto [row, lhs] : llvm::enumerate(in.lhs))
              in.sums = insertLanes(
                  b,
                  emitArithmetic(b, {lhs, signature.getLhs()}, {rhs, element},
                                 extractLanes(b, in.sums, row * n, n)),
                  in.sums, row * n);
            return in.sums;
          }};
}

/// The instruction for a tile, unless plain arithmetic has to serve.
static std::optional<MicroKernel>
findInstruction(const OuterProduct &product, const Architecture &architecture) {
  InnerLoopAttr loop = getInnerLoop(product.op);
  if (!loop)
    return std::nullopt;
  MicroKernelAttr wanted = loop.getMicroKernel();
  Type rhs = product.rhs.element;
  bool widensRhs = rhs.isInteger(8) && wanted.getRhs().isInteger(16);
  if (wanted.getK() != product.lhs.countElements() ||
      wanted.getLhs() != product.lhs.element ||
      (getGroupElement(wanted.getRhs()) != rhs && !widensRhs))
    return std::nullopt;
  int64_t width = cast<VectorType>(product.rhs.bits.getType()).getNumElements();
  if (const MicroKernel *found = architecture.find(wanted, width);
      found && (!found->needsSmallWeights || loop.getBlock() != 0))
    return *found;
  if (wanted.isPortable() && wanted.getM() > 1 && width % wanted.getN() == 0)
    return getPortable(wanted);
  return std::nullopt;
}

/// Returns the new sums of `product`, which are laid out as `layout` says.
static Value emitTile(Emitter &b, const OuterProduct &product,
                      const std::optional<MicroKernel> &instruction,
                      const SumLayout &layout) {
  Groups rhs = product.rhs;
  int64_t width = layout.getWidth();
  rhs.bits = b.createOrFold<vector::ShapeCastOp>(
      VectorType::get(width, getElementTypeOrSelf(rhs.bits)), rhs.bits);
  Value tile = vector::ContractionOp(product.op).getAcc();
  SmallVector<Value> bands(layout.countBands());
  SmallVector<SmallVector<Value>> lhs(bands.size());
  // The factor with fewer registers stays in them while the other passes.
  int64_t stride = layout.joinsRows() ? instruction->signature.getN() : width;
  for (int64_t first = 0; first < width; first += stride) {
    for (auto [band, sums] : llvm::enumerate(bands)) {
      if (first == 0) {
        for (int64_t row : layout.getRows(band))
          lhs[band].push_back(getLhsElement(b, product, row));
        sums = vector::ExtractOp::create(b, tile, layout.locate(band));
      }
      sums = instruction
                 ? emitInstructions(b, *instruction, lhs[band], rhs, sums,
                                    first, first + stride)
                 : emitArithmetic(b, {lhs[band][0], product.lhs.element}, rhs,
                                  sums);
    }
  }
  for (auto [band, sums] : llvm::enumerate(bands))
    tile = vector::InsertOp::create(b, sums, tile, layout.locate(band));
  return tile;
}

/// The loops around `op` that carry only its sums, from the inside.
static SmallVector<scf::ForOp> findNest(vector::ContractionOp op) {
  auto holdsOtherProduct = [&](scf::ForOp loop) {
    return loop
        ->walk([&](vector::ContractionOp other) {
          return WalkResult(success(other == op));
        })
        .wasInterrupted();
  };
  SmallVector<scf::ForOp> nest;
  Value before = op.getAcc(), after = op.getResult();
  while (auto loop =
             dyn_cast<scf::ForOp>(after.getParentBlock()->getParentOp())) {
    if (!llvm::equal(loop.getRegionIterArgs(), ValueRange(before)) ||
        loop.getYieldedValues().front() != after || !before.hasOneUse() ||
        !after.hasOneUse() || holdsOtherProduct(loop))
      break;
    nest.push_back(loop);
    before = loop.getInitArgs().front();
    after = loop.getResult(0);
  }
  return nest;
}

/// As many of those as are known to take at most `steps` steps together.
static SmallVector<scf::ForOp> findShortNest(vector::ContractionOp op,
                                             int64_t steps) {
  SmallVector<scf::ForOp> nest;
  for (scf::ForOp loop : findNest(op)) {
    std::optional<APInt> trips = loop.getStaticTripCount();
    if (!trips || trips->isZero() || trips->ugt(steps))
      break;
    steps /= static_cast<int64_t>(trips->getZExtValue());
    nest.push_back(loop);
  }
  return nest;
}

/// Has as many steps as the instruction's narrow sums hold start from zero, and
/// then adds those to the tile.
static void sumNarrowly(vector::ContractionOp op,
                        const MicroKernel &instruction) {
  SmallVector<scf::ForOp> nest = findShortNest(op, instruction.narrowSteps);
  OpOperand &start =
      nest.empty() ? op.getAccMutable() : nest.back().getInitArgsMutable()[0];
  Operation *steps = start.getOwner();
  Value earlier = start.get(), narrow = steps->getResult(0);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(narrow.getUses()));
  auto tile = cast<VectorType>(narrow.getType());
  Emitter b(op.getLoc(), steps);
  start.set(arith::ConstantOp::create(b, b.getZeroAttr(tile)));

  b.setInsertionPointAfter(steps);
  Value wide = narrow;
  SmallVector<int64_t> position(tile.getRank() - 1, 0);
  for (int64_t &row = position.back(); row < tile.getShape().end()[-2]; ++row) {
    Value sums = widenRow(b, instruction,
                          vector::ExtractOp::create(b, narrow, position));
    wide = vector::InsertOp::create(b, sums, wide, position);
  }
  Value total = arith::AddIOp::create(b, earlier, wide);
  for (OpOperand *use : uses)
    use->set(total);
}

/// Keeps the prefetches of every `period`th step.
static void unroll(scf::ForOp loop, int64_t factor, int64_t period,
                   StepLoads loads = {}) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (factor == 1 || (trips && trips->ule(factor)))
    return;
  SmallVector<Operation *> repeated;
  (void)loopUnrollByFactor(
      loop, factor, [&](unsigned copy, Operation *op, OpBuilder) {
        loads.note(copy, op);
        if (copy % period != 0 && isa<memref::PrefetchOp>(op))
          repeated.push_back(op);
      });
  for (Operation *op : repeated)
    op->erase();
  loads.merge();
}

/// The instruction of `op`, if that sums the blocks of its loop narrowly.
static std::optional<MicroKernel>
findBlockInstruction(vector::ContractionOp op,
                     const Architecture &architecture) {
  std::optional<OuterProduct> product = OuterProduct::match(op);
  std::optional<MicroKernel> instruction =
      product ? findInstruction(*product, architecture) : std::nullopt;
  return instruction && instruction->needsSmallWeights ? instruction
                                                       : std::nullopt;
}

/// Makes each iteration of the loop around `product` one block of steps.
static void unrollBlocks(const OuterProduct &product) {
  vector::ContractionOp op = product.op;
  InnerLoopAttr plan = getInnerLoop(op);
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  // A short tile is not worth the code, and widens the sums of each step.
  if (!loop || product.getHeight() <= 2 ||
      !llvm::equal(loop.getRegionIterArgs(), ValueRange(op.getAcc())) ||
      getConstantIntValue(loop.getLowerBound()) != 0 ||
      getConstantIntValue(loop.getStep()) != 1)
    return;
  for (auto [version, period] :
       prefetchWeights(loop, product.getWeights(), product.getHeight(),
                       plan.getPrefetchWeights())) {
    std::optional<APInt> trips = version.getStaticTripCount();
    if (trips && trips->ule(plan.getBlock()))
      (void)loopUnrollFull(version);
    else
      unroll(version, plan.getBlock(), period);
  }
}

static void lowerBlocks(func::FuncOp function,
                        const Architecture &architecture) {
  auto findSteps = [&] {
    SmallVector<vector::ContractionOp> ops;
    function.walk([&](vector::ContractionOp op) {
      if (findBlockInstruction(op, architecture))
        ops.push_back(op);
    });
    return ops;
  };
  for (vector::ContractionOp op : findSteps())
    unrollBlocks(*OuterProduct::match(op));
  DenseSet<Operation *> lowered;
  for (vector::ContractionOp op : findSteps()) {
    if (lowered.contains(op))
      continue;
    SmallVector<OuterProduct> steps = findBlock(op);
    for (const OuterProduct &step : steps)
      lowered.insert(step.op);
    lowerBlock(steps, *findBlockInstruction(op, architecture));
  }
}

static void lower(const OuterProduct &product,
                  const Architecture &architecture) {
  vector::ContractionOp op = product.op;
  InnerLoopAttr plan = getInnerLoop(op);
  std::optional<MicroKernel> instruction =
      findInstruction(product, architecture);
  if (instruction && instruction->widen)
    sumNarrowly(op, *instruction);
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  bool isDepthLoop =
      loop && llvm::equal(loop.getRegionIterArgs(), ValueRange(op.getAcc()));
  int64_t height = product.getHeight();
  // Shares of a prefetch are counted in the steps of a loop.
  SmallVector<scf::ForOp> shortNest;
  if (plan && (!plan.getPrefetchWeights() ||
               plan.getPrefetchWeights().getDistance() != 0))
    shortNest = findShortNest(op, plan.getUnroll());
  SumLayout layout(cast<VectorType>(op.getAccType()),
                   instruction ? instruction->signature : nullptr);
  layout.applyTo(op, findNest(op));
  Emitter b(op.getLoc(), op);
  op.replaceAllUsesWith(emitTile(b, product, instruction, layout));
  op.erase();
  for (scf::ForOp each : shortNest)
    (void)loopUnrollFull(each);
  // The short tiles at the end of a block are not worth the code, and come
  // after those that prefetch.
  if (!plan || !isDepthLoop || !shortNest.empty() || height <= 2)
    return;
  bool loadsSteps =
      plan.getMicroKernel().getK() == 1 &&
      height <= architecture.countRowsByLane(layout.getWidth() /
                                             plan.getMicroKernel().getN());
  for (auto [version, period] : prefetchWeights(
           loop, product.getWeights(), height, plan.getPrefetchWeights()))
    unroll(version, plan.getUnroll(), period,
           loadsSteps ? StepLoads(version) : StepLoads());
}

namespace {
struct LowerContractions
    : fuse::impl::LowerContractionsBase<LowerContractions> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (fexec::isEntry(function))
      return;
    FailureOr<Target> target = Target::lookup(function);
    if (failed(target))
      return signalPassFailure();
    auto architecture = Architecture::describe(*target, &getContext());
    RewritePatternSet patterns(&getContext());
    memref::populateFoldMemRefAliasOpPatterns(patterns);
    for (auto populate : architecture.patterns)
      populate(patterns);
    (void)applyPatternsGreedily(function, std::move(patterns));
    prefetchAtDistance(function);
    lowerBlocks(function, architecture);

    SmallVector<vector::ContractionOp> ops;
    function.walk([&](vector::ContractionOp op) { ops.push_back(op); });
    for (vector::ContractionOp op : ops)
      if (std::optional<OuterProduct> product = OuterProduct::match(op))
        lower(*product, architecture);
  }
};
} // namespace
