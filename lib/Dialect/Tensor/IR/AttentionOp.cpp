// The verifier and the tiling of ftensor.online_attention.

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ftensor;
using Tile = SmallVector<OpFoldResult>;
using Role = OnlineAttentionOp::Role;

static ArrayRef<int64_t> getShape(OpOperand &operand) {
  return cast<ShapedType>(operand.get().getType()).getShape();
}

/// The roles of the loops that index `operand`, in order, less the batches.
static SmallVector<unsigned> getRoles(OnlineAttentionOp op,
                                      OpOperand &operand) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  SmallVector<unsigned> roles;
  for (unsigned dim : llvm::seq(map.getNumResults()))
    if (map.getDimPosition(dim) >= op.getNumBatchLoops())
      roles.push_back(map.getDimPosition(dim) - op.getNumBatchLoops());
  return roles;
}

/// Checks constraint 2 for one operand.
static bool hasItsLoops(OnlineAttentionOp op, OpOperand &operand) {
  SmallVector<unsigned> roles = getRoles(op, operand);
  auto are = [&](ArrayRef<unsigned> wanted) {
    return wanted == ArrayRef(roles);
  };
  if (op.isDpsInit(&operand)) {
    unsigned part = op.getTiedOpResult(&operand).getResultNumber();
    return op.getMatchingIndexingMap(&operand).getNumResults() ==
               op.getNumBatchLoops() + roles.size() &&
           (part == OnlineAttentionOp::kSums
                ? are({Role::kFeature, Role::kQuery})
            : part > OnlineAttentionOp::kTotals
                ? are({Role::kKey, Role::kQuery})
                : are({Role::kQuery}));
  }
  if (op.isScoreInput(operand))
    return llvm::all_of(roles, [](unsigned role) {
      return role == Role::kQuery || role == Role::kKey;
    });
  if (&operand == &op.getValuesMutable())
    return are({Role::kKey, Role::kFeature}) ||
           are({Role::kFeature, Role::kKey});
  return operand.getOperandNumber() == 0 ? are({Role::kDepth, Role::kQuery})
                                         : are({Role::kKey, Role::kDepth}) ||
                                               are({Role::kDepth, Role::kKey});
}

/// Where each loop's extent is read: an operand that is no input of the score,
/// and its dimension. The state has the last word.
static SmallVector<std::pair<Value, unsigned>>
findLoopDims(OnlineAttentionOp op) {
  SmallVector<std::pair<Value, unsigned>> dims(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!op.isScoreInput(operand))
      for (unsigned dim : llvm::seq(map.getNumResults()))
        dims[map.getDimPosition(dim)] = {operand.get(), dim};
  }
  return dims;
}

int64_t OnlineAttentionOp::getStaticExtent(Role role) {
  auto [tensor, dim] = findLoopDims(*this)[getNumBatchLoops() + role];
  return cast<ShapedType>(tensor.getType()).getDimSize(dim);
}

/// Whether dimension `dim` of `operand` may have fewer queries than the state.
static bool mayBeShort(OnlineAttentionOp op, OpOperand &operand, unsigned dim) {
  unsigned loop = op.getMatchingIndexingMap(&operand).getDimPosition(dim);
  if (!op.isScoreInput(operand) || loop != op.getNumBatchLoops() + Role::kQuery)
    return false;
  int64_t size = getShape(operand)[dim];
  int64_t extent = op.getStaticExtent(Role::kQuery);
  return ShapedType::isStatic(extent) &&
         (ShapedType::isDynamic(size) || size < extent);
}

static LogicalResult verifyOperands(OnlineAttentionOp op) {
  if (op.getMaps().size() != op->getNumOperands() ||
      op.getNumLoops() < Role::kDepth + op.hasProduct())
    return op.emitOpError("(2) needs a map for each operand, with every loop");
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (map.getNumDims() != op.getNumLoops() || !map.isProjectedPermutation() ||
        map.getNumResults() != getShape(operand).size() ||
        !hasItsLoops(op, operand))
      return op.emitOpError("(2) cannot index operand #")
             << operand.getOperandNumber() << " by " << AffineMapAttr::get(map);
  }
  SmallVector<int64_t> extents(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, size] : llvm::enumerate(getShape(operand))) {
      int64_t &extent = extents[map.getDimPosition(dim)];
      if (ShapedType::isDynamic(size) || mayBeShort(op, operand, dim))
        continue;
      if (ShapedType::isStatic(extent) && extent != size)
        return op.emitOpError("(3) has the extents ")
               << extent << " and " << size << " for loop "
               << map.getDimPosition(dim);
      extent = size;
    }
  }
  return success();
}

