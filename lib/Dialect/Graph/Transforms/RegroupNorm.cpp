// Finds a norm among the factors of a product and between casts, and writes it
// as `d * rsqrt(mean(square(d)) + epsilon)` in one element type.

#include "Bounds.h"
#include "Regroup.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fgraph;

namespace {
/// Something shaped like `sqrt(mean(power(base)) + epsilon)`, or its inverse.
struct Deviation {
  static std::optional<Deviation> trace(Value value);

  NormKind getKind() const { return mean ? NormKind::Layer : NormKind::Rms; }
  Verdict check() const;
  /// Those of the ops below that are present.
  SmallVector<Operation *> getOps() const;

  Value value, base;
  bool isInverse = false;
  Operation *root = nullptr, *power = nullptr;
  AddOp epsilon, lateEpsilon;
  MeanOp variance;
  /// Set if `base` is `x - mean(x)`.
  SubOp centred;
  MeanOp mean;
};

/// `base / deviation * rest`
struct Norm {
  static std::optional<Norm> find(Value root);

  Deviation deviation;
  Product rest;
};

struct Term {
  Value value;
  bool isSubtracted;
};

/// `x * factor - mean(x) * factor + rest...`, where the factor holds the
/// inverse deviation of x. This is how Keras writes a layer norm.
struct FoldedNorm {
  static std::optional<FoldedNorm> find(Operation *root);

  Verdict check() const;

  Operation *root;
  Deviation deviation;
  Product factor;
  SmallVector<Term> rest;
};
} // namespace

std::optional<Deviation> Deviation::trace(Value value) {
  Deviation parts;
  parts.value = value;
  if (auto reciprocal = getSourceOp<ReciprocalOp>(value)) {
    parts.isInverse = true;
    value = reciprocal.getInput();
  }
  parts.lateEpsilon = getSourceOp<AddOp>(value);
  if (parts.lateEpsilon)
    value = parts.lateEpsilon.getLhs();

  Operation *root = parts.root = stripCasts(value).getDefiningOp();
  auto isPower = [&](double exponent) {
    return isa<PowOp>(root) && isScalar(root->getOperand(1), exponent);
  };
  if (root && (isa<RsqrtOp>(root) || isPower(-0.5)))
    parts.isInverse = !parts.isInverse;
  else if (!root || !(isa<SqrtOp>(root) || isPower(0.5)))
    return std::nullopt;

  value = root->getOperand(0);
  parts.epsilon = getSourceOp<AddOp>(value);
  if (parts.epsilon)
    value = getSourceOp<MeanOp>(parts.epsilon.getLhs())
                ? parts.epsilon.getLhs()
                : parts.epsilon.getRhs();
  parts.variance = getSourceOp<MeanOp>(value);
  if (!parts.variance)
    return std::nullopt;
  parts.power = stripCasts(parts.variance.getInput()).getDefiningOp();
  if (!isa_and_present<SquareOp, PowOp>(parts.power))
    return std::nullopt;
  parts.base = parts.power->getOperand(0);

  auto difference = getSourceOp<SubOp>(parts.base);
  auto mean = difference ? getSourceOp<MeanOp>(difference.getRhs()) : MeanOp();
  if (mean && isCopyOf(difference.getLhs(), mean.getInput()) &&
      isCopyOf(mean.getInput(), difference.getLhs())) {
    parts.centred = difference;
    parts.mean = mean;
  }
  return parts;
}

Verdict Deviation::check() const {
  Verdict verdict = checkSquare(power);
  if (!verdict && mean)
    verdict = checkTrailingAxes(mean);
  if (!verdict)
    verdict = checkTrailingAxes(variance);
  if (!verdict && mean)
    verdict = checkSameAxes(mean, variance);
  if (!verdict && epsilon)
    verdict = checkEpsilon(epsilon);
  if (!verdict && lateEpsilon)
    verdict = {lateEpsilon, "epsilon is added to the root, not under it"};
  if (!verdict && root->getResult(0).getType() != root->getOperand(0).getType())
    verdict = {root, "the exponent of the root widens the result"};
  if (!verdict && isa<PowOp>(root))
    verdict = {root, "the root is a power of a value that may be negative"};
  return verdict;
}

SmallVector<Operation *> Deviation::getOps() const {
  SmallVector<Operation *> ops = {root,  epsilon, variance,
                                  power, centred, mean};
  llvm::erase(ops, nullptr);
  return ops;
}

