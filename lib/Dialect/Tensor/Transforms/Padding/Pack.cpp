// Carries out a plan. A packed buffer has the rows outermost, and then the
// other dimensions of the padded one in their order, so all its readers agree
// on it.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Support/Provenance.h"
#include "Spans.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;
using Values = SmallVector<Value>;

/// The dimensions of `access` but those along `loops`.
static SmallVector<Dim, 4> getOtherDims(const Access &access,
                                        TokenIndices loops) {
  return llvm::filter_to_vector<4>(
      access.dims, [&](const Dim &dim) { return !loops.contains(dim.loop); });
}

namespace {
class Packer {
public:
  Packer(func::FuncOp function, const Plan &plan)
      : function(function), plan(plan), batch(plan.mask.batch),
        b(fuse::withRule(plan.mask.input.getLoc(), kPackingRule),
          function.getContext()),
        i64(b.getI64Type()) {}

  void run();

private:
  Value pack(const Access &access, TokenIndices loops);
  Kernel describeUnpacking(Value buffer, Value rowOfToken,
                           const Extent &length) const;
  Value unpack(Value buffer, bool zeroes);
  Value unpackAt(Value buffer, const Dim &position);
  Value getRows(const Access &access, TokenIndices loops);
  void readSinglePositions(Kernel &kernel);

  using Inliner = function_ref<Values(OpBuilder &, Region &, ValueRange)>;
  KernelOp recreate(KernelOp op, const Kernel &kernel,
                    Inliner inliner = inlineBody);
  KernelOp runOnRows(KernelOp op, Step step);
  KernelOp runOnSequences(KernelOp op, Step step);
  KernelOp runPadded(KernelOp op, Step step);
  Value zeroPadding(Value buffer);
  void unpackResults();

  func::FuncOp function;
  const Plan &plan;
  const PaddedBatch &batch;
  ImplicitLocOpBuilder b;
  Type i64;
  Packing packing;
  /// For each packed result of an old kernel.
  DenseMap<Value, Value> rowsOf;
  /// The packed copies of each padded buffer, by their gathers' tables.
  DenseMap<Value, SmallVector<std::pair<SmallVector<int64_t>, Kernel>, 1>>
      packs;
};
} // namespace

/// A copy of a padded operand with a row for each kept token. It need not vary
/// along both loops, as position embeddings do not.
Value Packer::pack(const Access &access, TokenIndices loops) {
  Kernel kernel;
  kernel.anchor = Anchor::Gather;
  kernel.loops = {{packing.rows}};
  kernel.table = {access.buffer, access.elementType, {}};
  Access output = accessAlong(kernel, nullptr, access.elementType, {0});
  SmallVector<int64_t> offsets;
  for (const Dim &dim : access.dims) {
    Dim &looked = kernel.table->dims.emplace_back(Dim{dim.extent});
    if (loops.contains(dim.loop)) {
      looked.lookup = kernel.sources.size();
      offsets.push_back(dim.offset);
      kernel.sources.push_back(accessAlong(kernel,
                                           dim.loop == loops.position
                                               ? packing.positionOfRow
                                               : packing.sequenceOfRow,
                                           i64, {0}));
    } else {
      looked.loop = kernel.loops.size();
      kernel.loops.push_back({dim.extent});
      output.dims.push_back(looked);
    }
  }
  kernel.outputs = {output};
  kernel.simplifyLoops();
  for (const auto &[known, earlier] : packs[access.buffer])
    if (known == offsets && earlier.table == kernel.table &&
        earlier.sources == kernel.sources)
      return earlier.outputs.front().buffer;

  Value rows = emitKernel(
      b, kernel, access.elementType,
      [&](OpBuilder &s, ValueRange x) {
        Values indices(x);
        for (auto [index, offset] : llvm::zip_equal(indices, offsets))
          if (offset != 0)
            index = fgraph::AddOp::create(s, s.getUnknownLoc(), index,
                                          emitInteger(s, i64, offset));
        return indices;
      },
      passOn)[0];
  kernel.outputs.front().buffer = rows;
  packs[access.buffer].emplace_back(offsets, kernel);
  return rows;
}

