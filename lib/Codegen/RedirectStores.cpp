// Sends the stores of a kernel's result to their places in another tensor. A
// store's position in the dense result says which element it is, so the kernel
// keeps its loops and tiles whatever the layout of the destination.

#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Simplify.h"
#include "Stores.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_REDIRECTSTORES
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using Is = arith::CmpIPredicate;

namespace {
/// One row of a stored vector.
struct Row {
  /// Vectors. Without a mask, the first `count` lanes are all stored.
  Value values, mask;
  /// The position of the first lane in the result, and the distance to the
  /// next.
  Value first, step;
  Value count;
};

/// Writes what one store does to the destination of an insertion.
class Redirection {
public:
  Redirection(ftensor::InsertOp insert, Operation *store)
      : insert(insert), b(insert.getLoc(), store) {}

  void emit(memref::StoreOp store) {
    auto layout =
        memref::ExtractStridedMetadataOp::create(b, store.getMemRef());
    storeElement(store.getValue(), linearize(layout, store.getIndices()));
  }

  void emit(vector::TransferWriteOp write) {
    // The mask has the order of the buffer's axes, so the vector gets it too.
    auto axes = llvm::map_to_vector(
        write.getPermutationMap().getResults(), [](AffineExpr axis) {
          return cast<AffineDimExpr>(axis).getPosition();
        });
    auto layout = memref::ExtractStridedMetadataOp::create(b, write.getBase());
    Value values = write.getVector();
    if (axes.empty())
      return storeElement(vector::ExtractOp::create(b, values),
                          linearize(layout, write.getIndices()));
    auto order = llvm::to_vector(llvm::seq<int64_t>(axes.size()));
    llvm::sort(order, [&](int64_t x, int64_t y) { return axes[x] < axes[y]; });
    values = b.createOrFold<vector::TransposeOp>(values, order);
    ArrayRef<int64_t> shape = cast<VectorType>(values.getType()).getShape();

    SmallVector<int64_t> steps = computeStrides(shape.drop_back());
    for (int64_t number : llvm::seq(llvm::product_of(shape.drop_back()))) {
      SmallVector<int64_t> position;
      for (auto [step, size] : llvm::zip(steps, shape))
        position.push_back(number / step % size);
      SmallVector<Value> indices(write.getIndices());
      Value count = constant(shape.back());
      for (auto [place, dim] : llvm::enumerate(order)) {
        bool isLast = place == position.size();
        Value &index = indices[axes[dim]];
        index = add(index, constant(isLast ? 0 : position[place]));
        if (write.isDimInBounds(dim))
          continue;
        Value room =
            b.createOrFold<arith::SubIOp>(layout.getSizes()[axes[dim]], index);
        count = isLast ? b.createOrFold<arith::MinSIOp>(count, room)
                       : b.createOrFold<arith::SelectOp>(
                             compare(Is::sgt, room, constant(0)), count,
                             constant(0));
      }
      auto take = [&](Value whole) {
        return whole ? b.createOrFold<vector::ExtractOp>(whole, position)
                     : Value();
      };
      storeRow({take(values), take(write.getMask()), linearize(layout, indices),
                layout.getStrides()[axes[order.back()]], count});
    }
  }

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Value add(Value x, Value y) { return b.createOrFold<arith::AddIOp>(x, y); }
  Value multiply(Value x, Value y) {
    return b.createOrFold<arith::MulIOp>(x, y);
  }
  Value compare(Is predicate, Value x, Value y) {
    return b.createOrFold<arith::CmpIOp>(predicate, x, y);
  }

  Value linearize(memref::ExtractStridedMetadataOp layout, ValueRange indices) {
    Value position = layout.getOffset();
    for (auto [index, stride] : llvm::zip_equal(indices, layout.getStrides()))
      position = add(position, multiply(index, stride));
    return position;
  }

  /// No size is 0 where an element is stored, but this may be computed before
  /// that is known.
  Value getDivisor(size_t axis) {
    return b.createOrFold<arith::MaxUIOp>(insert.getSizes()[axis], constant(1));
  }

  /// The index in the destination of the result's element at `position`.
  Value locate(Value position) {
    SmallVector<Value> indices(insert.getSizes().size());
    for (size_t axis = indices.size() - 1; axis > 0; --axis) {
      Value size = getDivisor(axis);
      indices[axis] = b.createOrFold<arith::RemUIOp>(position, size);
      position = b.createOrFold<arith::DivUIOp>(position, size);
    }
    indices.front() = position;
    if (Value positions = insert.getPositions()) {
      Value &index = indices[insert.getAxis()];
      index = arith::IndexCastOp::create(
          b, b.getIndexType(),
          memref::LoadOp::create(b, positions, ValueRange{position, index}));
      cf::AssertOp::create(b, compare(Is::ult, index, insert.getLimit()),
                           "a position to write to is out of range");
    }
    Value place = insert.getOffset();
    for (auto [index, stride] : llvm::zip_equal(indices, insert.getStrides()))
      place = add(place, multiply(index, stride));
    return place;
  }

