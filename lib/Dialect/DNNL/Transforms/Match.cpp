// Decides whether one of oneDNN's primitives computes what a kernel does. Each
// refusal ends up in the report.

#include "Call.h"
#include "Fuse/Dialect/Tensor/IR/BlockedWeights.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Fuse/Partition/Backend.h"
#include "Fuse/Runtime/DNNL.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::dnnl;
using ftensor::Access;
using ftensor::Anchor;
using fuse::Extent;
using llvm::createStringError;
using llvm::Error;
using llvm::formatv;

/// The loop that walks each dimension of a primitive, or none for a size of 1.
using Dims = SmallVector<std::optional<unsigned>>;

/// Whether its elements follow each other in the order of its dimensions.
static bool isRowMajor(const Operand &operand) {
  Extent span;
  for (auto [size, stride] :
       llvm::reverse(llvm::zip(operand.sizes, operand.strides))) {
    if (size != 1 && stride != span)
      return false;
    span = span * size;
  }
  return true;
}

/// Gives a row-major operand another shape.
static void reshape(Operand &operand, const fuse::Extents &sizes) {
  operand.sizes = sizes;
  operand.strides.clear();
  for (size_t next = 1; next <= sizes.size(); ++next)
    operand.strides.push_back(
        Extent::product(ArrayRef(sizes).drop_front(next)));
}

/// Only those that treat NaN and the infinities as generated code does.
static SmallVector<PostOp, 2> getUnaryPostOps(Operation *op) {
  using Steps = SmallVector<PostOp, 2>;
  return TypeSwitch<Operation *, Steps>(op)
      .Case([](fgraph::GeluOp gelu) {
        return Steps{gelu.getTanh() ? PostOp::GeluTanh : PostOp::GeluErf};
      })
      .Case([](fgraph::ReluOp) { return Steps{PostOp::Elu0, PostOp::Abs}; })
      .Case([](fgraph::SiluOp) { return Steps{PostOp::Silu}; })
      .Case([](fgraph::SigmoidOp) { return Steps{PostOp::Sigmoid}; })
      .Case([](fgraph::TanhOp) { return Steps{PostOp::Tanh}; })
      .Case([](fgraph::AbsOp) { return Steps{PostOp::Abs}; })
      .Case([](fgraph::SquareOp) { return Steps{PostOp::Square}; })
      .Case([](fgraph::SqrtOp) { return Steps{PostOp::Sqrt}; })
      .Default(Steps());
}

namespace {
/// One post-op, with its right operand if it is binary.
struct Step {
  PostOp kind;
  Value operand = nullptr;
};

/// The loops of a convolution. Fusion may have split each role into several.
struct ConvolutionLoops {
  Dims pixels, groups, columns, reduced;
};

class Matcher {
public:
  Matcher(ftensor::KernelOp op, Primitive primitive) : op(op), kernel(op) {
    call.primitive = primitive;
  }

  llvm::Expected<Call> match() {
    if (Error error = checkForm())
      return error;
    if (Error error = readEpilogue())
      return error;
    if (Error error =
            call.primitive == Primitive::Convolution ? matchConvolution()
            : call.primitive == Primitive::Matmul    ? matchMatmul()
                                                     : matchNormalization())
      return error;
    return std::move(call);
  }

private:
  Error checkForm() {
    bool isConvolution = call.primitive == Primitive::Convolution;
    if (Error error = checkElements(op))
      return error;
    if (ftensor::readsBlocks(op))
      return createStringError("oneDNN has no weights with blocks of scales");
    for (auto [position, loop] : llvm::enumerate(kernel.loops)) {
      if (loop.extent == 0)
        return createStringError("a dimension has size 0");
      if (loop.reduced && reduced && !isConvolution)
        return createStringError("oneDNN works along one axis, not several");
      if (loop.reduced)
        reduced = position;
    }
    if (op.getAnchorValues().size() != 1 || op.getNumResults() != 1)
      return createStringError("a primitive has one result");
    for (Value value : op.getPrologue().front().back().getOperands()) {
      auto argument = dyn_cast<BlockArgument>(ftensor::stripWidening(value));
      if (!argument)
        return createStringError("a primitive has no prologue");
      inputs.push_back(&kernel.sources[argument.getArgNumber()]);
    }
    return Error::success();
  }

