// Finds GELU and SiLU in any association, by multiplying out the expression
// around their erf, tanh or sigmoid.

#include "Regroup.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::fgraph;

/// How many ops away from the call its input and its root may lie.
static constexpr unsigned kMaxDistance = 12;

namespace {
/// `root = activation(x) * rest`
struct Gate {
  Operation *root;
  Value x;
  Product rest;
};
} // namespace

static bool isArithmetic(Operation *op) {
  return op && (Polynomial::canExpand(op) || isa<CastOp>(op)) &&
         isFloat(op->getResult(0)) && isFloat(op->getOperand(0));
}

/// The values that `value` is computed from, nearest first.
static SetVector<Value> getAncestors(Value value) {
  SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < std::min<size_t>(values.size(), kMaxDistance);
       ++next)
    if (Operation *op = values[next].getDefiningOp(); isArithmetic(op))
      for (Value operand : op->getOperands())
        if (!getScalar(operand))
          values.insert(operand);
  return values;
}

/// Reads `root` as a multiple of `activation`, a polynomial in `x` and `call`.
static std::optional<Gate> divide(Operation *root, Value x, Operation *call,
                                  const Polynomial &activation) {
  Gate gate = {root, x, Product::of(root->getResult(0))};
  Polynomial found(gate.rest.coefficient);
  llvm::erase_if(gate.rest.factors, [&](Value factor) {
    std::optional<Polynomial> expanded =
        Polynomial::of(factor, x, call->getResult(0));
    if (expanded)
      found = found * *expanded;
    return expanded.has_value();
  });
  double multiple =
      found.getCoefficient({1, 1}) / activation.getCoefficient({1, 1});
  if (!FloatAttr::get(getElementTypeOrSelf(root->getResult(0)), multiple)
           .getValue()
           .isNormal() ||
      found.getTerms() != (Polynomial(multiple) * activation).getTerms())
    return std::nullopt;
  gate.rest.coefficient = multiple;
  return gate;
}

/// The ops that `call` flows through for as long as it has no other user. To
/// fuse beyond them would compute the call twice.
static SmallVector<Operation *> getSoleUsers(Operation *call) {
  SmallVector<Operation *> users;
  for (Operation *op = call; op->hasOneUse() && users.size() < kMaxDistance;) {
    op = *op->user_begin();
    if (!isArithmetic(op))
      break;
    users.push_back(op);
  }
  return users;
}

/// The first user of `call` that leaves no coefficient over, or else the first
/// that holds the activation at all.
static std::optional<Gate> findGate(Operation *call, Value x,
                                    const Polynomial &activation) {
  std::optional<Gate> first;
  for (Operation *root : getSoleUsers(call)) {
    std::optional<Gate> gate = divide(root, x, call, activation);
    if (gate && gate->rest.coefficient == 1)
      return gate;
    if (!first)
      first = gate;
  }
  return first;
}

static std::optional<Gate> findGelu(Operation *call, Value x) {
  return findGate(call, x, Polynomial(0.5, {1, 0}) + Polynomial(0.5, {1, 1}));
}

/// Replaces the gate's root. The activation gets the widest of the types.
static void replaceGate(PatternRewriter &rewriter, Operation *call,
                        const Gate &gate, function_ref<Value(Value)> activate) {
  Location loc = gate.root->getLoc();
  Type type = gate.root->getResult(0).getType();
  Type element = getElementTypeOrSelf(type);
  Type wide = getWiderType(getWiderType(element, getElementTypeOrSelf(gate.x)),
                           getElementTypeOrSelf(call->getResult(0)));
  rewriter.setInsertionPoint(gate.root);
  Value result = activate(castTo(rewriter, loc, gate.x, wide));
  result =
      gate.rest.multiply(rewriter, loc, castTo(rewriter, loc, result, element));
  rewriter.replaceOp(gate.root, fitTo(rewriter, loc, result, type));
}

Verdict fgraph::explainGelu(Operation *op) {
  if (!isa<ErfOp, TanhOp>(op))
    return std::nullopt;
  SetVector<Value> candidates = getAncestors(op->getOperand(0));
  for (Operation *user : getSoleUsers(op))
    candidates.insert_range(Product::of(user->getResult(0)).factors);
  for (Value x : candidates)
    if (findGelu(op, x))
      return checkGeluArgument(op, x);
  return std::nullopt;
}

namespace {
/// c * x * (1 + f(p(x))) * rest = gelu(x) * rest * 2c
template <typename CallOp>
struct RegroupGelu : OpRewritePattern<CallOp> {
  explicit RegroupGelu(MLIRContext *context)
      : OpRewritePattern<CallOp>(context) {
    this->setDebugName("RegroupGelu");
  }

  LogicalResult matchAndRewrite(CallOp call,
                                PatternRewriter &rewriter) const override {
    for (Value x : getAncestors(call.getInput())) {
      std::optional<Gate> gate =
          checkGeluArgument(call, x) ? std::nullopt : findGelu(call, x);
      if (!gate)
        continue;
      replaceGate(rewriter, call, *gate, [&](Value input) -> Value {
        return GeluOp::create(rewriter, call.getLoc(), input,
                              std::is_same_v<CallOp, TanhOp>);
      });
      return success();
    }
    return failure();
  }
};

/// x * rest * sigmoid(x) = silu(x) * rest
struct RegroupSilu : OpRewritePattern<SigmoidOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(SigmoidOp call,
                                PatternRewriter &rewriter) const override {
    std::optional<Gate> gate =
        findGate(call, call.getInput(), Polynomial(1, {1, 1}));
    if (!gate)
      return failure();
    replaceGate(rewriter, call, *gate, [&](Value input) -> Value {
      return SiluOp::create(rewriter, call.getLoc(), input);
    });
    return success();
  }
};
} // namespace

void fgraph::populateRegroupGelu(RewritePatternSet &patterns) {
  patterns.add<RegroupGelu<ErfOp>, RegroupGelu<TanhOp>>(patterns.getContext());
}

void fgraph::populateRegroupSilu(RewritePatternSet &patterns) {
  patterns.add<RegroupSilu>(patterns.getContext());
}
