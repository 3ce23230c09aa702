// Cuts the rows into blocks, and may round each to the integers from -127 to
// 127, in steps of its largest magnitude over 127.

#include "BlockedInput.h"
#include "BlockedMatrix.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

/// These ops are done once in a task.
constexpr int64_t kTaskLevel = 1;
constexpr double kMostSteps = 127;

BlockLoops::BlockLoops(const BlockedProduct &blocked,
                       MicroKernelAttr microKernel)
    : all(blocked.product.kernel.loops), block(all.size()), place(block + 1),
      group(block + 2), word(block + 3) {
  BlockLayout layout = blocked.layout.adaptTo(microKernel);
  int64_t groupSize = microKernel.getK();
  for (int64_t extent : {layout.countBlocks(), groupSize,
                         layout.countFields() / groupSize, layout.countWords()})
    all.push_back({extent, /*reduced=*/true});
}

static Value toFloat(Emitter &b, Value bits) {
  return arith::BitcastOp::create(b, b.getF32Type(), bits);
}

/// `x`, rounded to nearest even, in the low bits of an i32. Unlike a
/// conversion, this is defined for NaN, which gives 0.
static Value emitRounding(Emitter &b, Value x) {
  Value shifted = emitAdd(b, x, emitConstant(b, 0x1.8p23, x.getType()));
  return arith::BitcastOp::create(b, b.getI32Type(), shifted);
}

namespace {
class InputLowering {
public:
  InputLowering(KernelFunction &function, const BlockedProduct &blocked,
                const BlockLoops &loops, MicroKernelAttr microKernel)
      : function(function), top(function.getBuilder()), blocked(blocked),
        loops(loops), microKernel(microKernel),
        depth{loops.block, loops.group, loops.word},
        perBlock(joinLoops({blocked.product.rows, loops.block})),
        perGroup(joinLoops({blocked.product.rows, depth})) {
    if (microKernel.getK() > 1)
      depth.insert(depth.begin() + 1, loops.place);
    perTerm = joinLoops({blocked.product.rows, depth});
  }

  BlockedInput lower() {
    LoopTensor terms = readTerms();
    if (microKernel.getK() == 1)
      return {terms.element.isF32() ? terms : widen(terms), {}, {}};
    LoopTensor peaks = findPeaks(terms);
    LoopTensor groups = roundToGroups(terms, peaks);
    auto zeros =
        llvm::map_to_vector(blocked.weights, [](const BlockedWeights &weights) {
          return getCommonZero(weights.op);
        });
    bool includesZero = zeros.front() && llvm::all_equal(zeros);
    auto excess = static_cast<double>(blocked.layout.getExcess(microKernel));
    return {groups, findScales(peaks),
            sum(groups, includesZero ? *zeros.front() - excess : 1),
            includesZero};
  }

private:
  static ScheduleBuilder schedule(const LoopTensor &result) {
    return {result.tensor.getDefiningOp(), kTaskLevel};
  }

  /// Has the op of `result` take all of the loops in `whole` at once.
  LoopTensor vectorize(const LoopTensor &result, ArrayRef<unsigned> domain,
                       ArrayRef<unsigned> whole) const {
    Tile vector = llvm::map_to_vector(domain, [&](unsigned loop) -> int64_t {
      return llvm::is_contained(whole, loop) ? loops.getExtent(loop) : 1;
    });
    schedule(result).add(Tiling::Loops, vector).attach(vector);
    return result;
  }

  LoopTensor startAtZero(ArrayRef<unsigned> domain, Type type) {
    LoopTensor zeros = function.fill(function.addTemporary(domain, type),
                                     emitConstant(top, 0, type));
    schedule(zeros).attach();
    return zeros;
  }

  /// The input itself, if it is made of whole blocks.
  LoopTensor readTerms() {
    Access input = blocked.input;
    int64_t terms = blocked.layout.terms;
    Dim *dim = &input.dims[*input.find(blocked.product.depth.front())];
    std::optional<Extent> blocks = dim->extent.divideBy(terms);
    if (!blocks || dim->offset % terms != 0 ||
        blocked.layout.depth % terms != 0)
      return copyWithZeros();
    *dim = {*blocks, loops.block, dim->offset / terms};
    for (unsigned loop : llvm::drop_begin(depth))
      dim = input.dims.insert(std::next(dim), Dim{loops.getExtent(loop), loop});
    return function.addInput(input);
  }

