// Convolution and pooling. Their windows are never stored whole: a linalg op
// computes where each element lies, tests it against the bounds, and reads it.

#include "Lowering.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

namespace {
/// Reads the elements of windows from the tensor that they slide over.
class WindowReader {
public:
  /// Elements will be read in tiles of `vector`.
  WindowReader(KernelFunction &function, const Access &access,
               ArrayRef<int64_t> vector)
      : access(access), op(access.buffer.getDefiningOp<WindowsOp>()),
        axes(*getKnownExtents(op)), inputAxes(*getKnownExtents(op.getInput())) {
    Access stored{stripViews(op.getInput()), access.elementType, {}};
    for (const Extent &extent : inputAxes)
      stored.dims.push_back({extent});
    input = function.addBuffer(stored);
    for (auto [loop, lanes] : llvm::enumerate(vector))
      alongRows |= lanes > 1 && op.getChannelsFirst() &&
                   getAxisWalked(access, loop) == op.getStrides().size();
    auto getSizes = [&](ArrayRef<Extent> extents) {
      return llvm::map_to_vector<6>(extents, [&](const Extent &extent) {
        return function.getSizeValue(extent);
      });
    };
    dimSizes = getSizes(access.getExtents());
    axisSizes = getSizes(axes);
    inputSizes = getSizes(inputAxes);
  }

  /// The current element of an op whose loops are `domain`, in register form.
  Value read(Emitter &b, ArrayRef<unsigned> domain, Value padding) {
    Values at = locate(b, domain), indices{at.front()};
    if (op.getChannelsFirst())
      indices.push_back(at.back());
    Value isInside;
    size_t rank = op.getStrides().size();
    for (size_t axis : llvm::seq(rank)) {
      Value x = add(
          b, scale(b, at[1 + axis], constant(b, op.getStrides()[axis])),
          scale(b, at[1 + rank + axis], constant(b, op.getDilations()[axis])));
      if (mayLeaveInput(op, axis) || (alongRows && axis + 1 == rank)) {
        x = b.createOrFold<arith::SubIOp>(x, constant(b, op.getPads()[axis]));
        // Compared without sign, a negative index is too large.
        Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, x,
                                           inputSizes[indices.size()]);
        x = arith::SelectOp::create(b, fits, x, constant(b, 0));
        isInside = isInside ? arith::AndIOp::create(b, isInside, fits) : fits;
      }
      indices.push_back(x);
    }
    if (!op.getChannelsFirst())
      indices.push_back(at.back());
    Value element = tensor::ExtractOp::create(b, input, indices);
    if (isInside)
      element = arith::SelectOp::create(
          b, isInside, element, toStorage(b, padding, access.elementType));
    return toRegister(b, element, access.elementType);
  }

private:
  static Value constant(Emitter &b, int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  static Value add(Emitter &b, Value lhs, Value rhs) {
    return b.createOrFold<arith::AddIOp>(lhs, rhs);
  }
  static Value scale(Emitter &b, Value index, Value factor) {
    return b.createOrFold<arith::MulIOp>(index, factor);
  }

  /// The index along each axis of the windows. The dimensions that span whole
  /// axes are flattened, and divided up again.
  Values locate(Emitter &b, ArrayRef<unsigned> domain) {
    Values at(axes.size(), constant(b, 0));
    for (auto [dim, dimEnd, axis, axisEnd] : groupByAxes(access)) {
      Value flat = constant(b, 0);
      for (size_t i : llvm::seq(dim, dimEnd)) {
        flat = add(b, scale(b, flat, dimSizes[i]),
                   constant(b, access.dims[i].offset));
        if (std::optional<unsigned> loop = access.dims[i].loop)
          flat = add(b, flat,
                     linalg::IndexOp::create(b, llvm::find(domain, *loop) -
                                                    domain.begin()));
      }
      for (size_t i = axisEnd; i-- > axis + 1;) {
        at[i] = b.createOrFold<arith::RemUIOp>(flat, axisSizes[i]);
        flat = b.createOrFold<arith::DivUIOp>(flat, axisSizes[i]);
      }
      if (axis < axisEnd)
        at[axis] = flat;
    }
    return at;
  }

  /// Whether vectors lie along the last spatial axis. That is then always
  /// tested against its bounds, which lets them be read with a mask.
  bool alongRows = false;
  Access access;
  WindowsOp op;
  Extents axes, inputAxes;
  Value input;
  Values dimSizes, axisSizes, inputSizes;
};
} // namespace

