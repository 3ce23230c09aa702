// Follows a sum of exponentials or a mean of squares to the step at which it
// stops being a softmax or a norm.

#include "Leftovers.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::fgraph;

/// No search looks at more ops than these, so that the report takes linear
/// time.
constexpr size_t kMaxOpsSearched = 64;

static bool isView(Operation *op) {
  return isa_and_present<ReshapeOp, BroadcastOp, TransposeOp>(op);
}

static bool isViewOrCast(Operation *op) {
  return isView(op) || isa_and_present<CastOp>(op);
}

static Value stripViewsAndCasts(Value value) {
  while (isViewOrCast(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static bool haveSameElements(Value a, Value b) {
  return stripViewsAndCasts(a) == stripViewsAndCasts(b);
}

/// The ops that use the elements of `value`, where each op that `isPassed`
/// stands for its own users.
static SmallVector<Operation *>
getUsers(Value value, function_ref<bool(Operation *)> isPassed) {
  SetVector<Operation *> users(llvm::from_range, value.getUsers());
  for (size_t i = 0; i < std::min(users.size(), kMaxOpsSearched); ++i)
    if (isPassed(users[i]))
      users.insert_range(users[i]->getUsers());
  return llvm::filter_to_vector<6>(users, [&](Operation *user) {
    return !isPassed(user) && !isa<tensor::DimOp>(user);
  });
}

/// The first op of one of `Kinds` among the users of `value`, apart from casts.
template <typename... Kinds>
static Operation *findUser(Value value) {
  for (Operation *user : getUsers(value, llvm::IsaPred<CastOp>))
    if (isa<Kinds...>(user))
      return user;
  return nullptr;
}

/// The largest product that `op` is a part of, and that can be reordered.
static Operation *findWholeProduct(Operation *op) {
  while (op->hasOneUse() && isa<MulOp, DivOp>(*op->user_begin()))
    op = *op->user_begin();
  return op;
}

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

/// The maximum that `value` is an elementwise function of, if any.
static ReduceMaxOp findMaximum(Value value) {
  SetVector<Value> values;
  values.insert(value);
  for (size_t i = 0; i < std::min(values.size(), kMaxOpsSearched); ++i) {
    Operation *op = values[i].getDefiningOp();
    if (auto max = dyn_cast_if_present<ReduceMaxOp>(op))
      return max;
    if (op && (isView(op) || op->hasTrait<ElementwiseOpTrait>()))
      values.insert_range(op->getOperands());
  }
  return nullptr;
}

/// The argument of `exp` is `x - max(x)`, apart from casts.
static Verdict checkShift(ExpOp exp) {
  if (!findMaximum(exp.getInput()))
    return object(exp, "the input's maximum is not subtracted first, so the "
                       "result differs where exp overflows");
  Operation *shift = stripCasts(exp.getInput()).getDefiningOp();
  if (!isa<SubOp>(shift) || !findMaximum(shift->getOperand(1)))
    return object(shift,
                  "exp is applied to the result of {0}, not to the input less "
                  "its maximum",
                  nameOf(shift));
  Operation *source = stripCasts(shift->getOperand(1)).getDefiningOp();
  auto max = dyn_cast<ReduceMaxOp>(source);
  if (!max)
    return object(source,
                  "the maximum goes through {0} before it is subtracted",
                  nameOf(source));
  if (!isCopyOf(max.getInput(), shift->getOperand(0)) &&
      !isCopyOf(shift->getOperand(0), max.getInput()))
    return object(max, "the maximum is taken of another tensor than the one "
                       "that it is subtracted from");
  return std::nullopt;
}

/// `division` divides the terms of `sum`, which are `exp`, by it.
static Objection explainSoftmax(SumOp sum, ExpOp exp, Operation *division) {
  if (Operation *terms = stripCasts(sum.getInput()).getDefiningOp();
      terms != exp)
    return object(terms,
                  "the exponentials go through {0} before they are "
                  "summed",
                  nameOf(terms));
  if (Verdict verdict = checkShift(exp))
    return *verdict;
  for (Value operand : division->getOperands()) {
    if (auto inverse = getSourceOp<ReciprocalOp>(operand))
      operand = inverse.getInput();
    Operation *step = stripCasts(operand).getDefiningOp();
    if (isView(step) && haveSameElements(operand, exp))
      return object(step,
                    "the exponentials go through {0} before they are "
                    "divided",
                    nameOf(step));
    if (step != sum &&
        llvm::is_contained(getUsers(sum,
                                    [&](Operation *op) {
                                      return op != step &&
                                             (isViewOrCast(op) ||
                                              isa<ReciprocalOp, AddOp, MaxOp>(
                                                  op));
                                    }),
                           step))
      return object(step, "the sum goes through {0} before it divides",
                    nameOf(step));
  }

  auto shifted = getSourceOp<SubOp>(exp.getInput());
  auto max = getSourceOp<ReduceMaxOp>(shifted.getRhs());
  for (const Verdict &verdict :
       {checkOneAxis(max), checkOneAxis(sum), checkSameAxes(max, sum)})
    if (verdict)
      return *verdict;
  SmallVector<Value> steps{shifted.getRhs(), exp.getInput(), sum.getInput()};
  llvm::append_range(steps, division->getOperands());
  if (max.getInput() != shifted.getLhs())
    steps.append({max.getInput(), shifted.getLhs()});
  for (Value step : steps)
    if (step != stripCasts(step))
      return object(step.getDefiningOp(), "the element type changes half way");
  if (!llvm::is_contained(division->getOperands(), exp.getResult()))
    return object(division, "another factor is multiplied in before the "
                            "exponentials are divided by their sum");
  return object(division, "no rule matches this spelling of the division");
}

Verdict fgraph::explainSumOfExponentials(Operation *op) {
  auto sum = dyn_cast<SumOp>(op);
  if (!sum)
    return std::nullopt;
  // The terms may be masked after the exponential.
  Value terms = stripViewsAndCasts(sum.getInput());
  auto exp = terms.getDefiningOp<ExpOp>();
  if (isa_and_present<MulOp, SelectOp>(terms.getDefiningOp()))
    for (Value operand : terms.getDefiningOp()->getOperands())
      exp = exp ? exp : stripViewsAndCasts(operand).getDefiningOp<ExpOp>();
  if (!exp)
    return std::nullopt;

  auto isTerms = [&](Value value) { return haveSameElements(value, terms); };
  // A sum may be kept from 0 before it divides.
  auto isPassed = [](Operation *user) {
    return isViewOrCast(user) || isa<ReciprocalOp>(user) ||
           (isa<AddOp, MaxOp>(user) && getScalar(user->getOperand(1)));
  };
  bool isInverted =
      llvm::any_of(getUsers(sum,
                            [&](Operation *user) {
                              return isPassed(user) && !isa<ReciprocalOp>(user);
                            }),
                   llvm::IsaPred<ReciprocalOp>);
  for (Operation *user : getUsers(sum, isPassed)) {
    if (!isa<DivOp>(user) && !(isInverted && isa<MulOp>(user)))
      continue;
    SmallVector<Value> factors =
        Product::of(findWholeProduct(user)->getResult(0)).factors;
    factors.push_back(user->getOperand(0));
    if (llvm::any_of(factors, isTerms))
      return explainSoftmax(sum, exp, user);
    for (Value factor : factors)
      if (Operation *product = stripViewsAndCasts(factor).getDefiningOp();
          isa_and_present<MatmulOp, DenseOp>(product) &&
          llvm::any_of(product->getOperands(), isTerms))
        return object(user, "the sum divides the product of the exponentials "
                            "with the values, not the exponentials");
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

/// What `terms` are the squares of, or null.
static Value getSquared(Value terms) {
  Operation *op = stripViewsAndCasts(terms).getDefiningOp();
  bool squares =
      isa_and_present<SquareOp>(op) ||
      (isa_and_present<PowOp>(op) && isScalar(op->getOperand(1), 2)) ||
      (isa_and_present<MulOp>(op) &&
       isCopyOf(op->getOperand(0), stripCasts(op->getOperand(1))));
  return squares && isFloat(terms) ? op->getOperand(0) : Value();
}

/// The op that divides `sum` by a number, or multiplies it by one.
static Operation *findScaling(SumOp sum) {
  for (Operation *user : getUsers(sum, isViewOrCast)) {
    if (!isa<MulOp, DivOp>(user) || !haveSameElements(user->getOperand(0), sum))
      continue;
    Value factor = stripViewsAndCasts(user->getOperand(1));
    if (getScalar(factor) || factor.getDefiningOp<FromSizeOp>())
      return user;
  }
  return nullptr;
}

/// `x`, if `base` is `x` less a mean of it, or a multiple of its sum.
static Value getCentred(Value base) {
  auto difference = stripViewsAndCasts(base).getDefiningOp<SubOp>();
  if (!difference)
    return {};
  Operation *mean = stripViewsAndCasts(difference.getRhs()).getDefiningOp();
  if (isa_and_present<MulOp, DivOp>(mean))
    mean = stripViewsAndCasts(mean->getOperand(0)).getDefiningOp();
  return isa_and_present<MeanOp, SumOp>(mean) &&
                 haveSameElements(mean->getOperand(0), difference.getLhs())
             ? difference.getLhs()
             : Value();
}

/// Whether a rule has made a norm of `x` over the axes of `reduction`, which
/// then stays only for another user.
template <typename NormOp>
static bool isNormalized(Value x, Operation *reduction) {
  ArrayRef<int64_t> axes = getReducedAxes(reduction);
  return x && !checkTrailingAxes(reduction) &&
         llvm::any_of(getUsers(stripCasts(x), llvm::IsaPred<CastOp>),
                      [&](Operation *user) {
                        auto norm = dyn_cast<NormOp>(user);
                        return norm &&
                               isCopyOf(norm.getInput(), stripCasts(x)) &&
                               static_cast<int64_t>(norm.getAxis()) ==
                                   axes.front();
                      });
}

static bool isRoot(Operation *op) {
  return isa<SqrtOp, RsqrtOp>(op) ||
         (isa<PowOp>(op) &&
          std::abs(getScalar(op->getOperand(1)).value_or(0)) == 0.5);
}

/// `step` computes `what`, and no user does what a norm would do `next`.
static Objection describeUse(Operation *step, StringRef what, StringRef next) {
  for (Operation *user : getUsers(step->getResult(0), llvm::IsaPred<CastOp>)) {
    if (isa<DivOp, MulOp>(user) &&
        llvm::any_of(user->getUsers(), llvm::IsaPred<RoundOp>))
      return object(step,
                    "{0} is quantized, where a norm would {1}; fuse the norms "
                    "before quantizing",
                    what, next);
    if (!isa<func::ReturnOp>(user))
      return object(step, "{0} goes to {1}, where a norm would {2}", what,
                    nameOf(user), next);
  }
  return object(step,
                "{0} is only returned, as a loss is, and normalizes "
                "nothing",
                what);
}

/// `scaling` makes a mean of `sum`, but not one that `Spelling.td` knows.
static Objection explainScaledSum(SumOp sum, Operation *scaling) {
  if (Operation *step = scaling->getOperand(0).getDefiningOp(); step != sum)
    return object(step,
                  "the sum of squares goes through {0} before it is "
                  "divided",
                  nameOf(step));
  RankedTensorType terms = sum.getInput().getType();
  bool isDynamic = llvm::any_of(
      sum.getAxes(), [&](int64_t axis) { return terms.isDynamicDim(axis); });
  if (isDynamic || !getScalar(scaling->getOperand(1)))
    return object(scaling, "the sum of squares is scaled by a value that is "
                           "not known to match the number of its terms");
  if (!isTermCount(scaling->getOperand(1), sum, isa<MulOp>(scaling)))
    return object(scaling, "the sum of squares is not divided by exactly the "
                           "number of its terms");
  if (!sum->hasOneUse())
    return object(sum, "the sum of squares has a use besides their mean");
  return object(scaling, "no rule matches this spelling of a mean");
}

/// `product` has the deviation of `base` as a factor or a divisor.
static Objection explainProduct(Operation *product, Value base, Value deviation,
                                bool isInverse) {
  Product parts = Product::of(product->getResult(0));
  auto isDeviation = [&](Value value) { return isCopyOf(value, deviation); };
  auto isBase = [&](Value value) { return haveSameElements(value, base); };
  if (llvm::any_of(isInverse ? parts.divisors : parts.factors, isDeviation))
    return object(product, "the root of the mean of squares multiplies, where "
                           "a norm would divide by it");
  if (llvm::any_of(parts.factors, isBase))
    return object(product, "{0}",
                  parts.takeFactor(base)
                      ? "no rule matches this spelling of the division"
                      : "the input is reshaped or rounded differently for the "
                        "squares and for the result");
  for (Operation *user : getUsers(product->getResult(0), isViewOrCast))
    if (isa<MulOp>(user) && llvm::any_of(user->getOperands(), isBase))
      return object(
          product,
          "the root is multiplied by another factor, and that product "
          "is {0} before it scales the input",
          product->hasOneUse() ? "cast or reshaped" : "shared");
  return object(product, "the root divides another tensor than the one whose "
                         "squares were taken");
}

Verdict fgraph::explainMeanOfSquares(Operation *op, NormKind kind) {
  Value base = isa<MeanOp, SumOp>(op) ? getSquared(op->getOperand(0)) : Value();
  if (!base)
    return std::nullopt;
  Operation *mean = isa<SumOp>(op) ? findScaling(cast<SumOp>(op)) : op;
  Value centred = getCentred(base);
  if (!mean || (kind == NormKind::Layer) != static_cast<bool>(centred) ||
      isNormalized<RmsNormOp>(base, op) ||
      isNormalized<LayerNormOp>(centred, op))
    return std::nullopt;

  Operation *epsilon = nullptr, *root = nullptr;
  for (Operation *user : getUsers(mean->getResult(0), llvm::IsaPred<CastOp>)) {
    if (isRoot(user))
      root = user;
    if (root || !isa<AddOp>(user))
      continue;
    for (Operation *next : getUsers(user->getResult(0), llvm::IsaPred<CastOp>))
      if (isRoot(next))
        std::tie(epsilon, root) = std::pair(user, next);
  }
  if (!root) {
    Operation *add = findUser<AddOp>(mean->getResult(0));
    return add ? describeUse(add, "the sum with the mean of squares",
                             "take its root")
               : describeUse(mean, "the mean of squares", "take its root");
  }

  Operation *deviation = root;
  bool isInverse = isa<RsqrtOp>(root) ||
                   (isa<PowOp>(root) && isScalar(root->getOperand(1), -0.5));
  if (Operation *inverse = findUser<ReciprocalOp>(root->getResult(0))) {
    deviation = inverse;
    isInverse = !isInverse;
  }
  Operation *product = findUser<MulOp, DivOp>(deviation->getResult(0));
  if (!product)
    return describeUse(deviation, "the root of the mean of squares",
                       "divide its input by it");

  if (matchPattern(base, m_Constant()))
    return object(
        op,
        "the squares are those of a constant, so they are computed only once");
  if (mean != op)
    return explainScaledSum(cast<SumOp>(op), mean);
  if (Operation *step = stripCasts(op->getOperand(0)).getDefiningOp();
      isView(step))
    return object(step, "the squares go through {0} before their mean",
                  nameOf(step));
  if (Verdict verdict = checkTrailingAxes(op))
    return verdict;
  if (Verdict verdict =
          epsilon ? checkEpsilon(cast<AddOp>(epsilon)) : std::nullopt)
    return verdict;
  return explainProduct(findWholeProduct(product), base,
                        deviation->getResult(0), isInverse);
}
