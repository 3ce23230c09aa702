// Dot products of words, and the x86 instructions that compute them.

#include "Fuse/Codegen/Dot.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;

/// Two vector types, which are the parts of a word of each factor.
constexpr llvm::StringLiteral kDotAttr = "fuse.dot";

std::optional<Dot> Dot::lookup(Operation *op) {
  auto words = op->getAttrOfType<ArrayAttr>(kDotAttr);
  if (!words || words.size() != 2)
    return std::nullopt;
  auto read = [](Attribute word) {
    auto type = dyn_cast<TypeAttr>(word);
    return type ? dyn_cast<VectorType>(type.getValue()) : nullptr;
  };
  VectorType lhs = read(words[0]), rhs = read(words[1]);
  if (!lhs || !rhs)
    return std::nullopt;
  return Dot{lhs.getElementType(), rhs.getElementType(), lhs.getNumElements()};
}

void Dot::attachTo(Operation *op) const {
  op->setAttr(kDotAttr,
              Builder(op).getTypeArrayAttr(
                  {VectorType::get(count, lhs), VectorType::get(count, rhs)}));
}

bool fuse::isProduct(Operation *op) {
  return isa<linalg::ContractOp>(op) ||
         (isa<linalg::GenericOp>(op) && Dot::lookup(op));
}

bool Dot::hasByteInstruction(const Target &target) {
  return (target.hasFeature("avx512vnni") && target.hasFeature("avx512vl")) ||
         (target.hasFeature("avxvnni") && target.vectorBytes <= 32);
}

bool Dot::hasFastBFloat16(const Target &target) {
  // Intel's cores issue it at half the rate of a multiply-add or less.
  return target.hasFeature("avx512bf16") && target.isAmd();
}

Type Dot::getWordType(Type part) const {
  return IntegerType::get(part.getContext(),
                          part.getIntOrFloatBitWidth() * count);
}

/// `element`, or a vector of it in the shape of `like`.
static Type inShapeOf(Value like, Type element) {
  auto vector = dyn_cast<VectorType>(like.getType());
  return vector ? vector.clone(element) : element;
}

static Value emitBitOffset(Emitter &b, Value word, Type part, int64_t index) {
  return createScalarOrSplatConstant(b, b.getLoc(), word.getType(),
                                     index * part.getIntOrFloatBitWidth());
}

Value Dot::emitWord(Emitter &b, ValueRange parts, Type part) const {
  Type bits = b.getIntegerType(part.getIntOrFloatBitWidth());
  Value word;
  for (auto [index, wide] : llvm::enumerate(parts)) {
    Value narrow = wide;
    if (isa<FloatType>(part)) {
      // A subnormal part may become 0, which the dot would take it for anyway.
      auto rounded = arith::TruncFOp::create(b, part, wide);
      rounded.setFastmath(arith::FastMathFlags::afn);
      narrow = arith::BitcastOp::create(b, bits, rounded);
    } else if (wide.getType() != bits) {
      narrow = arith::TruncIOp::create(b, bits, wide);
    }
    Value low = arith::ExtUIOp::create(b, getWordType(part), narrow);
    word = word ? arith::OrIOp::create(
                      b, word,
                      arith::ShLIOp::create(b, low,
                                            emitBitOffset(b, low, part, index)))
                : low;
  }
  return word;
}

Value Dot::emitWidening(Emitter &b, Value value, Type part) {
  if (isa<FloatType>(part))
    return arith::ExtFOp::create(b, inShapeOf(value, b.getF32Type()), value);
  Type type = inShapeOf(value, b.getI32Type());
  if (part.isUnsignedInteger())
    return arith::ExtUIOp::create(b, type, value);
  return arith::ExtSIOp::create(b, type, value);
}

static Value emitPart(Emitter &b, Value words, Type part, int64_t index) {
  Value bits = arith::TruncIOp::create(
      b, inShapeOf(words, b.getIntegerType(part.getIntOrFloatBitWidth())),
      arith::ShRUIOp::create(b, words, emitBitOffset(b, words, part, index)));
  if (isa<FloatType>(part))
    bits = arith::BitcastOp::create(b, inShapeOf(words, part), bits);
  return Dot::emitWidening(b, bits, part);
}

