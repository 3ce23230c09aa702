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

static WindowsOp getWindows(const Kernel &kernel) {
  return kernel.sources.empty()
             ? nullptr
             : kernel.sources.front().buffer.getDefiningOp<WindowsOp>();
}

bool fuse::readsWindows(const Kernel &kernel) {
  return getWindows(kernel) != nullptr;
}

/// Where it can, gives each axis of the windows from `first` on a loop of its
/// own, so that no index has to be divided.
static void splitAlongAxes(Kernel &kernel, size_t first) {
  Extents axes = *getKnownExtents(getWindows(kernel));
  Access &access = kernel.sources.front();
  for (size_t axis = first; axis < axes.size(); ++axis) {
    Extent inner = Extent::product(ArrayRef(axes).drop_front(axis));
    for (size_t position = access.dims.size(); position-- > 0 && inner != 1;) {
      std::optional<Extent> rest = inner.divideBy(access.dims[position].extent);
      if (!rest) {
        (void)kernel.splitDim(access, position, inner);
        break;
      }
      inner = *rest;
    }
  }
  kernel.sortLoops();
}

Kernel fuse::readWithTaps(KernelOp op) {
  Kernel kernel(op);
  if (WindowsOp windows = getWindows(kernel))
    splitAlongAxes(kernel, 1 + windows.getStrides().size());
  return kernel;
}

