// The constraints of #ftensor.attention_strategy.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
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
    bool) {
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

static LogicalResult verifyKeys(AttentionStrategyAttr strategy,
                                ErrorEmitter emitError,
                                bool mapsProbabilities) {
  if ((strategy.getKeys() == 0) != mapsProbabilities)
    return emitError() << "must have 'keys = 0' just if the probabilities are "
                          "mapped, which takes all keys at once";
  if (mapsProbabilities && strategy.getSkipMasked())
    return emitError() << "cannot 'skip_masked' with all keys in one block";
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
  if (getFamily(op) != AnchorFamily::Attention)
    return emitError() << "is for attention";
  Attention attention(cast<KernelOp>(op));
  if (!attention.hasConsistentRoles())
    return emitError() << "cannot tell its keys from its depth: q must vary "
                          "along the depth alone, and only k besides";
  if (failed(verifyKeys(*this, emitError, attention.weight != nullptr)))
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