  void storeElement(Value element, Value position) {
    memref::StoreOp::create(b, element, insert.getDest(), locate(position));
  }

  /// Whether all lanes are stored, and are neighbours in the destination too.
  Value staysWhole(const Row &row) {
    size_t last = insert.getSizes().size() - 1;
    Value lanes =
        constant(cast<VectorType>(row.values.getType()).getNumElements());
    Value size = getDivisor(last);
    Value end = add(b.createOrFold<arith::RemUIOp>(row.first, size), lanes);
    SmallVector<Value> conditions{
        compare(Is::eq, row.step, constant(1)),
        compare(Is::eq, insert.getStrides()[last], constant(1)),
        compare(Is::eq, row.count, lanes), compare(Is::ule, end, size)};
    if (row.mask)
      conditions.push_back(
          vector::ReductionOp::create(b, vector::CombiningKind::AND, row.mask));
    Value all = arith::ConstantIntOp::create(
        b, !insert.getPositions() || insert.getAxis() != last, /*width=*/1);
    for (Value condition : conditions)
      all = b.createOrFold<arith::AndIOp>(condition, all);
    return all;
  }

  void storeRow(const Row &row) {
    auto choice =
        scf::IfOp::create(b, staysWhole(row), /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(choice.thenYield());
    vector::StoreOp::create(b, row.values, insert.getDest(), locate(row.first));

    b.setInsertionPoint(choice.elseYield());
    Value zero = constant(0), one = constant(1);
    auto lanes = scf::ForOp::create(b, zero, row.count, one);
    b.setInsertionPointToStart(lanes.getBody());
    Value lane = lanes.getInductionVar();
    if (row.mask) {
      Value isStored =
          vector::ExtractOp::create(b, row.mask, OpFoldResult(lane));
      b.setInsertionPoint(
          scf::IfOp::create(b, isStored, /*withElseRegion=*/false).thenYield());
    }
    storeElement(vector::ExtractOp::create(b, row.values, OpFoldResult(lane)),
                 add(row.first, multiply(lane, row.step)));
  }

  ftensor::InsertOp insert;
  ImplicitLocOpBuilder b;
};
} // namespace

/// Whether `insert` has only operands that each of the kernel's stores can use.
static bool isInKernel(ftensor::InsertOp insert, func::FuncOp function) {
  return insert.hasPureBufferSemantics() && insert->getParentOp() == function &&
         function.getBody().hasOneBlock() &&
         isKernelResult(insert.getSource(), function.front()) &&
         llvm::all_of(insert->getOperands().drop_front(), [](Value operand) {
           return isa<BlockArgument>(operand) ||
                  operand.getDefiningOp<arith::ConstantOp>();
         });
}

static LogicalResult redirect(ftensor::InsertOp insert) {
  for (Value operand : insert->getOperands().drop_front())
    if (Operation *constant = operand.getDefiningOp())
      constant->moveBefore(&insert->getBlock()->front());
  SmallVector<Operation *> stores = findStores(insert.getSource(), insert);
  bool keepsOwn = isReadBack(insert.getSource(), insert);
  for (Operation *store : stores) {
    auto write = dyn_cast<vector::TransferWriteOp>(store);
    if (write && !write.isMasked())
      Redirection(insert, store).emit(write);
    else if (auto scalar = dyn_cast<memref::StoreOp>(store))
      Redirection(insert, store).emit(scalar);
    else
      return store->emitOpError(
          "writes a tensor that is inserted, but is no plain store");
    if (!keepsOwn)
      store->erase();
  }
  insert.erase();
  return success();
}

namespace {
struct RedirectStores : fuse::impl::RedirectStoresBase<RedirectStores> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    SmallVector<ftensor::InsertOp> inserts;
    function.walk([&](ftensor::InsertOp insert) { inserts.push_back(insert); });
    if (inserts.empty())
      return markAllAnalysesPreserved();
    for (ftensor::InsertOp insert : inserts) {
      if (!isInKernel(insert, function)) {
        insert.emitOpError("must read a result of a bufferized kernel of one "
                           "block, and otherwise arguments and constants");
        return signalPassFailure();
      }
      if (failed(redirect(insert)))
        return signalPassFailure();
    }
    RewritePatternSet patterns(&getContext());
    memref::populateResolveExtractStridedMetadataPatterns(patterns);
    populateSimplifications(patterns);
    simplify(function, std::move(patterns));
  }
};
} // namespace