LogicalResult OnlineAttentionOp::verifyRegions() {
  Type type = getValues().getType().getElementType();
  bool givesProbabilities = mapsProbabilities() && getState().size() == 4;
  if ((hasProduct() && getFactors().size() != 2) ||
      (getState().size() != 3 && !givesProbabilities))
    return emitOpError("(1) needs two factors or none, and a state of three");
  if (!(type.isF32() || type.isF64()) ||
      llvm::any_of(getOperation()->getOpOperands(), [&](OpOperand &operand) {
        Type element = getElementTypeOrSelf(operand.get());
        return !element.isIntOrFloat() ||
               element !=
                   (isScoreInput(operand) ? getStorageType(element) : type);
      }))
    return emitOpError("(1) needs inputs of storage types, and one type for "
                       "the rest, f32 or f64");
  if (failed(verifyOperands(*this)))
    return failure();

  SmallVector<Type> arguments(hasProduct(), type);
  for (Value input : getInputs())
    arguments.push_back(getElementTypeOrSelf(input));
  Block &body = getScore().front();
  if (!llvm::equal(body.getArgumentTypes(), arguments) || body.empty() ||
      !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), ArrayRef(type)))
    return emitOpError("(4) needs a region that takes (")
           << arguments << ") and yields " << type;
  if (!mapsProbabilities())
    return success();
  Block &weight = getWeight().front();
  if (getGuarded() || !llvm::equal(weight.getArgumentTypes(), ArrayRef(type)) ||
      weight.empty() || !isa<YieldOp>(weight.back()) ||
      !llvm::equal(weight.back().getOperandTypes(), ArrayRef(type)))
    return emitOpError("(5) needs no guard, and a weight region that takes and "
                       "yields ")
           << type;
  return success();
}

SmallVector<utils::IteratorType> OnlineAttentionOp::getLoopIteratorTypes() {
  SmallVector<utils::IteratorType> types(getNumBatchLoops() + kKey,
                                         utils::IteratorType::parallel);
  types.resize(getNumLoops(), utils::IteratorType::reduction);
  return types;
}

SmallVector<Range> OnlineAttentionOp::getIterationDomain(OpBuilder &builder) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(*this);
  SmallVector<Range> domain;
  for (auto [tensor, dim] : findLoopDims(*this))
    domain.push_back({builder.getIndexAttr(0),
                      tensor::getMixedSize(builder, getLoc(), tensor, dim),
                      builder.getIndexAttr(1)});
  return domain;
}

FailureOr<TilingResult>
OnlineAttentionOp::getTiledImplementation(OpBuilder &builder,
                                          ArrayRef<OpFoldResult> offsets,
                                          ArrayRef<OpFoldResult> sizes) {
  // A tiled loop starts at its induction variable.
  auto isTiled = [&](Role role) {
    return !isZeroInteger(offsets[getNumBatchLoops() + role]);
  };
  // Tiles of the features would each update the maxima and the totals.
  if (isTiled(kFeature) || (hasProduct() && isTiled(kDepth)) ||
      (mapsProbabilities() && isTiled(kKey)))
    return failure();

  SmallVector<Operation *> slices;
  SmallVector<Value> operands;
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    AffineMap map = getMatchingIndexingMap(&operand);
    Tile shape = applyPermutationMap(map, sizes);
    for (unsigned dim : llvm::seq(shape.size())) {
      if (!mayBeShort(*this, operand, dim))
        continue;
      if (isTiled(kQuery))
        return failure();
      shape[dim] = tensor::getMixedSize(builder, getLoc(), operand.get(), dim);
    }
    slices.push_back(tensor::ExtractSliceOp::create(
        builder, getLoc(), operand.get(), applyPermutationMap(map, offsets),
        shape, Tile(shape.size(), builder.getIndexAttr(1))));
    operands.push_back(slices.back()->getResult(0));
  }
  // `mlir::clone` cannot copy an empty region.
  Operation *tile = builder.clone(*getOperation());
  tile->setOperands(operands);
  for (auto [result, init] : llvm::zip_equal(
           tile->getResults(), ArrayRef(operands).take_back(getNumResults())))
    result.setType(init.getType());
  return TilingResult{{tile}, SmallVector<Value>(tile->getResults()), slices};
}

LogicalResult OnlineAttentionOp::getResultTilePosition(
    OpBuilder &, unsigned resultNumber, ArrayRef<OpFoldResult> offsets,
    ArrayRef<OpFoldResult> sizes, Tile &resultOffsets, Tile &resultSizes) {
  AffineMap map = getMatchingIndexingMap(getDpsInitOperand(resultNumber));
  resultOffsets = applyPermutationMap(map, offsets);
  resultSizes = applyPermutationMap(map, sizes);
  return success();
}

FailureOr<TilingResult> OnlineAttentionOp::generateResultTileValue(
    OpBuilder &builder, unsigned resultNumber, ArrayRef<OpFoldResult> offsets,
    ArrayRef<OpFoldResult> sizes) {
  Tile loopOffsets, loopSizes;
  for (const Range &range : getIterationDomain(builder)) {
    loopOffsets.push_back(range.offset);
    loopSizes.push_back(range.size);
  }
  AffineMap map = getMatchingIndexingMap(getDpsInitOperand(resultNumber));
  for (unsigned dim : llvm::seq(map.getNumResults())) {
    loopOffsets[map.getDimPosition(dim)] = offsets[dim];
    loopSizes[map.getDimPosition(dim)] = sizes[dim];
  }
  FailureOr<TilingResult> tile =
      getTiledImplementation(builder, loopOffsets, loopSizes);
  if (succeeded(tile))
    tile->tiledValues = {tile->tiledValues[resultNumber]};
  return tile;
}
