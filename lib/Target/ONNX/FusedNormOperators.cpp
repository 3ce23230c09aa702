// ONNX Runtime's norms, most of which first add up a residual or embeddings.

#include "Node.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// Not the 1e-5 of the standard norms.
constexpr float kDefaultEpsilon = 1e-12F;

/// `1 / sqrt(mean(x * x) + epsilon)`, over the axes from `first` on.
static Tensor getInverseRootMeanSquare(OnnxBuilder &b, const Tensor &x,
                                       int64_t first, double epsilon) {
  if (b.hasFailed())
    return x;
  Tensor mean = b.reduce<MeanOp>(b.create<SquareOp>(x),
                                 llvm::to_vector(llvm::seq(first, x.getRank())),
                                 /*keepDims=*/true);
  return b.create<RsqrtOp>(b.binary<AddOp>(mean, epsilon));
}

static Results importSimplifiedNorm(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Results results =
      node.expand("RMSNormalization", {input, node.input(1)},
                  node.takeAttrs({"axis", "epsilon", "stash_type"}));
  if (!node.hasOutput(1))
    return results;
  Type stash = node.hasAttr("stash_type") ? node.typeAttr("stash_type")
                                          : b.getTypes().getF32Type();
  Tensor wide = stash.isF64() ? b.cast(input, stash) : b.widen(input);
  results.push_back(
      b.cast(getInverseRootMeanSquare(b, wide, node.axisOf(input, -1),
                                      node.floatAttr("epsilon", 1e-5F)),
             stash));
  return results;
}

/// `vector`, which must have an element for each feature of `input`.
static Tensor checkRow(OnnxBuilder &b, const Tensor &vector,
                       const Tensor &input, StringRef name) {
  if (vector.getRank() != 1)
    return b.fail("{0} must be a vector, not {1}", name,
                  b.getSizeTable().print(vector.shape));
  b.unify(vector.getDim(0), input.getDim(-1),
          "the widths of " + name + " and the input");
  return b.wrap(vector);
}

static Tensor normalizeRows(OnnxBuilder &b, const Tensor &input,
                            const Tensor &gamma,
                            const std::optional<Tensor> &beta, double epsilon) {
  Tensor scale = checkRow(b, gamma, input, "gamma");
  Value shift = beta ? checkRow(b, *beta, input, "beta").value : Value();
  return b.create<LayerNormOp>(input, scale, shift, input.getRank() - 1,
                               APFloat(epsilon));
}

/// The simplified form is an RMS norm. It has no beta, so its bias is input 3.
template <bool IsSimplified>
static Results importSkipNorm(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), skip = node.input(1), gamma = node.input(2);
  if (input.getRank() < 2)
    return b.fail("the input has rank {0}, not 2 or 3", input.getRank());
  int64_t last = input.getRank() - 1;
  b.requireBroadcastsTo(skip.shape, input.shape);
  Tensor sum = b.binary<AddOp>(input, skip);
  if (std::optional<Tensor> bias = node.optionalInput(IsSimplified ? 3 : 4))
    sum = b.binary<AddOp>(sum, checkRow(b, *bias, sum, "the bias"));
  double epsilon = node.floatAttr("epsilon", kDefaultEpsilon);
  Tensor normed =
      IsSimplified
          ? b.create<RmsNormOp>(sum, checkRow(b, gamma, sum, "gamma"), last,
                                APFloat(epsilon))
          : normalizeRows(b, sum, gamma, node.optionalInput(3), epsilon);
  if (b.hasFailed())
    return normed;

  Type f32 = b.getTypes().getF32Type();
  Tensor x = b.widen(sum), mean;
  if (IsSimplified) {
    SymbolicShape rows = x.shape;
    rows.back() = 1;
    mean = b.broadcast(b.scalar(0, f32), rows);
  } else {
    mean = b.reduce<MeanOp>(x, last, /*keepDims=*/true);
    x = b.binary<SubOp>(x, mean);
  }
  return {normed, b.cast(mean, f32),
          b.cast(getInverseRootMeanSquare(b, x, last, epsilon), f32), sum};
}

