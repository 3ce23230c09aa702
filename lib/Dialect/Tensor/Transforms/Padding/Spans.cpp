// The plan knows only that the mask can hide keys. Each call evaluates the
// masks as the graph has them, and keeps a sequence whole unless every kept
// query sees a kept key and no other. So the odd cases run as they would
// padded: a mask that is neither 0 nor 1, a masked first token that is read, or
// no real token.

#include "Spans.h"
#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ftensor;
using fgraph::Predicate;
using fuse::Extent;
using Values = SmallVector<Value>;

/// No product of two such numbers comes near a mask's value.
constexpr double kModerate = 1e10;

template <typename Op, typename... Args>
static Value emit(OpBuilder &b, Args... args) {
  return Op::create(b, b.getUnknownLoc(), args...);
}

static Value emitScalar(OpBuilder &b, TypedAttr value) {
  return emit<fgraph::ConstantOp>(b, value.getType(), value);
}

Value ftensor::emitInteger(OpBuilder &b, Type type, int64_t value) {
  return emitScalar(b, b.getIntegerAttr(type, value));
}

static Value emitI64(OpBuilder &b, int64_t value) {
  return emitInteger(b, b.getI64Type(), value);
}

static Value compare(OpBuilder &b, Predicate predicate, Value x, double limit) {
  Value constant =
      isa<FloatType>(x.getType())
          ? emitScalar(b, b.getFloatAttr(x.getType(), limit))
          : emitInteger(b, x.getType(), static_cast<int64_t>(limit));
  return emit<fgraph::CompareOp>(b, predicate, x, constant);
}

static Value select(OpBuilder &b, Value condition, Value onTrue,
                    Value onFalse) {
  return emit<fgraph::SelectOp>(b, condition, onTrue, onFalse);
}

/// 0 or 1 as an i32, whose maxima fill more lanes than those of an i64.
static Value toFlag(OpBuilder &b, Value condition) {
  return emit<fgraph::CastOp>(b, condition, Type(b.getI32Type()));
}

ResultRange ftensor::emitKernel(ImplicitLocOpBuilder &b, Kernel kernel,
                                Type anchorType, BodyBuilder prologue,
                                BodyBuilder epilogue) {
  kernel.simplifyLoops();
  return kernel
      .create(b, b.getLoc(), anchorType ? TypeRange(anchorType) : TypeRange(),
              prologue, epilogue)
      .getResults();
}

Access ftensor::accessAlong(const Kernel &kernel, Value buffer, Type element,
                            ArrayRef<std::optional<unsigned>> loops) {
  Access access{buffer ? stripViews(buffer) : buffer, element, {}};
  for (std::optional<unsigned> loop : loops)
    if (loop)
      access.dims.push_back({kernel.loops[*loop].extent, loop});
  return access;
}

static Access read(const Kernel &kernel, Value buffer,
                   ArrayRef<std::optional<unsigned>> loops) {
  return accessAlong(kernel, buffer, getElementTypeOrSelf(buffer), loops);
}

namespace {
class PackingEmitter {
public:
  PackingEmitter(ImplicitLocOpBuilder &b, const Plan &plan)
      : b(b), plan(plan), batch(plan.mask.batch), i32(b.getI32Type()),
        i64(b.getI64Type()) {}

  Packing run();

private:
  /// The first loops of most kernels here.
  enum TokenLoop : uint8_t { kSequence, kPosition };
  struct Operand {
    Value buffer;
    SmallVector<std::optional<unsigned>, 2> loops;
  };
  static Operand perToken(Value buffer) {
    return {buffer, {kSequence, kPosition}};
  }
  static Operand perSequence(Value buffer) { return {buffer, {kSequence}}; }

  Kernel overTokens() const;
  ResultRange map(ArrayRef<Extent> shape, ArrayRef<Operand> inputs,
                  TypeRange types, BodyBuilder body);
  Value reduce(Anchor anchor, bool overSequences, ArrayRef<Operand> inputs,
               Type type, BodyBuilder term);
  Value view(Value buffer, const Extent &count);
  Value iota(const Extent &count);
  Value sumBefore(Value buffer, const Extent &count);

