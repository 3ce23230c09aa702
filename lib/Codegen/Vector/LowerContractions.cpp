// The innermost loop of a matrix product: a row of the right factor is loaded
// once, and each element of the left is broadcast and multiplied onto it.

#include "../CPU/Architecture.h"
#include "../Simplify.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "LoadSteps.h"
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

namespace {
/// A contraction that adds one column times one row to a tile.
struct OuterProduct {
  static std::optional<OuterProduct> match(vector::ContractionOp op);

  int64_t getHeight() const {
    return cast<VectorType>(lhs.bits.getType()).getNumElements();
  }

  vector::ContractionOp op;
  /// The column and the row, whose elements may be groups of several terms.
  Groups lhs, rhs;
};
} // namespace

/// What a factor was before it was widened, split into elements or reshaped.
static Groups getStored(Value factor) {
  Type element = getElementTypeOrSelf(factor);
  for (Operation *op = factor.getDefiningOp();
       isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp,
                       vector::BitCastOp, vector::ShapeCastOp>(op);
       op = factor.getDefiningOp()) {
    factor = op->getOperand(0);
    if (isa<arith::ExtFOp, arith::ExtSIOp>(op))
      element = getElementTypeOrSelf(factor);
    else if (isa<arith::ExtUIOp>(op))
      element =
          IntegerType::get(op->getContext(),
                           getElementTypeOrSelf(factor).getIntOrFloatBitWidth(),
                           IntegerType::Unsigned);
  }
  return {factor, element};
}

std::optional<OuterProduct> OuterProduct::match(vector::ContractionOp op) {
  auto sums = dyn_cast<VectorType>(op.getAccType());
  if (!sums || sums.getRank() < 2 || op.isMasked() ||
      op.getKind() != vector::CombiningKind::ADD ||
      op.getLhsType().getElementType() != sums.getElementType() ||
      op.getRhsType().getElementType() != sums.getElementType())
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  unsigned row = maps[2].getDimPosition(sums.getRank() - 2);
  unsigned column = maps[2].getDimPosition(sums.getRank() - 1);
  SmallVector<int64_t> extents;
  op.getIterationBounds(extents);
  if (!maps[0].isFunctionOfDim(row) || maps[0].isFunctionOfDim(column) ||
      !maps[1].isFunctionOfDim(column) || maps[1].isFunctionOfDim(row))
    return std::nullopt;
  int64_t depth = llvm::product_of(extents) / (extents[row] * extents[column]);
  Type sum = sums.getElementType();
  if (sums.getNumElements() != extents[row] * extents[column])
    return std::nullopt;
  if (depth == 1)
    return OuterProduct{op, {op.getLhs(), sum}, {op.getRhs(), sum}};

  Groups lhs = getStored(op.getLhs()), rhs = getStored(op.getRhs());
  auto holdsGroups = [&](Groups groups, int64_t count) {
    auto type = cast<VectorType>(groups.bits.getType());
    return type.getElementType() == getGroupType(groups.element, depth) &&
           type.getNumElements() == count &&
           llvm::is_contained(type.getShape(), count);
  };
  if (!areDotTypes(lhs.element, rhs.element, sum) ||
      !holdsGroups(lhs, extents[row]) || !holdsGroups(rhs, extents[column]))
    return std::nullopt;
  return OuterProduct{op, lhs, rhs};
}

/// Whether memory is still what `read` saw when `user` runs.
static bool isStillCurrent(vector::TransferReadOp read, Operation *user) {
  if (read->getBlock() != user->getBlock() || read.getMask() ||
      read.hasOutOfBoundsDim())
    return false;
  for (Operation *op = read; op != user; op = op->getNextNode())
    if (!isMemoryEffectFree(op) &&
        !isa<vector::TransferReadOp, memref::LoadOp>(op))
      return false;
  return true;
}

/// One row's element of the left factor. Loading it next to its use lets it be
/// broadcast straight from memory, with no register to hold it meanwhile.
static Value getLhsElement(Emitter &b, const OuterProduct &product,
                           int64_t row) {
  SmallVector<int64_t> position;
  for (int64_t size : cast<VectorType>(product.lhs.bits.getType()).getShape())
    position.push_back(size == 1 ? 0 : row);
  auto read = product.lhs.bits.getDefiningOp<vector::TransferReadOp>();
  if (!read || !isa<MemRefType>(read.getShapedType()) ||
      !isStillCurrent(read, product.op))
    return vector::ExtractOp::create(b, product.lhs.bits, position);
  SmallVector<Value> indices = read.getIndices();
  for (auto [result, offset] :
       llvm::zip(read.getPermutationMap().getResults(), position))
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      indices[dim.getPosition()] = b.createOrFold<arith::AddIOp>(
          indices[dim.getPosition()],
          arith::ConstantIndexOp::create(b, offset));
  return memref::LoadOp::create(b, read.getBase(), indices);
}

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
  if (const MicroKernel *found = architecture.find(wanted, width))
    return *found;
  if (wanted.isPortable() && wanted.getM() > 1 && width % wanted.getN() == 0)
    return getPortable(wanted);
  return std::nullopt;
}

/// The right operand of an instruction, for the N columns from `start`.
static Value getColumns(Emitter &b, MicroKernelAttr signature, Groups rhs,
                        int64_t start) {
  int64_t n = signature.getN();
  auto elementsOf = [&](Type element) {
    return VectorType::get(n * signature.getK(), getStorageType(element));
  };
  Value elements = b.createOrFold<vector::BitCastOp>(
      elementsOf(rhs.element), extractLanes(b, rhs.bits, start, n));
  if (rhs.element == getGroupElement(signature.getRhs()))
    return elements;
  VectorType wide = elementsOf(signature.getRhs());
  return rhs.element.isUnsignedInteger()
             ? b.createOrFold<arith::ExtUIOp>(wide, elements)
             : b.createOrFold<arith::ExtSIOp>(wide, elements);
}

/// Updates the columns [begin, end) of a band of `sums`, N at a time.
static Value emitInstructions(Emitter &b, const MicroKernel &instruction,
                              ValueRange lhs, Groups rhs, Value sums,
                              int64_t begin, int64_t end) {
  MicroKernelAttr signature = instruction.signature;
  int64_t m = signature.getM(), n = signature.getN();
  for (int64_t start = begin; start < end; start += n) {
    Value columns = getColumns(b, signature, rhs, start);
    Value own = instruction.emit(
        b, {lhs, columns, extractLanes(b, sums, m * start, m * n)});
    sums = insertLanes(b, own, sums, m * start);
  }
  return sums;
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
  int64_t n = instruction.signature.getN();
  for (int64_t &row = position.back(); row < tile.getShape().end()[-2]; ++row) {
    Value sums = vector::ExtractOp::create(b, narrow, position);
    for (int64_t lane = 0; lane < tile.getShape().back(); lane += n)
      sums = insertLanes(
          b, instruction.widen(b, extractLanes(b, sums, lane, n)), sums, lane);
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
  for (auto [version, period] :
       prefetchWeights(loop, getStored(product.rhs.bits).bits, height,
                       plan.getPrefetchWeights()))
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

    SmallVector<vector::ContractionOp> ops;
    function.walk([&](vector::ContractionOp op) { ops.push_back(op); });
    for (vector::ContractionOp op : ops)
      if (std::optional<OuterProduct> product = OuterProduct::match(op))
        lower(*product, architecture);
  }
};
} // namespace
