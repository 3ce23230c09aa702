// A loop is an `scf.for` if nothing ends it early, and else an `scf.while`.

#include "Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fuse::onnx_import {

/// After this many, all carried sizes are taken to vary. Each trial may find
/// only one, as when values pass along a chain.
constexpr int kMaxTrials = 8;
/// The first capacity of a stack that grows by doubling.
constexpr int64_t kFirstRows = 8;

static bool isTrue(Value flag) { return !flag || matchPattern(flag, m_One()); }

static SymbolicShape prepend(const Size &first, ArrayRef<Size> rest) {
  SymbolicShape shape = {first};
  llvm::append_range(shape, rest);
  return shape;
}

namespace {
/// One trial of a loop's body, which takes the sizes that are not known to vary
/// to stay as they start.
class LoopBuilder {
public:
  LoopBuilder(OnnxBuilder &b, const Loop &loop, Findings &findings)
      : b(b), sizes(b.getChecks().getAnalysis()), loop(loop),
        varying(findings.varying), body(b) {}

  /// Returns whether the iteration bears the assumption out.
  bool tryBody(BodyBuilder buildBody);
  Tensors finish();

private:
  Tensor addArgument(const SymbolicShape &shape, Type element);
  Tensor makeRoom(const Tensor &stack, ArrayRef<Size> row);
  Value push(const Tensor &row);
  SmallVector<Value> getInitialValues();
  ValueRange createFor(ValueRange initial);
  ValueRange createWhile(ValueRange initial, Size &count);
  bool isCounted() const { return isTrue(loop.starts) && isTrue(next.goesOn); }

  OnnxBuilder &b;
  SizeAnalysis &sizes;
  const Loop &loop;
  decltype(Findings::varying) &varying;
  NestedBlock body;
  Size counter;
  Iteration next;
  /// Of the carried values and then the stacks. Invalid where they vary.
  SmallVector<SymbolicShape> shapes;
  SmallVector<Type> types;
};
} // namespace

Tensor LoopBuilder::addArgument(const SymbolicShape &shape, Type element) {
  shapes.push_back(shape);
  types.push_back(getTensorType(shape, element));
  return b.defineTensor(
      body.getBlock().addArgument(types.back(), b.atEnd().getLoc()), shape,
      "what a loop carries");
}

bool LoopBuilder::tryBody(BodyBuilder buildBody) {
  counter = b.defineIndex(body.getBlock().addArgument(
                              b.getTypes().getIndexType(), b.atEnd().getLoc()),
                          "a loop's counter");
  Tensors carried;
  for (auto [position, initial] : llvm::enumerate(loop.initial)) {
    SymbolicShape shape = b.getShape(initial);
    for (auto [axis, size] : llvm::enumerate(shape))
      if (varying.contains({position, axis}))
        size = Size::invalid();
    carried.push_back(addArgument(shape, initial.getElementType()));
  }
  // Neither can fail, unless the body never runs.
  (void)b.getSizeTable().learn(atMost(0, counter));
  if (loop.limit)
    (void)b.getSizeTable().learn(atMost(counter + 1, *loop.limit));

  next = buildBody(counter, carried);
  if (next.results.size() < carried.size())
    b.fail("the body gives {0} of {1} carried values", next.results.size(),
           carried.size());
  size_t known = varying.size();
  for (auto [position, before] : llvm::enumerate(carried)) {
    if (b.hasFailed())
      break;
    const Tensor &after = next.results[position];
    if (after.getRank() != before.getRank() ||
        after.getElementType() != before.getElementType())
      b.fail("carried value {0} starts as {1} and becomes {2}, but its rank "
             "and element type must stay",
             position, before.value.getType(), after.value.getType());
    for (auto [axis, size] : llvm::enumerate(before.shape))
      if (!b.getSizeTable().isCertain(equal(size, after.getDim(axis))))
        varying.insert({position, axis});
  }
  return varying.size() == known;
}

/// Gives `stack` a free row of the shape `row`, which its first iteration sets.
Tensor LoopBuilder::makeRoom(const Tensor &stack, ArrayRef<Size> row) {
  Size capacity = stack.getDim(0);
  for (auto [earlier, size] : llvm::zip(llvm::drop_begin(stack.shape), row))
    b.require({equal(counter, 0), equal(earlier, size)},
              "a scan output changes its shape between iterations");
  Tensor rows = b.reshape(stack, prepend(capacity, row));
  if (b.hasFailed())
    return rows;
  Size more =
      isCounted() ? *loop.limit : b.getSizeTable().max(capacity, kFirstRows);
  Value isFull = sizes.getEmitter().emit(atMost(capacity, counter));
  Branch grown(b, [&] {
    Tensor zero = b.scalar(0, rows.getElementType());
    return Tensors{b.concat({rows, b.broadcast(zero, prepend(more, row))}, 0)};
  });
  Branch kept(b, [&] { return Tensors{rows}; });
  Tensors joined = Branch::join(b, isFull, grown, kept);
  return joined.empty() ? b.wrap(nullptr) : joined.front();
}

