// The constraints of #ftensor.attention_strategy and
// #ftensor.decoding_strategy.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"

using namespace mlir;
using namespace mlir::ftensor;
using ErrorEmitter = function_ref<InFlightDiagnostic()>;

/// These keep an edited strategy from taking hours to compile, and a block's
/// scores from taking gigabytes.
constexpr int64_t kMaxLanes = 128, kMaxRows = 32, kMaxSide = 16,
                  kMaxKeys = 1 << 16;

static LogicalResult verifyTile(ErrorEmitter emitError, int64_t rows,
                                ArrayRef<int64_t> lowerTiles, int64_t queries,
                                ArrayRef<InnerLoopAttr> products) {
  if (failed(verifyRange(emitError, "tile_rows", rows, 1, kMaxRows)))
    return failure();
  int64_t above = rows;
  for (int64_t height : lowerTiles)
    if (failed(verifyRange(emitError, "lower_tiles", height, 1,
                           std::exchange(above, height) - 1)))
      return failure();
  for (InnerLoopAttr product : products) {
    if (!product)
      continue;
    MicroKernelAttr microKernel = product.getMicroKernel();
    if (rows % microKernel.getM() != 0 || queries % microKernel.getN() != 0)
      return emitError() << "'tile_rows' x 'queries' must hold whole "
                            "micro-kernels of "
                         << microKernel.getM() << " x " << microKernel.getN();
    if (product.getPrefetchWeights())
      return emitError() << "attention has no weights to prefetch";
  }
  return success();
}

LogicalResult AttentionStrategyAttr::verify(
    ErrorEmitter emitError, int64_t queries, int64_t keys, int64_t tileRows,
    ArrayRef<int64_t> lowerTiles, InnerLoopAttr scores, InnerLoopAttr sums,
    int64_t transpose, int64_t vector, int64_t sumVector, int64_t sumBlock,
    bool, bool boundKeys, bool copyKeys) {
  if (boundKeys && copyKeys)
    return emitError() << "cannot both 'bound_keys' and 'copy_keys'";
  if (failed(verifyPowersOfTwo(emitError, "queries", queries, kMaxLanes)) ||
      failed(verifyRange(emitError, "keys", keys, 0, kMaxKeys)) ||
      failed(verifyPowersOfTwo(emitError, "transpose", transpose, kMaxSide)) ||
      failed(verifyPowersOfTwo(emitError, "vector", vector, kMaxLanes)) ||
      failed(
          verifyPowersOfTwo(emitError, "sum_vector", sumVector, kMaxLanes)) ||
      failed(verifyRange(emitError, "sum_block", sumBlock, 0, INT32_MAX)))
    return failure();
  if (!sums) {
    if (queries != 1 || tileRows != 0 || !lowerTiles.empty() || scores ||
        transpose != 1)
      return emitError() << "without 'sums', a task takes one query and has no "
                            "register tiles";
    return success();
  }
  if (queries == 1 || vector != 1 || sumVector != 1)
    return emitError() << "with 'sums', the vectors are those of several "
                          "'queries'";
  return verifyTile(emitError, tileRows, lowerTiles, queries, {scores, sums});
}

/// What kernels and `ftensor.online_attention` both need. `product` is null if
/// there is none.
static LogicalResult verifyForScore(AttentionStrategyAttr strategy,
                                    ErrorEmitter emitError, Value score,
                                    Value product, int64_t depth) {
  Type type = getRegisterType(score.getType());
  for (InnerLoopAttr loop : {strategy.getScores(), strategy.getSums()})
    if (loop && loop.getMicroKernel().getSum() != type)
      return emitError() << "needs micro-kernels that sum " << type;
  if (!product)
    return success();
  if (strategy.getSums() && !strategy.getScores())
    return emitError() << "needs 'scores' for the product of queries and keys";
  if (InnerLoopAttr scores = strategy.getScores()) {
    int64_t k = scores.getMicroKernel().getK();
    if (k > 1 && (ShapedType::isDynamic(depth) || depth % k != 0))
      return emitError() << "cannot take the depth " << k << " terms at a time";
  }
  if (strategy.getSkipMasked() && !isDecidedByMask(score, product))
    return emitError()
           << "cannot 'skip_masked', since the product may outweigh "
              "a mask in this score";
  return success();
}

static LogicalResult verifyKeys(ErrorEmitter emitError, int64_t keys,
                                bool mapsProbabilities) {
  if ((keys == 0) != mapsProbabilities)
    return emitError() << "must have 'keys = 0' just if the probabilities are "
                          "mapped, which takes all keys at once";
  return success();
}

static LogicalResult verifyKeys(AttentionStrategyAttr strategy,
                                ErrorEmitter emitError,
                                bool mapsProbabilities) {
  if (failed(verifyKeys(emitError, strategy.getKeys(), mapsProbabilities)))
    return failure();
  if (mapsProbabilities && strategy.getSkipMasked())
    return emitError() << "cannot 'skip_masked' with all keys in one block";
  return success();
}

static FailureOr<Attention> getAttention(Operation *op,
                                         ErrorEmitter emitError) {
  if (getFamily(op) != AnchorFamily::Attention)
    return emitError() << "is for attention";
  Attention attention(cast<KernelOp>(op));
  if (!attention.hasConsistentRoles())
    return emitError() << "cannot tell its keys from its depth: q must vary "
                          "along the depth alone, and only k besides";
  return attention;
}

