// Operators on weights that are quantized in blocks. Where they can, those
// become `fgraph.dequantize_blocks`, which dense layers and gathers read as it
// is stored.

#include "Blocks.h"

#include "mlir/IR/Matchers.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

Tensor spreadBlocks(Node &node, OnnxBuilder &b, const Tensor &parameter,
                    const Tensor &input, int64_t axis, int64_t block) {
  if (block < 1 || parameter.getRank() != input.getRank())
    return b.fail("a scale or zero point {0} does not fit blocks of {1} in {2}",
                  b.getSizeTable().print(parameter.shape), block,
                  b.getSizeTable().print(input.shape));
  axis = node.toAxis(axis, input.getRank());
  if (b.hasFailed())
    return parameter;
  SymbolicShape blocks = input.shape;
  blocks[axis] = b.getSizeTable().countSteps(blocks[axis], block);
  for (auto [count, given] : llvm::zip_equal(blocks, parameter.shape))
    b.unify(count, given, "the numbers of blocks and of their scales");
  Tensor positions = b.iota(input.shape[axis], b.getTypes().getI64Type());
  return b.gather(parameter, b.binary<DivOp>(positions, b.fromSize(block)),
                  axis);
}

static bool isScaleType(Type type) {
  return type.isF32() || type.isF16() || type.isBF16();
}

static bool isStatic(const Tensor &tensor) {
  return llvm::all_of(tensor.shape, [](const Size &size) {
    return size.getConstant().has_value();
  });
}

/// The last axis, and all the others as one.
static Tensor asMatrix(OnnxBuilder &b, const Tensor &tensor) {
  return b.reshape(
      tensor, {product(ArrayRef(tensor.shape).drop_back()), tensor.getDim(-1)});
}

std::optional<Tensor> dequantizeConstant(OnnxBuilder &b, const Tensor &integers,
                                         const Tensor &scales,
                                         const std::optional<Tensor> &zeros,
                                         int64_t axis, int64_t block) {
  int64_t rank = integers.getRank();
  axis += axis < 0 ? rank : 0;
  bool isLast = axis == rank - 1;
  if (b.hasFailed() || block < 1 || rank == 0 || !isStatic(integers) ||
      !(isLast || (rank == 2 && axis == 0)))
    return std::nullopt;
  Type type = integers.getElementType();
  SymbolicShape blocks = integers.shape;
  blocks[axis] = b.getSizeTable().countSteps(blocks[axis], block);
  if (scales.shape != blocks || !isScaleType(scales.getElementType()) ||
      (zeros && (zeros->shape != blocks || zeros->getElementType() != type)))
    return std::nullopt;

  int64_t columns = *integers.getDim(-1).getConstant();
  int64_t bits = type.getIntOrFloatBitWidth();
  Value stored = bits == 8 && matchPattern(integers.value, m_Constant())
                     ? integers.value
                     : b.findPairs(integers);
  // Each row must start with a byte.
  if (!stored || columns * bits % 8 != 0)
    return std::nullopt;
  Type byte = type.isUnsignedInteger()
                  ? b.getTypes().getIntegerType(8, /*isSigned=*/false)
                  : b.getTypes().getI8Type();
  Tensor bytes = b.reshape(
      b.cast(stored, byte),
      {product(ArrayRef(integers.shape).drop_back()), columns * bits / 8});
  Tensor origins =
      zeros ? b.cast(*zeros, byte) : b.broadcast(b.integer(0, byte), blocks);
  Tensor matrix = b.create<DequantizeBlocksOp>(
      bytes.value, asMatrix(b, scales).value, asMatrix(b, origins).value, bits,
      block, int64_t{isLast}, columns, /*allowsInt8=*/false);
  return b.reshape(matrix, integers.shape);
}

/// `(integers - zeros) * scales`, where `spread` makes a scale or zero point
/// for each element.
static Tensor spellOut(OnnxBuilder &b, const Tensor &integers,
                       const Tensor &scales, const std::optional<Tensor> &zeros,
                       double defaultZero,
                       function_ref<Tensor(const Tensor &)> spread) {
  Type real = b.getTypes().getF32Type();
  Tensor origins =
      zeros ? spread(b.cast(*zeros, real)) : b.scalar(defaultZero, real);
  Tensor steps = b.binary<SubOp>(b.cast(integers, real), origins);
  return b.cast(b.binary<MulOp>(steps, spread(b.widen(scales))),
                scales.getElementType());
}

