// Two bounded searches through a front end's choices.

#include "Fuse/Analysis/Sizes/Assumptions.h"

namespace mlir::fuse {

using Route = SmallVector<Choice>;
using AttemptFn = function_ref<Attempt(ArrayRef<Choice>)>;

/// For each search. Nearly all attempts but the first fail early.
constexpr unsigned kMaxAttempts = 32;

/// Moves to the next alternative of the last choice that has one, and keeps the
/// first `fixed` choices. Returns false if there is none.
static bool advance(Route &route, size_t fixed = 0) {
  while (route.size() > fixed && ++route.back().taken == route.back().count)
    route.pop_back();
  return route.size() > fixed;
}

/// Preferred assumptions can contradict each other: a bias that is added to 3
/// rows and to 4 has one row. Changes one choice at a time, and keeps the
/// changes that get further.
static Attempt findValidRoute(AttemptFn attempt) {
  Attempt best = attempt({});
  Route route = best.choices;
  for (unsigned tries = 0;
       best.sizesDisagree && tries < kMaxAttempts && advance(route); ++tries) {
    Attempt next = attempt(route);
    if (next.module || next.progress > best.progress) {
      best = std::move(next);
      route = best.choices;
    }
  }
  return best;
}

/// Whether sizes disagree on every route that starts with `route`.
static bool isDeadEnd(Route route, AttemptFn attempt, unsigned &budget) {
  size_t fixed = route.size();
  do {
    if (budget == 0)
      return false;
    --budget;
    Attempt next = attempt(route);
    if (!next.sizesDisagree || next.choices.size() < fixed ||
        llvm::any_of(llvm::drop_begin(next.choices, fixed),
                     std::mem_fn(&Choice::isOpenEnded)))
      return false;
    route = next.choices;
  } while (advance(route, fixed));
  return true;
}

OwningOpRef<ModuleOp> findAssumptions(AttemptFn attempt) {
  Attempt found = findValidRoute(attempt);
  unsigned budget = found.module ? kMaxAttempts : 0;
  for (auto [position, choice] : llvm::enumerate(found.choices)) {
    if (!choice.tentativeGuard || budget == 0)
      continue;
    Route broken(ArrayRef(found.choices).take_front(position + 1));
    if (advance(broken, position) && isDeadEnd(broken, attempt, budget))
      choice.tentativeGuard->erase();
  }
  return std::move(found.module);
}

} // namespace mlir::fuse
