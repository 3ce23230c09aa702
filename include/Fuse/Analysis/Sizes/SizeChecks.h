// What a function checks of its sizes before any kernel runs.
//
// A requirement is the source language's: a call that breaks it is invalid. A
// guard is an assumption of the compiler's, such as that a dynamic size is not
// a broadcasting 1: a call that breaks it needs another compilation. Both are
// `cf.assert`s, which no fold or removal of dead code drops, and each may rely
// on those before it.

#ifndef FUSE_ANALYSIS_SIZES_SIZECHECKS_H
#define FUSE_ANALYSIS_SIZES_SIZECHECKS_H

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"

namespace mlir::fuse {

/// Whether a failed check's message is a guard's. Messages are all that
/// compiled code keeps of its checks.
bool isGuardMessage(StringRef message);
bool hasGuards(Operation *root);

/// A point where more than one assumption was possible.
struct Choice {
  /// A position among those that were, in the order of preference.
  unsigned taken = 0;
  unsigned count = 1;
  /// Whether there were more than can be listed, such as any value for a size.
  bool isOpenEnded = false;
  /// The check, if nothing relies on it.
  Operation *tentativeGuard = nullptr;
};

class SizeChecks {
public:
  using Message = function_ref<std::string()>;

  /// The first choices follow `route`, and the later ones take the preferred
  /// assumption.
  explicit SizeChecks(SizeAnalysis &sizes, ArrayRef<Choice> route = {})
      : sizes(sizes), table(sizes.getTable()), route(route) {}

  /// While it lives, checks stand in a region that a call may not run. So the
  /// example may break them, and nothing after the region relies on them.
  class Conditional {
  public:
    explicit Conditional(SizeChecks &checks);
    ~Conditional();

  private:
    SizeChecks &checks;
    std::unique_ptr<SizeChecks> outside;
  };

  SizeAnalysis &getAnalysis() { return sizes; }
  /// The location of later checks, and the start of their messages.
  void setSubject(Location location, const Twine &blame);

  bool isCertain(Condition condition);
  /// Whether it takes more than the dimensions of the function's arguments.
  bool dependsOnData(const Size &size) const;
  bool dependsOnData(Condition condition) const;
  /// Has every call check `condition` unless it is certain, and learns it.
  void require(Condition condition, Message message);
  /// The same for an `i1` that comes from the analysis's emitter.
  void require(Value flag, Message message);

  /// Guards `condition` or its opposite, and returns which. Where both are
  /// possible and there is no example to follow, it takes `preferred`.
  bool assume(Condition condition, bool preferred = true);
  /// The same, but nothing is learnt if it holds. So the guard can be removed
  /// if it turns out that only invalid calls break it.
  bool assumeTentatively(Condition condition);
  /// Requires one of `alternatives`, guards the first that is possible, and
  /// returns its position.
  size_t choose(ArrayRef<Comparison> alternatives, Message message);
  /// Guards that `size` is its value in the example, or else its typical value.
  std::optional<int64_t> settle(const Size &size);

  /// The message of the first check that can never hold, or that fails for the
  /// example. Later checks are ignored.
  const std::optional<std::string> &getConflict() const { return conflict; }
  void clearConflict() { conflict.reset(); }
  ArrayRef<Choice> getChoices() const { return choices; }

private:
  bool isPossible(const Comparison &comparison);
  unsigned pick(unsigned count);
  bool decide(Condition condition, bool preferred);
  void guard(Condition condition);
  std::string describeGuard(Condition condition);
  Operation *emitCheck(Value flag, const Twine &message);

  SizeAnalysis &sizes;
  SizeTable &table;
  SmallVector<Choice> route, choices;
  std::optional<Location> loc;
  std::string subject;
  DenseSet<Value> checked, tentative;
  std::optional<std::string> conflict;
  bool isConditional = false;
  /// False after a check that the example does not pass.
  bool followsExample = true;
};

} // namespace mlir::fuse

#endif // FUSE_ANALYSIS_SIZES_SIZECHECKS_H
