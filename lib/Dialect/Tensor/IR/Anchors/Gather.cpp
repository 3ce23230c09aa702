// gather: the element of a table at the indices that the prologue yields.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct GatherAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Gather; }
  bool hasTable() const override { return true; }
  bool worksOverLoops() const override { return false; }
  int64_t countIrregularities(const Kernel &) const override { return 0; }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    auto map = cast<AffineMapAttr>(op.getMaps()[op.getSources().size()]);
    if (yielded.size() != map.getValue().getNumSymbols() ||
        !llvm::all_of(yielded, llvm::IsaPred<IntegerType>))
      return op.emitOpError("(4) must yield an integer for each lookup");
    return SmallVector<Type>{op.getTable().getType().getElementType()};
  }

  /// Indices are invariant in the inner loop.
  bool readsOnce(const Kernel &, const Access &) const override { return true; }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Gather>() {
  static const GatherAnchor anchor;
  return anchor;
}
