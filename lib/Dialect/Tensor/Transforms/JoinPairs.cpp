// The join that gives a dense kernel's epilogue both columns of a pair, and the
// tables that keep such a kernel's rows in one loop.

#include "Fuse/Dialect/Tensor/IR/Pairs.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Join.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ftensor;
using fgraph::SelectOp;
using Values = SmallVector<Value>;

DenseElementsAttr ftensor::getPairMask(MLIRContext *context) {
  return DenseElementsAttr::get(
      RankedTensorType::get({2}, IntegerType::get(context, 1)),
      ArrayRef({true, false}));
}

/// Makes a copy that reverses one dimension of 2 a plain one, and gives its
/// loop.
static std::optional<unsigned> undoSwap(Kernel &copy) {
  Access &read = copy.extras.front();
  Dim *swapped = llvm::find_if(read.dims, [](const Dim &dim) {
    return dim.loop && dim.extent == 2 && dim.step == -1 && dim.offset == 1;
  });
  if (swapped == read.dims.end())
    return std::nullopt;
  swapped->step = 1;
  swapped->offset = 0;
  if (!copy.isWhole(read) || read.dims.size() != copy.loops.size())
    return std::nullopt;
  return swapped->loop;
}

/// Each of `accesses` at index 0 of `loop`, and then each at index 1.
static SmallVector<Access, 2> unroll(ArrayRef<Access> accesses, unsigned loop,
                                     size_t numLoops) {
  SmallVector<Dim> indices = matchLoops(numLoops, {}, {});
  SmallVector<Access, 2> both;
  for (int64_t index : {0, 1}) {
    indices[loop] = {1, std::nullopt, index};
    for (const Access &access : accesses)
      both.push_back(substituteLoops(access, indices));
  }
  return both;
}

/// Gives each column along `loop` its own sums. The new epilogue yields the
/// `kept` results, and then the one that is `swapped`.
static void splitSums(Join &join, unsigned loop, ArrayRef<unsigned> kept,
                      unsigned swapped) {
  Kernel &kernel = join.kernel;
  KernelOp product = join.first;
  size_t numSums = join.anchorTypes.size(), numExtras = kernel.extras.size();
  kernel.sources = unroll(kernel.sources, loop, kernel.loops.size());
  kernel.extras = unroll(kernel.extras, loop, kernel.loops.size());
  kernel.extras.push_back(
      {nullptr, IntegerType::get(product.getContext(), 1), {{2, loop}}});
  join.anchorTypes.resize(2 * numSums, Type(join.anchorTypes.front()));
  join.copies = 2;

  join.prologue = [=](OpBuilder &builder, ValueRange sources) mutable {
    size_t count = sources.size() / 2;
    Values factors =
        inlineBody(builder, product.getPrologue(), sources.take_front(count));
    Values more =
        inlineBody(builder, product.getPrologue(), sources.drop_front(count));
    llvm::append_range(factors, llvm::drop_begin(more));
    return factors;
  };
  join.epilogue = [=, kept = kept.vec()](OpBuilder &builder,
                                         ValueRange all) mutable {
    auto compute = [&](size_t index) {
      Values arguments(all.slice(index * numSums, numSums));
      llvm::append_range(arguments,
                         all.slice(2 * numSums + index * numExtras, numExtras));
      return inlineBody(builder, product.getEpilogue(), arguments);
    };
    Values first = compute(0), second = compute(1), yielded;
    Location loc = builder.getUnknownLoc();
    for (unsigned number : kept)
      yielded.push_back(SelectOp::create(builder, loc, all.back(),
                                         first[number], second[number]));
    yielded.push_back(SelectOp::create(builder, loc, all.back(),
                                       second[swapped], first[swapped]));
    return yielded;
  };
}

/// Whether a result is still the choice between two columns that `splitSums`
/// made it, so that the other choice is its partner.
static bool choosesColumn(KernelOp op, const Kernel &kernel, unsigned number,
                          unsigned loop) {
  Value result = op.getEpilogue().front().back().getOperand(number);
  auto choice = result.getDefiningOp<SelectOp>();
  size_t numSums = op.getAnchorValues().size();
  auto condition =
      choice ? dyn_cast<BlockArgument>(choice.getCondition()) : nullptr;
  if (!condition || condition.getArgNumber() < numSums)
    return false;
  const Access &mask = kernel.extras[condition.getArgNumber() - numSums];
  Attribute values;
  return matchPattern(mask.buffer, m_Constant(&values)) &&
         values == getPairMask(op.getContext()) && mask.find(loop) &&
         llvm::none_of(getUsedArguments(choice->getOperands().drop_front()),
                       [&](unsigned argument) {
                         return argument >= numSums &&
                                kernel.extras[argument - numSums].find(loop);
                       });
}

