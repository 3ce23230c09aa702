// concat: the prologue's values one after the other along an axis. The first
// loop after `over` is that axis, and each of the others walks one part.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

using namespace mlir;
using namespace mlir::ftensor;

/// Checks that the parts fill the axis, if all their sizes are known.
static bool fillsAxis(ArrayRef<int64_t> parts, int64_t axis) {
  if (ShapedType::isDynamic(axis) || ShapedType::isDynamicShape(parts))
    return true;
  for (int64_t part : parts) {
    if (part > axis)
      return false;
    axis -= part;
  }
  return axis == 0;
}

namespace {
struct ConcatAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Concat; }

  StringRef getKind(KernelOp op) const override {
    for (Region &body : op->getRegions())
      if (!llvm::all_of(body.getOps(),
                        llvm::IsaPred<fgraph::ConstantOp, YieldOp>))
        return "elementwise";
    return "copy";
  }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    ArrayRef<int64_t> sizes = op.getStaticSizes(), over = op.getOver();
    if (yielded.empty() || over.size() != yielded.size() + 1 ||
        !llvm::all_equal(yielded))
      return op.emitOpError("(4) must work over an axis and a loop for each "
                            "part, and yield one type for all parts");
    if (static_cast<size_t>(over[1]) + yielded.size() != sizes.size() ||
        !fillsAxis(sizes.take_back(yielded.size()), sizes[over[0]]))
      return op.emitOpError("(1) needs its parts as its last loops, with "
                            "extents that add up to that of its axis");
    Kernel kernel(op);
    for (auto [value, part] : llvm::zip(
             op.getPrologue().front().back().getOperands(), over.drop_front()))
      for (unsigned argument : getUsedArguments(value))
        for (const Dim &dim : kernel.sources[argument].dims)
          if (dim.loop && dim.loop != part && kernel.loops[*dim.loop].reduced)
            return op.emitOpError("(4) computes the part of loop ")
                   << part << " from a source that loop " << *dim.loop
                   << " indexes";
    return SmallVector<Type>{yielded.front()};
  }

  bool allowsStrides() const override { return true; }

  int64_t countIrregularities(const Kernel &kernel) const override {
    auto isTransposed = [&](const Access &source) {
      std::optional<unsigned> last = source.getLastLoop();
      if (last && kernel.loops[*last].reduced)
        last = kernel.getConcatAxis();
      return last && llvm::any_of(kernel.outputs, [&](const Access &output) {
               return output.getLastLoop() != last;
             });
    };
    return llvm::any_of(kernel.sources, isTransposed);
  }

  double getOperationsPerPoint() const override { return 0; }

  bool readsOnce(const Kernel &kernel, const Access &source) const override {
    return llvm::all_of(
        llvm::seq<unsigned>(kernel.loops.size()), [&](unsigned loop) {
          return kernel.loops[loop].reduced || source.find(loop);
        });
  }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Concat>() {
  static const ConcatAnchor anchor;
  return anchor;
}