/// A gather of the rows that `rowOfToken` names, for `length` positions.
Kernel Packer::describeUnpacking(Value buffer, Value rowOfToken,
                                 const Extent &length) const {
  const PackedBuffer &shape = plan.packed.at(buffer);
  Type element = getElementTypeOrSelf(buffer);
  Kernel kernel;
  kernel.anchor = Anchor::Gather;
  kernel.table = {rowsOf.at(buffer), element, {{packing.rows}}};
  kernel.table->dims.front().lookup = 0;
  Access &output = kernel.outputs.emplace_back(Access{nullptr, element, {}});
  for (auto [loop, extent] : llvm::enumerate(shape.extents)) {
    kernel.loops.push_back({loop == shape.dims.position ? length : extent});
    output.dims.push_back({kernel.loops.back().extent, loop});
    if (!shape.dims.contains(loop))
      kernel.table->dims.push_back(output.dims.back());
  }
  kernel.sources = {accessAlong(kernel, rowOfToken, i64,
                                {shape.dims.batch, shape.dims.position})};
  return kernel;
}

/// The padded form of a packed result, with what the graph has at the tokens
/// that are not kept. If it `zeroes`, all masked ones are 0 instead.
Value Packer::unpack(Value buffer, bool zeroes) {
  Type element = getElementTypeOrSelf(buffer);
  TypedAttr padding = plan.packed.at(buffer).padding;
  if (zeroes || !padding)
    padding = b.getZeroAttr(element);
  Kernel kernel = describeUnpacking(buffer, packing.rowOfToken, batch.length);
  kernel.extras = {{zeroes ? packing.isReal : packing.isKept, b.getI1Type(),
                    kernel.sources.front().dims}};
  kernel.sources.push_back(kernel.extras.front());
  Location loc = b.getUnknownLoc();
  return emitKernel(
      b, kernel, element,
      [&](OpBuilder &s, ValueRange x) {
        return Values{fgraph::SelectOp::create(s, loc, x[1], x[0],
                                               emitInteger(s, i64, 0))};
      },
      [&](OpBuilder &s, ValueRange x) {
        Value other = fgraph::ConstantOp::create(s, loc, element, padding);
        return Values{fgraph::SelectOp::create(s, loc, x[1], x[0], other)};
      })[0];
}

/// One position of a packed result, which the guards have kept.
Value Packer::unpackAt(Value buffer, const Dim &position) {
  // Only a map can read at an offset that a call decides.
  Kernel column;
  column.loops = {{batch.sequences}};
  column.outputs = {accessAlong(column, nullptr, i64, {0})};
  column.extras = {accessAlong(column, packing.rowOfToken, i64, {0})};
  column.extras.front().dims.push_back(position);
  Value rows = emitKernel(b, column, nullptr, nullptr, passOn)[0];
  return emitKernel(b, describeUnpacking(buffer, rows, 1),
                    getElementTypeOrSelf(buffer), passOn, passOn)[0];
}

Value Packer::getRows(const Access &access, TokenIndices loops) {
  Value rows = rowsOf.lookup(access.buffer);
  return rows ? rows : pack(access, loops);
}