/// Takes the base of `deviation` from the factors of `product`. PyTorch centres
/// a row twice: in a wider type for its variance, and then for the result.
static bool takeBase(Product &product, Deviation deviation) {
  if (product.takeFactor(deviation.base))
    return true;
  for (Value factor : product.factors) {
    auto centred = factor.getDefiningOp<SubOp>();
    auto mean = centred ? centred.getRhs().getDefiningOp<MeanOp>() : MeanOp();
    if (mean && deviation.mean && mean.getInput() == centred.getLhs() &&
        mean.getAxes() == deviation.mean.getAxes() &&
        mean.getKeepDims() == deviation.mean.getKeepDims() &&
        mean != deviation.mean &&
        isCopyOf(centred.getLhs(), deviation.mean.getInput()) &&
        isCopyOf(deviation.mean.getInput(), centred.getLhs()))
      return product.takeFactor(factor);
  }
  return false;
}

std::optional<Norm> Norm::find(Value root) {
  Product product = Product::of(root);
  for (bool isInverse : {true, false}) {
    for (auto [position, value] :
         llvm::enumerate(isInverse ? product.factors : product.divisors)) {
      std::optional<Deviation> deviation = Deviation::trace(value);
      if (!deviation || deviation->isInverse != isInverse)
        continue;
      Product rest = product;
      SmallVector<Value> &list = isInverse ? rest.factors : rest.divisors;
      list.erase(list.begin() + position);
      if (takeBase(rest, *deviation))
        return Norm{*deviation, rest};
    }
  }
  return std::nullopt;
}

static void collectTerms(Term term, unsigned depth,
                         SmallVectorImpl<Term> &terms) {
  Operation *op = term.value.getDefiningOp();
  if (!isa_and_present<AddOp, SubOp>(op) || depth == 2 ||
      (depth > 0 && !op->hasOneUse()))
    return terms.push_back(term);
  collectTerms({op->getOperand(0), term.isSubtracted}, depth + 1, terms);
  collectTerms({op->getOperand(1), term.isSubtracted != isa<SubOp>(op)},
               depth + 1, terms);
}

static Product toProduct(Term term) {
  Product product = Product::of(term.value);
  if (term.isSubtracted)
    product.coefficient = -product.coefficient;
  return product;
}

/// The factors and divisors one level further in, since two terms share them.
static Product expandFactors(const Product &product) {
  Product expanded{1, {}, product.divisors};
  for (Value factor : product.factors) {
    Product inner = Product::of(factor);
    expanded.factors.append(inner.factors);
    expanded.divisors.append(inner.divisors);
  }
  return expanded;
}

static std::optional<Deviation> findDeviation(const Product &product) {
  Product parts = expandFactors(product);
  for (Value candidate : llvm::concat<Value>(parts.divisors, parts.factors)) {
    std::optional<Deviation> deviation = Deviation::trace(candidate);
    if (deviation && deviation->mean && !deviation->check())
      return deviation;
  }
  return std::nullopt;
}

std::optional<FoldedNorm> FoldedNorm::find(Operation *root) {
  if (!isa<AddOp, SubOp>(root))
    return std::nullopt;
  SmallVector<Term> terms;
  collectTerms({root->getResult(0), false}, /*depth=*/0, terms);
  for (const Term &first : terms) {
    Product factor = toProduct(first);
    std::optional<Deviation> deviation = findDeviation(factor);
    if (!deviation || !factor.takeFactor(deviation->centred.getLhs()))
      continue;
    for (const Term &second : terms) {
      Product same = toProduct(second);
      if (!same.takeFactor(deviation->mean) ||
          factor.coefficient != -same.coefficient ||
          factor.factors != same.factors || factor.divisors != same.divisors)
        continue;
      return FoldedNorm{root, *deviation, factor,
                        llvm::filter_to_vector(terms, [&](const Term &other) {
                          return &other != &first && &other != &second;
                        })};
    }
  }
  return std::nullopt;
}

Verdict FoldedNorm::check() const {
  Product scale = expandFactors(factor);
  llvm::erase(scale.factors, deviation.value);
  llvm::erase(scale.divisors, deviation.value);
  if (llvm::all_of(scale.factors, isKnownFinite) &&
      llvm::all_of(scale.divisors, hasFiniteInverse))
    return std::nullopt;
  return Objection{root, "the input and its mean are scaled apart, and the "
                         "scale is no finite constant"};
}

static Verdict accountFor(const Deviation &deviation, Verdict verdict) {
  if (verdict)
    verdict->reduction = deviation.variance;
  return verdict;
}