  void findRealTokens();
  void fillHoles();
  void keepWholeIf(Kernel kernel, std::optional<unsigned> sequence,
                   BodyBuilder condition);
  void guardPositions();
  void guardFloats();
  void guardAttention(KernelOp op, const Step &step);
  void numberRows(Packing &packing);

  ImplicitLocOpBuilder &b;
  const Plan &plan;
  const PaddedBatch &batch;
  Type i32, i64;
  /// An i1 for each token. The second also has the holes, if those are kept.
  Value isReal, isNeeded;
  /// For each sequence, its first needed position.
  Value first;
  /// A flag for each sequence.
  Value isWhole;
  /// The kernels that have evaluated a mask, which most layers share, each with
  /// its attention's anchor.
  SmallVector<std::pair<KernelOp, Anchor>> evaluated;
};
} // namespace

Kernel PackingEmitter::overTokens() const {
  Kernel kernel;
  kernel.loops = {{batch.sequences}, {batch.length}};
  return kernel;
}

ResultRange PackingEmitter::map(ArrayRef<Extent> shape,
                                ArrayRef<Operand> inputs, TypeRange types,
                                BodyBuilder body) {
  Kernel kernel;
  for (const Extent &extent : shape)
    kernel.loops.push_back({extent});
  for (const Operand &input : inputs)
    kernel.extras.push_back(read(kernel, input.buffer, input.loops));
  for (Type type : types)
    kernel.outputs.push_back(accessWhole(nullptr, type, shape));
  return emitKernel(b, kernel, nullptr, nullptr, body);
}

/// Over the positions of each sequence, or of all.
Value PackingEmitter::reduce(Anchor anchor, bool overSequences,
                             ArrayRef<Operand> inputs, Type type,
                             BodyBuilder term) {
  Kernel kernel = overTokens();
  kernel.anchor = anchor;
  kernel.loops[kSequence].reduced = overSequences;
  kernel.loops[kPosition].reduced = true;
  for (const Operand &input : inputs)
    kernel.sources.push_back(read(kernel, input.buffer, input.loops));
  std::optional<unsigned> kept;
  if (!overSequences)
    kept = kSequence;
  kernel.outputs = {accessAlong(kernel, nullptr, type, kept)};
  return emitKernel(b, kernel, type, term, passOn).front();
}

Value PackingEmitter::view(Value buffer, const Extent &count) {
  return Access{buffer, i64, {{count}}}.view(b, b.getUnknownLoc());
}

Value PackingEmitter::iota(const Extent &count) {
  return fgraph::IotaOp::create(b, count.materialize(b, b.getLoc()), i64);
}

Value PackingEmitter::sumBefore(Value buffer, const Extent &count) {
  Value input = view(buffer, count);
  return fgraph::CumsumOp::create(b, input.getType(), input, /*axis=*/0,
                                  /*exclusive=*/true, /*reverse=*/false);
}

void PackingEmitter::findRealTokens() {
  const Mask &mask = plan.mask;
  Operand input = perToken(mask.input);
  if (mask.axes.position != 1)
    std::swap(input.loops[0], input.loops[1]);
  isReal = isNeeded =
      map({batch.sequences, batch.length}, input, b.getI1Type(),
          [&](OpBuilder &s, ValueRange x) {
            return Values{emit<fgraph::CompareOp>(s, Predicate::ne, x[0],
                                                  emitScalar(s, mask.padding))};
          })[0];
  // Unpacking looks a row up for every token, so there must be one. Without
  // `isZero`, a sequence of padding alone also gives what the graph makes of
  // it.
  Value any = reduce(
      Anchor::Max, /*overSequences=*/plan.isZero, perToken(isReal), i32,
      [](OpBuilder &s, ValueRange x) { return Values{toFlag(s, x[0])}; });
  isWhole =
      map(batch.sequences, plan.isZero ? Operand{any, {}} : perSequence(any),
          i32, [](OpBuilder &s, ValueRange x) {
            return Values{toFlag(s, compare(s, Predicate::le, x[0], 0))};
          })[0];
}

