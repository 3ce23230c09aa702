// dense and matmul: sum(a * b1), sum(a * b2), ... The right factors of dense
// are one matrix for all rows, and those of matmul may differ across a batch.

#include "Common.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct ProductAnchor : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Product; }
  bool hasFactors() const override { return true; }
  double getOperationsPerPoint() const override { return 0; }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    if (yielded.size() < 2 || !llvm::all_equal(yielded))
      return op.emitOpError("(4) must yield two or more factors of one type");
    return SmallVector<Type>(yielded.drop_front());
  }

  int64_t countIrregularities(const Kernel &kernel) const override {
    return countIrregularitiesOfProduct(kernel);
  }

  SmallVector<Value> getOperands(KernelOp op,
                                 unsigned position) const override {
    ValueRange factors = op.getPrologue().front().back().getOperands();
    return {factors.front(), factors[1 + position]};
  }

  /// As matrices: batch, rows, depth, columns.
  void sortForLibrary(const Kernel &kernel, ValueRange factors, Value,
                      MutableArrayRef<unsigned> loops) const override {
    auto getRank = [&](unsigned loop) {
      if (kernel.loops[loop].reduced)
        return std::pair(2, loop);
      if (!kernel.dependsOn(factors[1], loop))
        return std::pair(1, loop);
      return std::pair(kernel.dependsOn(factors[0], loop) ? 0 : 3, loop);
    };
    llvm::sort(loops,
               [&](unsigned a, unsigned b) { return getRank(a) < getRank(b); });
  }
};

struct DenseAnchor final : ProductAnchor {
  /// Each task would repeat the work on a factor.
  bool readsOnce(const Kernel &, const Access &) const override {
    return false;
  }
};

struct MatmulAnchor final : ProductAnchor {
  /// It copies its factors into tiles anyway.
  bool readsOnce(const Kernel &, const Access &) const override { return true; }
  /// A product that sums over two loops cannot become attention.
  bool maySplitReducedLoops() const override { return false; }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Dense>() {
  static const DenseAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Matmul>() {
  static const MatmulAnchor anchor;
  return anchor;
}