  /// Reads the op `user`, which takes the running value `x`.
  Error readStep(Operation *user, Value x) {
    SmallVector<PostOp, 2> unary = getUnaryPostOps(user);
    for (PostOp kind : unary)
      steps.push_back({kind});
    // The store rounds all the same.
    bool roundsResult =
        isa<fgraph::RoundToTypeOp>(user) &&
        llvm::all_of(user->getUsers(), llvm::IsaPred<ftensor::YieldOp>);
    if (!unary.empty() || roundsResult)
      return Error::success();

    StringRef name = user->getName().stripDialect();
    if (!isa<fgraph::AddOp, fgraph::SubOp, fgraph::MulOp, fgraph::DivOp,
             fgraph::FmaOp>(user))
      return createStringError("'" + name + "' is no post-op of oneDNN");
    Value lhs = user->getOperand(0), rhs = user->getOperand(1);
    if (rhs == x && !isa<fgraph::SubOp, fgraph::DivOp>(user))
      std::swap(lhs, rhs);
    if (lhs != x)
      return createStringError("a post-op takes the running value as the left "
                               "operand of '" +
                               name + "'");
    steps.push_back({isa<fgraph::AddOp>(user)   ? PostOp::Add
                     : isa<fgraph::SubOp>(user) ? PostOp::Sub
                     : isa<fgraph::DivOp>(user) ? PostOp::Div
                                                : PostOp::Mul,
                     rhs});
    if (isa<fgraph::FmaOp>(user))
      steps.push_back({PostOp::Add, user->getOperand(2)});
    return Error::success();
  }

  /// The epilogue must be one chain, whose other operands are in memory.
  Error readEpilogue() {
    Value x = op.getAnchorValues().front();
    for (; x.hasOneUse() && !isa<ftensor::YieldOp>(*x.user_begin());
         x = x.user_begin()->getResult(0))
      if (Error error = readStep(*x.user_begin(), x))
        return error;
    if (!x.hasOneUse())
      return createStringError("post-ops use each value once");
    for (const Step &step : steps)
      if (step.operand && !isa<BlockArgument>(step.operand) &&
          !step.operand.getDefiningOp<fgraph::ConstantOp>())
        return createStringError("a post-op cannot compute its operand");
    return Error::success();
  }

  Operand describe(const Access &access, const Dims &dims) const {
    Operand operand{access.buffer,
                    nullptr,
                    fuse::Extents(dims.size(), 1),
                    fuse::Extents(dims.size(), 1),
                    {}};
    if (access.buffer) {
      operand.element = getElement(access.elementType);
      operand.shape = access.getExtents();
    }
    Extent stride;
    for (const ftensor::Dim &dim : llvm::reverse(access.dims)) {
      if (dim.offset != 0)
        operand.offset.push_back(stride * dim.offset);
      if (const auto *found = llvm::find(dims, dim.loop);
          dim.loop && found != dims.end()) {
        operand.sizes[found - dims.begin()] = kernel.loops[*dim.loop].extent;
        operand.strides[found - dims.begin()] = stride;
      }
      stride = stride * dim.extent;
    }
    return operand;
  }

  Operand describe(const Step &step, const Dims &dims) const {
    if (auto argument = dyn_cast<BlockArgument>(step.operand))
      return describe(kernel.extras[argument.getArgNumber() - 1], dims);
    Operand operand = describe(Access(), dims);
    auto value = cast<FloatAttr>(
        step.operand.getDefiningOp<fgraph::ConstantOp>().getValue());
    operand.splat = FloatAttr::get(Float32Type::get(value.getContext()),
                                   value.getValueAsDouble());
    return operand;
  }

  /// Whether an empty depth implies an empty result, for which nothing runs.
  bool isDepthSafe() const {
    Extent kept = Extent::product(kernel.outputs[0].getExtents());
    return !reduced ||
           llvm::all_of(kernel.loops[*reduced].extent.getSymbols(),
                        [&](Value symbol) {
                          return llvm::is_contained(kept.getSymbols(), symbol);
                        });
  }

