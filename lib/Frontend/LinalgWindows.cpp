// Finds convolution and pooling, in any layout, in a reduction's indexing maps.

#include "Reduction.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;

namespace {
/// Some axes of the image, and the loop that walks each.
struct Axes {
  SmallVector<int64_t> axes;
  LoopList loops;

  void add(size_t axis, unsigned loop) {
    axes.push_back(static_cast<int64_t>(axis));
    loops.push_back(loop);
  }
  size_t size() const { return loops.size(); }
};

/// The part that each loop plays.
struct Roles {
  Axes batch, positions, groups, depth;
  /// The loops within a window, and those that only the filter and result have.
  LoopList taps, columns;
  Sliding sliding;
};
} // namespace

/// `loop * factor`, for a positive factor.
static std::optional<std::pair<unsigned, int64_t>>
matchMultiple(AffineExpr index) {
  int64_t factor = 1;
  if (index.getKind() == AffineExprKind::Mul) {
    auto product = cast<AffineBinaryOpExpr>(index);
    auto constant = dyn_cast<AffineConstantExpr>(product.getRHS());
    factor = constant ? constant.getValue() : 0;
    index = product.getLHS();
  }
  auto loop = dyn_cast<AffineDimExpr>(index);
  if (!loop || factor < 1)
    return std::nullopt;
  return std::pair(loop.getPosition(), factor);
}

/// Takes `position * stride + tap * dilation` as a spatial axis.
static LogicalResult addWindow(Roles &roles, const Reduction &reduction,
                               size_t axis, AffineExpr index) {
  if (index.getKind() != AffineExprKind::Add)
    return failure();
  auto position = matchMultiple(cast<AffineBinaryOpExpr>(index).getLHS());
  auto tap = matchMultiple(cast<AffineBinaryOpExpr>(index).getRHS());
  if (!position || !tap)
    return failure();
  if (llvm::is_contained(reduction.kept, tap->first))
    std::swap(position, tap);
  roles.positions.add(axis, position->first);
  roles.taps.push_back(tap->first);
  roles.sliding.strides.push_back(position->second);
  roles.sliding.dilations.push_back(tap->second);
  roles.sliding.pads.append(2, 0);
  return success(llvm::is_contained(reduction.kept, position->first) &&
                 llvm::is_contained(reduction.reduced, tap->first));
}

