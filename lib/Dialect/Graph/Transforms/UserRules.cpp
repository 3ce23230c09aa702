// Checks and guards the user's graph rules. PDL's interpreter trusts its
// patterns and crashes on a mistake, so each mistake is caught here and named.

#include "UserRules.h"
#include "Fuse/Support/RuleFile.h"
#include "Predicates.h"
#include "mlir/IR/Dominance.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fgraph;

static constexpr llvm::StringLiteral kCreate = "fuse.create";
static constexpr llvm::StringLiteral kReplace = "fuse.replace";

using ErrorFn = function_ref<InFlightDiagnostic()>;

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

static bool hasKind(Type type, PDLValue::Kind kind) {
  if (kind == PDLValue::Kind::Value)
    return isa<pdl::ValueType>(type);
  return kind == PDLValue::Kind::Attribute ? isa<pdl::AttributeType>(type)
                                           : isa<pdl::OperationType>(type);
}

static LogicalResult checkCall(Operation *call, StringRef name, ErrorFn fail) {
  for (const NativeFunction &function : getNativeFunctions()) {
    if (function.name != name)
      continue;
    bool fits = function.isConstraint
                    ? isa<pdl::ApplyNativeConstraintOp>(call) &&
                          call->getNumResults() == 0
                    : isa<pdl::ApplyNativeRewriteOp>(call) &&
                          call->getNumResults() == 1 &&
                          isa<pdl::AttributeType>(call->getResult(0).getType());
    if (fits &&
        llvm::equal(call->getOperandTypes(), function.arguments, hasKind))
      return success();
    return fail() << "calls '" << name
                  << "' differently from how Constraints.pdll declares it";
  }
  return fail() << "calls '" << name
                << "', which is not built in for graph rules; C++ in a rule is "
                   "not compiled";
}

/// Whether `described` is matched, but is neither the root nor read by an op.
static bool isStray(pdl::OperationOp described) {
  auto pattern = dyn_cast<pdl::PatternOp>(described->getParentOp());
  if (!pattern || pattern.getRewriter().getRoot() == described.getOp())
    return false;
  return llvm::none_of(described->getUsers(), [&](Operation *user) {
    if (isa<pdl::ReplaceOp>(user))
      return user->getOperand(0) == described.getOp();
    return isa<pdl::ResultOp, pdl::ResultsOp>(user) &&
           llvm::any_of(user->getUsers(), [&](Operation *reader) {
             return isa<pdl::OperationOp>(reader) &&
                    reader->getParentOp() == pattern;
           });
  });
}

static LogicalResult checkOp(Operation *op, ErrorFn fail) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<pdl::ApplyNativeConstraintOp, pdl::ApplyNativeRewriteOp>(
          [&](auto call) { return checkCall(op, call.getName(), fail); })
      .Case([&](pdl::OperationOp described) -> LogicalResult {
        std::optional<StringRef> name = described.getOpName();
        if (isStray(described))
          return fail() << "matches a '" << name.value_or("op")
                        << "' that does not feed its root; note that mlir-pdll "
                           "matches a `let` twice if a constraint returns it";
        if (!name || RegisteredOperationName::lookup(*name, op->getContext()))
          return success();
        return fail() << "names the unknown op '" << *name << "'";
      })
      .Case([&](pdl::RewriteOp rewrite) -> LogicalResult {
        // Once the root is replaced, what was matched is gone.
        Region &body = rewrite.getBodyRegion();
        if (llvm::hasSingleElement(body.getOps<pdl::ReplaceOp>()) &&
            isa<pdl::ReplaceOp>(body.front().back()))
          return success();
        return fail() << "must end in one replacement";
      })
      .Case([&](pdl::EraseOp) -> LogicalResult {
        return fail() << "erases an op; unused ops go by themselves";
      })
      .Default(success());
}

