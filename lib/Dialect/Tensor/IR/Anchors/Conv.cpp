// conv: sum(x * w) over each window and its channels.

#include "Common.h"

using namespace mlir;
using namespace mlir::ftensor;

bool Kernel::isDepthwise() const {
  if (anchor != Anchor::Conv || sources.size() < 2)
    return false;
  bool hasGroups = false;
  for (unsigned loop : llvm::seq(loops.size())) {
    if (!isKept(loop))
      continue;
    if (!sources.front().find(loop))
      return false;
    hasGroups |= sources.back().find(loop).has_value();
  }
  return hasGroups;
}

namespace {
struct ConvAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Window; }
  bool hasFactors() const override { return true; }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    if (yielded.size() != 2 || !llvm::all_equal(yielded) ||
        !isa<FloatType>(yielded.front()))
      return op.emitOpError("(4) must yield two floats of one type");
    return SmallVector<Type>{yielded.front()};
  }

  int64_t countIrregularities(const Kernel &kernel) const override {
    return countIrregularitiesOfProduct(kernel);
  }

  /// As the input, except that the channels of weights and results come last.
  void sortForLibrary(const Kernel &kernel, ValueRange factors, Value value,
                      MutableArrayRef<unsigned> loops) const override {
    auto getRank = [&](unsigned loop) {
      unsigned place = kernel.sources[0].find(loop).value_or(loop);
      if (kernel.loops[loop].reduced)
        return std::pair(value == factors[0] ? 3 : 1, place);
      if (!kernel.dependsOn(factors[1], loop))
        return std::pair(0, place);
      return std::pair(kernel.dependsOn(factors[0], loop) ? 2 : 4, place);
    };
    llvm::sort(loops,
               [&](unsigned a, unsigned b) { return getRank(a) < getRank(b); });
  }

  /// Depthwise weights are not packed, so they must keep their channels last.
  bool needsWeightLayout(const Kernel &kernel) const override {
    return kernel.isDepthwise();
  }

  /// Each task would repeat the work on a factor.
  bool readsOnce(const Kernel &, const Access &) const override {
    return false;
  }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Conv>() {
  static const ConvAnchor anchor;
  return anchor;
}