std::optional<Join> ftensor::planPairs(KernelOp product, KernelOp swap) {
  if (product.getAnchor() != Anchor::Dense || !swap.isCopy() ||
      !runTogether(product, swap) ||
      stripViews(swap.getExtras().front()).getDefiningOp() != product)
    return std::nullopt;
  Kernel copy(swap);
  std::optional<unsigned> reversed = undoSwap(copy);
  if (!reversed)
    return std::nullopt;
  Join join{product,
            swap,
            Kernel(product),
            SmallVector<Type>(ValueRange(product.getAnchorValues()).getTypes()),
            copyOf(product.getPrologue()),
            {}};
  Kernel &kernel = join.kernel;
  LoopList pair = getPairLoop(kernel);
  Access &read = copy.extras.front();
  unsigned swapped = getResultNumber(read);
  if (failed(align(kernel, kernel.outputs[swapped], copy, read)) ||
      !join.checkPaths())
    return std::nullopt;
  SmallVector<Dim> indices =
      matchLoops(copy.loops.size(), read, kernel.outputs[swapped]);
  unsigned loop = *indices[*reversed].loop;
  if (kernel.dependsOn(product.getPrologue().front().back().getOperand(0),
                       loop) ||
      (!pair.empty() && (pair.front() != loop ||
                         !choosesColumn(product, kernel, swapped, loop))))
    return std::nullopt;

  llvm::erase_if(kernel.outputs, [&](const Access &output) {
    return !isReadBesides(output.buffer, swap);
  });
  auto kept = llvm::map_to_vector(kernel.outputs, getResultNumber);
  kernel.outputs.push_back(substituteLoops(copy.outputs.front(), indices));
  if (pair.empty()) {
    splitSums(join, loop, kept, swapped);
  } else {
    join.epilogue = [=](OpBuilder &builder, ValueRange arguments) mutable {
      Values results = inlineBody(builder, product.getEpilogue(), arguments);
      auto yielded = llvm::map_to_vector<6>(
          kept, [&](unsigned number) { return results[number]; });
      auto choice = results[swapped].getDefiningOp<SelectOp>();
      yielded.push_back(
          SelectOp::create(builder, choice.getLoc(), choice.getCondition(),
                           choice.getOnFalse(), choice.getOnTrue()));
      return yielded;
    };
  }
  kernel.simplifyLoops();
  return join;
}

/// Stores `table`, which `kernel` reads, in the shape of `repeated`.
static Value repeat(OpBuilder &builder, const Kernel &kernel,
                    const Access &table, const Access &repeated) {
  Kernel copy;
  for (auto [position, loop] : llvm::enumerate(kernel.loops))
    copy.loops.push_back({repeated.find(position) ? loop.extent : 1});
  copy.extras = {table};
  copy.outputs = {repeated};
  copy.simplifyLoops();
  Operation *source = table.buffer.getDefiningOp();
  KernelOp op = copy.create(
      builder, source ? source->getLoc() : table.buffer.getLoc(), {}, nullptr,
      [](OpBuilder &, ValueRange values) { return Values(values); });
  if (op.getSizes().empty() && isConstant(table.buffer))
    op->setAttr(kConstantAttr, builder.getUnitAttr());
  return op.getResult(0);
}

void ftensor::mergeRowsOfPairs(KernelOp op) {
  // So many rows of one text fill their register tiles.
  constexpr int64_t kManyRows = 64;
  if (op.getAnchor() != Anchor::Dense || op->hasAttr(kConstantAttr) ||
      getStrategy(op))
    return;
  Kernel kernel(op);
  if (getPairLoop(kernel).empty())
    return;
  LoopList rows = Product(op).rows;
  if (rows.size() < 2 ||
      kernel.loops[rows.back()].extent.getStatic() >= kManyRows)
    return;

  Kernel merged = kernel;
  SmallVector<size_t> tables;
  for (auto [position, extra] : llvm::enumerate(merged.extras)) {
    size_t count = llvm::count_if(extra.dims, [&](const Dim &dim) {
      return dim.loop && llvm::is_contained(rows, *dim.loop);
    });
    if (count == 0 || count == rows.size())
      continue;
    Access repeated{nullptr, extra.elementType, {}};
    for (unsigned loop : joinLoops(
             {rows, llvm::to_vector(llvm::seq<unsigned>(kernel.loops.size()))}))
      if (!repeated.find(loop) &&
          (extra.find(loop) || llvm::is_contained(rows, loop)))
        repeated.dims.push_back({kernel.loops[loop].extent, loop});
    extra = repeated;
    tables.push_back(position);
  }
  SmallVector<Access, 2> shapes = merged.extras;
  merged.simplifyLoops();
  if (tables.empty() || merged.loops.size() == kernel.loops.size())
    return;

  IRRewriter rewriter(op);
  for (size_t position : tables)
    merged.extras[position].buffer =
        repeat(rewriter, kernel, kernel.extras[position], shapes[position]);
  KernelOp rebuilt = merged.create(
      rewriter, op.getLoc(), ValueRange(op.getAnchorValues()).getTypes(),
      copyOf(op.getPrologue()), copyOf(op.getEpilogue()));
  rebuilt->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  for (auto [old, result] :
       llvm::zip_equal(op.getResults(), rebuilt.getResults()))
    replaceWithView(rewriter, old, result);
  rewriter.eraseOp(op);
}