  /// Of several loops of rows or columns, all but the innermost are batches.
  Error matchMatmul() {
    const Access &lhs = *inputs[0], &rhs = *inputs[1];
    if (!isDepthSafe())
      return createStringError("the depth may be 0 at run time");
    if (reduced && !(lhs.find(*reduced) && rhs.find(*reduced)))
      return createStringError("a factor is broadcast along the depth");
    Dims batch;
    std::optional<unsigned> row, column;
    for (const ftensor::Dim &dim : kernel.outputs[0].dims) {
      unsigned loop = *dim.loop;
      if (!lhs.find(loop) && !rhs.find(loop))
        return createStringError("the product is broadcast");
      if (!lhs.find(loop) || !rhs.find(loop))
        (lhs.find(loop) ? row : column) = loop;
      batch.push_back(loop);
    }
    if (column && batch.back() != column)
      return createStringError("the result is transposed");
    llvm::erase(batch, row);
    llvm::erase(batch, column);
    if (batch.size() + 2 > FUSE_DNNL_MAX_RANK)
      return createStringError("the product has too many dimensions");

    auto matrices = [&](std::optional<unsigned> a, std::optional<unsigned> b) {
      Dims dims = batch;
      dims.append({a, b});
      return dims;
    };
    call.src = describe(lhs, matrices(row, reduced));
    call.weights = describe(rhs, matrices(reduced, column));
    call.dst = describe(kernel.outputs[0], matrices(row, column));
    call.constantWeights = fuse::isConstantOperand(rhs.buffer) &&
                           Extent::product(call.weights->sizes).isStatic();
    if (call.weights->element == Element::S8 && hasSmallBytes(rhs.buffer))
      call.weights->element = Element::SmallS8;
    return matchPostOps(matrices(row, column), call.dst.sizes.back());
  }

  Extent count(ArrayRef<std::optional<unsigned>> dims) const {
    Extent all;
    for (std::optional<unsigned> loop : dims)
      all = all * kernel.loops[*loop].extent;
    return all;
  }

  /// Nothing unless the input is whole and [pixels, taps, groups, depth].
  std::optional<ConvolutionLoops> findLoops(const Extent &taps) const {
    const Access &input = *inputs[0], &weights = *inputs[1];
    if (!kernel.isWhole(input))
      return std::nullopt;
    ConvolutionLoops loops;
    for (const ftensor::Dim &dim : input.dims) {
      if (!dim.loop)
        continue;
      if (kernel.loops[*dim.loop].reduced)
        loops.reduced.push_back(dim.loop);
      else if (weights.find(*dim.loop) && count(loops.reduced) == taps)
        loops.groups.push_back(dim.loop);
      else if (!weights.find(*dim.loop) && loops.reduced.empty() &&
               loops.groups.empty())
        loops.pixels.push_back(dim.loop);
      else
        return std::nullopt;
    }
    for (auto [position, loop] : llvm::enumerate(kernel.loops)) {
      if (input.find(position))
        continue;
      if (loop.reduced)
        return std::nullopt;
      loops.columns.push_back(position);
    }
    return loops;
  }