void PackingEmitter::fillHoles() {
  Operand positions{iota(batch.length), {kPosition}};
  auto findEnd = [&](Anchor anchor, int64_t none) {
    return reduce(anchor, /*overSequences=*/false,
                  {perToken(isReal), positions}, i64,
                  [&](OpBuilder &s, ValueRange x) {
                    return Values{select(s, x[0], x[1], emitI64(s, none))};
                  });
  };
  first = findEnd(Anchor::Min, INT64_MAX);
  isNeeded = map(
      {batch.sequences, batch.length},
      {perSequence(first), positions, perSequence(findEnd(Anchor::Max, -1))},
      b.getI1Type(), [](OpBuilder &s, ValueRange x) {
        Value isAfter = emit<fgraph::CompareOp>(s, Predicate::le, x[0], x[1]);
        Value isBefore = emit<fgraph::CompareOp>(s, Predicate::le, x[1], x[2]);
        return Values{emit<fgraph::AndOp>(s, isAfter, isBefore)};
      })[0];
}

//===----------------------------------------------------------------------===//
// Guards
//===----------------------------------------------------------------------===//

/// Keeps the sequences whole in which `condition` holds anywhere. `kernel` has
/// its loops and its sources.
void PackingEmitter::keepWholeIf(Kernel kernel,
                                 std::optional<unsigned> sequence,
                                 BodyBuilder condition) {
  kernel.anchor = Anchor::Max;
  for (auto [position, loop] : llvm::enumerate(kernel.loops))
    loop.reduced = position != sequence;
  kernel.extras = {read(kernel, isWhole, sequence)};
  kernel.outputs = {accessAlong(kernel, nullptr, i32, sequence)};
  isWhole = emitKernel(
      b, kernel, i32,
      [&](OpBuilder &s, ValueRange x) {
        return Values{toFlag(s, condition(s, x).front())};
      },
      [](OpBuilder &s, ValueRange x) {
        return Values{emit<fgraph::MaxOp>(s, x[0], x[1])};
      })[0];
}

void PackingEmitter::guardPositions() {
  for (const Dim &position : plan.wanted) {
    Kernel kernel;
    kernel.loops = {{batch.sequences}};
    kernel.extras = {read(kernel, isNeeded, {kSequence}),
                     read(kernel, isWhole, {kSequence})};
    kernel.extras.front().dims.push_back(position);
    kernel.outputs = {accessAlong(kernel, nullptr, i32, {kSequence})};
    isWhole = emitKernel(
        b, kernel, nullptr, nullptr, [&](OpBuilder &s, ValueRange x) {
          return Values{select(s, x[0], x[1], emitInteger(s, i32, 1))};
        })[0];
  }
}

/// A NaN or a huge number passes through a mask, in either direction.
void PackingEmitter::guardFloats() {
  for (const auto &[buffer, shape] : plan.floats) {
    Kernel kernel;
    for (const Extent &extent : shape.extents)
      kernel.loops.push_back({extent});
    kernel.sources = {
        accessWhole(buffer, getElementTypeOrSelf(buffer), shape.extents)};
    keepWholeIf(kernel, shape.dims.batch, [](OpBuilder &s, ValueRange x) {
      Value isModerate =
          compare(s, Predicate::lt, emit<fgraph::AbsOp>(s, x[0]), kModerate);
      return Values{compare(s, Predicate::eq, isModerate, 0)};
    });
  }
}

static bool isSameKernel(KernelOp a, KernelOp b) {
  Kernel first(a), second(b);
  return first.loops == second.loops && first.sources == second.sources &&
         first.outputs.front().dims == second.outputs.front().dims &&
         OperationEquivalence::isRegionEquivalentTo(
             &a.getPrologue(), &b.getPrologue(),
             OperationEquivalence::IgnoreLocations);
}

