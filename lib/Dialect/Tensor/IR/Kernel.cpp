// Reads a kernel from its op, and writes it back.

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;
using fuse::Extents;

std::optional<Extents> ftensor::getKnownExtents(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  if (type.hasStaticShape())
    return Extents(type.getShape().begin(), type.getShape().end());
  if (auto view = tensor.getDefiningOp<ViewOp>())
    return Extent::from(view.getMixedSizes());
  if (auto windows = tensor.getDefiningOp<WindowsOp>())
    return Extent::from(windows.getMixedSizes());
  if (auto kernel = tensor.getDefiningOp<KernelOp>()) {
    ArrayRef<Attribute> maps =
        kernel.getMaps().getValue().take_back(kernel.getNumResults());
    auto map = maps[cast<OpResult>(tensor).getResultNumber()];
    return Extent::from(applyPermutationMap<OpFoldResult>(
        cast<AffineMapAttr>(map).getValue(), kernel.getMixedSizes()));
  }
  return std::nullopt;
}

/// Adds the terms of `index` to `dim`.
static bool addTerms(Dim &dim, AffineExpr index) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return !llvm::AddOverflow(dim.offset, constant.getValue(), dim.offset);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index))
    return !std::exchange(dim.lookup, symbol.getPosition());
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return !std::exchange(dim.loop, loop.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(index);
  if (binary.getKind() == AffineExprKind::Add)
    return addTerms(dim, binary.getLHS()) && addTerms(dim, binary.getRHS());
  auto step = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (binary.getKind() != AffineExprKind::Mul || !step ||
      !isa<AffineDimExpr>(binary.getLHS()))
    return false;
  dim.step = step.getValue();
  return ShapedType::isStatic(dim.step) && addTerms(dim, binary.getLHS());
}

std::optional<Dim> Dim::fromIndex(AffineExpr index) {
  Dim dim;
  return addTerms(dim, index) ? std::optional(dim) : std::nullopt;
}

Extents Access::getExtents() const {
  Extents extents;
  for (const Dim &dim : dims)
    extents.push_back(dim.extent);
  return extents;
}

std::optional<unsigned> Access::find(unsigned loop) const {
  for (auto [position, dim] : llvm::enumerate(dims))
    if (dim.loop == loop)
      return position;
  return std::nullopt;
}

std::optional<unsigned> Access::getLastLoop() const {
  return dims.empty() ? std::nullopt : dims.back().loop;
}

size_t Access::countLoops() const {
  return llvm::count_if(dims, [](const Dim &dim) { return dim.loop; });
}

bool Access::isStrided() const {
  return llvm::any_of(dims, [](const Dim &dim) { return dim.isStrided(); });
}

AffineMap Access::getMap(unsigned numLoops, Extents *shifts) const {
  MLIRContext *context = elementType.getContext();
  SmallVector<AffineExpr> indices;
  unsigned numSymbols = 0;
  for (const Dim &dim : dims) {
    AffineExpr index = getAffineConstantExpr(0, context);
    if (dim.loop)
      index = getAffineDimExpr(*dim.loop, context) * dim.step;
    std::optional<unsigned> symbol = dim.lookup;
    if (dim.shift != 0) {
      symbol = shifts->size();
      shifts->push_back(dim.shift);
    }
    if (symbol) {
      index = index + getAffineSymbolExpr(*symbol, context);
      numSymbols = std::max(numSymbols, *symbol + 1);
    }
    indices.push_back(index + dim.offset);
  }
  return AffineMap::get(numLoops, numSymbols, indices, context);
}

Value Access::view(OpBuilder &builder, Location loc, Type asType) const {
  return builder.createOrFold<ViewOp>(
      loc, buffer, Extent::materialize(builder, loc, getExtents()),
      asType ? asType : elementType);
}

static Access readAccess(Value tensor, AffineMap map, ArrayRef<Loop> loops,
                         ValueRange offsets = {}) {
  auto type = cast<ShapedType>(tensor.getType());
  Access access{stripViews(tensor), type.getElementType(), {}};
  std::optional<Extents> extents = getKnownExtents(tensor);
  for (auto [position, index] : llvm::enumerate(map.getResults())) {
    Dim &dim = access.dims.emplace_back(*Dim::fromIndex(index));
    if (dim.lookup && !offsets.empty())
      dim.shift = Extent(offsets[*std::exchange(dim.lookup, std::nullopt)]);
    if (extents)
      dim.extent = (*extents)[position];
    else if (!type.isDynamicDim(position))
      dim.extent = type.getDimSize(position);
    else // The verifier allows nothing else.
      dim.extent = loops[*dim.loop].extent;
  }
  return access;
}