  /// Sets the input and its axes, and gives the shape of the windows. An input
  /// that is read without windows is one row of pixels, with a single tap.
  Error matchWindows(ConvolutionLoops &loops, fuse::Extents &shape) {
    auto windows = inputs[0]->buffer.getDefiningOp<ftensor::WindowsOp>();
    size_t axes = windows ? windows.getStrides().size() : 1;
    if (axes == 0 || axes > FUSE_DNNL_MAX_AXES)
      return createStringError(
          formatv("oneDNN convolves along 1 to {0} axes", FUSE_DNNL_MAX_AXES));
    Extent taps;
    if (windows) {
      // Padding and size decide which implementation there is.
      if (ShapedType::isDynamicShape(
              windows.getInput().getType().getShape().drop_front()) ||
          ShapedType::isDynamicShape(windows.getStaticSizes().drop_front()))
        return createStringError("the size of the image is dynamic");
      if (windows.getChannelsFirst())
        return createStringError("the input has its channels first");
      shape = Extent::from(windows.getMixedSizes());
      taps = Extent::product(ArrayRef(shape).slice(1 + axes, axes));
    }
    std::optional<ConvolutionLoops> found = findLoops(taps);
    if (!found ||
        (windows && count(found->pixels) !=
                        Extent::product(ArrayRef(shape).take_front(1 + axes))))
      return createStringError(
          "the input is sliced or transposed, or the weights are broadcast");
    loops = *found;

    if (!windows) {
      Extent channels = count(loops.groups) * count(loops.reduced);
      shape = {1, count(loops.pixels), 1, channels};
      call.src.buffer = inputs[0]->buffer;
      reshape(call.src, {1, count(loops.pixels), channels});
      call.strides = call.dilations = {1};
      call.pads = {0};
      return Error::success();
    }
    call.src.buffer = ftensor::stripViews(windows.getInput());
    reshape(call.src, *ftensor::getKnownExtents(windows.getInput()));
    call.strides.assign(windows.getStrides());
    call.dilations.assign(windows.getDilations());
    call.pads.assign(windows.getPads());
    return Error::success();
  }

  Error matchConvolution() {
    ConvolutionLoops loops;
    fuse::Extents windows;
    if (Error error = matchWindows(loops, windows))
      return error;
    size_t axes = call.strides.size();
    Extent groups = count(loops.groups), columns = count(loops.columns),
           channels = groups * columns;
    std::optional<Extent> depth = windows.back().divideBy(groups);
    if (!depth || !(*depth * channels).isStatic())
      return createStringError("the number of channels is dynamic");

    auto withChannels = [&](Dims dims) {
      dims.append(loops.groups);
      dims.append(loops.columns);
      return dims;
    };
    call.weights = describe(*inputs[1], withChannels(loops.reduced));
    if (!isRowMajor(*call.weights) ||
        Extent::product(call.weights->sizes) != count(loops.reduced) * channels)
      return createStringError("the weights are transposed or broadcast");
    fuse::Extents shape(ArrayRef(windows).slice(1 + axes, axes));
    shape.push_back(*depth);
    if (groups != 1)
      shape.push_back(groups);
    shape.push_back(columns);
    reshape(*call.weights, shape);
    call.constantWeights = fuse::isConstantOperand(inputs[1]->buffer);

    Dims dims = withChannels(loops.pixels);
    call.dst = describe(kernel.outputs[0], dims);
    if (!isRowMajor(call.dst))
      return createStringError("the result is transposed");
    if (Error error = matchPostOps(dims, channels))
      return error;
    shape.assign(ArrayRef(windows).take_front(1 + axes));
    shape.push_back(channels);
    reshape(call.dst, shape);
    if (call.bias)
      reshape(*call.bias, {channels});
    for (Operand &operand : call.postOperands) {
      fuse::Extents row(shape.size(), 1);
      row.back() = Extent::product(operand.sizes);
      reshape(operand, row.back() == Extent::product(shape) ? shape : row);
    }
    return Error::success();
  }

  /// Whether `operand` has the last dimensions of the result, with `length`
  /// elements, and is broadcast along the others.
  bool isRow(const Operand &operand, const Extent &length) const {
    auto sizes = ArrayRef(operand.sizes).drop_while([](const Extent &size) {
      return size == 1;
    });
    return Extent::product(sizes) == length &&
           sizes == ArrayRef(call.dst.sizes).take_back(sizes.size());
  }

  /// A row of the result has `length` elements.
  Error matchPostOps(const Dims &dims, const Extent &length) {
    for (auto [position, step] : llvm::enumerate(steps)) {
      if (!step.operand) {
        call.postOps.push_back(step.kind);
        continue;
      }
      // oneDNN accepts other layouts and broadcasts, and then addresses some of
      // them wrongly.
      Operand operand = describe(step, dims);
      if (!isRowMajor(operand) || !isRowMajor(call.dst))
        return createStringError(
            "a post-op needs its operand and the result to be row-major");
      bool isOneRow = isRow(operand, length);
      if (!isOneRow && Extent::product(operand.sizes) != 1 &&
          operand.sizes != call.dst.sizes)
        return createStringError("a post-op's operand must be a scalar, one "
                                 "row, or as large as the result");
      if (position == 0 && step.kind == PostOp::Add && isOneRow) {
        call.bias = operand;
      } else {
        call.postOps.push_back(step.kind);
        call.postOperands.push_back(operand);
      }
    }
    if (call.postOps.size() > FUSE_DNNL_MAX_POST_OPS)
      return createStringError(
          formatv("oneDNN takes at most {0} post-ops", FUSE_DNNL_MAX_POST_OPS));
    return Error::success();
  }