void PackingEmitter::guardAttention(KernelOp op, const Step &step) {
  /// The largest over the keys says what a query sees.
  enum Sight : uint8_t { kOnlyInfinity, kNothing, kKeptKey, kDroppedKey };
  auto [sequence, key] = step.loops;
  Value score = op.getPrologue().front().back().getOperand(Attention::kScore);
  SetVector<Value> slice;
  slice.insert(score);
  for (size_t next = 0; next < slice.size(); ++next)
    if (Operation *maker = slice[next].getDefiningOp();
        maker && !llvm::is_contained(step.terms, slice[next]))
      slice.insert_range(maker->getOperands());

  Kernel sight;
  sight.anchor = Anchor::Max;
  sight.loops = step.kernel.loops;
  sight.sources = {read(sight, isNeeded, {sequence, key})};
  Values arguments;
  for (auto [argument, source] : llvm::zip_equal(
           op.getPrologue().getArguments().drop_front(), step.kernel.sources)) {
    if (slice.contains(argument) && !llvm::is_contained(step.terms, argument)) {
      arguments.push_back(argument);
      sight.sources.push_back(source);
    }
  }
  SmallVector<std::optional<unsigned>> kept;
  for (auto [position, loop] : llvm::enumerate(sight.loops)) {
    unsigned index = position;
    if (llvm::none_of(sight.sources,
                      [&](const Access &source) { return source.find(index); }))
      loop = {1};
    else if (index != key)
      kept.emplace_back(index);
  }
  sight.outputs = {accessAlong(sight, nullptr, i32, kept)};
  double hidden = plan.isZero ? kDampedScore : kHiddenScore;
  auto evaluate = [&](OpBuilder &s, ValueRange x) {
    IRMapping mapping;
    mapping.map(arguments, x.drop_front());
    for (Value term : step.terms)
      mapping.map(term, emitScalar(s, s.getZeroAttr(term.getType())));
    for (Operation &each : op.getPrologue().front().without_terminator())
      if (slice.contains(each.getResult(0)) &&
          !mapping.contains(each.getResult(0)))
        s.clone(each, mapping);
    Value mask = mapping.lookup(score);
    Value isFinite = compare(s, Predicate::gt, mask, -INFINITY);
    Value nothing = select(s, isFinite, emitInteger(s, i32, kNothing),
                           emitInteger(s, i32, kOnlyInfinity));
    Value counts = compare(s, Predicate::gt, mask, hidden / 10);
    Value ifKept = select(s, counts, emitInteger(s, i32, kKeptKey), nothing);
    Value isHidden = compare(s, Predicate::le, mask, hidden);
    Value ifDropped =
        select(s, isHidden, nothing, emitInteger(s, i32, kDroppedKey));
    return Values{select(s, x[0], ifKept, ifDropped)};
  };
  auto seen = emitKernel(b, sight, i32, evaluate, passOn)
                  .front()
                  .getDefiningOp<KernelOp>();

  // A masked query that sees only -inf makes a NaN, which the graph passes on.
  bool spreadsNaN = !plan.isZero && op.getAnchor() == Anchor::Attention;
  // Cross-attention has all its queries, so it asks for more of the same mask.
  if (step.query && llvm::any_of(evaluated, [&](const auto &earlier) {
        return earlier.second == op.getAnchor() &&
               isSameKernel(earlier.first, seen);
      }))
    return seen.erase();
  if (step.query)
    evaluated.emplace_back(seen, op.getAnchor());

  Kernel verdict;
  verdict.loops = sight.loops;
  verdict.loops[key] = {1};
  verdict.sources = {read(verdict, seen.getResult(0), kept)};
  if (step.query) {
    verdict.loops[*step.query] = {batch.length};
    verdict.sources.push_back(read(verdict, isNeeded, {sequence, step.query}));
  }
  keepWholeIf(verdict, sequence, [&](OpBuilder &s, ValueRange x) {
    Value isWrong = compare(s, Predicate::ne, x[0], kKeptKey);
    if (!step.query)
      return Values{isWrong};
    isWrong = emit<fgraph::AndOp>(s, isWrong, x[1]);
    if (!spreadsNaN)
      return Values{isWrong};
    return Values{emit<fgraph::OrOp>(
        s, isWrong, compare(s, Predicate::eq, x[0], kOnlyInfinity))};
  });
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

void PackingEmitter::numberRows(Packing &packing) {
  Extent tokens = batch.sequences * batch.length;
  ResultRange kept =
      map({batch.sequences, batch.length},
          {perToken(isNeeded), perSequence(isWhole)}, {b.getI1Type(), i64},
          [&](OpBuilder &s, ValueRange x) {
            Value keeps =
                emit<fgraph::OrOp>(s, x[0], compare(s, Predicate::gt, x[1], 0));
            return Values{keeps, emit<fgraph::CastOp>(s, keeps, i64)};
          });
  packing.isKept = kept[0];
  Value isKept = kept[1];
  packing.rowOfToken = sumBefore(isKept, tokens);
  Value count = reduce(Anchor::Sum, /*overSequences=*/true, perToken(isKept),
                       i64, passOn);
  // The minimum changes nothing, but gives the plan of memory a bound.
  Value size = arith::IndexCastOp::create(
      b, b.getIndexType(), tensor::ExtractOp::create(b, count, ValueRange()));
  auto toValue = [&](const Extent &extent) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                           extent.materialize(b, b.getLoc()));
  };
  packing.rows =
      Extent(arith::MinUIOp::create(b, size, toValue(tokens)).getResult());

  Value lengths = reduce(Anchor::Sum, /*overSequences=*/false, perToken(isKept),
                         i64, passOn);
  Value columns = fgraph::ConstantOp::create(
      b, b.getI64TensorAttr({kSpanStart, kSpanLength, kSpanFirst}));
  SmallVector<Operand> inputs{{columns, {1}},
                              perSequence(sumBefore(lengths, batch.sequences)),
                              perSequence(lengths)};
  if (first)
    inputs.append({perSequence(first), perSequence(isWhole)});
  Value spans =
      map({batch.sequences, kSpanColumns}, inputs, i64,
          [&](OpBuilder &s, ValueRange x) {
            Value zero = emitI64(s, 0), value = zero;
            if (first)
              value = select(
                  s, compare(s, Predicate::gt, x[4], 0), zero,
                  select(s, compare(s, Predicate::gt, x[2], 0), x[3], zero));
            value = select(s, compare(s, Predicate::eq, x[0], kSpanLength),
                           x[2], value);
            return Values{select(s, compare(s, Predicate::eq, x[0], kSpanStart),
                                 x[1], value)};
          })[0];
  packing.spans = Access{spans, i64, {{batch.sequences}, {kSpanColumns}}}.view(
      b, b.getUnknownLoc());

  // A permutation that moves the kept tokens to the front.
  Value numbers = iota(tokens);
  Value places = map(
      tokens,
      {{isKept, {0}}, {packing.rowOfToken, {0}}, {numbers, {0}}, {count, {}}},
      i64, [](OpBuilder &s, ValueRange x) {
        Value behind =
            emit<fgraph::AddOp>(s, x[3], emit<fgraph::SubOp>(s, x[2], x[1]));
        return Values{
            select(s, compare(s, Predicate::gt, x[0], 0), x[1], behind)};
      })[0];
  numbers = view(numbers, tokens);
  Value tokenOfRow = fgraph::ScatterOp::create(
      b, numbers.getType(), fgraph::Combiner::replace, numbers,
      view(places, tokens), numbers, /*axis=*/0);

  Kernel kernel;
  kernel.loops = {{packing.rows}};
  Value length = fgraph::FromSizeOp::create(b, RankedTensorType::get({}, i64),
                                            toValue(batch.length));
  kernel.extras = {{tokenOfRow, i64, {{tokens, 0}}}, {length, i64, {}}};
  kernel.outputs.assign(2, accessAlong(kernel, nullptr, i64, {0}));
  ResultRange parts =
      emitKernel(b, kernel, nullptr, nullptr, [](OpBuilder &s, ValueRange x) {
        return Values{emit<fgraph::DivOp>(s, x[0], x[1]),
                      emit<fgraph::RemOp>(s, x[0], x[1])};
      });
  packing.sequenceOfRow = parts[0];
  packing.positionOfRow = parts[1];
}

Packing PackingEmitter::run() {
  findRealTokens();
  if (plan.keepsHoles)
    fillHoles();
  guardPositions();
  guardFloats();
  for (Operation &op : *b.getBlock())
    if (auto step = plan.steps.find(&op);
        step != plan.steps.end() && step->second.kind == Step::kAttention)
      guardAttention(cast<KernelOp>(op), step->second);
  Packing packing;
  packing.isReal = isReal;
  numberRows(packing);
  return packing;
}

Packing ftensor::emitPacking(ImplicitLocOpBuilder &b, const Plan &plan) {
  return PackingEmitter(b, plan).run();
}
