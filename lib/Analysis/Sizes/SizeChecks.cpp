// Emits the checks that cannot be proved, and chooses what to assume.

#include "Fuse/Analysis/Sizes/SizeChecks.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::fuse {

/// Stored modules hold this text, so it must not change.
constexpr StringLiteral kGuardAdvice =
    " in this compilation; for other sizes, compile with --shape";
constexpr StringLiteral kDataGuardAdvice =
    " in this compilation, which assumes so of a size that depends on data";

bool isGuardMessage(StringRef message) {
  return message.ends_with(kGuardAdvice) || message.ends_with(kDataGuardAdvice);
}

bool hasGuards(Operation *root) {
  WalkResult search = root->walk([](cf::AssertOp check) {
    return isGuardMessage(check.getMsg()) ? WalkResult::interrupt()
                                          : WalkResult::advance();
  });
  return search.wasInterrupted();
}

SizeChecks::Conditional::Conditional(SizeChecks &checks)
    : checks(checks), outside(std::make_unique<SizeChecks>(checks)) {
  checks.isConditional = true;
}

SizeChecks::Conditional::~Conditional() {
  // The region may be discarded, so its guards cannot be removed later.
  for (Choice &made : llvm::drop_begin(checks.choices, outside->choices.size()))
    made.tentativeGuard = nullptr;
  checks.loc = outside->loc;
  checks.subject = std::move(outside->subject);
  checks.checked = std::move(outside->checked);
  checks.tentative = std::move(outside->tentative);
  checks.isConditional = outside->isConditional;
  checks.followsExample = outside->followsExample;
}

void SizeChecks::setSubject(Location location, const Twine &blame) {
  loc = location;
  subject = blame.str();
}

bool SizeChecks::isCertain(Condition condition) {
  return llvm::any_of(condition, [&](const Comparison &comparison) {
    return table.isCertain(comparison);
  });
}

static bool isFunctionArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && isa_and_present<FunctionOpInterface>(
                         argument.getOwner()->getParentOp());
}

bool SizeChecks::dependsOnData(const Size &size) const {
  SetVector<unsigned> atoms;
  auto addAtoms = [&](const Size &part) {
    for (const Size::Term &term : part.getTerms())
      atoms.insert_range(term.atoms);
  };
  addAtoms(table.simplify(size));
  SetVector<Value> values;
  for (size_t next = 0; next < atoms.size(); ++next) {
    const SizeTable::Atom &atom = table.getAtom(atoms[next]);
    addAtoms(atom.lhs);
    addAtoms(atom.rhs);
    if (atom.value)
      values.insert(atom.value);
  }
  for (size_t next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    if (op ? !SizeAnalysis::isSizeOp(op) : !isFunctionArgument(values[next]))
      return true;
    if (op)
      values.insert_range(op->getOperands());
  }
  return false;
}

bool SizeChecks::dependsOnData(Condition condition) const {
  return llvm::any_of(condition, [&](const Comparison &part) {
    return dependsOnData(part.lhs) || dependsOnData(part.rhs);
  });
}

bool SizeChecks::isPossible(const Comparison &comparison) {
  return (!followsExample || table.holdsInExample(comparison).value_or(true)) &&
         !table.isCertain(!comparison);
}

Operation *SizeChecks::emitCheck(Value flag, const Twine &message) {
  SizeEmitter &emitter = sizes.getEmitter();
  return cf::AssertOp::create(emitter.getBuilder(),
                              loc.value_or(emitter.getLoc()), flag,
                              (subject + message).str());
}

void SizeChecks::require(Value flag, Message message) {
  if (conflict || matchPattern(flag, m_One()) || !checked.insert(flag).second)
    return;
  if (matchPattern(flag, m_Zero()))
    conflict = message();
  else
    emitCheck(flag, message());
}

