// Finds the dense layers that can keep their weights in blocks, and checks
// their strategies.

#include "Fuse/Dialect/Tensor/IR/BlockedWeights.h"

#include <numeric>

using namespace mlir;
using namespace mlir::ftensor;
using fgraph::DequantizeBlocksOp;

static DequantizeBlocksOp findBlocks(KernelOp op) {
  for (Value source : op.getSources())
    if (auto blocks = stripViews(source).getDefiningOp<DequantizeBlocksOp>())
      return blocks;
  return nullptr;
}

bool ftensor::readsBlocks(KernelOp op) { return findBlocks(op) != nullptr; }

bool ftensor::haveEqualBlocks(KernelOp first, KernelOp second) {
  DequantizeBlocksOp a = findBlocks(first), b = findBlocks(second);
  if (!a || !b)
    return !a && !b;
  return a.getBits() == b.getBits() && a.getBlock() == b.getBlock() &&
         a.getAllowsInt8() == b.getAllowsInt8() &&
         isConstant(a) == isConstant(b);
}

std::optional<BlockLayout> BlockLayout::get(DequantizeBlocksOp op) {
  // The fewest fill a word with fields of 2 bits. An f32 holds the sum of the
  // most products of bytes exactly.
  constexpr int64_t kFewestTerms = 16, kMostTerms = 256;
  int64_t terms = std::gcd(op.getBlock(), kMostTerms);
  if (terms < kFewestTerms)
    return std::nullopt;
  return BlockLayout{op.getBits(), terms,
                     op.getType().getDimSize(op.getAxis())};
}

static int64_t countGroupBits(MicroKernelAttr microKernel) {
  return microKernel.getK() * microKernel.getLhs().getIntOrFloatBitWidth();
}

BlockLayout BlockLayout::adaptTo(MicroKernelAttr microKernel) const {
  return {bits, terms, depth, std::max(wordBits, countGroupBits(microKernel))};
}

int64_t BlockLayout::getExcess(MicroKernelAttr microKernel) const {
  return bits == 8 && microKernel.getRhs().isSignlessInteger(8) ? 128 : 0;
}

bool BlockLayout::suits(MicroKernelAttr microKernel) const {
  if (microKernel.getK() == 1)
    return microKernel.getSum().isF32();
  Type lhs = microKernel.getLhs(), rhs = microKernel.getRhs();
  if (!lhs.isSignlessInteger() || getStorageType(rhs) != lhs)
    return false;
  BlockLayout own = adaptTo(microKernel);
  return bits <= rhs.getIntOrFloatBitWidth() &&
         countGroupBits(microKernel) == own.wordBits && own.countWords() > 0;
}

static int64_t countColumns(DequantizeBlocksOp op) {
  return op.getType().getDimSize(1 - op.getAxis());
}

BlockedWeights BlockedWeights::whole(DequantizeBlocksOp op) {
  return {op, 0, {countColumns(op)}, {1}};
}

bool BlockedWeights::isWhole() const {
  return extents.size() == 1 && extents.front() == countColumns(op);
}

static std::optional<BlockedWeights> matchWeights(const Product &product,
                                                  Value factor) {
  // A cast must see each weight as its type holds it.
  std::optional<Access> access = isa<BlockArgument>(factor)
                                     ? product.getPackableFactor(factor)
                                     : std::nullopt;
  DequantizeBlocksOp op = access ? getBlocks(*access) : nullptr;
  if (!op)
    return std::nullopt;
  size_t count = product.columns.size();
  BlockedWeights weights{op, 0, SmallVector<int64_t, 2>(count),
                         SmallVector<int64_t, 2>(count)};
  int64_t stride = 1;
  for (const Dim &dim : llvm::reverse(access->dims)) {
    if (!dim.extent.isStatic())
      return std::nullopt;
    if (dim.loop == product.depth.front()) {
      int64_t depth = op.getType().getDimSize(op.getAxis());
      if (product.kernel.loops[*dim.loop].extent != depth ||
          stride != (op.getAxis() == 0 ? countColumns(op) : 1) ||
          dim.extent.getStatic() % depth != 0 || dim.offset % depth != 0)
        return std::nullopt;
      // A fixed column, such as one of two neighbours, is part of this index.
      weights.first += dim.offset / depth * stride;
      stride *= dim.extent.getStatic() / depth;
      continue;
    }
    if (dim.loop) {
      size_t position =
          llvm::find(product.columns, *dim.loop) - product.columns.begin();
      weights.extents[position] =
          product.kernel.loops[*dim.loop].extent.getStatic();
      weights.strides[position] = stride;
    }
    weights.first += dim.offset * stride;
    stride *= dim.extent.getStatic();
  }
  return weights;
}

std::optional<BlockedProduct> BlockedProduct::match(KernelOp op) {
  if (!isContraction(op.getAnchor()) || !readsBlocks(op))
    return std::nullopt;
  Product product(op);
  std::optional<Access> input =
      product.getPlainFactor(product.lhs, product.getLhsLoops());
  if (!input || !product.batch.empty() || product.depth.size() != 1 ||
      isEmpty(product.kernel))
    return std::nullopt;
  SmallVector<BlockedWeights, 1> all;
  for (Value factor : product.rhs) {
    std::optional<BlockedWeights> weights = matchWeights(product, factor);
    if (!weights)
      return std::nullopt;
    all.push_back(*weights);
  }
  std::optional<BlockLayout> layout = BlockLayout::get(all.front().op);
  if (!layout || !llvm::all_of(all, [&](const BlockedWeights &weights) {
        return BlockLayout::get(weights.op) == layout;
      }))
    return std::nullopt;
  return BlockedProduct{product, *input, *layout, all};
}

LogicalResult BlockedProductStrategyAttr::verifyFor(
    Operation *op, function_ref<InFlightDiagnostic()> emitError) const {
  auto kernel = dyn_cast<KernelOp>(op);
  std::optional<BlockedProduct> blocked =
      kernel ? BlockedProduct::match(kernel) : std::nullopt;
  if (!blocked)
    return emitError() << "is for dense layers that sum along equal blocks of "
                          "constant weights";
  MicroKernelAttr microKernel = getInnerLoop().getMicroKernel();
  if (!blocked->layout.suits(microKernel))
    return emitError() << "cannot multiply fields of " << blocked->layout.bits
                       << " bits in " << microKernel;
  Type own = blocked->product.rhs.front().getType();
  if (!getScales().isF32() && getScales() != own)
    return emitError() << "cannot hold scales of " << own << " as "
                       << getScales();
  return success();
}