Verdict fgraph::explainNorm(Operation *op, NormKind kind) {
  if (std::optional<FoldedNorm> folded = FoldedNorm::find(op))
    return kind == NormKind::Layer
               ? accountFor(folded->deviation, folded->check())
               : std::nullopt;
  std::optional<Norm> norm =
      isa<MulOp, DivOp>(op) ? Norm::find(op->getResult(0)) : std::nullopt;
  if (!norm || norm->deviation.getKind() != kind)
    return std::nullopt;
  return accountFor(norm->deviation, norm->deviation.check());
}

/// Whether the PDLL rules can match the norm as it is.
static bool isStandard(const Deviation &deviation) {
  auto isCast = [](Value value) { return value != stripCasts(value); };
  for (Operation *op : deviation.getOps()) {
    // The norm's own input may be anything.
    bool readsInput =
        deviation.mean ? op == deviation.mean : op == deviation.power;
    if (!readsInput &&
        isCast(op == deviation.centred ? op->getOperand(1) : op->getOperand(0)))
      return false;
  }
  if (deviation.mean &&
      deviation.mean->getOperand(0) != deviation.centred->getOperand(0))
    return false;
  // Folding keeps a constant on the right. Its norm is computed once anyway.
  unsigned side = matchPattern(deviation.base, m_Constant()) ? 1 : 0;
  return isa<RsqrtOp>(deviation.root) &&
         llvm::any_of(deviation.root->getUsers(), [&](Operation *user) {
           return isa<MulOp>(user) && user->getOperand(side) == deviation.base;
         });
}

/// `base / deviation`, in the widest of the element types that it went through.
static Value buildStandardNorm(OpBuilder &builder, Location loc,
                               Deviation deviation, Type type) {
  for (Operation *op : deviation.getOps())
    type = getWiderType(type, getElementTypeOrSelf(op->getResult(0)));
  auto average = [&](Value value, MeanOp like) {
    return MeanOp::create(builder, loc, value, like.getAxes(),
                          like.getKeepDims());
  };

  Value base = castTo(
      builder, loc,
      deviation.mean ? deviation.centred.getLhs() : deviation.base, type);
  if (deviation.mean)
    base = SubOp::create(builder, loc, base, average(base, deviation.mean));
  Value variance =
      average(SquareOp::create(builder, loc, base), deviation.variance);
  if (deviation.epsilon)
    variance =
        AddOp::create(builder, loc, variance,
                      castTo(builder, loc, deviation.epsilon.getRhs(), type));
  return MulOp::create(builder, loc, base,
                       RsqrtOp::create(builder, loc, variance));
}

namespace {
/// (d * g) / s = d * (g / s) = (d / s) * g, where s is the deviation of d
struct RegroupNorm : OpTraitRewritePattern<ElementwiseOpTrait> {
  // It precedes the RMS rule, which would not see a difference behind a cast.
  RegroupNorm(MLIRContext *context, NormKind kind)
      : OpTraitRewritePattern(context, /*benefit=*/15), kind(kind) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    Value result = op->getResult(0);
    std::optional<Norm> norm =
        isa<MulOp, DivOp>(op) ? Norm::find(result) : std::nullopt;
    if (!norm || norm->deviation.getKind() != kind || norm->deviation.check() ||
        isStandard(norm->deviation))
      return failure();
    Location loc = op->getLoc();
    Type element = getElementTypeOrSelf(result);
    Value normalized = castTo(
        rewriter, loc,
        buildStandardNorm(rewriter, loc, norm->deviation, element), element);
    rewriter.replaceOp(op, fitTo(rewriter, loc,
                                 norm->rest.multiply(rewriter, loc, normalized),
                                 result.getType()));
    return success();
  }

  NormKind kind;
};

/// x * a + (b - mean(x) * a) = (x - mean(x)) * a + b
struct UnfoldLayerNorm : OpTraitRewritePattern<ElementwiseOpTrait> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    std::optional<FoldedNorm> norm = FoldedNorm::find(op);
    if (!norm || norm->check())
      return failure();
    Location loc = op->getLoc();
    Type type = op->getResult(0).getType();
    Value sum =
        norm->factor.multiply(rewriter, loc,
                              castTo(rewriter, loc, norm->deviation.base,
                                     getElementTypeOrSelf(type)));
    for (const Term &other : norm->rest)
      sum = other.isSubtracted
                ? SubOp::create(rewriter, loc, sum, other.value).getResult()
                : AddOp::create(rewriter, loc, sum, other.value);
    rewriter.replaceOp(op, fitTo(rewriter, loc, sum, type));
    return success();
  }
};
} // namespace

void fgraph::populateRegroupNorm(RewritePatternSet &patterns, NormKind kind) {
  patterns.add<RegroupNorm>(patterns.getContext(), kind);
  if (kind == NormKind::Layer)
    patterns.add<UnfoldLayerNorm>(patterns.getContext());
}
