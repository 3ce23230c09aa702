// What a product needs of its constant weights, computed once: panels of
// register width, and the sums of columns.

#include "Contraction.h"
#include "Fuse/Codegen/Kernels.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

/// Ends a function of `weights` alone, and returns what an equal call gives if
/// there was one before.
static Value finishOnce(KernelFunction &function, const LoopTensor &result,
                        const Access &weights, Lowering &lowering) {
  func::CallOp call =
      function.finish(result.tensor, lowering.library, lowering.caller);
  call->setAttr(kConstantAttr, lowering.caller.getUnitAttr());
  // Parts of one buffer may share a function, which then takes their offsets.
  SmallVector<int64_t> offsets = llvm::map_to_vector(
      weights.dims, [](const Dim &dim) { return dim.offset; });
  auto [known, isNew] = lowering.packs.try_emplace(
      {call.getCalleeAttr(), weights.buffer,
       lowering.caller.getDenseI64ArrayAttr(offsets)},
      call.getResult(0));
  if (!isNew)
    call.erase();
  return known->second;
}

static Access describeResult(ArrayRef<Loop> loops, ArrayRef<unsigned> domain,
                             Type element) {
  Access access{nullptr, element, {}};
  for (unsigned loop : domain)
    access.dims.push_back({loops[loop].extent, loop});
  return access;
}

/// 16-bit floats stay narrow, unless widening one would be a library call.
static Type choosePackedType(Type element, const Target &target) {
  if (element.isBF16() ||
      (element.isF16() &&
       (target.hasFeature("f16c") || !llvm::Triple(target.triple).isX86())))
    return element;
  return getRegisterType(element);
}

/// Makes the word at `position` of the weights that `read` gives by depth.
static Value emitPackedWord(Emitter &b, const Dot &dot, const Runs &runs,
                            Value position, function_ref<Value(Value)> read) {
  SmallVector<Value> parts;
  for (int64_t part : llvm::seq(dot.count)) {
    Value start = arith::ConstantIndexOp::create(b, runs.getStart(part));
    Value weight = read(emitAdd(b, position, start));
    if (int64_t repeated = runs.countRepeated(part)) {
      Value isRepeated =
          emitLess(b, position, arith::ConstantIndexOp::create(b, repeated),
                   b.getIndexType());
      weight = arith::SelectOp::create(
          b, isRepeated, emitConstant(b, 0, weight.getType()), weight);
    }
    parts.push_back(weight);
  }
  return dot.emitWord(b, parts, dot.rhs);
}

/// Lays `weights` out as [batch..., panel, depth..., width]. The last panel
/// repeats the last column where it has no more.
static Access packWeights(const Access &weights, const Kernel &kernel,
                          const Roles &roles, int64_t width,
                          std::optional<Dot> dot, Location loc,
                          Lowering &lowering) {
  SmallVector<Loop, 4> loops = kernel.loops;
  unsigned column = roles.columns.back(), depth = roles.depth.back();
  unsigned panel = loops.size(), word = panel + 1, lane = panel + 2;
  int64_t numColumns = loops[column].extent.getFactor();
  Runs runs(loops[depth].extent.getFactor(), dot ? dot->count : 1);
  loops.append(
      {{llvm::divideCeilSigned(numColumns, width)}, {runs.length}, {width}});
  LoopList domain =
      Roles::join({roles.batch, ArrayRef(roles.columns).drop_back(), panel,
                   ArrayRef(roles.depth).drop_back(), word, lane});
  Access packed = describeResult(
      loops, domain,
      dot ? dot->getWordType(dot->rhs)
          : choosePackedType(weights.elementType, *lowering.packFor));

  KernelFunction function("pack", loc, loops);
  LoopTensor source = function.addInput(weights);
  auto body = [&](Emitter &b, ValueRange) {
    auto index = [&](unsigned loop) -> Value {
      return linalg::IndexOp::create(b,
                                     llvm::find(domain, loop) - domain.begin());
    };
    Value start = arith::MulIOp::create(
        b, index(panel), arith::ConstantIndexOp::create(b, width));
    Value position = emitAdd(b, start, index(lane));
    if (numColumns % width != 0)
      position = arith::MinUIOp::create(
          b, position, arith::ConstantIndexOp::create(b, numColumns - 1));
    auto read = [&](Value term) {
      auto indices = llvm::map_to_vector(source.loops, [&](unsigned loop) {
        if (loop == column)
          return position;
        return loop == depth ? term : index(loop);
      });
      return toRegister(b, tensor::ExtractOp::create(b, source.tensor, indices),
                        source.element);
    };
    return SmallVector<Value>{
        dot ? emitPackedWord(b, *dot, runs, index(word), read)
            : read(index(word))};
  };
  LoopTensor result =
      function.map(domain, {}, function.addOutput(packed), body)[0];
  packed.buffer = finishOnce(function, result, weights, lowering);
  for (Dim &dim : packed.dims)
    dim.loop.reset();
  return packed;
}

/// The packed weights as a plain matrix. No tile ever computes this op: each
/// takes its slice from the packed tensor.
static LoopTensor unpack(KernelFunction &function, const Access &packed,
                         const Roles &roles) {
  Emitter &b = function.getBuilder();
  Value source = function.addBuffer(packed, kPackedAttr);
  LoopTensor matrix = function.addTemporary(roles.getRhs(), packed.elementType);
  int64_t last = static_cast<int64_t>(matrix.loops.size()) - 1;
  auto order = llvm::to_vector(llvm::seq(last));
  order.insert(order.end() - roles.depth.size(), last);
  OpFoldResult width = b.getIndexAttr(packed.dims.back().extent.getFactor());
  matrix.tensor =
      linalg::UnPackOp::create(b, source, matrix.tensor, last, width, order)
          .getResult();
  return matrix;
}

LoopTensor fuse::readPacked(KernelFunction &function, const Access &weights,
                            const Kernel &kernel, const Roles &roles,
                            int64_t width, std::optional<Dot> dot,
                            Lowering &lowering) {
  Location loc = function.getBuilder().getLoc();
  return unpack(function,
                packWeights(weights, kernel, roles, width, dot, loc, lowering),
                roles);
}

LoopTensor fuse::readColumnSums(KernelFunction &function, const Access &weights,
                                const Kernel &kernel, const Roles &roles,
                                Lowering &lowering) {
  KernelFunction summing("reduce", function.getBuilder().getLoc(),
                         kernel.loops);
  Emitter &top = summing.getBuilder();
  LoopList kept = Roles::join({roles.batch, roles.columns});
  Access sums = describeResult(kernel.loops, kept, top.getI32Type());
  LoopTensor source = summing.addInput(weights);
  LoopTensor zeros = summing.fill(summing.addTemporary(kept, sums.elementType),
                                  emitConstant(top, 0, sums.elementType));
  LoopTensor totals = summing.update(
      Roles::join({kept, roles.depth}), source, zeros,
      [&](Emitter &b, ValueRange values) {
        return SmallVector<Value>{emitAdd(
            b, Dot::emitWidening(b, values[0], source.element), values[1])};
      })[0];
  LoopTensor result = summing.map(kept, totals, summing.addOutput(sums),
                                  [](Emitter &, ValueRange values) {
                                    return SmallVector<Value>(values);
                                  })[0];
  sums.buffer = finishOnce(summing, result, weights, lowering);
  return function.addInput(sums);
}