Kernel::Kernel(KernelOp op)
    : anchor(op.getAnchor()), epsilon(op.getEpsilonAttr()),
      prologueInputs(AnchorInterface::get(anchor).getPrologueInputs(op)) {
  for (const Extent &extent : Extent::from(op.getMixedSizes()))
    loops.push_back({extent});
  for (int64_t loop : op.getOver())
    loops[loop].reduced = true;

  ValueRange offsets = op.getOffsets();
  auto map = op.getMaps().getAsValueRange<AffineMapAttr>().begin();
  for (Value source : op.getSources())
    sources.push_back(readAccess(source, *map++, loops, offsets));
  if (op.getTable())
    table = readAccess(op.getTable(), *map++, loops);
  for (Value extra : op.getExtras())
    extras.push_back(readAccess(extra, *map++, loops, offsets));
  for (Value result : op.getResults())
    outputs.push_back(readAccess(result, *map++, loops));
}

SmallVector<Access *> Kernel::getAccesses() {
  SmallVector<Access *> accesses(llvm::make_pointer_range(sources));
  if (table)
    accesses.push_back(&*table);
  llvm::append_range(accesses, llvm::make_pointer_range(extras));
  llvm::append_range(accesses, llvm::make_pointer_range(outputs));
  return accesses;
}

SmallVector<const Access *> Kernel::getAccesses() const {
  return llvm::to_vector_of<const Access *>(
      const_cast<Kernel *>(this)->getAccesses());
}

bool Kernel::hasStridedInput() const {
  return llvm::any_of(llvm::concat<const Access>(sources, extras),
                      [](const Access &input) { return input.isStrided(); });
}

static void fillBody(OpBuilder &builder, Region &body, TypeRange leading,
                     ArrayRef<Access> operands, BodyBuilder fill) {
  OpBuilder::InsertionGuard guard(builder);
  // The kernel has the location. A copy on each scalar would only bloat the IR.
  Location loc = builder.getUnknownLoc();
  Block *block = builder.createBlock(&body);
  for (Type type : leading)
    block->addArgument(type, loc);
  for (const Access &operand : operands)
    block->addArgument(operand.elementType, loc);
  YieldOp::create(builder, loc, fill(builder, block->getArguments()));
}

KernelOp Kernel::create(OpBuilder &builder, Location loc, TypeRange anchorTypes,
                        BodyBuilder prologue, BodyBuilder epilogue) const {
  Location glue = builder.getUnknownLoc();
  SmallVector<OpFoldResult> mixedSizes;
  SmallVector<int64_t> over;
  for (auto [position, loop] : llvm::enumerate(loops)) {
    mixedSizes.push_back(loop.extent.materialize(builder, glue));
    if (loop.reduced)
      over.push_back(static_cast<int64_t>(position));
  }
  auto [staticSizes, sizes] = decomposeMixedValues(mixedSizes);

  auto view = [&](const Access &access) { return access.view(builder, glue); };
  auto sourceViews = llvm::map_to_vector(sources, view);
  Value tableView = table ? view(*table) : Value();
  auto extraViews = llvm::map_to_vector(extras, view);
  auto empties = llvm::map_to_vector(outputs, [&](const Access &out) -> Value {
    return tensor::EmptyOp::create(
        builder, glue,
        applyPermutationMap<OpFoldResult>(out.getMap(loops.size()), mixedSizes),
        out.elementType);
  });
  Extents shifts;
  auto maps = llvm::map_to_vector(getAccesses(), [&](const Access *access) {
    return access->getMap(loops.size(), &shifts);
  });
  sizes.append(getValueOrCreateConstantIndexOp(
      builder, glue, Extent::materialize(builder, glue, shifts)));

  auto op = KernelOp::create(builder, loc, ValueRange(empties).getTypes(),
                             anchor, sizes, staticSizes, over, sourceViews,
                             tableView, extraViews, empties,
                             builder.getAffineMapArrayAttr(maps), epsilon);
  if (AnchorInterface::get(anchor).hasPrologue())
    fillBody(builder, op.getPrologue(), prologueInputs, sources, prologue);
  fillBody(builder, op.getEpilogue(), anchorTypes, extras, epilogue);
  return op;
}

