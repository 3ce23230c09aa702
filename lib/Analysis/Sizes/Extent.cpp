// Arithmetic on products of sizes.

#include "Fuse/Analysis/Sizes/Extent.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::fuse;

Extent::Extent(OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    factor = *constant;
  else if (auto product = cast<Value>(size).getDefiningOp<arith::MulIOp>())
    *this = Extent(product.getLhs()) * Extent(product.getRhs());
  else
    symbols.push_back(cast<Value>(size));
}

Extent Extent::product(ArrayRef<Extent> extents) {
  Extent result;
  for (const Extent &extent : extents)
    result = result * extent;
  return result;
}

Extents Extent::from(ArrayRef<OpFoldResult> sizes) {
  return llvm::map_to_vector(sizes,
                             [](OpFoldResult size) { return Extent(size); });
}

int64_t Extent::getTypical(int64_t each) const {
  uint64_t size = factor;
  for (Value symbol : symbols) {
    // The rows of a packed batch are about as many as its tokens.
    auto least = symbol.getDefiningOp<arith::MinUIOp>();
    size = llvm::SaturatingMultiply<uint64_t>(
        size, least ? Extent(least.getRhs()).getTypical(each) : each);
  }
  return std::min<uint64_t>(size, INT64_MAX);
}

Extent Extent::operator*(const Extent &other) const {
  Extent result(factor * other.factor);
  if (result.factor != 0) {
    result.symbols = symbols;
    result.symbols.append(other.symbols);
  }
  return result;
}

std::optional<Extent> Extent::divideBy(const Extent &divisor) const {
  if (divisor.factor == 0 || factor % divisor.factor != 0)
    return std::nullopt;
  Extent quotient = *this;
  quotient.factor /= divisor.factor;
  for (Value symbol : divisor.symbols) {
    auto *found = llvm::find(quotient.symbols, symbol);
    if (found == quotient.symbols.end())
      return std::nullopt;
    quotient.symbols.erase(found);
  }
  return quotient;
}

bool Extent::operator==(const Extent &other) const {
  return factor == other.factor &&
         std::is_permutation(symbols.begin(), symbols.end(),
                             other.symbols.begin(), other.symbols.end());
}

OpFoldResult Extent::materialize(OpBuilder &builder, Location loc) const {
  if (isStatic())
    return builder.getIndexAttr(factor);
  Value result = symbols.front();
  for (Value symbol : llvm::drop_begin(symbols))
    result = arith::MulIOp::create(builder, loc, result, symbol);
  if (factor == 1)
    return result;
  Value constant = arith::ConstantIndexOp::create(builder, loc, factor);
  return arith::MulIOp::create(builder, loc, result, constant).getResult();
}

SmallVector<OpFoldResult> Extent::materialize(OpBuilder &builder, Location loc,
                                              ArrayRef<Extent> extents) {
  return llvm::map_to_vector(extents, [&](const Extent &extent) {
    return extent.materialize(builder, loc);
  });
}