  /// Takes the next step if it is `kind` with one value for each column.
  std::optional<Operand> takeColumns(PostOp kind, const Dims &dims) {
    if (steps.empty() || steps.front().kind != kind)
      return std::nullopt;
    const Extent &length = kernel.loops[*reduced].extent;
    Operand operand = describe(steps.front(), dims);
    if (operand.splat ? !length.isStatic()
                      : operand.sizes.back() != length ||
                            Extent::product(operand.sizes) != length ||
                            !isRowMajor(operand))
      return std::nullopt;
    operand.sizes = {length};
    operand.strides = {1};
    steps.erase(steps.begin());
    return operand;
  }

  /// As [rows, axis], with a third dimension for all that follows the axis.
  Error matchNormalization() {
    if (!reduced)
      return createStringError("the axis has size 1");
    Dims dims;
    Extent outer, inner;
    for (const ftensor::Dim &dim : kernel.outputs[0].dims) {
      if (dim.loop != reduced) {
        Extent &side = llvm::is_contained(dims, reduced) ? inner : outer;
        side = side * dim.extent;
      }
      dims.push_back(dim.loop);
    }
    const Extent &length = kernel.loops[*reduced].extent;
    if (call.primitive == Primitive::LayerNorm && inner != 1)
      return createStringError("oneDNN normalizes only the last axis");
    call.src = describe(*inputs[0], dims);
    call.dst = describe(kernel.outputs[0], dims);
    if (!isRowMajor(call.src) || call.src.sizes != call.dst.sizes ||
        !call.src.offset.empty())
      return createStringError("the input is not laid out like the result");
    for (Operand *data : {&call.src, &call.dst}) {
      data->sizes = {outer, length, inner};
      data->strides = {length * inner, inner, 1};
      if (inner == 1) {
        data->sizes.pop_back();
        data->strides.pop_back();
      }
    }
    if (call.primitive == Primitive::Softmax)
      return steps.empty() ? Error::success()
                           : createStringError("a softmax has no post-ops");

    call.epsilon = static_cast<float>(kernel.epsilon.getValueAsDouble());
    if (!std::isfinite(call.epsilon) || call.epsilon < 0)
      return createStringError(formatv("the epsilon is {0:e}", call.epsilon));
    call.scale = takeColumns(PostOp::Mul, dims);
    call.shift = takeColumns(PostOp::Add, dims);
    if (!steps.empty())
      return createStringError(
          "a layer norm takes only a scale, then a shift, for each column");
    return Error::success();
  }

  ftensor::KernelOp op;
  ftensor::Kernel kernel;
  std::optional<unsigned> reduced;
  /// The two factors, or what is normalized.
  SmallVector<const Access *, 2> inputs;
  SmallVector<Step> steps;
  Call call;
};
} // namespace

llvm::Expected<Call> dnnl::matchCall(ftensor::KernelOp op) {
  switch (op.getAnchor()) {
  case Anchor::Dense:
  case Anchor::Matmul:
    return Matcher(op, Primitive::Matmul).match();
  case Anchor::Conv:
    return Matcher(op, Primitive::Convolution).match();
  case Anchor::LayerNorm:
    return Matcher(op, Primitive::LayerNorm).match();
  case Anchor::Softmax:
    return Matcher(op, Primitive::Softmax).match();
  case Anchor::RmsNorm:
    return createStringError("oneDNN 2.6 has no RMS norm");
  default:
    return createStringError(ftensor::isWindowed(op.getAnchor())
                                 ? "Fuse does not call oneDNN for pooling"
                                 : "it has no such primitive");
  }
}
