// Gathers the rules of Rules/ into families, each with its near misses.

#include "Families.h"
#include "Fuse/Dialect/Graph/Transforms/LogSoftmax.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Leftovers.h"
#include "Quantization.h"
#include "Regroup.h"
#include "mlir/Parser/Parser.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fgraph;

/// `position`, or 0 in each row of `scores` that has a NaN or +inf. All of its
/// probabilities are NaN, and of those the first counts as the largest.
static Value selectFirstIfNan(OpBuilder &builder, Location loc, Value position,
                              Value scores, int64_t axis) {
  ImplicitLocOpBuilder b(loc, builder);
  bool keepDims = cast<ShapedType>(position.getType()).getRank() ==
                  cast<ShapedType>(scores.getType()).getRank();
  Value largest = ReduceMaxOp::create(b, scores, ArrayRef(axis), keepDims);
  Value hasNumbers = CompareOp::create(b, Predicate::lt, largest,
                                       createScalar(b, loc, INFINITY, largest));
  Value first = ConstantOp::create(
      b, b.getZeroAttr(RankedTensorType::get({}, b.getI64Type())));
  return SelectOp::create(b, hasNumbers, position, first);
}

// Each generated file defines a function of the same name.
namespace {
namespace gelu {
#include "Gelu.drr.inc"
} // namespace gelu
namespace layer_norm {
#include "LayerNorm.drr.inc"
#include "LayerNorm.pdll.inc"
} // namespace layer_norm
namespace log_sum_exp {
#include "LogSumExp.drr.inc"
} // namespace log_sum_exp
namespace multiply_add {
#include "MultiplyAdd.drr.inc"
} // namespace multiply_add
namespace rms_norm {
#include "RmsNorm.drr.inc"
#include "RmsNorm.pdll.inc"
} // namespace rms_norm
namespace sigmoid {
#include "Sigmoid.drr.inc"
} // namespace sigmoid
namespace softmax {
#include "Softmax.pdll.inc"
} // namespace softmax
namespace softmax_order {
#include "SoftmaxOrder.drr.inc"
} // namespace softmax_order
} // namespace

static void populateLayerNorm(RewritePatternSet &patterns) {
  layer_norm::populateGeneratedPDLLPatterns(patterns);
  layer_norm::populateWithGenerated(patterns);
  populateRegroupNorm(patterns, NormKind::Layer);
}

static void populateRmsNorm(RewritePatternSet &patterns) {
  rms_norm::populateGeneratedPDLLPatterns(patterns);
  rms_norm::populateWithGenerated(patterns);
  populateRegroupNorm(patterns, NormKind::Rms);
}

static void populateGelu(RewritePatternSet &patterns) {
  gelu::populateWithGenerated(patterns);
  populateRegroupGelu(patterns);
}

static void populateSigmoid(RewritePatternSet &patterns) {
  sigmoid::populateWithGenerated(patterns);
  populateRegroupSilu(patterns);
}

static Verdict explainSoftmaxOrder(Operation *op) {
  if (!isa<SoftmaxOp>(op) ||
      llvm::none_of(op->getUsers(), llvm::IsaPred<ArgMaxOp, ArgMinOp, TopKOp>))
    return std::nullopt;
  return checkOnlyLargestIsFound(op->getResult(0));
}

static const Family kFamilies[] = {
    {"layer_norm", populateLayerNorm,
     [](Operation *op) { return explainNorm(op, NormKind::Layer); },
     /*isLate=*/false,
     [](Operation *op) { return explainMeanOfSquares(op, NormKind::Layer); }},
    {"rms_norm", populateRmsNorm,
     [](Operation *op) { return explainNorm(op, NormKind::Rms); },
     /*isLate=*/false,
     [](Operation *op) { return explainMeanOfSquares(op, NormKind::Rms); }},
    {"gelu", populateGelu, explainGelu},
    {"sigmoid", populateSigmoid, nullptr},
    {"softmax", softmax::populateGeneratedPDLLPatterns<>,
     explainSumOfExponentials},
    {"softmax_order", softmax_order::populateWithGenerated,
     explainSoftmaxOrder},
    {"log_sum_exp", log_sum_exp::populateWithGenerated, nullptr},
    {"quantization", populateQuantization, explainQuantization},
    {"multiply_add", multiply_add::populateWithGenerated, nullptr,
     /*isLate=*/true},
};

ArrayRef<Family> fgraph::getFamilies() { return kFamilies; }

SmallVector<StringRef> fgraph::getRuleFamilies() {
  return llvm::map_to_vector(getFamilies(),
                             [](const Family &family) { return family.name; });
}

LogicalResult fgraph::populateRuleFamily(RewritePatternSet &patterns,
                                         StringRef name) {
  for (const Family &family : getFamilies()) {
    if (family.name != name)
      continue;
    family.populate(patterns);
    registerNativeFunctions(patterns.getPDLPatterns());
    return success();
  }
  return failure();
}
