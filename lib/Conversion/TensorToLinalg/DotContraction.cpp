// Products of bytes, and of bf16 on request, on words that hold several terms
// of a sum. docs/quantization.md says which target takes which.

#include "Contraction.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Scalars.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

static Type getNarrowType(Value factor) {
  return stripWidening(factor).getType();
}

/// The dot for each right factor, or none. All have the same left parts.
static SmallVector<Dot> chooseDots(KernelOp op, const Kernel &kernel,
                                   const Roles &roles,
                                   const Lowering &lowering) {
  Builder b(op);
  ValueRange factors = op.getPrologue().front().back().getOperands();
  ValueRange weights = factors.drop_front();
  int64_t depth = kernel.loops[roles.depth.back()].extent.getStatic();
  bool arePackable = llvm::all_of(weights, [&](Value factor) {
    return getPackableFactor(op, kernel, roles, factor).has_value();
  });
  if (depth < 4)
    return {};

  Type type = factors.front().getType();
  if (type.isF32() || type.isBF16()) {
    // A repeated term is no option here: infinity times zero is NaN.
    if (!lowering.allowsBFloat16 || !arePackable || depth % 2 != 0 ||
        !Dot::hasFastBFloat16(*lowering.packFor))
      return {};
    return SmallVector<Dot>(weights.size(),
                            Dot{b.getBF16Type(), b.getBF16Type(), 2});
  }

  auto bytes = llvm::map_to_vector(factors, getNarrowType);
  if (!type.isSignlessInteger(32) || (!arePackable && depth % 2 != 0) ||
      !llvm::all_of(bytes, [](Type each) { return each.isInteger(8); }))
    return {};
  bool takesBytes = arePackable && llvm::all_equal(llvm::drop_begin(bytes)) &&
                    Dot::hasByteInstruction(*lowering.packFor);
  return llvm::map_to_vector(llvm::drop_begin(bytes), [&](Type rhs) {
    if (!takesBytes)
      return Dot{b.getI16Type(), rhs, 2};
    // The instruction wants one factor signed and the other not.
    return Dot{rhs.isUnsignedInteger()
                   ? b.getI8Type()
                   : b.getIntegerType(8, /*isSigned=*/false),
               rhs, 4};
  });
}

/// What must be added to a byte of type `from` for it to fit `part`.
static int64_t getShift(Type from, Type part) {
  if (!part.isInteger(8) || from == part)
    return 0;
  return part.isUnsignedInteger() ? 128 : -128;
}

/// Makes the words of `factor` at each point of `dims`.
static LoopTensor emitWords(KernelFunction &function, const Kernel &kernel,
                            unsigned depth, Value factor,
                            ArrayRef<unsigned> dims, const Dot &dot,
                            Type part) {
  Runs runs(kernel.loops[depth].extent.getStatic(), dot.count);
  SmallVector<unsigned> used = getUsedArguments(factor);
  SmallVector<LoopTensor> inputs;
  for (int64_t run : llvm::seq(dot.count)) {
    for (unsigned number : used) {
      Access source = kernel.sources[number];
      if (std::optional<unsigned> position = source.find(depth))
        source.dims[*position].offset += runs.getStart(run);
      inputs.push_back(function.addInput(source));
    }
  }
  int64_t shift = getShift(getNarrowType(factor), part);
  auto body = [&](Emitter &b, ValueRange values) {
    Values parts;
    for (int64_t run : llvm::seq(dot.count)) {
      ValueRange own = values.slice(run * used.size(), used.size());
      Value term = emitScalars(b, factor, [&](unsigned number) {
        return own[llvm::find(used, number) - used.begin()];
      })[0];
      if (shift != 0)
        term = emitAdd(b, term, arith::ConstantIntOp::create(b, shift, 32));
      parts.push_back(term);
    }
    return Values{dot.emitWord(b, parts, part)};
  };
  return function.map(dims, inputs,
                      function.addTemporary(dims, dot.getWordType(part)),
                      body)[0];
}

func::CallOp fuse::lowerToDots(KernelOp op, const Kernel &kernel,
                               const Roles &roles, Lowering &lowering) {
  SmallVector<Dot> dots = chooseDots(op, kernel, roles, lowering);
  if (dots.empty())
    return nullptr;
  ValueRange factors = op.getPrologue().front().back().getOperands();
  Type type = getRegisterType(factors.front().getType());
  unsigned depth = roles.depth.back();
  SmallVector<Loop, 4> loops = kernel.loops;
  loops[depth].extent =
      Runs(loops[depth].extent.getStatic(), dots[0].count).length;
  KernelFunction function(getKernelKind(op), op.getLoc(), loops);
  auto tile = RegisterTile::choose(
      *lowering.packFor, type, loops[roles.columns.back()].extent.getStatic());

  LoopTensor lhs = emitWords(function, kernel, depth, factors.front(),
                             roles.getLhs(), dots[0], dots[0].lhs);
  int64_t shift = getShift(getNarrowType(factors.front()), dots[0].lhs);
  SmallVector<LoopTensor> sums, columnSums;
  for (auto [factor, dot] : llvm::zip(factors.drop_front(), dots)) {
    std::optional<Access> weights =
        getPackableFactor(op, kernel, roles, factor);
    LoopTensor rhs = weights ? readPacked(function, *weights, kernel, roles,
                                          tile.columns, dot, lowering)
                             : emitWords(function, kernel, depth, factor,
                                         roles.getRhs(), dot, dot.rhs);
    if (weights && shift != 0)
      columnSums.push_back(
          readColumnSums(function, *weights, kernel, roles, lowering));
    LoopTensor zeros =
        function.fill(function.addTemporary(roles.getResult(), type),
                      emitConstant(function.getBuilder(), 0, type));
    function.addFlops(2 * dot.count, roles.getAll());
    sums.push_back(function.dot(roles.getAll(), dot, lhs, rhs, zeros));
  }

  // sum(a * w) = sum((a + shift) * w) - shift * sum(w)
  auto undoShift = [&](Emitter &b, ValueRange values) {
    Values exact(values.take_front(dots.size()));
    for (auto [sum, column] : llvm::zip(exact, values.drop_front(dots.size())))
      sum =
          emitAdd(b, sum,
                  arith::MulIOp::create(
                      b, column, arith::ConstantIntOp::create(b, -shift, 32)));
    return exact;
  };
  sums.append(columnSums);
  return emitEpilogue(function, op, kernel, roles.getResult(), sums, undoShift,
                      lowering);
}
