// A loop's role in a product follows from which factors vary along it.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "Fuse/Dialect/Tensor/IR/Pairs.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"

using namespace mlir;
using namespace mlir::ftensor;

static ValueRange getFactors(KernelOp op) {
  return op.getPrologue().front().back().getOperands();
}

LoopList ftensor::getPairLoop(const Kernel &kernel) {
  // Two right factors are at least two sources, beside that of the left.
  if (kernel.anchor != Anchor::Dense || kernel.sources.size() < 3)
    return {};
  for (unsigned loop : llvm::seq(kernel.loops.size()))
    if (kernel.loops[loop] == Loop{2} &&
        llvm::none_of(kernel.sources,
                      [&](const Access &source) { return source.find(loop); }))
      return {loop};
  return {};
}

bool Product::canTile(KernelOp op) {
  if (!AnchorInterface::get(op.getAnchor()).hasFactors())
    return false;
  Kernel kernel(op);
  if (!getWindows(kernel))
    return true;
  auto usesWindows = [](Value value) {
    return llvm::is_contained(getUsedArguments(value), 0);
  };
  ValueRange factors = getFactors(op);
  return isa<BlockArgument>(factors[0]) && usesWindows(factors[0]) &&
         !usesWindows(factors[1]) && !kernel.isDepthwise();
}

Product::Product(KernelOp op)
    : op(op), kernel(op), lhs(getFactors(op).front()),
      rhs(getFactors(op).drop_front()),
      sumType(getRegisterType(lhs.getType())) {
  if (WindowsOp windows = getWindows(kernel))
    splitAlongAxes(kernel, 1 + windows.getStrides().size());
  LoopList pair = getPairLoop(kernel);
  for (unsigned position : llvm::seq(kernel.loops.size())) {
    if (llvm::is_contained(pair, position))
      continue;
    auto varies = [&](Value factor) {
      return kernel.dependsOn(factor, position);
    };
    if (kernel.loops[position].reduced)
      depth.push_back(position);
    else if (llvm::none_of(rhs, varies))
      rows.push_back(position);
    else
      (varies(lhs) ? batch : columns).push_back(position);
  }
  // A transposed convolution may store its few phases innermost, and those
  // would not fill a vector.
  if (getWindows(kernel) && columns.size() > 1)
    std::swap(
        columns.back(),
        *llvm::max_element(llvm::reverse(columns), [&](unsigned a, unsigned b) {
          return kernel.loops[a].extent.getTypical() <
                 kernel.loops[b].extent.getTypical();
        }));
  for (LoopList *role : {&rows, &columns, &depth}) {
    if (!role->empty())
      continue;
    bool reduced = role == &depth;
    role->push_back(kernel.loops.size());
    kernel.loops.push_back({1, reduced});
    if (!reduced)
      for (Access &output : kernel.outputs)
        output.dims.insert(output.dims.begin(), Dim{1, role->back()});
  }
}

LoopList Product::getRhsLoops() const {
  return joinLoops(
      {batch, ArrayRef(columns).drop_back(), depth, columns.back()});
}

LoopList Product::getResultLoops() const {
  return joinLoops({batch, ArrayRef(rows).drop_back(),
                    ArrayRef(columns).drop_back(), rows.back(),
                    columns.back()});
}

std::optional<Access> Product::getPlainFactor(Value factor,
                                              ArrayRef<unsigned> loops) const {
  auto argument = dyn_cast<BlockArgument>(stripWidening(factor));
  if (!argument)
    return std::nullopt;
  Access access = kernel.sources[argument.getArgNumber()];
  if (access.buffer.getDefiningOp<WindowsOp>())
    return std::nullopt;
  for (unsigned loop : loops) {
    if (access.find(loop))
      continue;
    if (kernel.loops[loop].extent != 1)
      return std::nullopt;
    access.dims.insert(access.dims.begin(), Dim{1, loop});
  }
  return access;
}

std::optional<Access>
Product::getReadableFactor(Value factor, ArrayRef<unsigned> loops) const {
  std::optional<Access> plain = getPlainFactor(factor, loops);
  return plain && getStorageType(plain->elementType) == sumType ? plain
                                                                : std::nullopt;
}

std::optional<Access> Product::getPackableFactor(Value factor) const {
  LoopList loops = getRhsLoops();
  std::optional<Access> plain = getPlainFactor(factor, loops);
  if (!plain || !isConstant(plain->buffer) || op->hasAttr(kConstantAttr) ||
      !llvm::all_of(loops, [&](unsigned loop) {
        return kernel.loops[loop].extent.getStatic() > 0;
      }))
    return std::nullopt;
  return plain;
}