static int64_t readBits(Node &node, OnnxBuilder &b) {
  int64_t bits = node.intAttr("bits", 4);
  if (llvm::is_contained({2, 4, 8}, bits))
    return bits;
  b.fail("'bits' must be 2, 4 or 8, not {0}", bits);
  return 8;
}

static int64_t readBlock(Node &node, OnnxBuilder &b,
                         std::optional<int64_t> fallback = {}) {
  constexpr int64_t kLeast = 16;
  int64_t block = node.intAttr("block_size", fallback);
  if (block >= kLeast && block <= INT32_MAX && llvm::isPowerOf2_64(block))
    return block;
  b.fail("'block_size' must be a power of two from {0}, not {1}", kLeast,
         block);
  return kLeast;
}

/// Older files have each of these as one list.
static Tensor inShape(OnnxBuilder &b, const Tensor &tensor,
                      ArrayRef<Size> shape, StringRef name) {
  b.unify(product(tensor.shape), product(shape),
          "the given and the expected number of elements in " + name);
  return b.reshape(tensor, shape);
}

/// The weights of MatMulNBits, as `columns` rows of `depth` elements.
static Tensor readWeights(Node &node, OnnxBuilder &b, int64_t columns,
                          int64_t depth) {
  constexpr int64_t kInt8Accuracy = 4;
  int64_t bits = readBits(node, b), block = readBlock(node, b);
  bool allowsInt8 = node.intAttr("accuracy_level", 0) == kInt8Accuracy;
  Tensor bytes = node.input(1), scales = node.input(2);
  std::optional<Tensor> zeros = node.optionalInput(3);
  std::optional<Tensor> groups = node.optionalInput(4);
  Type type = node.input(0).getElementType();
  if (!bytes.getElementType().isUnsignedInteger(8))
    return b.fail("the weights must be bytes, not {0}", bytes.getElementType());
  if (!isScaleType(type) || scales.getElementType() != type)
    return b.fail("the input and the scales must both be f32, f16 or bf16, not "
                  "{0} and {1}",
                  type, scales.getElementType());
  // Empty weights leave the product out.
  if (product(bytes.shape) == 0)
    return b.broadcast(b.scalar(0, type), {columns, depth});

  int64_t blocks = llvm::divideCeilSigned(depth, block), perByte = 8 / bits;
  bytes = inShape(b, bytes, {columns, Size(blocks) * (block / perByte)}, "B");
  scales = inShape(b, scales, {columns, blocks}, "scales");
  if (zeros && zeros->getElementType() == bytes.getElementType()) {
    SymbolicShape packed{columns, llvm::divideCeilSigned(blocks, perByte)};
    zeros =
        b.unpackFields(inShape(b, *zeros, packed, "zero_points"), bits, blocks);
  } else if (zeros) {
    zeros = inShape(b, *zeros, {columns, blocks}, "zero_points");
  }
  if (!groups)
    return b.create<DequantizeBlocksOp>(bytes.value, scales.value,
                                        zeros ? zeros->value : Value(), bits,
                                        block, int64_t{1}, depth, allowsInt8);

  // Each term names its block. The list may be padded as the weights are.
  Tensor list = b.reshape(*groups, product(groups->shape));
  b.require(atMost(depth, list.getDim(0)), "g_idx is shorter than K");
  list = b.slice(list, 0, {0, depth});
  return spellOut(
      b, b.unpackFields(bytes, bits, depth), scales, zeros, 1 << (bits - 1),
      [&](const Tensor &parameter) { return b.gather(parameter, list, 1); });
}

