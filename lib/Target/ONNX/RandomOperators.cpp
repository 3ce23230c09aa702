// Random tensors. Each element is a hash of a key and its position, so they are
// computed in vectors, on any number of threads, with no state.

#include "Node.h"

#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

namespace {
/// The numbers of SplitMix64, from the node's seed or else from a new key in
/// each run.
class Generator {
public:
  Generator(Node &node, OnnxBuilder &b)
      : b(b), word(b.getTypes().getIntegerType(64, /*isSigned=*/false)),
        key(node.hasAttr("seed") ? mix(toWord(llvm::bit_cast<uint32_t>(
                                       node.floatAttr("seed", 0))))
                                 : b.cast(b.drawEntropy(), word)) {}

  /// Uniform from 0 to just below 1, in f64 for that `type` and else in f32.
  /// The draws for `stream` 0 and 1 are independent.
  Tensor draw(ArrayRef<Size> shape, Type type, uint64_t stream = 0) {
    constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;
    Tensor start = b.binary<AddOp>(key, toWord((stream + 1) * kIncrement));
    Tensor positions = b.iota(product(shape), word);
    Tensor bits = mix(b.binary<AddOp>(
        b.binary<MulOp>(positions, toWord(2 * kIncrement)), start));
    Builder &types = b.getTypes();
    FloatType real = type.isF64() ? types.getF64Type() : types.getF32Type();
    auto digits = static_cast<int>(real.getFPMantissaWidth());
    Tensor whole = b.cast(b.binary<ShiftRightOp>(bits, 64 - digits),
                          types.getIntegerType(real.getWidth()));
    return b.reshape(
        b.binary<MulOp>(b.cast(whole, real), std::ldexp(1.0, -digits)), shape);
  }

private:
  Tensor toWord(uint64_t bits) {
    return b.integer(static_cast<int64_t>(bits), word);
  }

  Tensor mix(Tensor z) {
    auto fold = [&](const Tensor &x, int count) {
      return b.binary<XorOp>(x, b.binary<ShiftRightOp>(x, count));
    };
    z = fold(z, 30);
    z = fold(b.binary<MulOp>(z, toWord(0xbf58476d1ce4e5b9)), 27);
    return fold(b.binary<MulOp>(z, toWord(0x94d049bb133111eb)), 31);
  }

  OnnxBuilder &b;
  Type word;
  Tensor key;
};
} // namespace

using Distribution = Tensor (*)(Node &, OnnxBuilder &, ArrayRef<Size>, Type);

static Tensor uniform(Node &node, OnnxBuilder &b, ArrayRef<Size> shape,
                      Type type) {
  double low = node.floatAttr("low", 0), high = node.floatAttr("high", 1);
  Tensor unit = Generator(node, b).draw(shape, type);
  return b.binary<AddOp>(b.binary<MulOp>(unit, high - low), low);
}

/// By the method of Box and Muller.
static Tensor normal(Node &node, OnnxBuilder &b, ArrayRef<Size> shape,
                     Type type) {
  Generator generator(node, b);
  Tensor log = b.create<Log1pOp>(b.create<NegOp>(generator.draw(shape, type)));
  Tensor radius = b.create<SqrtOp>(b.binary<MulOp>(log, -2));
  Tensor angle =
      b.binary<MulOp>(generator.draw(shape, type, 1), 2 * llvm::numbers::pi);
  Tensor standard = b.binary<MulOp>(radius, b.create<CosOp>(angle));
  return b.binary<AddOp>(b.binary<MulOp>(standard, node.floatAttr("scale", 1)),
                         node.floatAttr("mean", 0));
}

static Type getResultType(Node &node, Type fallback) {
  return node.hasAttr("dtype") ? node.typeAttr("dtype") : fallback;
}

static Tensor sample(Node &node, OnnxBuilder &b, Distribution distribution,
                     ArrayRef<Size> shape, Type fallback) {
  Type type = getResultType(node, fallback);
  if (!isa<FloatType>(type))
    return b.fail("dtype must be floating-point, not {0}", type);
  return b.cast(distribution(node, b, shape, type), type);
}

template <Distribution Draw>
static Results ofShape(Node &node, OnnxBuilder &b) {
  std::optional<SmallVector<int64_t>> shape = node.intsAttr("shape");
  if (!shape || llvm::any_of(*shape, [](int64_t size) { return size < 0; }))
    return b.fail("the attribute 'shape' must list sizes");
  return sample(node, b, Draw, llvm::to_vector_of<Size>(*shape),
                b.getTypes().getF32Type());
}

template <Distribution Draw>
static Results likeInput(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  return sample(node, b, Draw, input.shape, input.getElementType());
}

static Results importBernoulli(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Tensor unit = Generator(node, b).draw(input.shape, input.getElementType());
  return b.cast(b.compare(Predicate::lt, unit, b.widen(input)),
                getResultType(node, input.getElementType()));
}

/// Bisects the running sums of the probabilities for each sample.
static Results importMultinomial(Node &node, OnnxBuilder &b) {
  Tensor logits = node.input(0);
  int64_t samples = node.intAttr("sample_size", 1);
  if (logits.getRank() != 2 || samples < 0)
    return b.fail("the input must have rank 2, and sample_size be a count");
  Size classes = logits.shape[1];
  b.require(atMost(1, classes), "there is no class");
  b.require(atMost(classes, INT32_MAX), "there are too many classes");
  Type f64 = b.getTypes().getF64Type();
  Tensor sums = b.create<CumsumOp>(
      b.cast(b.create<SoftmaxOp>(b.widen(logits), 1), f64), 1,
      /*exclusive=*/false, /*reverse=*/false);
  SymbolicShape shape = {logits.shape[0], samples};
  Tensor total = b.slice(sums, 1, {classes - 1, 1});
  Tensor targets = b.binary<MulOp>(Generator(node, b).draw(shape, f64), total);

  Tensor low = b.broadcast(b.fromSize(0), shape);
  Tensor high = b.broadcast(b.fromSize(classes - 1), shape);
  for (int64_t open = classes.getConstant().value_or(INT32_MAX) - 1; open > 0;
       open /= 2) {
    Tensor middle = b.binary<ShiftRightOp>(b.binary<AddOp>(low, high), 1);
    Tensor isAfter = b.compare(
        Predicate::le, b.create<GatherElementsOp>(sums, middle, 1), targets);
    low = b.select(isAfter, b.binary<MinOp>(b.binary<AddOp>(middle, 1), high),
                   low);
    high = b.select(isAfter, high, middle);
  }
  return b.cast(low, getResultType(node, b.getTypes().getI32Type()));
}

ArrayRef<Operator> getRandomOperators() {
  static constexpr Operator operators[] = {
      {"Bernoulli", 15, importBernoulli},
      {"Multinomial", 7, importMultinomial},
      {"RandomNormal", 1, ofShape<normal>},
      {"RandomNormalLike", 1, likeInput<normal>},
      {"RandomUniform", 1, ofShape<uniform>},
      {"RandomUniformLike", 1, likeInput<uniform>},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