void Packer::readSinglePositions(Kernel &kernel) {
  for (Access *input : getInputs(kernel)) {
    auto packed = plan.packed.find(input->buffer);
    if (packed == plan.packed.end())
      continue;
    if (auto dim = batch.findOnePosition(kernel, *input, packed->second.axes)) {
      Dim position = input->dims[*dim];
      position.loop.reset();
      input->buffer = unpackAt(input->buffer, position);
      input->dims.erase(input->dims.begin() + *dim);
    }
  }
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

KernelOp Packer::recreate(KernelOp op, const Kernel &kernel, Inliner inliner) {
  KernelOp created = kernel.create(
      b, op.getLoc(), ValueRange(op.getAnchorValues()).getTypes(),
      [&](OpBuilder &s, ValueRange x) {
        return inliner(s, op.getPrologue(), x);
      },
      [&](OpBuilder &s, ValueRange x) {
        return inliner(s, op.getEpilogue(), x);
      });
  created->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return created;
}

KernelOp Packer::runOnRows(KernelOp op, Step step) {
  Kernel &kernel = step.kernel;
  readSinglePositions(kernel);
  // Holes are no real tokens, and their rows must not widen a range.
  bool skipsHoles = step.kind == Step::kRange && plan.keepsHoles;
  if (skipsHoles)
    kernel.sources.push_back(
        accessAlong(kernel, packing.isReal, b.getI1Type(),
                    {step.loops.batch, step.loops.position}));
  SmallVector<Access *> inputs = getInputs(kernel);
  for (Access *access : kernel.getAccesses()) {
    SmallVector<Dim, 4> dims = getOtherDims(*access, step.loops);
    if (dims.size() == access->dims.size())
      continue;
    if (llvm::is_contained(inputs, access))
      access->buffer = getRows(*access, step.loops);
    dims.insert(dims.begin(), {packing.rows, step.loops.position});
    access->dims = dims;
  }
  kernel.loops[step.loops.position].extent = packing.rows;
  if (step.loops.batch)
    kernel.loops[*step.loops.batch].extent = 1;
  kernel.simplifyLoops();
  if (!skipsHoles)
    return recreate(op, kernel);
  return recreate(op, kernel, [&](OpBuilder &s, Region &body, ValueRange x) {
    if (&body == &op.getEpilogue())
      return inlineBody(s, body, x);
    Value term = inlineBody(s, body, x.drop_back()).front();
    Location loc = s.getUnknownLoc();
    Value identity = fgraph::ConstantOp::create(
        s, loc, term.getType(),
        s.getFloatAttr(term.getType(),
                       kernel.anchor == Anchor::Min ? INFINITY : -INFINITY));
    return Values{fgraph::SelectOp::create(s, loc, x.back(), term, identity)};
  });
}

KernelOp Packer::runOnSequences(KernelOp op, Step step) {
  Kernel &kernel = step.kernel;
  Location glue = b.getUnknownLoc();
  // Moves the tokens to the front, and returns the type of the packed rows.
  auto putTokensFirst = [&](Access &access, TokenIndices loops) {
    Access ordered = accessAlong(kernel, access.buffer, access.elementType,
                                 {loops.batch, loops.position});
    Access rows{access.buffer, access.elementType, {{packing.rows}}};
    for (const Dim &dim : getOtherDims(access, loops)) {
      ordered.dims.push_back(dim);
      rows.dims.push_back(dim);
    }
    access = ordered;
    return rows;
  };
  auto getType = [](const Access &access) {
    return RankedTensorType::get(
        llvm::map_to_vector(access.getExtents(),
                            std::mem_fn(&Extent::getStatic)),
        access.elementType);
  };

  SmallVector<unsigned> masks = getUsedArguments(
      op.getPrologue().front().back().getOperand(Attention::kScore));
  for (auto [position, input] : llvm::enumerate(getInputs(kernel))) {
    TokenIndices loops = step.loops;
    auto packed = plan.packed.find(input->buffer);
    if (packed != plan.packed.end()) {
      if (batch.getAxes(kernel, *input, loops) != packed->second.axes)
        loops.position = *step.query;
    } else if (plan.keepsHoles && llvm::is_contained(masks, position + 1)) {
      continue;
    } else if (!input->find(loops.position)) {
      if (!step.query || !input->find(*step.query))
        continue;
      loops.position = *step.query;
    }
    input->buffer = getRows(*input, loops);
    Access rows = putTokensFirst(*input, loops);
    input->buffer = FromPackedOp::create(b, glue, getType(*input),
                                         rows.view(b, glue), packing.spans);
  }
  SmallVector<RankedTensorType> types;
  if (step.query)
    for (Access &output : kernel.outputs)
      types.push_back(
          getType(putTokensFirst(output, {step.loops.batch, *step.query})));
  kernel.sortLoops();
  KernelOp created = recreate(op, kernel);
  for (auto [old, result, type] :
       llvm::zip(op.getResults(), created.getResults(), types))
    rowsOf[old] = ToPackedOp::create(b, glue, type, result, packing.spans,
                                     packing.rows.getSymbols().front());
  return created;
}

/// `body` with 0 for each of `terms` unless the last of the `arguments` holds.
static Values inlineGuarded(OpBuilder &b, Region &body, ValueRange arguments,
                            ArrayRef<Value> terms) {
  IRMapping mapping;
  auto define = [&](Value old, Value value) {
    Location loc = b.getUnknownLoc();
    if (llvm::is_contained(terms, old))
      value = fgraph::SelectOp::create(
          b, loc, arguments.back(), value,
          fgraph::ConstantOp::create(b, loc, value.getType(),
                                     b.getZeroAttr(value.getType())));
    mapping.map(old, value);
  };
  for (auto [old, argument] : llvm::zip(body.getArguments(), arguments))
    define(old, argument);
  for (Operation &op : body.front().without_terminator())
    define(op.getResult(0), b.clone(op, mapping)->getResult(0));
  return llvm::map_to_vector(
      body.front().back().getOperands(),
      [&](Value value) { return mapping.lookup(value); });
}

KernelOp Packer::runPadded(KernelOp op, Step step) {
  Kernel &kernel = step.kernel;
  readSinglePositions(kernel);
  for (Access *input : getInputs(kernel))
    if (plan.packed.contains(input->buffer))
      input->buffer = unpack(input->buffer, /*zeroes=*/false);
  auto addGuard = [&](Region &body, SmallVectorImpl<Access> &operands) {
    if (llvm::any_of(step.terms, [&](Value term) {
          return term.getParentRegion() == &body;
        }))
      operands.push_back(accessAlong(kernel, packing.isKept, b.getI1Type(),
                                     {step.loops.batch, step.loops.position}));
  };
  addGuard(op.getPrologue(), kernel.sources);
  addGuard(op.getEpilogue(), kernel.extras);
  kernel.simplifyLoops();
  return recreate(op, kernel, [&](OpBuilder &s, Region &body, ValueRange x) {
    return inlineGuarded(s, body, x, step.terms);
  });
}

Value Packer::zeroPadding(Value buffer) {
  const PackedBuffer &shape = plan.zeroed.at(buffer);
  Type element = getElementTypeOrSelf(buffer);
  Kernel kernel;
  for (const Extent &extent : shape.extents)
    kernel.loops.push_back({extent});
  Access whole = accessWhole(buffer, element, shape.extents);
  kernel.extras = {accessAlong(kernel, packing.isReal, b.getI1Type(),
                               {shape.dims.batch, shape.dims.position}),
                   whole};
  kernel.outputs = {whole};
  return emitKernel(
      b, kernel, nullptr, nullptr, [&](OpBuilder &s, ValueRange x) {
        Location loc = s.getUnknownLoc();
        Value zero =
            fgraph::ConstantOp::create(s, loc, element, s.getZeroAttr(element));
        return Values{fgraph::SelectOp::create(s, loc, x[0], x[1], zero)};
      })[0];
}

void Packer::unpackResults() {
  Operation *exit = function.front().getTerminator();
  b.setInsertionPoint(exit);
  for (OpOperand &result : exit->getOpOperands()) {
    Value buffer = stripViews(result.get());
    if (!plan.packed.contains(buffer) && !plan.zeroed.contains(buffer))
      continue;
    Value padded = plan.packed.contains(buffer)
                       ? unpack(buffer, /*zeroes=*/true)
                       : zeroPadding(buffer);
    result.set(ViewOp::create(b, b.getUnknownLoc(), padded,
                              materializeSizes(b, result.get()),
                              getElementTypeOrSelf(result.get())));
  }
}

void Packer::run() {
  Block &block = function.front();
  auto ops = llvm::filter_to_vector(
      llvm::make_pointer_range(block),
      [&](Operation *op) { return plan.steps.contains(op); });
  b.setInsertionPoint(ops.front());
  packing = emitPacking(b, plan);

  SmallVector<std::pair<Value, Value>> replaced;
  for (Operation *each : ops) {
    auto op = cast<KernelOp>(each);
    const Step &step = plan.steps.at(op);
    b.setInsertionPoint(op);
    KernelOp created = step.kind == Step::kAttention ? runOnSequences(op, step)
                       : step.kind == Step::kPadded  ? runPadded(op, step)
                                                     : runOnRows(op, step);
    for (auto [old, result] :
         llvm::zip_equal(op.getResults(), created.getResults())) {
      if (plan.packed.contains(old))
        rowsOf.try_emplace(old, result);
      else
        replaced.emplace_back(old, result);
    }
    if (step.kind == Step::kPadded)
      continue;
    created->setLoc(fuse::withRule(op.getLoc(), kPackingRule));
    if (created->hasAttr(kSavedBytesAttr))
      created->setAttr(kSavedBytesAttr, b.getI64IntegerAttr(-1));
  }
  unpackResults();

  IRRewriter rewriter(b.getContext());
  for (auto [old, result] : replaced) {
    rewriter.setInsertionPointAfterValue(result);
    replaceWithView(rewriter, old, result);
  }
  // The guards may read a mask that the graph computes after its first kernels.
  sortTopologically(&block);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

void ftensor::applyPlan(func::FuncOp function, const Plan &plan) {
  Packer(function, plan).run();
}