static Results importMatMulNBits(Node &node, OnnxBuilder &b) {
  int64_t depth = node.intAttr("K"), columns = node.intAttr("N");
  if (depth < 0 || columns < 0)
    return b.fail("K and N must not be negative");
  if (node.intAttr("weight_prepacked", 0) != 0)
    return b.fail("its weights are packed for a GPU: quantize for the CPU");
  Tensor weights = readWeights(node, b, columns, depth);
  Tensor product = b.dense(node.input(0), weights, /*transposed=*/true);
  std::optional<Tensor> bias = node.optionalInput(5);
  return bias ? b.binary<AddOp>(product, inShape(b, *bias, {columns}, "bias"))
              : product;
}

/// The whole table of GatherBlockQuantized.
static Tensor readTable(Node &node, OnnxBuilder &b) {
  Tensor data = node.input(0), scales = node.input(2);
  std::optional<Tensor> zeros = node.optionalInput(3);
  int64_t bits = readBits(node, b), block = readBlock(node, b, 128);
  int64_t axis = node.toAxis(node.intAttr("quantize_axis", 1), data.getRank());
  Type type = data.getElementType();
  if (!type.isInteger(4) && !type.isUnsignedInteger(8))
    return b.fail("the data must be 4-bit integers or bytes, not {0}", type);
  if (!isScaleType(scales.getElementType()))
    return b.fail("a scale must be f32, f16 or bf16, not {0}",
                  scales.getElementType());
  if (b.hasFailed() || scales.getRank() != data.getRank() ||
      (zeros &&
       (zeros->getElementType() != type || zeros->getRank() != data.getRank())))
    return b.fail("the scales and zero points must have the data's rank, and "
                  "the zero points its type");
  auto spread = [&](const Tensor &parameter) {
    return spreadBlocks(node, b, parameter, data, axis, block);
  };
  if (type.isInteger(4)) {
    std::optional<Tensor> table =
        dequantizeConstant(b, data, scales, zeros, axis, block);
    return table ? *table : spellOut(b, data, scales, zeros, 0, spread);
  }

  // Bytes hold several fields each, along the last axis.
  if (zeros) {
    b.unify(zeros->getDim(-1),
            b.getSizeTable().countSteps(scales.getDim(-1), 8 / bits),
            "the given and the expected bytes in a row of zero points");
    zeros = b.unpackFields(*zeros, bits, scales.getDim(-1));
  }
  SymbolicShape shape = data.shape;
  shape.back() = shape.back() * (8 / bits);
  if (b.hasFailed() || axis != data.getRank() - 1 || !isStatic(data) ||
      !isStatic(scales)) {
    data = b.unpackFields(data, bits, shape.back());
    return spellOut(b, data, scales, zeros, 1 << (bits - 1), spread);
  }
  Tensor matrix = b.create<DequantizeBlocksOp>(
      asMatrix(b, data).value, asMatrix(b, scales).value,
      zeros ? asMatrix(b, *zeros).value : Value(), bits, block, int64_t{1},
      *shape.back().getConstant(), /*allowsInt8=*/false);
  return b.reshape(matrix, shape);
}

/// Unlike Gather, it gives zeros for an index that is out of range.
static Results importGatherBlockQuantized(Node &node, OnnxBuilder &b) {
  Tensor table = readTable(node, b);
  int64_t axis = node.toAxis(node.intAttr("gather_axis", 0), table.getRank());
  Tensor indices = node.input(1);
  if (!indices.getElementType().isSignlessInteger())
    return b.fail("the indices must be integers, not {0}",
                  indices.getElementType());
  if (b.hasFailed())
    return table;
  indices = b.cast(indices, b.getTypes().getI64Type());
  Size size = table.getDim(axis);
  Tensor fits = b.binary<AndOp>(
      b.compare(Predicate::ge, indices, b.fromSize(Size(0) - size)),
      b.compare(Predicate::lt, indices, b.fromSize(size)));
  Tensor found =
      b.gather(table, b.select(fits, indices, b.like(indices, 0)), axis);
  SymbolicShape shape = indices.shape;
  shape.append(table.getRank() - axis - 1, 1);
  return b.select(b.reshape(fits, shape), found, b.like(found, 0));
}

ArrayRef<Operator> getBlockedOperators() {
  static constexpr Operator operators[] = {
      {"com.microsoft.GatherBlockQuantized", 1, importGatherBlockQuantized},
      {"com.microsoft.MatMulNBits", 1, importMatMulNBits},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
