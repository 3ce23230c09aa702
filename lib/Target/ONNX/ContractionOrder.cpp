// Tries every order of a few operands. Of more, the cheapest pair goes first
// until they are few.

#include "ContractionOrder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/bit.h"

#include <bitset>
#include <cmath>
#include <deque>
#include <vector>

namespace mlir::fuse::onnx_import {

/// The search takes 3^n steps.
constexpr size_t kMaxSearchedTerms = 8;
/// The cheapest pair is sought among this many, which keeps the time linear.
constexpr size_t kMaxComparedTerms = 32;

namespace {
using Labels = std::bitset<256>;

struct Term {
  size_t number;
  Labels labels;
};

class Planner {
public:
  Planner(ArrayRef<std::string> operands, StringRef output,
          const std::map<char, double> &sizes)
      : sizes(sizes), output(toLabels(output)), numTerms(operands.size()) {
    for (auto [number, labels] : llvm::enumerate(operands))
      terms.push_back({number, toLabels(labels)});
    for (const Term &term : terms)
      countUses(term.labels, 1);
    // A label that one operand alone has is summed before any product.
    for (Term &term : terms) {
      Labels kept = findNeeded(term.labels, {});
      countUses(term.labels & ~kept, -1);
      term.labels = kept;
    }
  }

  SmallVector<Product> plan() && {
    while (terms.size() > kMaxSearchedTerms)
      multiplyCheapestPair();
    search();
    multiplySubset(best.size() - 1);
    return std::move(products);
  }

private:
  static size_t getBit(char label) { return static_cast<unsigned char>(label); }

  static Labels toLabels(StringRef text) {
    Labels labels;
    for (char label : text)
      labels.set(getBit(label));
    return labels;
  }

  void countUses(const Labels &labels, int64_t change) {
    for (char label : llvm::make_first_range(sizes))
      uses[label] += labels[getBit(label)] ? change : 0;
  }

  double countPoints(const Labels &labels) const {
    double count = 1;
    for (auto [label, size] : sizes)
      count *= labels[getBit(label)] ? size : 1;
    return count;
  }

  /// The labels of two terms that the output or another term has too.
  Labels findNeeded(const Labels &lhs, const Labels &rhs) const {
    Labels needed = output;
    for (auto [label, count] : uses)
      if (size_t bit = getBit(label); count > lhs[bit] + rhs[bit])
        needed.set(bit);
    return needed & (lhs | rhs);
  }

  Term multiply(const Term &lhs, const Term &rhs) {
    Term result{numTerms++, findNeeded(lhs.labels, rhs.labels)};
    countUses(lhs.labels, -1);
    countUses(rhs.labels, -1);
    countUses(result.labels, 1);
    Product &product =
        products.emplace_back(Product{lhs.number, rhs.number, ""});
    for (char label : llvm::make_first_range(sizes))
      if (result.labels[getBit(label)])
        product.needed += label;
    return result;
  }

  /// A pair that shares no label only makes a larger term, so it comes last.
  void multiplyCheapestPair() {
    std::tuple<bool, double, size_t, size_t> cheapest{true, INFINITY, 0, 1};
    for (size_t j : llvm::seq(std::min(terms.size(), kMaxComparedTerms))) {
      for (size_t i : llvm::seq(j)) {
        const Labels &lhs = terms[i].labels, &rhs = terms[j].labels;
        cheapest = std::min(cheapest,
                            {(lhs & rhs).none(), countPoints(lhs | rhs), i, j});
      }
    }
    auto [isOuter, cost, i, j] = cheapest;
    terms[i] = multiply(terms[i], terms[j]);
    terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(j));
  }

  /// Finds the best last product of each subset of the terms, as a bit mask.
  void search() {
    size_t count = size_t{1} << terms.size();
    std::vector<Labels> all(count);
    for (size_t set = 1; set < count; ++set)
      all[set] = all[set & (set - 1)] | terms[llvm::countr_zero(set)].labels;
    auto getKept = [&](size_t set) {
      return all[set] & (output | all[count - 1 - set]);
    };
    best.resize(count);
    for (size_t set = 1; set < count; ++set) {
      // The left factor has the first term.
      size_t rest = set & (set - 1);
      for (size_t right = rest; right > 0; right = (right - 1) & rest) {
        size_t left = set - right;
        double cost = best[left].cost + best[right].cost +
                      countPoints(getKept(left) | getKept(right));
        bool isAsWritten = right == llvm::bit_floor(set);
        if (right == rest || cost < best[set].cost ||
            (cost == best[set].cost && isAsWritten))
          best[set] = {cost, right};
      }
    }
  }

  Term multiplySubset(size_t set) {
    if (llvm::has_single_bit(set))
      return terms[llvm::countr_zero(set)];
    Term lhs = multiplySubset(set - best[set].right);
    return multiply(lhs, multiplySubset(best[set].right));
  }

  struct Choice {
    double cost = 0;
    size_t right = 0;
  };

  const std::map<char, double> &sizes;
  Labels output;
  size_t numTerms;
  /// Those that are still to be multiplied, and how many have each label.
  std::deque<Term> terms;
  std::map<char, int64_t> uses;
  std::vector<Choice> best;
  SmallVector<Product> products;
};
} // namespace

SmallVector<Product> orderProducts(ArrayRef<std::string> operands,
                                   StringRef output,
                                   const std::map<char, double> &sizes) {
  return Planner(operands, output, sizes).plan();
}

} // namespace mlir::fuse::onnx_import