SmallVector<Value> ftensor::inlineBody(OpBuilder &builder, Region &body,
                                       ValueRange arguments) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &op : body.front().without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(
      body.front().back().getOperands(),
      [&](Value value) { return mapping.lookup(value); });
}

SmallVector<OpFoldResult> ftensor::materializeSizes(OpBuilder &builder,
                                                    Value tensor) {
  Location loc = builder.getUnknownLoc();
  std::optional<Extents> extents = getKnownExtents(tensor);
  if (!extents)
    return tensor::getMixedSizes(builder, loc, tensor);
  SmallVector<OpFoldResult> sizes = Extent::materialize(builder, loc, *extents);
  for (auto [position, size] : llvm::enumerate(sizes))
    if (cast<ShapedType>(tensor.getType()).isDynamicDim(position))
      size = getValueOrCreateConstantIndexOp(builder, loc, size);
  return sizes;
}

void ftensor::replaceWithView(RewriterBase &rewriter, Value result,
                              Value replacement) {
  rewriter.replaceAllUsesWith(result, rewriter.createOrFold<ViewOp>(
                                          rewriter.getUnknownLoc(), replacement,
                                          materializeSizes(rewriter, result),
                                          getElementTypeOrSelf(result)));
}

Value ftensor::createCopy(OpBuilder &builder, Location loc, Value tensor,
                          const Extent &rowLength) {
  SmallVector<OpFoldResult> sizes = materializeSizes(builder, tensor);
  Extent count = Extent::product(Extent::from(sizes));
  Value buffer = stripViews(tensor);
  Kernel kernel;
  kernel.loops = {{count}};
  kernel.extras =
      kernel.outputs = {{buffer, getElementTypeOrSelf(buffer), {{count, 0}}}};
  if (rowLength != 1 && rowLength != count)
    (void)kernel.splitDim(kernel.outputs.front(), 0, rowLength);
  KernelOp op = kernel.create(builder, loc, {}, nullptr,
                              [](OpBuilder &, ValueRange values) {
                                return SmallVector<Value>(values);
                              });
  return ViewOp::create(builder, loc, op.getResult(0), sizes,
                        getElementTypeOrSelf(tensor));
}

SmallVector<Operation *> ftensor::getReaders(Value value) {
  llvm::SmallSetVector<Operation *, 4> readers;
  for (Operation *user : value.getUsers()) {
    if (isa<ViewOp>(user))
      readers.insert_range(getReaders(user->getResult(0)));
    else
      readers.insert(user);
  }
  return SmallVector<Operation *>(readers.getArrayRef());
}

bool ftensor::hasManyReaders(Value value) {
  constexpr unsigned kFewUses = 32;
  unsigned uses = 0;
  for (SmallVector<Value> pending{value}; !pending.empty();) {
    for (Operation *user : pending.pop_back_val().getUsers()) {
      if (++uses > kFewUses)
        return true;
      if (isa<ViewOp>(user))
        pending.push_back(user->getResult(0));
    }
  }
  return false;
}

void ftensor::eraseWithViews(RewriterBase &rewriter, Operation *op) {
  while (!op->use_empty())
    eraseWithViews(rewriter, *op->user_begin());
  rewriter.eraseOp(op);
}

SetVector<Value> ftensor::getSlice(ValueRange values) {
  SetVector<Value> slice(values.begin(), values.end());
  for (size_t next = 0; next < slice.size(); ++next)
    if (Operation *op = slice[next].getDefiningOp())
      slice.insert_range(op->getOperands());
  return slice;
}

SmallVector<unsigned> ftensor::getUsedArguments(ValueRange values) {
  SmallVector<unsigned> positions;
  for (Value value : getSlice(values))
    if (auto argument = dyn_cast<BlockArgument>(value))
      positions.push_back(argument.getArgNumber());
  llvm::sort(positions);
  return positions;
}

bool Kernel::dependsOn(Value value, unsigned loop) const {
  size_t numLeading = prologueInputs.size();
  return llvm::any_of(getUsedArguments(value), [&](unsigned argument) {
    return argument >= numLeading && sources[argument - numLeading].find(loop);
  });
}
