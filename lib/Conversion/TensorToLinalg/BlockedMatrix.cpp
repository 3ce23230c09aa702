// A signed field loses its sign by half of its range, which its zero point
// gains too. So all kernels see fields without a sign.

#include "BlockedMatrix.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "PackWeights.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using fgraph::DequantizeBlocksOp;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

template <typename OpTy>
static Value apply(Emitter &b, Value x, int64_t constant) {
  return b.createOrFold<OpTy>(
      x, arith::ConstantOp::create(b, b.getIntegerAttr(x.getType(), constant)));
}

static Value divide(Emitter &b, Value x, int64_t divisor) {
  return apply<arith::DivUIOp>(b, x, divisor);
}

static Value modulo(Emitter &b, Value x, int64_t divisor) {
  return apply<arith::RemUIOp>(b, x, divisor);
}

static Value scale(Emitter &b, Value x, int64_t factor) {
  return apply<arith::MulIOp>(b, x, factor);
}

static int64_t getHalfRange(DequantizeBlocksOp op) {
  return int64_t{1} << (op.getBits() - 1);
}

/// What is added to each field.
static int64_t getBias(DequantizeBlocksOp op) {
  bool hasSign = getElementTypeOrSelf(op.getBytes()).isSignlessInteger();
  return hasSign ? getHalfRange(op) : 0;
}

std::optional<double> fuse::getCommonZero(DequantizeBlocksOp op) {
  if (!op.getZeros())
    return getHalfRange(op);
  SplatElementsAttr splat;
  if (!matchPattern(stripViews(op.getZeros()), m_Constant(&splat)) ||
      splat.getElementType() != getElementTypeOrSelf(op.getZeros()))
    return std::nullopt;
  auto bias = static_cast<double>(getBias(op));
  if (isa<FloatType>(splat.getElementType()))
    return splat.getSplatValue<APFloat>().convertToDouble() + bias;
  return splat.getSplatValue<APInt>().roundToDouble(/*isSigned=*/bias != 0) +
         bias;
}

Value fuse::emitZeroPoint(Emitter &b, DequantizeBlocksOp op, Value stored) {
  Type real = b.getF32Type();
  if (!stored)
    return emitConstant(b, *getCommonZero(op), real);
  auto bias = static_cast<double>(getBias(op));
  Value zero = emitCast(b, stored, getElementTypeOrSelf(op.getZeros()), real);
  return bias == 0 ? zero : emitAdd(b, zero, emitConstant(b, bias, real));
}

/// One of the op's operands, of which a kernel looks single elements up.
static Access lookUpIn(Value operand) {
  auto type = cast<ShapedType>(operand.getType());
  Access access{stripViews(operand), type.getElementType(), {}};
  for (int64_t size : type.getShape())
    access.dims.push_back({size});
  return access;
}

static LoopTensor addTable(KernelFunction &function, const Access &access) {
  return {function.addBuffer(access), {}, access.elementType};
}

static Value lookUp(Emitter &b, const LoopTensor &table, ValueRange indices) {
  return toRegister(b, tensor::ExtractOp::create(b, table.tensor, indices),
                    table.element);
}

/// The indices in the op's operands of a layer's `column` and `depth`, and the
/// reverse.
static Values orient(DequantizeBlocksOp op, Value column, Value depth) {
  return op.getAxis() == 1 ? Values{column, depth} : Values{depth, column};
}

/// Field `position` of the integer `word`.
static Value extractField(Emitter &b, Value word, Value position,
                          int64_t bits) {
  Value shift =
      arith::IndexCastOp::create(b, word.getType(), scale(b, position, bits));
  return apply<arith::AndIOp>(b, arith::ShRUIOp::create(b, word, shift),
                              (1 << bits) - 1);
}

/// The field at a row and a column of the op's own bytes, as an i32.
static Value readField(Emitter &b, DequantizeBlocksOp op,
                       const LoopTensor &bytes, ValueRange at) {
  int64_t perByte = 8 / op.getBits();
  Value byte = arith::ExtUIOp::create(
      b, b.getI32Type(), lookUp(b, bytes, {at[0], divide(b, at[1], perByte)}));
  return apply<arith::XOrIOp>(
      b, extractField(b, byte, modulo(b, at[1], perByte), op.getBits()),
      getBias(op));
}