namespace {
/// Reads the elements of windows from the tensor that they slide over.
class WindowReader {
public:
  /// With `alongRows`, the last spatial axis is always tested against its
  /// bounds, which lets a vector be read with a mask.
  WindowReader(KernelFunction &function, const Access &access,
               bool alongRows = false)
      : alongRows(alongRows), access(access),
        op(access.buffer.getDefiningOp<WindowsOp>()),
        axes(*getKnownExtents(op)), inputAxes(*getKnownExtents(op.getInput())) {
    Access stored{stripViews(op.getInput()), access.elementType, {}};
    for (const Extent &extent : inputAxes)
      stored.dims.push_back({extent});
    input = function.addBuffer(stored);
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
      if (mayLeave(axis) || (alongRows && axis + 1 == rank)) {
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

  /// Whether a window may reach beyond the input along a spatial axis.
  bool mayLeave(size_t axis) {
    const Extent &size = inputAxes[axis + 1 + op.getChannelsFirst()];
    const Extent &positions = axes[1 + axis];
    const Extent &taps = axes[1 + op.getStrides().size() + axis];
    return op.getPads()[axis] != 0 || !size.isStatic() ||
           !positions.isStatic() || !taps.isStatic() ||
           (positions.getFactor() - 1) * op.getStrides()[axis] +
                   (taps.getFactor() - 1) * op.getDilations()[axis] >=
               size.getFactor();
  }

  /// The index along each axis of the windows. The kernel may see them in any
  /// shape, so each shortest run of its dimensions that spans whole axes is
  /// flattened, and divided up again.
  Values locate(Emitter &b, ArrayRef<unsigned> domain) {
    Values at(axes.size(), constant(b, 0));
    size_t dim = access.dims.size(), axis = axes.size();
    while (dim > 0 && axis > 0) {
      size_t dimEnd = dim--, axisEnd = axis;
      Extent seen = access.dims[dim].extent, spanned;
      while (seen != spanned && (dim > 0 || axis > 0)) {
        if (dim == 0 || (axis > 0 && seen.divideBy(spanned)))
          spanned = spanned * axes[--axis];
        else
          seen = seen * access.dims[--dim].extent;
      }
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

  bool alongRows;
  Access access;
  WindowsOp op;
  Extents axes, inputAxes;
  Value input;
  Values dimSizes, axisSizes, inputSizes;
};
} // namespace

LoopTensor fuse::copyWindows(KernelFunction &function, const Access &windows,
                             ArrayRef<unsigned> dims) {
  WindowReader reader(function, windows);
  Type type = getRegisterType(windows.elementType);
  return function.map(
      dims, {}, function.addTemporary(dims, type), [&](Emitter &b, ValueRange) {
        return Values{reader.read(b, dims, emitConstant(b, 0, type))};
      })[0];
}

/// Whether a convolution gains from the register tiles of a matrix product. A
/// depthwise one does not: no two of its sums share an input.
static bool runsAsProduct(const Kernel &kernel, ValueRange factors) {
  auto usesWindows = [](Value value) {
    return llvm::is_contained(getUsedArguments(value), 0);
  };
  if (!isa<BlockArgument>(factors[0]) || !usesWindows(factors[0]) ||
      usesWindows(factors[1]))
    return false;
  return !kernel.isDepthwise();
}

/// The loop along the last spatial axis, if that is contiguous in both the
/// input and the results. Vectors of channels would be strided in both.
static std::optional<unsigned> findRowLoop(const Kernel &kernel) {
  // A vector reads the elements between its windows too.
  constexpr int64_t kMaxStride = 2, kMinPositions = 6;
  WindowsOp windows = getWindows(kernel);
  if (!windows || !windows.getChannelsFirst() ||
      windows.getStrides().back() > kMaxStride)
    return std::nullopt;
  Extents axes = *getKnownExtents(windows);
  size_t last = windows.getStrides().size();
  if (axes[last].isStatic() && axes[last].getFactor() < kMinPositions)
    return std::nullopt;
  Extent inner, wanted = Extent::product(ArrayRef(axes).drop_front(last + 1));
  for (const Dim &dim : llvm::reverse(kernel.sources.front().dims)) {
    if (inner == wanted && dim.extent == axes[last] && dim.loop &&
        dim.loop == kernel.outputs.front().dims.back().loop)
      return dim.loop;
    inner = inner * dim.extent;
  }
  return std::nullopt;
}

/// One reduction over the taps, which reads each where it lies.
static func::CallOp lowerDirectly(KernelOp op, Lowering &lowering) {
  Kernel kernel(op);
  if (readsWindows(kernel))
    splitAlongAxes(kernel, 1);
  if (op.getOver().empty())
    kernel.loops.push_back({1, /*reduced=*/true});
  KernelFunction function(getKernelKind(op), op.getLoc(), kernel.loops);
  auto all = llvm::to_vector(llvm::seq<unsigned>(kernel.loops.size()));
  SmallVector<unsigned> kept, taps;
  Extent count;
  for (unsigned loop : all) {
    (kernel.isKept(loop) ? kept : taps).push_back(loop);
    count = count * (kernel.isKept(loop) ? 1 : kernel.loops[loop].extent);
  }

  std::optional<unsigned> rowLoop =
      lowering.packFor ? findRowLoop(kernel) : std::nullopt;
  std::optional<WindowReader> reader;
  if (readsWindows(kernel))
    reader.emplace(function, kernel.sources.front(), rowLoop.has_value());
  SmallVector<LoopTensor> inputs;
  for (const Access &source : llvm::drop_begin(kernel.sources, reader ? 1 : 0))
    inputs.push_back(function.addInput(source));
  ValueRange yielded = op.getPrologue().front().back().getOperands();
  Type element = yielded.front().getType(), type = getRegisterType(element);
  // As in linalg's own pooling, an operand that is never read gives the window
  // its shape. It ends with the loop that vectors lie along.
  auto addShape = [&](std::optional<unsigned> last) {
    SmallVector<unsigned> shape = taps;
    if (last && kernel.isKept(*last))
      shape.push_back(*last);
    return function.addTemporary(shape, type);
  };
  if (rowLoop)
    inputs.insert(inputs.begin(), addShape(rowLoop));
  else if (inputs.empty() || !llvm::all_of(taps, [&](unsigned loop) {
             return llvm::is_contained(inputs.front().loops, loop);
           }))
    inputs.push_back(addShape(reader && !kernel.sources.front().dims.empty()
                                  ? kernel.sources.front().dims.back().loop
                                  : std::nullopt));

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
        return in[reader && !rowLoop ? number - 1 : number];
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
  return emitEpilogue(
      function, op, kernel, kept, total,
      [&](Emitter &b, ValueRange values) {
        return Values{divisor ? emitDiv(b, values[0], divisor, element)
                              : values[0]};
      },
      lowering);
}

func::CallOp fuse::lowerWindowed(KernelOp op, Lowering &lowering) {
  Kernel kernel(op);
  ValueRange factors = op.getPrologue().front().back().getOperands();
  if (kernel.anchor == Anchor::Conv &&
      (!readsWindows(kernel) ||
       (lowering.packFor && runsAsProduct(kernel, factors))))
    return lowerContraction(op, lowering);
  return lowerDirectly(op, lowering);
}