LoopTensor fuse::copyWindows(KernelFunction &function, const Access &windows,
                             ArrayRef<unsigned> dims,
                             ArrayRef<int64_t> vector) {
  WindowReader reader(function, windows, vector);
  Type type = getRegisterType(windows.elementType);
  return function.map(
      dims, {}, function.addTemporary(dims, type), [&](Emitter &b, ValueRange) {
        return Values{reader.read(b, dims, emitConstant(b, 0, type))};
      })[0];
}

/// One reduction over the taps, which reads each where it lies.
static func::CallOp lowerDirectly(KernelOp op, StrategyAttrInterface strategy,
                                  Lowering &lowering) {
  Kernel kernel = getLoopNest(op);
  KernelFunction function(getKernelKind(op), op.getLoc(), kernel.loops);
  auto all = llvm::to_vector(llvm::seq<unsigned>(kernel.loops.size()));
  SmallVector<unsigned> kept, taps;
  Extent count;
  for (unsigned loop : all) {
    (kernel.isKept(loop) ? kept : taps).push_back(loop);
    count = count * (kernel.isKept(loop) ? 1 : kernel.loops[loop].extent);
  }

  auto reduction = dyn_cast<ReductionStrategyAttr>(strategy);
  std::optional<WindowReader> reader;
  if (getWindows(kernel))
    reader.emplace(function, kernel.sources.front(),
                   reduction ? reduction.getVector() : ArrayRef<int64_t>());
  SmallVector<LoopTensor> inputs;
  for (const Access &source : llvm::drop_begin(kernel.sources, reader ? 1 : 0))
    inputs.push_back(function.addInput(source));
  ValueRange yielded = op.getPrologue().front().back().getOperands();
  Type element = yielded.front().getType(), type = getRegisterType(element);
  // As in linalg's own pooling, an operand that is never read gives the window
  // its shape.
  if (inputs.empty() || !llvm::all_of(taps, [&](unsigned loop) {
        return llvm::is_contained(inputs.front().loops, loop);
      }))
    inputs.push_back(function.addTemporary(taps, type));

  // What an empty window gives, which is also the value of padding.
  auto identity = [&](Emitter &b, Type of) {
    return kernel.anchor == Anchor::MaxPool
               ? emitExtremeIdentity(b, of, /*isMax=*/true)
               : emitConstant(b, 0, getRegisterType(of));
  };
  LoopTensor total = function.fill(function.addTemporary(kept, type),
                                   identity(function.getBuilder(), element));
  total = function.update(all, inputs, total, [&](Emitter &b, ValueRange in) {
    Values terms = emitScalars(b, yielded, [&](unsigned number) {
      if (!reader || number > 0)
        return in[reader ? number - 1 : number];
      return reader->read(b, all, identity(b, kernel.sources[0].elementType));
    });
    if (kernel.anchor == Anchor::Conv)
      return Values{emitMultiplyAdd(b, terms[0], terms[1], in.back())};
    return Values{
        kernel.anchor == Anchor::MaxPool
            ? emitExtreme(b, terms[0], in.back(), element, /*isMax=*/true)
            : emitAdd(b, terms[0], in.back())};
  })[0];

  Value divisor = kernel.anchor == Anchor::MeanPool
                      ? emitFromIndex(function.getBuilder(),
                                      function.getSizeValue(count), element)
                      : Value();
  ValueRange results = emitEpilogue(
      function, op, kernel, kept, total, [&](Emitter &b, ValueRange values) {
        return Values{divisor ? emitDiv(b, values[0], divisor, element)
                              : values[0]};
      });
  return scheduleAndFinish(function, results, strategy, lowering);
}

func::CallOp fuse::lowerWindowed(KernelOp op, StrategyAttrInterface strategy,
                                 Lowering &lowering) {
  if (isa<ProductStrategyAttr>(strategy))
    return lowerProduct(op, strategy, lowering);
  return lowerDirectly(op, strategy, lowering);
}