/// Lays out [..., panel, depth..., lane] what `compute` makes of `operand`,
/// from a column and an index along each of `depth`. The last panel repeats the
/// last column where it has no more.
static Access
packPanels(const BlockedWeights &weights, Value operand,
           ArrayRef<int64_t> depth, int64_t width, Type element,
           Lowering &lowering,
           function_ref<Value(Emitter &, const LoopTensor &, Value, ValueRange)>
               compute) {
  SmallVector<int64_t> shape(ArrayRef(weights.extents));
  size_t numPanelLoops = shape.size();
  shape.back() = llvm::divideCeilSigned(shape.back(), width);
  llvm::append_range(shape, depth);
  shape.push_back(width);
  auto loops =
      llvm::map_to_vector(shape, [](int64_t size) { return Loop{size}; });
  Access packed =
      accessWhole(nullptr, element, Extents(shape.begin(), shape.end()));

  KernelFunction function("pack", weights.op->getLoc(), loops);
  Access source = lookUpIn(operand);
  Value first = function.addOffset(weights.first);
  LoopTensor table = addTable(function, source);
  LoopTensor result = function.addOutput(packed);
  auto body = [&](Emitter &b, ValueRange) {
    Values indices;
    for (unsigned loop : result.loops)
      indices.push_back(linalg::IndexOp::create(b, loop));
    Value &last = indices[numPanelLoops - 1];
    last = apply<arith::MinUIOp>(
        b, emitAdd(b, scale(b, last, width), indices.back()),
        weights.extents.back() - 1);
    Value column = first;
    for (auto [index, stride] : llvm::zip(indices, weights.strides))
      column = emitAdd(b, column, scale(b, index, stride));
    return Values{
        compute(b, table, column,
                ArrayRef(indices).slice(numPanelLoops, depth.size()))};
  };
  result = function.map(result.loops, {}, result, body)[0];
  // A task packs one panel.
  Tile tasks(numPanelLoops, 1);
  tasks.resize(shape.size(), 0);
  ScheduleBuilder(result.tensor.getDefiningOp(), 0)
      .add(Tiling::Tasks, tasks)
      .attach();
  source.dims.front().offset = weights.first;
  packed.buffer = finishOnce(function, result, source, lowering);
  for (Dim &dim : packed.dims)
    dim.loop.reset();
  return packed;
}

PackedBlocks fuse::packBlocks(const BlockedWeights &weights,
                              BlockedProductStrategyAttr strategy,
                              Lowering &lowering) {
  DequantizeBlocksOp op = weights.op;
  BlockLayout layout =
      BlockLayout::get(op)->adaptTo(strategy.getInnerLoop().getMicroKernel());
  Type wordType = lowering.caller.getIntegerType(layout.wordBits);
  int64_t width = strategy.getTileColumns();

  // A short last block repeats its last term, which meets inputs of 0.
  auto makeWord = [&](Emitter &b, const LoopTensor &bytes, Value column,
                      ValueRange at) {
    Value start = emitAdd(b, scale(b, at[0], layout.terms), at[1]);
    Value word = emitConstant(b, 0, wordType);
    for (int64_t position : llvm::seq(layout.countFields())) {
      Value term =
          apply<arith::AddIOp>(b, start, position * layout.countWords());
      if (layout.depth % layout.terms != 0)
        term = apply<arith::MinUIOp>(b, term, layout.depth - 1);
      Value field = readField(b, op, bytes, orient(op, column, term));
      if (field.getType() != wordType)
        field = arith::ExtUIOp::create(b, wordType, field);
      word = arith::OrIOp::create(
          b, word, apply<arith::ShLIOp>(b, field, position * layout.bits));
    }
    return word;
  };
  auto packParameter = [&](Value operand) {
    Type own = getElementTypeOrSelf(operand);
    return packPanels(
        weights, operand, layout.countBlocks(), width,
        isa<FloatType>(own) ? strategy.getScales() : own, lowering,
        [&](Emitter &b, const LoopTensor &table, Value column, ValueRange at) {
          Value block = divide(b, at[0], op.getBlock() / layout.terms);
          return lookUp(b, table, orient(op, column, block));
        });
  };
  PackedBlocks packed{packPanels(weights, op.getBytes(),
                                 {layout.countBlocks(), layout.countWords()},
                                 width, wordType, lowering, makeWord),
                      packParameter(op.getScales()), std::nullopt};
  if (!getCommonZero(op))
    packed.zeros = packParameter(op.getZeros());
  return packed;
}