void SizeChecks::require(Condition condition, Message message) {
  if (conflict)
    return;
  if (!llvm::all_of(condition, std::mem_fn(&Comparison::isValid))) {
    conflict = "a size overflows";
    return;
  }
  // Sizes that are certain to be equal may still be spelt differently.
  bool holds = isCertain(condition);
  if (holds && (condition.size() > 1 || condition[0].lhs == condition[0].rhs ||
                condition[0].relation != Comparison::Equal))
    return;
  SmallVector<Comparison, 1> open;
  llvm::copy_if(
      condition, std::back_inserter(open),
      [&](const Comparison &part) { return !table.isCertain(!part); });

  // Learning respells the sizes, so the message and the check come first.
  std::string text = message();
  if (llvm::none_of(open, [&](const auto &part) { return isPossible(part); })) {
    if (!isConditional || open.empty()) {
      conflict = text;
      return;
    }
    followsExample = false;
  }
  if (!holds)
    require(sizes.getEmitter().emit(open), [&] { return text; });
  if (open.size() == 1 && failed(table.learn(open.front())))
    conflict = text;
}

std::string SizeChecks::describeGuard(Condition condition) {
  const Comparison *shown = llvm::find_if(
      condition, [&](const Comparison &part) { return isPossible(part); });
  return table.print(shown == condition.end() ? condition.back() : *shown,
                     "must") +
         (dependsOnData(condition) ? kDataGuardAdvice : kGuardAdvice).str();
}

void SizeChecks::guard(Condition condition) {
  require(condition, [&] { return describeGuard(condition); });
}

unsigned SizeChecks::pick(unsigned count) {
  if (count <= 1)
    return 0;
  unsigned taken =
      choices.size() < route.size() ? route[choices.size()].taken : 0;
  choices.push_back({std::min(taken, count - 1), count});
  return choices.back().taken;
}

/// Whether to assume `condition`. If not, guards its opposite.
bool SizeChecks::decide(Condition condition, bool preferred) {
  bool canHold = llvm::any_of(
      condition, [&](const Comparison &part) { return isPossible(part); });
  bool canFail = llvm::all_of(
      condition, [&](const Comparison &part) { return isPossible(!part); });
  if (canHold && canFail ? (pick(2) == 0) == preferred : canHold)
    return true;
  for (const Comparison &part : condition)
    guard(!part);
  return false;
}

bool SizeChecks::assume(Condition condition, bool preferred) {
  if (conflict || isCertain(condition))
    return true;
  if (!decide(condition, preferred))
    return false;
  guard(condition);
  return true;
}

bool SizeChecks::assumeTentatively(Condition condition) {
  if (conflict || isCertain(condition) ||
      !llvm::all_of(condition, std::mem_fn(&Comparison::isValid)))
    return assume(condition);
  Value flag = sizes.getEmitter().emit(condition);
  if (tentative.contains(flag))
    return true;
  size_t before = choices.size();
  if (!decide(condition, /*preferred=*/true))
    return false;
  tentative.insert(flag);
  Operation *check = emitCheck(flag, describeGuard(condition));
  if (choices.size() > before)
    choices.back().tentativeGuard = check;
  return true;
}

size_t SizeChecks::choose(ArrayRef<Comparison> alternatives, Message message) {
  require(alternatives, message);
  SmallVector<size_t> possible;
  for (auto [position, alternative] : llvm::enumerate(alternatives)) {
    if (table.isCertain(alternative)) {
      possible = {position};
      break;
    }
    if (isPossible(alternative))
      possible.push_back(position);
  }
  if (conflict || possible.empty())
    return 0;
  size_t chosen = possible[pick(possible.size())];
  guard(alternatives[chosen]);
  return chosen;
}

std::optional<int64_t> SizeChecks::settle(const Size &size) {
  std::optional<int64_t> value = table.getExample(table.simplify(size));
  if (!value || !followsExample)
    value = table.getTypical(size);
  if (!value || !isPossible(equal(size, *value)))
    return std::nullopt;
  if (table.isCertain(equal(size, *value)))
    return value;
  // A later op may fix a dimension below the cap that a typical one reaches.
  constexpr int64_t kMaxCandidates = 16;
  SmallVector<int64_t> candidates = {*value};
  for (int64_t less = std::min(*value, kMaxCandidates); less-- > 0;)
    if (isPossible(equal(size, less)))
      candidates.push_back(less);
  if (candidates.size() == 1)
    choices.emplace_back();
  value = candidates[pick(candidates.size())];
  choices.back().isOpenEnded = true;
  guard(equal(size, *value));
  return value;
}

} // namespace mlir::fuse