Value Dot::emitPortably(Emitter &b, Value lhsWords, Value rhsWords,
                        Value sums) const {
  // `vdpbf16ps` starts with the upper part too.
  for (int64_t index : llvm::reverse(llvm::seq(count))) {
    Value x = emitPart(b, lhsWords, lhs, index);
    Value y = emitPart(b, rhsWords, rhs, index);
    if (isa<FloatType>(lhs))
      sums = arith::AddFOp::create(b, sums, arith::MulFOp::create(b, x, y));
    else
      sums = arith::AddIOp::create(b, sums, arith::MulIOp::create(b, x, y));
  }
  return sums;
}

/// The intrinsic for registers of `bits`, or an empty string.
static std::string findIntrinsic(const Dot &dot, int64_t bits,
                                 const Target &target) {
  if (bits != 128 && bits != 256 && bits != 512)
    return "";
  std::string suffix = std::to_string(bits);
  if (dot.count == 2 && dot.lhs.isBF16() && dot.rhs.isBF16() &&
      target.hasFeature("avx512bf16") && target.hasFeature("avx512vl"))
    return "llvm.x86.avx512bf16.dpbf16ps." + suffix;
  if (dot.count == 4 && dot.lhs.isInteger(8) && dot.rhs.isInteger(8) &&
      dot.lhs != dot.rhs && Dot::hasByteInstruction(target))
    return "llvm.x86.avx512.vpdpbusd." + suffix;
  if (dot.count != 2 || !dot.lhs.isSignlessInteger(16) || !dot.rhs.isInteger(8))
    return "";
  if (bits == 512)
    return target.hasFeature("avx512bw") ? "llvm.x86.avx512.pmaddw.d.512" : "";
  if (bits == 256)
    return target.hasFeature("avx2") ? "llvm.x86.avx2.pmadd.wd" : "";
  return target.hasFeature("sse2") ? "llvm.x86.sse2.pmadd.wd" : "";
}

/// One register of sums.
static Value emitIntrinsic(Emitter &b, const Dot &dot, StringRef name,
                           Value lhsWords, Value rhsWords, Value sums) {
  int64_t numParts = cast<VectorType>(sums.getType()).getDimSize(0) * dot.count;
  auto split = [&](Value words, Type part) -> Value {
    if (part.isUnsignedInteger())
      part = b.getIntegerType(part.getIntOrFloatBitWidth());
    return vector::BitCastOp::create(b, VectorType::get(numParts, part), words);
  };
  auto call = [&](ValueRange operands) {
    return LLVM::CallIntrinsicOp::create(b, sums.getType(),
                                         b.getStringAttr(name), operands)
        .getResult(0);
  };
  Value x = split(lhsWords, dot.lhs), y = split(rhsWords, dot.rhs);
  if (dot.addsSeparately()) {
    y = dot.rhs.isUnsignedInteger()
            ? b.createOrFold<arith::ExtUIOp>(x.getType(), y)
            : b.createOrFold<arith::ExtSIOp>(x.getType(), y);
    return arith::AddIOp::create(b, sums, call({x, y}));
  }
  // `vpdpbusd` takes the unsigned bytes first.
  if (dot.rhs.isUnsignedInteger())
    std::swap(x, y);
  return call({sums, x, y});
}

Value Dot::emit(Emitter &b, Value lhsWords, Value rhsWords, Value sums,
                const Target &target) const {
  int64_t width = cast<VectorType>(sums.getType()).getDimSize(0);
  int64_t lanes = std::min(width, target.vectorBytes / 4);
  std::string name = findIntrinsic(*this, lanes * 32, target);
  if (name.empty() || width % lanes != 0)
    return emitPortably(b, lhsWords, rhsWords, sums);

  Value result = sums;
  for (int64_t start = 0; start < width; start += lanes) {
    auto slice = [&](Value whole) -> Value {
      return vector::ExtractStridedSliceOp::create(
          b, whole, ArrayRef(start), ArrayRef(lanes), ArrayRef<int64_t>{1});
    };
    Value x = slice(lhsWords), y = slice(rhsWords);
    Value part = emitIntrinsic(b, *this, name, x, y, slice(sums));
    result = vector::InsertStridedSliceOp::create(
        b, part, result, ArrayRef(start), ArrayRef<int64_t>{1});
  }
  return result;
}