/// Adds a stack, and returns it with `row` at the counter.
Value LoopBuilder::push(const Tensor &row) {
  SymbolicShape shape = b.getShape(row), outer = body.keepOuter(shape);
  bool isKnown =
      isCounted() && llvm::all_of(outer, std::mem_fn(&Size::isValid));
  Tensor stack =
      addArgument(prepend(isKnown ? *loop.limit : Size::invalid(), outer),
                  row.getElementType());
  if (!isKnown)
    stack = makeRoom(stack, shape);
  // Upstream's verifier takes any offset into an empty axis as out of bounds.
  if (llvm::is_contained(stack.shape, Size(0)))
    return stack;
  Tensor slab = b.reshape(row, prepend(1, shape));
  SmallVector<OpFoldResult> offsets =
      b.materialize(prepend(counter, SymbolicShape(shape.size(), 0)));
  SmallVector<OpFoldResult> extents = b.materialize(slab.shape);
  if (b.hasFailed())
    return nullptr;
  ImplicitLocOpBuilder end = b.atEnd();
  SmallVector<OpFoldResult> steps(offsets.size(), end.getIndexAttr(1));
  return tensor::InsertSliceOp::create(end, slab.value, stack.value, offsets,
                                       extents, steps);
}

/// A stack starts empty along each axis that only its iterations know.
SmallVector<Value> LoopBuilder::getInitialValues() {
  ImplicitLocOpBuilder end = b.atEnd();
  SmallVector<Value> values;
  for (auto [position, shape, type] : llvm::enumerate(shapes, types)) {
    if (position < loop.initial.size()) {
      values.push_back(castToType(end, loop.initial[position], type));
      continue;
    }
    SmallVector<Value> dynamic;
    for (const Size &size : shape)
      if (!size.getConstant())
        dynamic.push_back(sizes.materialize(size.isValid() ? size : 0));
    values.push_back(tensor::EmptyOp::create(end, type, dynamic));
  }
  return values;
}

ValueRange LoopBuilder::createFor(ValueRange initial) {
  Value first = sizes.materialize(0), limit = sizes.materialize(*loop.limit),
        step = sizes.materialize(1);
  ImplicitLocOpBuilder end = b.atEnd();
  auto op = scf::ForOp::create(end, first, limit, step, initial);
  body.moveInto(op.getRegion());
  return op.getResults();
}

/// It carries the counter and whether to go on, before the tensors.
ValueRange LoopBuilder::createWhile(ValueRange initial, Size &count) {
  Value limit = loop.limit ? sizes.materialize(*loop.limit) : Value();
  ImplicitLocOpBuilder end = b.atEnd();
  SmallVector<Value> operands = {
      sizes.materialize(0),
      loop.starts ? loop.starts : arith::ConstantIntOp::create(end, 1, 1)};
  llvm::append_range(operands, initial);
  auto op = scf::WhileOp::create(end, TypeRange(body.getBlock().getArguments()),
                                 operands);
  body.moveInto(op.getAfter());

  Block *test =
      end.createBlock(&op.getBefore(), {}, TypeRange(ValueRange(operands)),
                      SmallVector<Location>(operands.size(), end.getLoc()));
  SmallVector<Value> passed(test->getArguments());
  Value goesOn = passed[1];
  passed.erase(passed.begin() + 1);
  if (limit)
    goesOn = arith::AndIOp::create(
        end, goesOn,
        arith::CmpIOp::create(end, arith::CmpIPredicate::slt, passed[0],
                              limit));
  scf::ConditionOp::create(end, goesOn, passed);

  count = b.defineIndex(op.getResult(0), "the number of iterations");
  return op.getResults().drop_front();
}

Tensors LoopBuilder::finish() {
  if (isCounted() && !loop.limit)
    b.fail("it never ends, since it has no trip count and its condition always "
           "holds");
  SmallVector<Value> values;
  for (auto [position, result] : llvm::enumerate(next.results))
    if (!b.hasFailed())
      values.push_back(position < loop.initial.size() ? result.value
                                                      : push(result));
  if (b.hasFailed())
    return {};
  ImplicitLocOpBuilder end = b.atEnd();
  SmallVector<Value> yielded;
  if (!isCounted())
    yielded = {sizes.materialize(counter + 1),
               next.goesOn ? next.goesOn
                           : arith::ConstantIntOp::create(end, 1, 1)};
  for (auto [value, type] : llvm::zip_equal(values, types))
    yielded.push_back(castToType(end, value, type));
  scf::YieldOp::create(end, yielded);
  body.leave();

  SmallVector<Value> initial = getInitialValues();
  Size count = loop.limit.value_or(0);
  ValueRange last =
      isCounted() ? createFor(initial) : createWhile(initial, count);
  Tensors results;
  for (auto [position, value, shape] : llvm::enumerate(last, shapes)) {
    Tensor result = b.defineTensor(value, shape, "a loop's result");
    results.push_back(position < loop.initial.size()
                          ? result
                          : b.slice(result, 0, {0, count}));
  }
  return results;
}

Tensors createLoop(OnnxBuilder &b, const Loop &loop, Findings &findings,
                   BodyBuilder buildBody) {
  for (int trial = 1; !b.hasFailed(); ++trial) {
    LoopBuilder builder(b, loop, findings);
    if (builder.tryBody(buildBody))
      return builder.finish();
    if (trial == kMaxTrials)
      for (auto [position, initial] : llvm::enumerate(loop.initial))
        for (size_t axis : llvm::seq(initial.shape.size()))
          findings.varying.insert({position, axis});
  }
  return {};
}

} // namespace mlir::fuse::onnx_import