OwningOpRef<ModuleOp> fgraph::loadUserRules(StringRef path,
                                            MLIRContext *context) {
  OwningOpRef<ModuleOp> module = fuse::readRuleFile(path, context);
  if (!module)
    return {};
  for (auto pattern :
       llvm::make_early_inc_range(module->getOps<pdl::PatternOp>())) {
    auto failInRule = [&] {
      return fuse::emitRuleFileError(path, context)
             << "'" << *pattern.getSymName() << "' ";
    };
    if (fuse::isKernelRule(pattern)) {
      if (fuse::isStream(path)) {
        failInRule() << "is a kernel rule, for which the file is read a second "
                        "time; save the rules to a regular file";
        return {};
      }
      pattern.erase();
      continue;
    }
    if (pattern
            .walk([&](Operation *nested) -> WalkResult {
              return checkOp(nested, failInRule);
            })
            .wasInterrupted())
      return {};
  }
  return module;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// The values in `arguments`, and the results of the ops in it.
static SmallVector<Value> collectValues(ArrayRef<PDLValue> arguments) {
  SmallVector<Value> values;
  for (PDLValue argument : arguments) {
    if (argument.getKind() == PDLValue::Kind::Value)
      values.push_back(argument ? argument.cast<Value>() : Value());
    else if (argument && argument.isa<ValueRange>())
      llvm::append_range(values, argument.cast<ValueRange>());
    else if (argument && argument.isa<Operation *>())
      llvm::append_range(values, argument.cast<Operation *>()->getResults());
  }
  return values;
}

/// Whether all `values` can be read where `op` stands.
static bool areAvailable(ArrayRef<Value> values, Operation *op) {
  DominanceInfo dominance;
  return llvm::all_of(values, [&](Value value) {
    return value && dominance.properlyDominates(value, op);
  });
}

/// Takes the op's name, the names of its attributes, their values, its operands
/// and its result types. Returns null for an op that would be invalid.
static Operation *createOp(PatternRewriter &rewriter, RuleTracker &tracker,
                           ArrayRef<PDLValue> arguments) {
  auto name = cast<StringAttr>(arguments[0].cast<Attribute>());
  auto attributeNames = cast<ArrayAttr>(arguments[1].cast<Attribute>());
  OperationState state(tracker.getRoot()->getLoc(), name);
  for (auto [key, value] : llvm::zip(attributeNames, arguments.drop_front(2)))
    if (value)
      state.addAttribute(cast<StringAttr>(key), value.cast<Attribute>());
  state.addOperands(collectValues(arguments));
  for (PDLValue argument : arguments) {
    if (argument && argument.isa<Type>())
      state.addTypes(argument.cast<Type>());
    else if (argument && argument.isa<TypeRange>())
      state.addTypes(argument.cast<TypeRange>());
  }
  // PDLL leaves out the types of an op that replaces another.
  if (state.types.empty())
    state.addTypes(tracker.getRoot()->getResultTypes());

  std::string problem = "an operand does not exist yet";
  if (areAvailable(state.operands, tracker.getRoot())) {
    ScopedDiagnosticHandler capture(
        rewriter.getContext(),
        [&](Diagnostic &error) { problem = error.str(); });
    if (FailureOr<Operation *> op = createChecked(rewriter, state);
        succeeded(op))
      return *op;
  }
  tracker.reject("makes an invalid '" + name.getValue() + "': " + problem);
  return nullptr;
}

static void replaceOp(PatternRewriter &rewriter, RuleTracker &tracker,
                      ArrayRef<PDLValue> arguments) {
  Operation *root = tracker.getRoot();
  if (arguments.front().cast<Operation *>() != root)
    return tracker.reject("replaces another op than its root");
  SmallVector<Value> values = collectValues(arguments.drop_front());
  if (!areAvailable(values, root))
    return tracker.reject("replaces an op by a value that does not exist yet");
  if (TypeRange(ValueRange(values)) != root->getResultTypes()) {
    std::string types;
    llvm::raw_string_ostream stream(types);
    llvm::interleaveComma(root->getResultTypes(), stream);
    llvm::interleaveComma(ValueRange(values).getTypes(), stream << " by ");
    return tracker.reject("replaces " + types);
  }
  rewriter.replaceOp(root, values);
}

/// Turns the ops that change the graph into calls of the checked ones above.
static void guardRewrite(pdl::RewriteOp rewrite) {
  IRRewriter rewriter(rewrite);
  for (Operation &op :
       llvm::make_early_inc_range(rewrite.getBodyRegion().front())) {
    rewriter.setInsertionPoint(&op);
    if (isa<pdl::ReplaceOp>(op)) {
      rewriter.replaceOpWithNewOp<pdl::ApplyNativeRewriteOp>(
          &op, TypeRange(), kReplace, op.getOperands());
    } else if (auto create = dyn_cast<pdl::OperationOp>(op)) {
      SmallVector<Value> arguments = {
          pdl::AttributeOp::create(rewriter, op.getLoc(),
                                   create.getOpNameAttr()),
          pdl::AttributeOp::create(rewriter, op.getLoc(),
                                   create.getAttributeValueNames())};
      llvm::append_range(arguments, create.getAttributeValues());
      llvm::append_range(arguments, create.getOperandValues());
      llvm::append_range(arguments, create.getTypeValues());
      rewriter.replaceOpWithNewOp<pdl::ApplyNativeRewriteOp>(
          &op, create.getType(), kCreate, arguments);
    }
  }
}

void fgraph::populateUserRules(RewritePatternSet &patterns, ModuleOp rules,
                               RuleTracker &tracker) {
  PDLPatternModule module(rules.clone());
  for (auto pattern : module.getModule().getOps<pdl::PatternOp>())
    guardRewrite(pattern.getRewriter());

  // The interpreter cannot stop half way, so after a rejection it runs on
  // without effect, with the root standing in for the ops that it asks for.
  module.registerRewriteFunction(
      kCreate, [&tracker](PatternRewriter &rewriter, PDLResultList &results,
                          ArrayRef<PDLValue> arguments) {
        Operation *op = tracker.hasRejected()
                            ? nullptr
                            : createOp(rewriter, tracker, arguments);
        results.push_back(op ? op : tracker.getRoot());
        return success();
      });
  module.registerRewriteFunction(
      kReplace, [&tracker](PatternRewriter &rewriter, PDLResultList &,
                           ArrayRef<PDLValue> arguments) {
        if (!tracker.hasRejected())
          replaceOp(rewriter, tracker, arguments);
        return success();
      });
  patterns.add(std::move(module));
}