void fuse::findBlockPackers(func::FuncOp entry, Lowering &lowering) {
  entry.walk([&](KernelOp kernel) {
    StrategyAttrInterface given = getStrategy(kernel);
    auto strategy =
        given ? dyn_cast<BlockedProductStrategyAttr>(getVariants(given).back())
              : nullptr;
    if (!strategy)
      return;
    BlockedProduct blocked = *BlockedProduct::match(kernel);
    for (BlockedWeights &weights : blocked.weights)
      if (weights.isWhole())
        lowering.blockPackers[stripViews(weights.op.getBytes())] = strategy;
  });
}

BlockedMatrix::BlockedMatrix(KernelFunction &function, DequantizeBlocksOp op,
                             Lowering &lowering)
    : op(op) {
  // The estimate of a kernel's bytes counts a table that has no lookups whole.
  auto add = [&](Access access) {
    access.dims.front().lookup = 0;
    return addTable(function, access);
  };
  BlockedProductStrategyAttr packer =
      lowering.blockPackers.lookup(stripViews(op.getBytes()));
  Type own = op.getType().getElementType();
  if (packer && isConstant(op) && BlockLayout::get(op) &&
      op.getType().getNumElements() > 0 &&
      (packer.getScales().isF32() || packer.getScales() == own)) {
    PackedBlocks packed =
        packBlocks(BlockedWeights::whole(op), packer, lowering);
    width = packer.getTileColumns();
    fields = add(packed.words);
    scales = add(packed.scales);
    if (packed.zeros)
      zeros = add(*packed.zeros);
    return;
  }
  fields = add(lookUpIn(op.getBytes()));
  scales = add(lookUpIn(op.getScales()));
  if (!getCommonZero(op))
    zeros = add(lookUpIn(op.getZeros()));
}

/// The row and the column of `indices` into the shape `sizes`.
static Values locate(Emitter &b, ValueRange indices, ValueRange sizes,
                     int64_t columns) {
  bool keepsRows =
      !sizes.empty() && getConstantIntValue(sizes.back()) == columns;
  Value position = arith::ConstantIndexOp::create(b, 0);
  for (auto [index, size] : llvm::zip(indices.drop_back(keepsRows), sizes))
    position = emitAdd(b, b.createOrFold<arith::MulIOp>(position, size), index);
  if (keepsRows)
    return {position, indices.back()};
  // An empty matrix is never read.
  columns = std::max<int64_t>(columns, 1);
  return {divide(b, position, columns), modulo(b, position, columns)};
}

Value BlockedMatrix::read(Emitter &b, ValueRange indices,
                          ValueRange sizes) const {
  DequantizeBlocksOp matrix = op;
  Values at = locate(b, indices, sizes, matrix.getColumns()), ofBlock = at;
  Value field;
  if (width == 0) {
    field = readField(b, op, fields, at);
    Value &along = ofBlock[matrix.getAxis()];
    along = divide(b, along, matrix.getBlock());
  } else {
    BlockLayout layout = *BlockLayout::get(op);
    layout.wordBits = fields.element.getIntOrFloatBitWidth();
    at = orient(op, at[0], at[1]);
    Value panel = divide(b, at[0], width), lane = modulo(b, at[0], width);
    Value block = divide(b, at[1], layout.terms);
    Value term = modulo(b, at[1], layout.terms);
    Value word = lookUp(
        b, fields, {panel, block, modulo(b, term, layout.countWords()), lane});
    field = extractField(b, word, divide(b, term, layout.countWords()),
                         layout.bits);
    ofBlock = {panel, block, lane};
  }
  Value zero =
      emitZeroPoint(b, op, zeros.tensor ? lookUp(b, zeros, ofBlock) : Value());
  Value steps = arith::SubFOp::create(
      b, arith::SIToFPOp::create(b, b.getF32Type(), field), zero);
  return emitCast(b,
                  arith::MulFOp::create(b, steps, lookUp(b, scales, ofBlock)),
                  b.getF32Type(), matrix.getType().getElementType());
}