  LoopTensor copyWithZeros() {
    LoopTensor source = function.addInput(blocked.input);
    auto body = [&](Emitter &b, ValueRange) {
      auto constant = [&](int64_t value) -> Value {
        return arith::ConstantIndexOp::create(b, value);
      };
      auto index = [&](unsigned loop) -> Value {
        return linalg::IndexOp::create(b, llvm::find(perTerm, loop) -
                                              perTerm.begin());
      };
      Value term = index(depth.front());
      for (unsigned loop : llvm::drop_begin(depth))
        term = emitAdd(
            b, arith::MulIOp::create(b, term, constant(loops.getExtent(loop))),
            index(loop));
      Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, term,
                                         constant(blocked.layout.depth));
      term = arith::SelectOp::create(b, fits, term, constant(0));
      auto indices = llvm::map_to_vector(source.loops, [&](unsigned loop) {
        return loop == blocked.product.depth.front() ? term : index(loop);
      });
      Value stored = arith::SelectOp::create(
          b, fits, tensor::ExtractOp::create(b, source.tensor, indices),
          emitConstant(b, 0, source.element));
      return Values{toRegister(b, stored, source.element)};
    };
    LoopTensor copy = function.addTemporary(perTerm, top.getF32Type());
    return vectorize(function.map(perTerm, {}, copy, body)[0], perTerm,
                     loops.word);
  }

  LoopTensor widen(const LoopTensor &terms) {
    LoopTensor copy = function.addTemporary(perTerm, top.getF32Type());
    copy = function.map(perTerm, terms, copy, [](Emitter &, ValueRange values) {
      return Values(values);
    })[0];
    return vectorize(copy, perTerm, {loops.group, loops.word});
  }

  /// The bits of each block's largest magnitude. As integers they put NaN above
  /// all else, so that it reaches the results through the scale.
  LoopTensor findPeaks(const LoopTensor &terms) {
    Type bits = top.getI32Type();
    auto body = [&](Emitter &b, ValueRange values) {
      Value magnitude =
          arith::AndIOp::create(b, arith::BitcastOp::create(b, bits, values[0]),
                                emitConstant(b, INT32_MAX, bits));
      return Values{arith::MaxSIOp::create(b, magnitude, values[1])};
    };
    return vectorize(
        function.update(perTerm, terms, startAtZero(perBlock, bits), body)[0],
        perTerm, ArrayRef(depth).drop_front());
  }

  LoopTensor findScales(const LoopTensor &peaks) {
    Type real = top.getF32Type();
    LoopTensor scales = function.map(
        perBlock, peaks, function.addTemporary(perBlock, real),
        [&](Emitter &b, ValueRange values) {
          return Values{arith::DivFOp::create(
              b, toFloat(b, values[0]), emitConstant(b, kMostSteps, real))};
        })[0];
    schedule(scales).attach();
    return scales;
  }

  /// A block of zeros, or one with an infinity, rounds NaN.
  LoopTensor roundToGroups(const LoopTensor &terms, const LoopTensor &peaks) {
    Type group = getGroupType(microKernel.getLhs(), microKernel.getK());
    unsigned width = microKernel.getLhs().getIntOrFloatBitWidth();
    unsigned place = llvm::find(perTerm, loops.place) - perTerm.begin();
    auto body = [&](Emitter &b, ValueRange values) {
      Value factor =
          arith::DivFOp::create(b, emitConstant(b, kMostSteps, b.getF32Type()),
                                toFloat(b, values[1]));
      Value steps = arith::AndIOp::create(
          b, emitRounding(b, arith::MulFOp::create(b, values[0], factor)),
          emitConstant(b, (1 << width) - 1, b.getI32Type()));
      if (steps.getType() != group)
        steps = arith::ExtUIOp::create(b, group, steps);
      Value shift = arith::MulIOp::create(
          b, emitFromIndex(b, linalg::IndexOp::create(b, place), group),
          emitConstant(b, width, group));
      return Values{arith::OrIOp::create(
          b, arith::ShLIOp::create(b, steps, shift), values[2])};
    };
    return vectorize(function.update(perTerm, {terms, peaks},
                                     startAtZero(perGroup, group), body)[0],
                     perTerm, {loops.group, loops.word});
  }

  LoopTensor sum(const LoopTensor &groups, double factor) {
    Type real = top.getF32Type(), element = microKernel.getLhs();
    auto body = [&](Emitter &b, ValueRange values) {
      Value ones = emitGroup(
          b, Values(microKernel.getK(), emitConstant(b, 1, element)), element);
      Value own = emitDotArithmetic(b, {values[0], element}, {ones, element},
                                    emitConstant(b, 0, microKernel.getSum()));
      Value term =
          arith::MulFOp::create(b, arith::SIToFPOp::create(b, real, own),
                                emitConstant(b, factor, real));
      return Values{emitAdd(b, term, values[1])};
    };
    return vectorize(
        function.update(perGroup, groups, startAtZero(perBlock, real), body)[0],
        perGroup, {loops.group, loops.word});
  }

  KernelFunction &function;
  Emitter &top;
  const BlockedProduct &blocked;
  const BlockLoops &loops;
  MicroKernelAttr microKernel;
  /// The loops that stand for the depth, and the domains of the ops.
  LoopList depth, perBlock, perGroup, perTerm;
};
} // namespace

BlockedInput fuse::readBlockedInput(KernelFunction &function,
                                    const BlockedProduct &blocked,
                                    const BlockLoops &loops,
                                    MicroKernelAttr microKernel) {
  return InputLowering(function, blocked, loops, microKernel).lower();
}
