// Folds a minimum and a maximum into the stores of the tensor that they read.

#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Target/CPU/Target.h"
#include "Stores.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_GATHERRANGES
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;
using vector::CombiningKind;

namespace {
/// The extremes of the f32 values that a task has stored so far.
///
/// A maximum of floats that keeps NaN takes several instructions, and one of
/// their bits takes one. The largest as signed is the largest that is positive,
/// the largest as unsigned is the most negative, and the smallest as unsigned
/// stands in for either if all have one sign. A NaN beats infinity.
class Extremes {
public:
  Extremes(Emitter &b, int64_t lanes)
      : type(VectorType::get(lanes, b.getI32Type())),
        first(arith::ConstantIndexOp::create(b, 0)) {
    constexpr std::array<int32_t, 3> kIdentities{INT32_MIN, 0, -1};
    for (auto [slot, identity] : llvm::zip(slots, kIdentities)) {
      slot = memref::AllocOp::create(b, MemRefType::get(lanes, b.getI32Type()));
      Value start =
          arith::ConstantOp::create(b, DenseElementsAttr::get(type, identity));
      vector::StoreOp::create(b, start, slot, first);
    }
  }

  /// Takes a scalar, or a vector of any shape.
  void add(Emitter &b, Value values) const {
    auto shape = dyn_cast<VectorType>(values.getType());
    int64_t count = shape ? shape.getNumElements() : 1;
    auto flat = VectorType::get(count, b.getF32Type());
    values = shape ? b.createOrFold<vector::ShapeCastOp>(flat, values)
                   : b.createOrFold<vector::BroadcastOp>(flat, values);
    for (int64_t start = 0; start < count; start += type.getNumElements()) {
      auto lanes = llvm::map_to_vector(
          llvm::seq(type.getNumElements()),
          [&](int64_t lane) { return std::min(start + lane, count - 1); });
      Value bits = arith::BitcastOp::create(
          b, type, vector::ShuffleOp::create(b, values, values, lanes));
      for (auto [slot, kind] : llvm::zip(slots, kKinds)) {
        Value before = vector::LoadOp::create(b, type, slot, first);
        vector::StoreOp::create(
            b, vector::makeArithReduction(b, b.getLoc(), kind, before, bits),
            slot, first);
      }
    }
  }

  void mergeInto(Emitter &b, Value minimum, Value maximum) const {
    std::array<Value, 3> bits;
    for (auto [result, slot, kind] : llvm::zip(bits, slots, kKinds))
      result = vector::ReductionOp::create(
          b, kind, vector::LoadOp::create(b, type, slot, first));
    auto [positive, negative, nearest] = bits;
    Value hasAny =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ule, nearest, negative);
    auto ifAny = scf::IfOp::create(b, hasAny, /*withElseRegion=*/false);
    b.setInsertionPoint(ifAny.thenYield());
    for (auto [kind, total] :
         {std::pair(arith::AtomicRMWKind::minimumf, minimum),
          std::pair(arith::AtomicRMWKind::maximumf, maximum)}) {
      // Each of the three is a stored value, and the extremes are among them.
      Value own;
      for (Value each : bits) {
        Value real = arith::BitcastOp::create(b, b.getF32Type(), each);
        own =
            own ? arith::getReductionOp(kind, b, b.getLoc(), own, real) : real;
      }
      memref::AtomicRMWOp::create(b, kind, own, total, ValueRange());
    }
  }

private:
  static constexpr std::array<CombiningKind, 3> kKinds{
      CombiningKind::MAXSI, CombiningKind::MAXUI, CombiningKind::MINUI};

  VectorType type;
  Value first;
  /// Small enough for the stack, and so for registers.
  std::array<Value, 3> slots;
};
} // namespace

/// The block in `body` that one thread runs to reach `writer`: that of a
/// parallel loop, or else of the strategy that `scf.if` has chosen.
static Block *findTask(Block *body, Operation *writer) {
  Operation *holder = body->findAncestorOpInBlock(*writer);
  if (auto forall = dyn_cast<scf::ForallOp>(holder))
    return forall.getBody();
  auto branch = dyn_cast<scf::IfOp>(holder);
  if (!branch)
    return body;
  return findTask(branch.getThenRegion().findAncestorOpInRegion(*writer)
                      ? branch.thenBlock()
                      : branch.elseBlock(),
                  writer);
}

/// What `writer` has just stored, or null if that is not known. The first
/// element takes the place of those that a mask leaves out.
static Value getStored(Emitter &b, Operation *writer) {
  if (auto store = dyn_cast<memref::StoreOp>(writer))
    return store.getValue();
  auto write = dyn_cast<vector::TransferWriteOp>(writer);
  if (!write || (!write.getMask() && !write.hasOutOfBoundsDim()))
    return write ? write.getVector() : Value();
  Value first = memref::LoadOp::create(b, write.getBase(), write.getIndices());
  return vector::TransferReadOp::create(
      b, write.getVectorType(), write.getBase(), write.getIndices(),
      write.getPermutationMapAttr(), first, write.getMask(),
      write.getInBoundsAttr());
}

static LogicalResult gather(ftensor::RangeOp range, const Target &target) {
  Block *body = range->getBlock();
  if (!isKernelResult(range.getSource(), *body))
    return range.emitOpError("is the range of no result of its kernel");

  llvm::MapVector<Block *, SmallVector<Operation *>> tasks;
  for (Operation *writer : findStores(range.getSource(), range))
    tasks[findTask(body, writer)].push_back(writer);
  for (const auto &[task, writers] : tasks) {
    auto b = Emitter::atBlockBegin(range.getLoc(), task);
    Extremes extremes(b, target.vectorBytes / 4);
    for (Operation *writer : writers) {
      b.setInsertionPointAfter(writer);
      Value stored = getStored(b, writer);
      if (!stored || !getElementTypeOrSelf(stored).isF32())
        return writer->emitOpError(
            "writes a tensor whose range is gathered, but is no store of f32");
      extremes.add(b, stored);
    }
    b.setInsertionPoint(task == body ? range : task->getTerminator());
    extremes.mergeInto(b, range.getLow(), range.getHigh());
  }
  range.erase();
  return success();
}

namespace {
struct GatherRanges : fuse::impl::GatherRangesBase<GatherRanges> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    SmallVector<ftensor::RangeOp> ranges;
    function.walk([&](ftensor::RangeOp range) { ranges.push_back(range); });
    for (ftensor::RangeOp range : ranges) {
      if (!range.hasPureBufferSemantics() || range->getParentOp() != function ||
          !function.getBody().hasOneBlock() ||
          !llvm::all_of(range.getDpsInits(), llvm::IsaPred<BlockArgument>)) {
        range.emitOpError("must be in the one block of a bufferized kernel, "
                          "with arguments as its bounds");
        return signalPassFailure();
      }
      FailureOr<Target> target = Target::lookup(range);
      if (failed(target) || failed(gather(range, *target)))
        return signalPassFailure();
    }
  }
};
} // namespace
