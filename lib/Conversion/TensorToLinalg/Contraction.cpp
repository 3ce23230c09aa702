// Dense layers and batched products as `linalg.contract`. The right factor is
// read in panels of register width: constant weights are packed that way once,
// and anything else is copied a panel at a time inside the kernel.

#include "Contraction.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Scalars.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

/// Adds a loop of extent 1 for each role that has none.
static Roles assignRoles(Kernel &kernel, ValueRange factors) {
  Roles roles;
  for (unsigned position : llvm::seq(kernel.loops.size())) {
    auto isIndexed = [&](Value factor) {
      return kernel.dependsOn(factor, position);
    };
    if (kernel.loops[position].reduced)
      roles.depth.push_back(position);
    else if (llvm::none_of(factors.drop_front(), isIndexed))
      roles.rows.push_back(position);
    else
      (isIndexed(factors.front()) ? roles.batch : roles.columns)
          .push_back(position);
  }
  for (LoopList *role : {&roles.rows, &roles.columns, &roles.depth}) {
    if (!role->empty())
      continue;
    bool reduced = role == &roles.depth;
    role->push_back(kernel.loops.size());
    kernel.loops.push_back({1, reduced});
    if (!reduced)
      for (Access &output : kernel.outputs)
        output.dims.insert(output.dims.begin(), Dim{1, role->back()});
  }
  return roles;
}

std::optional<Access> fuse::getPlainFactor(const Kernel &kernel, Value factor,
                                           ArrayRef<unsigned> dims) {
  auto argument = dyn_cast<BlockArgument>(stripWidening(factor));
  if (!argument)
    return std::nullopt;
  Access access = kernel.sources[argument.getArgNumber()];
  for (unsigned loop : dims) {
    if (access.find(loop))
      continue;
    if (kernel.loops[loop].extent != 1)
      return std::nullopt;
    access.dims.insert(access.dims.begin(), Dim{1, loop});
  }
  return access;
}

std::optional<Access> fuse::getPackableFactor(KernelOp op, const Kernel &kernel,
                                              const Roles &roles,
                                              Value factor) {
  LoopList dims = roles.getRhs();
  std::optional<Access> plain = getPlainFactor(kernel, factor, dims);
  if (!plain || !isConstant(plain->buffer) || op->hasAttr(kConstantAttr) ||
      !llvm::all_of(dims, [&](unsigned loop) {
        return kernel.loops[loop].extent.getStatic() > 0;
      }))
    return std::nullopt;
  return plain;
}

func::CallOp fuse::lowerContraction(KernelOp op, Lowering &lowering) {
  Kernel kernel = readWithTaps(op);
  ValueRange factors = op.getPrologue().front().back().getOperands();
  Roles roles = assignRoles(kernel, factors);
  // Panels and words are for tiles, and an empty product has none.
  bool isTiled =
      lowering.packFor && llvm::none_of(kernel.loops, [](const Loop &loop) {
        return loop.extent == 0;
      });
  // What runs once, on the host, must not use the target's instructions.
  if (isTiled && !readsWindows(kernel) && !op->hasAttr(kConstantAttr))
    if (func::CallOp call = lowerToDots(op, kernel, roles, lowering))
      return call;
  Type type = getRegisterType(factors.front().getType());
  KernelFunction function(getKernelKind(op), op.getLoc(), kernel.loops);
  Emitter &b = function.getBuilder();

  auto copy = [&](Value factor, ArrayRef<unsigned> dims) {
    SmallVector<LoopTensor> sources(kernel.sources.size());
    for (unsigned used : getUsedArguments(factor))
      sources[used] = function.addInput(kernel.sources[used]);
    return emitPrologue(function, sources, factor, dims);
  };
  auto readOrCopy = [&](Value factor, ArrayRef<unsigned> dims) {
    std::optional<Access> plain = getPlainFactor(kernel, factor, dims);
    return plain && getStorageType(plain->elementType) == type
               ? function.addInput(*plain)
               : copy(factor, dims);
  };
  auto readRhs = [&](Value factor) {
    LoopList dims = roles.getRhs();
    if (!isTiled)
      return readOrCopy(factor, dims);
    std::optional<Access> plain = getPlainFactor(kernel, factor, dims);
    if (!plain)
      return copy(factor, dims);
    int64_t columns = kernel.loops[dims.back()].extent.getStatic();
    auto tile = RegisterTile::choose(*lowering.packFor, type, columns);
    // Bytes that no dot takes are widened a panel at a time.
    if (getPackableFactor(op, kernel, roles, factor) &&
        getRegisterType(plain->elementType) == type)
      return readPacked(function, *plain, kernel, roles, tile.columns,
                        /*dot=*/std::nullopt, lowering);
    // A panel that one tile reads once gains nothing from a copy.
    const Extent &rows = kernel.loops[roles.rows.back()].extent;
    if (rows.isStatic() && rows.getFactor() <= tile.rows &&
        plain->dims.back().loop == dims.back())
      return readOrCopy(factor, dims);
    return copy(factor, dims);
  };

  LoopTensor lhs =
      readsWindows(kernel)
          ? copyWindows(function, kernel.sources[0], roles.getLhs())
          : readOrCopy(factors.front(), roles.getLhs());
  LoopList domain = roles.getAll();
  SmallVector<LoopTensor> sums;
  for (Value factor : factors.drop_front()) {
    LoopTensor rhs = readRhs(factor);
    LoopTensor sum =
        function.fill(function.addTemporary(roles.getResult(), type),
                      emitConstant(b, 0, type));
    function.addFlops(2, domain);
    sums.push_back(function.contract(domain, lhs, rhs, sum));
  }
  return emitEpilogue(
      function, op, kernel, roles.getResult(), sums,
      [](Emitter &, ValueRange values) { return SmallVector<Value>(values); },
      lowering);
}
