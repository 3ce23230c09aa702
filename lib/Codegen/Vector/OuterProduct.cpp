// Finds the factors of a contraction as they were stored.

#include "OuterProduct.h"
#include "SumLayout.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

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

Value OuterProduct::getWeights() const { return getStored(rhs.bits).bits; }

bool fuse::onlyReads(Operation *first, Operation *end) {
  if (first->getBlock() != end->getBlock())
    return false;
  for (Operation *op = first; op != end; op = op->getNextNode())
    if (!isMemoryEffectFree(op) &&
        !isa<vector::TransferReadOp, memref::LoadOp, memref::PrefetchOp>(op))
      return false;
  return true;
}

/// Whether memory is still what `read` saw when `user` runs.
static bool isStillCurrent(vector::TransferReadOp read, Operation *user) {
  return !read.getMask() && !read.hasOutOfBoundsDim() && onlyReads(read, user);
}

Value fuse::getLhsElement(Emitter &b, const OuterProduct &product,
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

Value fuse::emitInstructions(Emitter &b, const MicroKernel &instruction,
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