/// `inFilter` is empty for pooling.
static FailureOr<Roles> findRoles(const Reduction &reduction, AffineMap image,
                                  const llvm::SmallBitVector &inFilter) {
  Roles roles;
  bool isPooling = inFilter.empty();
  for (auto [axis, index] : llvm::enumerate(image.getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(index);
    if (!dim) {
      if (failed(addWindow(roles, reduction, axis, index)))
        return failure();
      continue;
    }
    unsigned loop = dim.getPosition();
    if (llvm::is_contained(reduction.reduced, loop))
      roles.depth.add(axis, loop);
    else if (isPooling ? axis > 0 : inFilter[loop])
      roles.groups.add(axis, loop);
    else
      roles.batch.add(axis, loop);
  }
  for (unsigned loop : reduction.kept)
    if (!image.isFunctionOfDim(loop))
      roles.columns.push_back(loop);

  auto all = llvm::to_vector_of<int64_t>(llvm::concat<const unsigned>(
      roles.batch.loops, roles.positions.loops, roles.groups.loops,
      roles.depth.loops, roles.taps, roles.columns));
  if (roles.taps.empty() || all.size() != image.getNumDims() ||
      !isPermutationVector(all))
    return failure();
  // The graph wants a window and channels of static size.
  for (unsigned loop : llvm::concat<const unsigned>(
           roles.groups.loops, roles.depth.loops, roles.taps, roles.columns))
    if (reduction.nest.sizes[loop].getConstant().value_or(0) < 1)
      return failure();
  if (isPooling ? roles.depth.size() > 0 || !roles.columns.empty()
                : llvm::any_of(roles.positions.loops,
                               [&](unsigned loop) { return inFilter[loop]; }))
    return failure();
  return roles;
}

/// The image as [n, x..., c], or as [n, c, x...] if it has that order already.
static Value arrangeImage(Draft &graph, const LoopNest &nest, Value image,
                          Roles &roles) {
  SmallVector<int64_t> shape(typeOf(image).getShape()), channels;
  for (const Axes *part : {&roles.groups, &roles.depth})
    for (auto [axis, loop] : llvm::zip_equal(part->axes, part->loops)) {
      shape[axis] = *nest.sizes[loop].getConstant();
      channels.push_back(axis);
    }
  auto getOrder = [&](ArrayRef<int64_t> second, ArrayRef<int64_t> third) {
    return llvm::to_vector_of<int64_t>(
        llvm::concat<const int64_t>(roles.batch.axes, second, third));
  };
  bool channelsFirst =
      !channels.empty() &&
      isIdentityPermutation(getOrder(channels, roles.positions.axes));
  roles.sliding.channelsFirst = channelsFirst;

  image = graph.fit(image, typeOf(image).clone(shape));
  if (!channelsFirst)
    image = graph.transpose(image, getOrder(roles.positions.axes, channels));
  SmallVector<size_t> counts(roles.positions.size() + 2, 1);
  counts.front() = roles.batch.size();
  (channelsFirst ? counts[1] : counts.back()) = channels.size();
  return graph.mergeAxes(image, counts);
}

static Value convolve(Draft &graph, const LoopNest &nest, Value image,
                      Value filter, const Roles &roles) {
  auto order = llvm::to_vector_of<unsigned>(llvm::concat<const unsigned>(
      roles.taps, roles.depth.loops, roles.groups.loops, roles.columns));
  SmallVector<size_t> counts(roles.taps.size(), 1);
  counts.append(
      {roles.depth.size(), roles.groups.size() + roles.columns.size()});
  Value weights =
      graph.mergeAxes(Tabulator(graph, nest, order).tabulate(filter), counts);
  return roles.sliding.create<fgraph::ConvOp>(graph, image, weights);
}

static Value pool(Draft &graph, const Reduction &reduction, Value image,
                  const Roles &roles) {
  SmallVector<int64_t> window = llvm::map_to_vector(
      reduction.nest.getSizes(roles.taps), std::mem_fn(&Size::getOffset));
  if (reduction.extremum)
    return reduction.extremum->through(graph, image, [&](Value terms) {
      return roles.sliding.create<fgraph::MaxPoolOp>(graph, terms, window);
    });
  Value mean = roles.sliding.create<fgraph::MeanPoolOp>(graph, image, window);
  return graph.create<fgraph::MulOp>(
      mean, graph.like(mean, static_cast<double>(computeProduct(window))));
}

/// The operand that `factor` is an element of, perhaps in a wider float.
static const LoopNest::Operand *findImage(const LoopNest &nest, Value factor) {
  if (auto widening = factor.getDefiningOp<arith::ExtFOp>())
    factor = widening.getIn();
  const LoopNest::Operand *operand = nest.getOperand(factor);
  return operand && !operand->isCarried &&
                 !operand->map.isProjectedPermutation(true)
             ? operand
             : nullptr;
}

Value fuse::convertWindows(Draft &graph, const Reduction &reduction) {
  const LoopNest &nest = reduction.nest;
  Type element = reduction.term.getType();
  // The graph has no minimum of a window, and sums only floats.
  if (reduction.extremum ? !reduction.extremum->isMax || element.isInteger(1)
                         : !isa<FloatType>(element))
    return {};
  auto [pixel, filter] =
      reduction.getFactors().value_or(std::pair(reduction.term, Value()));
  if (filter && !findImage(nest, pixel))
    std::swap(pixel, filter);
  const LoopNest::Operand *operand = findImage(nest, pixel);
  if (!operand)
    return {};
  FailureOr<Roles> roles =
      findRoles(reduction, operand->map,
                filter ? nest.getLoops(filter) : llvm::SmallBitVector());
  if (failed(roles))
    return {};

  Value image = operand->value;
  // Where a NaN is ignored, padding is a number but what lies outside is none.
  if (!reduction.extremum || !reduction.extremum->ignoresNan)
    image = roles->sliding.absorbPadding(image, roles->positions.axes,
                                         reduction.extremum.has_value());
  image = graph.cast(arrangeImage(graph, nest, image, *roles), element);
  Value result = filter ? convolve(graph, nest, image, filter, *roles)
                        : pool(graph, reduction, image, *roles);
  if (!result)
    return {};

  // The loops may stop before the windows reach the end of the image.
  SymbolicShape sizes = graph.getShape(result);
  llvm::copy(nest.getSizes(roles->positions.loops), sizes.begin() + 1);
  result = graph.extractSlice(result, SymbolicShape(sizes.size(), 0), sizes);
  auto loops = llvm::to_vector_of<unsigned>(
      llvm::concat<const unsigned>(roles->batch.loops, roles->positions.loops,
                                   roles->groups.loops, roles->columns));
  return reduction.arrange(graph, graph.reshape(result, nest.getSizes(loops)),
                           loops);
}
