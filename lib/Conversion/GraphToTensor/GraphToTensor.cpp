// Makes each graph op a kernel of its own, ready to be fused with its
// neighbours.

#include "Fuse/Conversion/Passes.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Fuse/Support/ControlFlow.h"
#include "Parts.h"
#include "Softmaxes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_GRAPHTOTENSOR
#include "Fuse/Conversion/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;
using fuse::Extents;
using fuse::SoftmaxForm;

static bool isGraphOp(Operation *op) {
  return isa_and_present<fgraph::GraphDialect>(op->getDialect()) &&
         !isa<fgraph::ConstantOp>(op) &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

static Value viewWithSizes(OpBuilder &builder, Value tensor) {
  Location loc = builder.getUnknownLoc();
  return ViewOp::create(builder, loc, tensor,
                        tensor::getMixedSizes(builder, loc, tensor));
}

/// Puts a view before each dynamic operand and after each dynamic result. Once
/// shapes are resolved, those spell out every size.
static void exposeSizes(func::FuncOp function) {
  auto isDynamic = [](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return type && !type.hasStaticShape();
  };
  function.walk([&](Operation *op) {
    OpBuilder builder(op);
    for (OpOperand &operand : op->getOpOperands()) {
      Value tensor = operand.get();
      // A region may know more of a size than the block that made the tensor.
      if (isDynamic(tensor) &&
          (isa<func::ReturnOp>(op)
               ? fuse::isControlFlow(tensor.getDefiningOp())
               : isGraphOp(op) && (!getKnownExtents(tensor) ||
                                   tensor.getParentBlock() != op->getBlock())))
        operand.set(viewWithSizes(builder, tensor));
    }
    if (!isGraphOp(op))
      return;
    builder.setInsertionPointAfter(op);
    for (Value result : llvm::make_filter_range(op->getResults(), isDynamic)) {
      SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
      Value view = viewWithSizes(builder, result);
      for (OpOperand *use : uses)
        use->set(view);
    }
  });
}

/// Has `dense` read what a widening cast reads, for its prologue to widen. Left
/// to fusion, that cast would join its producer, and memory would hold the wide
/// numbers. The op is fit only to be converted afterwards.
static void readNarrowFactors(fgraph::DenseOp dense) {
  OpBuilder builder(dense);
  for (OpOperand &factor : dense->getOpOperands()) {
    auto widening = stripViews(factor.get()).getDefiningOp<fgraph::CastOp>();
    if (!widening || !isWidening(widening))
      continue;
    Location glue = builder.getUnknownLoc();
    factor.set(ViewOp::create(
        builder, glue, widening.getInput(),
        Extent::materialize(builder, glue, *getKnownExtents(factor.get()))));
    dense->setLoc(builder.getFusedLoc({widening.getLoc(), dense.getLoc()}));
  }
}

namespace {
/// Describes the kernel of one op. Its first loops are those of the result.
class KernelMaker {
public:
  KernelMaker(Operation *op, const Extents &shape, SoftmaxForm form)
      : op(op), form(form) {
    for (const Extent &extent : shape)
      kernel.loops.push_back({extent});
    kernel.outputs.push_back({nullptr, getElementTypeOrSelf(op->getResult(0)),
                              walk(llvm::seq<unsigned>(shape.size()))});
  }

  /// Null if no kernel can express the op.
  KernelOp make(OpBuilder &builder) {
    using namespace fgraph;
    if (op->hasTrait<ElementwiseOpTrait>())
      return makeElementwise(builder);
    bool described =
        TypeSwitch<Operation *, bool>(op)
            .Case<BroadcastOp, TransposeOp, GatherOp, GatherElementsOp,
                  GatherNdOp, DenseOp, MatmulOp, SoftmaxOp, LayerNormOp,
                  RmsNormOp>([&](auto typed) { return describe(typed); })
            .Case([&](SumOp sum) { return reduce(sum, Anchor::Sum); })
            .Case([&](MeanOp mean) { return reduce(mean, Anchor::Mean); })
            .Case([&](ReduceProdOp all) { return reduce(all, Anchor::Prod); })
            .Case([&](ReduceMaxOp max) { return reduce(max, Anchor::Max); })
            .Case([&](ReduceMinOp min) { return reduce(min, Anchor::Min); })
            .Case([&](ConvOp conv) { return convolve(builder, conv); })
            .Case([&](MaxPoolOp max) {
              return pool(builder, max, Anchor::MaxPool);
            })
            .Case([&](MeanPoolOp mean) {
              return pool(builder, mean, Anchor::MeanPool);
            })
            .Default(false);
    if (!described)
      return nullptr;
    return create(builder, [&](OpBuilder &inner, ValueRange values) {
      return SmallVector<Value>{form == SoftmaxForm::Logarithm
                                    ? values.back()
                                    : scaleAndShift(inner, values)};
    });
  }

private:
  KernelOp create(OpBuilder &builder, BodyBuilder epilogue) {
    SmallVector<Type> anchorTypes;
    if (getFamily(kernel.anchor) != AnchorFamily::Map)
      anchorTypes.append(form == SoftmaxForm::Logarithm ? 2 : 1,
                         kernel.outputs.front().elementType);
    kernel.simplifyLoops();
    return kernel.create(
        builder, op->getLoc(), anchorTypes,
        [&](OpBuilder &inner, ValueRange values) {
          SmallVector<Value> yielded(values);
          for (Value &factor : yielded)
            if (isContraction(kernel.anchor) &&
                factor.getType() != anchorTypes.front())
              factor = fgraph::CastOp::create(inner, inner.getUnknownLoc(),
                                              factor, anchorTypes.front());
          return yielded;
        },
        epilogue);
  }

  KernelOp makeElementwise(OpBuilder &builder) {
    for (Value operand : op->getOperands())
      kernel.extras.push_back(broadcast(operand, kernel.loops.size()));
    return create(builder, [&](OpBuilder &inner, ValueRange values) {
      Operation *scalar = inner.clone(*op);
      scalar->setLoc(inner.getUnknownLoc());
      scalar->setOperands(values);
      scalar->getResult(0).setType(getElementTypeOrSelf(op->getResult(0)));
      return SmallVector<Value>{scalar->getResult(0)};
    });
  }

  /// The first value, with a norm's scale and shift if it has them.
  Value scaleAndShift(OpBuilder &builder, ValueRange values) const {
    Location loc = builder.getUnknownLoc();
    if (values.size() == 1)
      return values[0];
    if (values.size() == 3)
      return fgraph::FmaOp::create(builder, loc, values[0], values[1],
                                   values[2]);
    if (hasScale)
      return fgraph::MulOp::create(builder, loc, values[0], values[1]);
    return fgraph::AddOp::create(builder, loc, values[0], values[1]);
  }

  template <typename Range>
  SmallVector<Dim, 4> walk(Range &&loops) const {
    SmallVector<Dim, 4> dims;
    for (unsigned loop : loops)
      dims.push_back({kernel.loops[loop].extent, loop});
    return dims;
  }

  /// `tensor` in its own shape, with no index yet.
  static Access read(Value tensor) {
    Access access{stripViews(tensor), getElementTypeOrSelf(tensor), {}};
    Extents extents = *getKnownExtents(tensor);
    for (const Extent &extent : extents)
      access.dims.push_back({extent});
    return access;
  }

  /// `tensor` broadcast as NumPy does against the loops before `end`.
  Access broadcast(Value tensor, size_t end) const {
    Access access = read(tensor);
    auto type = cast<ShapedType>(tensor.getType());
    for (auto [position, dim] : llvm::enumerate(access.dims))
      if (type.getDimSize(position) != 1)
        bind(dim, end - access.dims.size() + position);
    return access;
  }

  void bind(Dim &dim, unsigned loop) const {
    dim = {kernel.loops[loop].extent, loop};
  }

  unsigned addReducedLoop(const Extent &extent) {
    kernel.loops.push_back({extent, /*reduced=*/true});
    return kernel.loops.size() - 1;
  }

  bool describe(fgraph::BroadcastOp op) {
    kernel.extras.push_back(broadcast(op.getInput(), kernel.loops.size()));
    return true;
  }

  bool describe(fgraph::TransposeOp op) {
    Access &input = kernel.extras.emplace_back(read(op.getInput()));
    for (auto [loop, position] : llvm::enumerate(op.getPermutation()))
      bind(input.dims[position], loop);
    return true;
  }

  /// A table whose `count` dimensions from `first` on are looked up. Those
  /// before are walked by the first loops, and those after by the last.
  void lookUp(Value tensor, size_t first, size_t count) {
    kernel.anchor = Anchor::Gather;
    kernel.table = read(tensor);
    size_t rank = kernel.table->dims.size();
    for (auto [position, dim] : llvm::enumerate(kernel.table->dims)) {
      if (position < first)
        dim.loop = position;
      else if (position < first + count)
        dim.lookup = position - first;
      else
        dim.loop = kernel.loops.size() - rank + position;
    }
  }

  bool describe(fgraph::GatherOp op) {
    lookUp(op.getInput(), op.getAxis(), 1);
    kernel.sources.push_back(broadcast(
        op.getIndices(), op.getAxis() + op.getIndices().getType().getRank()));
    return true;
  }

  bool describe(fgraph::GatherElementsOp op) {
    lookUp(op.getInput(), op.getAxis(), 1);
    kernel.sources.push_back(broadcast(op.getIndices(), kernel.loops.size()));
    return true;
  }

  bool describe(fgraph::GatherNdOp op) {
    Access indices = read(op.getIndices());
    for (auto [loop, dim] : llvm::enumerate(llvm::drop_end(indices.dims)))
      bind(dim, loop);
    int64_t count = op.getIndices().getType().getShape().back();
    lookUp(op.getInput(), op.getBatchDims(), count);
    for (int64_t i = 0; i < count; ++i)
      kernel.sources.emplace_back(indices).dims.back().offset = i;
    return true;
  }

  bool describe(fgraph::DenseOp op) {
    kernel.anchor = Anchor::Dense;
    Access input = read(op.getInput()), weights = read(op.getWeights());
    unsigned columns = kernel.loops.size() - 1;
    bool transposed = op.getTransposed();
    unsigned depth = addReducedLoop(weights.dims[transposed].extent);
    input.dims = walk(llvm::seq(columns));
    input.dims.append(walk(ArrayRef(depth)));
    bind(weights.dims[transposed], depth);
    bind(weights.dims[!transposed], columns);
    kernel.sources = {input, weights};
    return true;
  }

  bool describe(fgraph::MatmulOp op) {
    kernel.anchor = Anchor::Matmul;
    size_t rank = kernel.loops.size();
    unsigned depth = addReducedLoop(read(op.getLhs()).dims.back().extent);
    Access lhs = broadcast(op.getLhs(), rank),
           rhs = broadcast(op.getRhs(), rank);
    bind(lhs.dims.back(), depth);
    bind(rhs.dims[rhs.dims.size() - 2], depth);
    kernel.sources = {lhs, rhs};
    return true;
  }

  /// The windows of the op's input, with loops for all but their channels.
  template <typename WindowOp>
  Access readWindows(OpBuilder &builder, WindowOp op) {
    Access input = read(op.getInput()), windows = input;
    windows.dims = walk(llvm::seq<unsigned>(input.dims.size() - 1));
    for (int64_t taps : op.getWindow())
      windows.dims.push_back({taps, addReducedLoop(taps)});
    windows.dims.push_back(op.getChannelsFirst() ? input.dims[1]
                                                 : input.dims.back());
    // Windows of one element at every position are the input itself.
    auto allAre = [](ArrayRef<int64_t> values, int64_t wanted) {
      return llvm::all_of(values, [&](int64_t x) { return x == wanted; });
    };
    if (!op.getChannelsFirst() && allAre(op.getWindow(), 1) &&
        allAre(op.getStrides(), 1) && allAre(op.getPads(), 0))
      return windows;

    Location loc = builder.getUnknownLoc();
    auto [shape, sizes] = decomposeMixedValues(
        Extent::materialize(builder, loc, windows.getExtents()));
    windows.buffer = WindowsOp::create(
        builder, loc, RankedTensorType::get(shape, input.elementType),
        input.view(builder, loc), sizes, shape, op.getStrides(),
        op.getDilations(), op.getPads().take_front(op.getStrides().size()),
        op.getChannelsFirst());
    return windows;
  }

  bool convolve(OpBuilder &builder, fgraph::ConvOp op) {
    kernel.anchor = Anchor::Conv;
    unsigned group = kernel.loops.size() - 1;
    Access windows = readWindows(builder, op), weights = read(op.getWeights());
    auto taps = llvm::seq<unsigned>(group + 1, kernel.loops.size());
    unsigned depth = addReducedLoop(weights.dims[taps.size()].extent);

    // The result's channels split into the groups and the columns of each.
    Extent &groups = kernel.loops[group].extent;
    Extent outputs = groups;
    groups = *windows.dims.pop_back_val().extent.divideBy(
        kernel.loops[depth].extent);
    unsigned column = kernel.loops.size();
    kernel.loops.push_back({*outputs.divideBy(groups)});
    kernel.outputs.front().dims.pop_back();
    kernel.outputs.front().dims.append(walk(std::array{group, column}));
    windows.dims.append(walk(std::array{group, depth}));
    weights.dims = walk(taps);
    weights.dims.append(walk(std::array{depth, group, column}));
    kernel.sources = {windows, weights};
    return true;
  }

  template <typename PoolOp>
  bool pool(OpBuilder &builder, PoolOp op, Anchor anchor) {
    kernel.anchor = anchor;
    unsigned channels = kernel.loops.size() - 1;
    bind(kernel.sources.emplace_back(readWindows(builder, op)).dims.back(),
         channels);
    return true;
  }

  template <typename ReduceOp>
  bool reduce(ReduceOp op, Anchor anchor) {
    kernel.anchor = anchor;
    Access &input = kernel.sources.emplace_back(read(op.getInput()));
    unsigned loop = 0;
    for (auto [position, dim] : llvm::enumerate(input.dims)) {
      bool isReduced = llvm::is_contained(op.getAxes(), position);
      bind(dim, isReduced ? addReducedLoop(dim.extent) : loop);
      loop += !isReduced || op.getKeepDims();
    }
    return true;
  }

  void normalize(Anchor anchor, Value input, size_t first, size_t end) {
    kernel.anchor = anchor;
    kernel.sources.push_back(broadcast(input, kernel.loops.size()));
    for (size_t loop = first; loop < end; ++loop)
      kernel.loops[loop].reduced = true;
  }

  bool describe(fgraph::SoftmaxOp op) {
    normalize(form == SoftmaxForm::Safe ? Anchor::SafeSoftmax : Anchor::Softmax,
              op.getInput(), op.getAxis(), op.getAxis() + 1);
    return true;
  }

  template <typename NormOp>
  bool describe(NormOp op) {
    normalize(isa<fgraph::LayerNormOp>(*op) ? Anchor::LayerNorm
                                            : Anchor::RmsNorm,
              op.getInput(), op.getAxis(), kernel.loops.size());
    kernel.epsilon = op.getEpsilonAttr();
    hasScale = op.getScale() != nullptr;
    for (Value operand : op->getOperands().drop_front())
      kernel.extras.push_back(broadcast(operand, kernel.loops.size()));
    return true;
  }

  Operation *op;
  /// What a softmax stands for.
  SoftmaxForm form;
  Kernel kernel;
  bool hasScale = false;
};
} // namespace

/// The sizes of a graph op's result, which `exposeSizes` left in its user.
static Extents getResultExtents(Value result) {
  std::optional<Extents> extents = getKnownExtents(result);
  return extents ? *extents
                 : *getKnownExtents(result.user_begin()->getResult(0));
}

/// Whether the sizes of `op` can be had without running it. They cannot if they
/// come from an op of another dialect, or if it is nested in one.
static bool hasResolvedSizes(Operation *op) {
  return llvm::none_of(op->getUsers(), llvm::IsaPred<tensor::DimOp>);
}

static void convert(IRRewriter &rewriter, Operation *op, SoftmaxForm form) {
  rewriter.setInsertionPoint(op);
  Value result = op->getResult(0);
  bool constant = !isa<fgraph::InsertOp>(op) &&
                  llvm::all_of(op->getOperands(), isConstant) &&
                  llvm::all_of(op->getResultTypes(), [](Type type) {
                    return cast<ShapedType>(type).hasStaticShape();
                  });
  // Constants are computed beforehand, even for a region that never runs.
  if (!isa<func::FuncOp>(op->getParentOp()))
    constant &= isSpeculatable(op);

  Value replacement;
  if (auto reshape = dyn_cast<fgraph::ReshapeOp>(op)) {
    replacement = reshape.getInput();
  } else if (isa<fgraph::ConcatOp, fgraph::SliceOp>(op)) {
    replacement = fuse::makePartKernel(rewriter, op, getResultExtents(result))
                      .getResult(0);
  } else if (op->getNumResults() == 1) {
    if (KernelOp kernel =
            KernelMaker(op, getResultExtents(result), form).make(rewriter))
      replacement = kernel.getResult(0);
  }
  if (constant && !isa<fgraph::ReshapeOp>(op))
    (replacement ? replacement.getDefiningOp() : op)
        ->setAttr(kConstantAttr, rewriter.getUnitAttr());
  if (!replacement)
    return;
  if (cast<ShapedType>(result.getType()).hasStaticShape())
    replaceWithView(rewriter, result, replacement);
  else
    result.replaceAllUsesWith(replacement); // Only views use it.
  rewriter.eraseOp(op);
}

namespace {
struct GraphToTensor : fuse::impl::GraphToTensorBase<GraphToTensor> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (partsOnly)
      return function.walk(fuse::convertStoredPart);
    // The views that expose sizes would hide the pattern.
    SmallVector<fuse::SpelledSoftmax> softmaxes =
        fuse::findSpelledSoftmaxes(function);
    exposeSizes(function);
    OpPassManager resolve(func::FuncOp::getOperationName());
    resolve.addPass(fgraph::createResolveShapes());
    if (failed(runPipeline(resolve, function)))
      return signalPassFailure();

    // Resolving erases what follows a check that always fails.
    DenseSet<Operation *> remaining;
    function.walk([&](Operation *op) {
      if (isGraphOp(op))
        remaining.insert(op);
    });
    DenseMap<Operation *, SoftmaxForm> forms;
    for (const fuse::SpelledSoftmax &parts : softmaxes)
      if (remaining.contains(parts.result) && hasResolvedSizes(parts.reader) &&
          hasResolvedSizes(parts.result))
        forms[parts.join()] = parts.form;
    function.walk(readNarrowFactors);
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) {
      if (isGraphOp(op) && !op->use_empty() && hasResolvedSizes(op))
        ops.push_back(op);
    });
    IRRewriter rewriter(&getContext());
    for (Operation *op : ops)
      convert(rewriter, op, forms.lookup(op));

    RewritePatternSet patterns(&getContext());
    KernelOp::getCanonicalizationPatterns(patterns, &getContext());
    (void)applyPatternsGreedily(function, std::move(patterns));
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    fgraph::createResolveShapes()->getDependentDialects(registry);
  }
};
} // namespace