static LogicalResult verifyBounds(ErrorEmitter emitError,
                                  const Attention &attention) {
  Value score = attention.yielded[Attention::kScore];
  if (isRagged(attention.op))
    return emitError() << "cannot 'bound_keys' on packed rows";
  if (attention.weight || isEmpty(attention.kernel) ||
      !attention.usesProduct() ||
      !attention.kernel.dependsOn(score, attention.key) ||
      !isDecidedByMask(score, attention.product))
    return emitError() << "cannot 'bound_keys': that needs blocks of keys, and "
                          "a mask along them which the product cannot outweigh";
  return success();
}

LogicalResult AttentionStrategyAttr::verifyFor(Operation *op,
                                               ErrorEmitter emitError) const {
  if (auto online = dyn_cast<OnlineAttentionOp>(op)) {
    // This runs before the op's own verifier of its region.
    if (failed(online.verifyRegions()) ||
        failed(verifyKeys(*this, emitError, online.mapsProbabilities())))
      return failure();
    Block &body = online.getScore().front();
    Value score = body.back().getOperand(0);
    if (!online.hasProduct())
      return verifyForScore(*this, emitError, score, nullptr, 0);
    return verifyForScore(*this, emitError, score, body.getArgument(0),
                          online.getStaticExtent(OnlineAttentionOp::kDepth));
  }
  FailureOr<Attention> found = getAttention(op, emitError);
  if (failed(found))
    return failure();
  const Attention &attention = *found;
  if (failed(verifyKeys(*this, emitError, attention.weight != nullptr)) ||
      (getBoundKeys() && failed(verifyBounds(emitError, attention))))
    return failure();
  if (getScores() && !attention.product)
    return emitError() << "has 'scores', but no product of queries and keys";
  // Weights are prepared by the machine that compiles.
  for (InnerLoopAttr loop : {getScores(), getSums()})
    if (loop && op->hasAttr(kConstantAttr) &&
        !loop.getMicroKernel().isPortable())
      return emitError() << "may not name an instruction in a kernel that runs "
                            "once: use \"multiply_add\"";
  return verifyForScore(*this, emitError, attention.yielded[Attention::kScore],
                        attention.product,
                        attention.getExtent(attention.depth).getStatic());
}

LogicalResult DecodingStrategyAttr::verify(
    ErrorEmitter emitError, int64_t keys, ArrayRef<int64_t> splitFrom,
    int64_t tileRows, int64_t tileKeys, int64_t depthVector,
    int64_t tileFeatures, int64_t featureVector, int64_t valueBlock,
    int64_t vector, int64_t streams, int64_t sumBlock, bool) {
  constexpr size_t kMaxSplits = 10;
  if (failed(verifyRange(emitError, "keys", keys, 0, kMaxKeys)) ||
      failed(verifyRange(emitError, "split_from", splitFrom, 1, INT32_MAX)) ||
      failed(verifyRange(emitError, "tile_rows", tileRows, 1, kMaxRows)) ||
      failed(verifyPowersOfTwo(emitError, "tile_keys", tileKeys, kMaxSide)) ||
      failed(verifyPowersOfTwo(emitError, "depth_vector", depthVector,
                               kMaxSide)) ||
      failed(verifyPowersOfTwo(emitError, "tile_features", tileFeatures,
                               kMaxLanes)) ||
      failed(verifyPowersOfTwo(emitError, "vector", vector, kMaxLanes)) ||
      failed(verifyPowersOfTwo(emitError, "feature_vector", featureVector,
                               tileFeatures)) ||
      failed(verifyRange(emitError, "value_block", valueBlock, 1, kMaxKeys)) ||
      failed(verifyRange(emitError, "streams", streams, 0, kMaxSide)) ||
      failed(verifyRange(emitError, "sum_block", sumBlock, 0, INT32_MAX)))
    return failure();
  if (keys % tileKeys != 0)
    return emitError() << "'tile_keys' must divide 'keys'";
  if (splitFrom.size() > kMaxSplits ||
      llvm::adjacent_find(splitFrom, std::greater_equal<>()) !=
          splitFrom.end() ||
      (keys == 0 && !splitFrom.empty()))
    return emitError() << "'split_from' needs blocks of keys, and at most "
                       << kMaxSplits << " numbers, which ascend";
  return success();
}

LogicalResult DecodingStrategyAttr::verifyFor(Operation *op,
                                              ErrorEmitter emitError) const {
  FailureOr<Attention> found = getAttention(op, emitError);
  if (failed(found))
    return failure();
  const Attention &attention = *found;
  if (isRagged(attention.op))
    return emitError() << "cannot take packed rows";
  const fuse::Extent &depth = attention.getExtent(attention.depth);
  if (!attention.usesProduct() || isEmpty(attention.kernel) ||
      !depth.isStatic() || !attention.getExtent(attention.feature).isStatic())
    return emitError() << "needs a product of queries and keys, a depth and "
                          "features of known size, and no empty loop";
  std::optional<unsigned> group = attention.findGroup();
  int64_t rows = group ? attention.getExtent(*group).getFactor() : 1;
  if (rows % getTileRows() != 0 || !depth.divideBy(getDepthVector()))
    return emitError() << "needs 'tile_rows' to divide the group of " << rows
                       << ", and 'depth_vector' the depth of "
                       << depth.getFactor();
  if (failed(verifyKeys(emitError, getKeys(), attention.weight != nullptr)))
    return failure();
  if (!getBoundKeys())
    return success();
  if (!attention.mayLeaveMaskedUnread())
    return emitError() << "cannot 'bound_keys' unless the mask is marked '"
                       << kUnreadAttr << "'";
  return verifyBounds(emitError, attention);
}
