// Dense layers and batched products as `linalg.contract`. The right factor is
// read in panels of register width: constant weights are packed that way once,
// and anything else is copied a panel at a time inside the kernel.

#include "Fuse/Codegen/Kernels.h"
#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using LoopList = SmallVector<unsigned>;

namespace {
/// A contraction's loops by role. Each but `batch` has at least one.
struct Roles {
  LoopList batch, rows, columns, depth;

  LoopList getLhs() const { return join({batch, rows, depth}); }
  LoopList getRhs() const {
    return join({batch, ArrayRef(columns).drop_back(), depth, columns.back()});
  }
  /// Ends with the two loops of the register tile.
  LoopList getResult() const {
    return join({batch, ArrayRef(rows).drop_back(),
                 ArrayRef(columns).drop_back(), rows.back(), columns.back()});
  }
  LoopList getAll() const { return join({getResult(), depth}); }

  static LoopList join(std::initializer_list<ArrayRef<unsigned>> parts) {
    LoopList loops;
    for (ArrayRef<unsigned> part : parts)
      llvm::append_range(loops, part);
    return loops;
  }
};
} // namespace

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

/// The source that `factor` is, if it is one and has every loop of `dims`.
static std::optional<Access> getPlainFactor(const Kernel &kernel, Value factor,
                                            ArrayRef<unsigned> dims) {
  auto argument = dyn_cast<BlockArgument>(factor);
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

/// Lays `weights` out as [batch..., panel, depth..., width], in register type.
/// The last panel repeats the last column where it has no more.
static Access packWeights(const Access &weights, const Kernel &kernel,
                          const Roles &roles, int64_t width, Location loc,
                          Lowering &lowering) {
  SmallVector<Loop, 4> loops = kernel.loops;
  unsigned column = roles.columns.back(), panel = loops.size(),
           lane = panel + 1;
  int64_t numColumns = loops[column].extent.getFactor();
  loops.append({{llvm::divideCeilSigned(numColumns, width)}, {width}});
  LoopList domain =
      Roles::join({roles.batch, ArrayRef(roles.columns).drop_back(), panel,
                   roles.depth, lane});
  Access packed{nullptr, getRegisterType(weights.elementType), {}};
  for (unsigned loop : domain)
    packed.dims.push_back({loops[loop].extent, loop});

  KernelFunction function("pack", loc, loops);
  Operand source = function.addInput(weights);
  Operand result = function.map(
      domain, {}, function.addOutput(packed), [&](Emitter &b, ValueRange) {
        auto index = [&](unsigned loop) -> Value {
          return linalg::IndexOp::create(b, llvm::find(domain, loop) -
                                                domain.begin());
        };
        auto indices =
            llvm::map_to_vector(source.loops, [&](unsigned loop) -> Value {
              if (loop != column)
                return index(loop);
              Value start = arith::MulIOp::create(
                  b, index(panel), arith::ConstantIndexOp::create(b, width));
              Value position = emitAdd(b, start, index(lane));
              if (numColumns % width == 0)
                return position;
              return arith::MinUIOp::create(
                  b, position,
                  arith::ConstantIndexOp::create(b, numColumns - 1));
            });
        Value element = tensor::ExtractOp::create(b, source.tensor, indices);
        return SmallVector<Value>{toRegister(b, element, source.element)};
      })[0];

  func::CallOp call =
      function.finish(result.tensor, lowering.library, lowering.caller);
  call->setAttr(kConstantAttr, lowering.caller.getUnitAttr());
  auto *earlier = llvm::find_if(lowering.packs, [&](func::CallOp other) {
    return other.getCallee() == call.getCallee() &&
           stripViews(other.getOperands().drop_back().back()) == weights.buffer;
  });
  if (earlier == lowering.packs.end()) {
    lowering.packs.push_back(call);
  } else {
    call.erase();
    call = *earlier;
  }
  packed.buffer = call.getResult(0);
  for (Dim &dim : packed.dims)
    dim.loop.reset();
  return packed;
}

/// The packed weights as a plain matrix. No tile ever computes this op: each
/// takes its slice from the packed tensor.
static Operand unpack(KernelFunction &function, const Access &packed,
                      const Roles &roles) {
  Emitter &b = function.getBuilder();
  Value source = function.addBuffer(packed, kPackedAttr);
  Operand matrix = function.addTemporary(roles.getRhs(), packed.elementType);
  int64_t last = static_cast<int64_t>(matrix.loops.size()) - 1;
  auto order = llvm::to_vector(llvm::seq(last));
  order.insert(order.end() - roles.depth.size(), last);
  OpFoldResult width = b.getIndexAttr(packed.dims.back().extent.getFactor());
  matrix.tensor =
      linalg::UnPackOp::create(b, source, matrix.tensor, last, width, order)
          .getResult();
  return matrix;
}

func::CallOp fuse::lowerContraction(KernelOp op, Lowering &lowering) {
  Kernel kernel = readWithTaps(op);
  ValueRange factors = op.getPrologue().front().back().getOperands();
  Roles roles = assignRoles(kernel, factors);
  Type element = factors.front().getType(), type = getRegisterType(element);
  KernelFunction function(getKernelKind(op), op.getLoc(), kernel.loops);
  Emitter &b = function.getBuilder();

  auto copy = [&](Value factor, ArrayRef<unsigned> dims) {
    SmallVector<Operand> sources(kernel.sources.size());
    for (unsigned used : getUsedArguments(factor))
      sources[used] = function.addInput(kernel.sources[used]);
    return emitPrologue(function, sources, factor, dims);
  };
  auto readOrCopy = [&](Value factor, ArrayRef<unsigned> dims) {
    std::optional<Access> plain = getPlainFactor(kernel, factor, dims);
    return plain && getStorageType(element) == type ? function.addInput(*plain)
                                                    : copy(factor, dims);
  };
  auto readRhs = [&](Value factor) {
    LoopList dims = roles.getRhs();
    if (!lowering.packFor)
      return readOrCopy(factor, dims);
    std::optional<Access> plain = getPlainFactor(kernel, factor, dims);
    if (!plain)
      return copy(factor, dims);
    int64_t columns = kernel.loops[dims.back()].extent.getStatic();
    auto tile = RegisterTile::choose(*lowering.packFor, type, columns);
    if (isConstant(plain->buffer) && !op->hasAttr(kConstantAttr) &&
        llvm::all_of(dims, [&](unsigned loop) {
          return kernel.loops[loop].extent.getStatic() > 0;
        }))
      return unpack(function,
                    packWeights(*plain, kernel, roles, tile.columns,
                                op.getLoc(), lowering),
                    roles);
    // A panel that one tile reads once gains nothing from a copy.
    const Extent &rows = kernel.loops[roles.rows.back()].extent;
    if (rows.isStatic() && rows.getFactor() <= tile.rows &&
        plain->dims.back().loop == dims.back())
      return readOrCopy(factor, dims);
    return copy(factor, dims);
  };

  Operand lhs = readsWindows(kernel)
                    ? copyWindows(function, kernel.sources[0], roles.getLhs())
                    : readOrCopy(factors.front(), roles.getLhs());
  LoopList domain = roles.getAll();
  SmallVector<Operand> sums;
  for (Value factor : factors.drop_front()) {
    Operand rhs = readRhs(factor);
    Operand sum = function.fill(function.addTemporary(roles.getResult(), type),
                                emitConstant(b, 0, type));
    function.addFlops(2, domain);
    sums.push_back(function.contract(domain, lhs, rhs, sum));
  }
  return emitEpilogue(
      function, op, kernel, roles.getResult(), sums,
      [](Emitter &, ValueRange values) { return SmallVector<Value>(values); },
      lowering);
}