namespace {
/// The parameters of an embedding norm, in the order of its inputs from 2 on.
enum Parameter : uint8_t { kWords, kPositions, kSegments, kGamma, kBeta };
} // namespace

/// How many ones each row of the mask has. Without a mask, that is 0.
static Tensor countTokens(OnnxBuilder &b, const std::optional<Tensor> &mask,
                          const Tensor &ids) {
  Type i32 = b.getTypes().getI32Type();
  if (!mask)
    return b.broadcast(b.scalar(0, i32), ids.getDim(0));
  Tensor isToken = b.compare(Predicate::eq, b.broadcast(*mask, ids.shape), 1);
  return b.reduce<SumOp>(b.cast(isToken, i32), 1, /*keepDims=*/false);
}

/// `decode` makes reals of a parameter's elements. It comes after the lookup,
/// so that a quantized table stays as narrow as it is.
static Results embed(Node &node, OnnxBuilder &b,
                     const std::optional<Tensor> &positions,
                     function_ref<Tensor(const Tensor &, Parameter)> decode) {
  Tensor ids = node.input(0);
  if (ids.getRank() != 2)
    return b.fail("the ids have rank {0}, not 2", ids.getRank());
  auto getTable = [&](Parameter which) {
    Tensor table = node.input(2 + which);
    if (table.getRank() != 2)
      return b.fail("a table of embeddings has rank {0}, not 2",
                    table.getRank());
    b.unify(table.getDim(1), node.input(2 + kWords).getDim(1),
            "the widths of the embeddings");
    return b.wrap(table);
  };
  auto lookUp = [&](Parameter which, const Tensor &indices) {
    b.requireBroadcastsTo(indices.shape, ids.shape);
    return decode(b.gather(getTable(which), indices, 0), which);
  };
  auto takeFirstPositions = [&] {
    Tensor table = getTable(kPositions);
    b.require(atMost(ids.getDim(1), table.getDim(0)));
    return decode(b.slice(table, 0, {0, ids.getDim(1)}), kPositions);
  };

  Tensor placed =
      positions ? lookUp(kPositions, *positions) : takeFirstPositions();
  Tensor sum = b.binary<AddOp>(lookUp(kWords, ids), placed);
  std::optional<Tensor> segments = node.optionalInput(1);
  if (segments.has_value() != node.optionalInput(2 + kSegments).has_value())
    return b.fail("segment ids and their embeddings go together");
  if (segments)
    sum = b.binary<AddOp>(sum, lookUp(kSegments, *segments));
  Tensor gamma = decode(node.input(2 + kGamma), kGamma);
  Tensor beta = decode(node.input(2 + kBeta), kBeta);
  return {normalizeRows(b, sum, gamma, beta,
                        node.floatAttr("epsilon", kDefaultEpsilon)),
          countTokens(b, node.optionalInput(7), ids), sum};
}

static Results importEmbedNorm(Node &node, OnnxBuilder &b) {
  node.ignoreAttrs({"mask_index_type"}); // It concerns shape inference alone.
  return embed(node, b, node.optionalInput(8),
               [](const Tensor &reals, Parameter) { return reals; });
}

static Results importQuantizedEmbedNorm(Node &node, OnnxBuilder &b) {
  constexpr size_t kFirstScale = 8, kFirstZero = 13;
  return embed(
      node, b, std::nullopt, [&](const Tensor &bytes, Parameter which) {
        return node.expand("DequantizeLinear",
                           {bytes, node.scalarInput(kFirstScale + which),
                            node.scalarInput(kFirstZero + which)})[0];
      });
}

ArrayRef<Operator> getFusedNormOperators() {
  static constexpr Operator operators[] = {
      {"SimplifiedLayerNormalization", 1, importSimplifiedNorm},
      {"com.microsoft.EmbedLayerNormalization", 1, importEmbedNorm},
      {"com.microsoft.QEmbedLayerNormalization", 1, importQuantizedEmbedNorm},
      {"com.microsoft.SkipLayerNormalization", 1, importSkipNorm<false>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1,
       importSkipNorm<true>},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
