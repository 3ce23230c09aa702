// Forward from each masked self-attention, every reader of packed rows must do
// without the others. Backward, a row-wise kernel is packed if all its readers
// are.

#include "Plan.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Support/ControlFlow.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::ftensor;

static constexpr llvm::StringLiteral
    kCombines = "it combines positions with each other",
    kRegroups = "it selects, shifts or regroups positions";

static bool isRange(KernelOp op) {
  return takesExtremeOfFloats(op) &&
         llvm::all_of(Kernel(op).loops, [](const Loop &loop) {
           return loop.reduced || loop.extent == 1;
         });
}

static PackedBuffer describe(const Access &access, const TokenAxes &axes,
                             TokenIndices loops) {
  return {axes,
          access.getExtents(),
          {loops.batch ? access.find(*loops.batch) : std::nullopt,
           *access.find(loops.position)},
          nullptr};
}

namespace {
class Planner {
public:
  Planner(func::FuncOp function, const Mask &mask, bool isZero)
      : function(function), plan{mask, isZero}, batch(mask.batch),
        activations(findActivations(function)), evaluator(mask, activations) {}

  std::variant<Plan, Obstacle> run() &&;

private:
  /// A reason, or none if all is well.
  using Verdict = std::optional<std::string>;

  bool readsPacked(Operation *op) const;
  Verdict planReader(KernelOp op);
  Verdict planAttention(KernelOp op, MaskedKeys keys);
  Verdict planPooling(KernelOp op, Step step);
  Verdict planPairs(KernelOp op, Kernel kernel, ArrayRef<TokenIndices> sides);
  Verdict checkPairReaders(Value buffer, ArrayRef<TokenAxes> sides);
  std::optional<Obstacle> checkResults();
  void add(KernelOp op, Step step);

  void planProducers();
  void planRange(KernelOp first);
  void planProducer(KernelOp op);
  void noteDemands(Operation *op);
  void findPaddedTokens();

  func::FuncOp function;
  Plan plan;
  const PaddedBatch &batch;
  DenseSet<Value> activations;
  PaddingEvaluator evaluator;
  /// The padded results that only attention can read, with their two sides.
  llvm::MapVector<Value, SmallVector<TokenAxes, 2>> pairs;
  /// What depends on packed rows, and so comes after the guards.
  DenseSet<Value> late;
  /// For each padded buffer, the readers that want it packed, and how.
  DenseMap<Value, SmallVector<std::pair<Operation *, TokenAxes>, 1>> demands;
};
} // namespace

bool Planner::readsPacked(Operation *op) const {
  return op
      ->walk([&](Operation *nested) {
        for (Value operand : nested->getOperands())
          if (plan.packed.contains(stripViews(operand)))
            return WalkResult::interrupt();
        return WalkResult::advance();
      })
      .wasInterrupted();
}

void Planner::add(KernelOp op, Step step) {
  if (step.kind == Step::kRows || step.query) {
    TokenIndices loops{step.loops.batch,
                       step.query.value_or(step.loops.position)};
    SmallVector<AtPadding> values =
        evaluator.evaluate(op.getEpilogue(), {nullptr, /*isLost=*/true},
                           step.kernel, step.kernel.extras, loops);
    for (auto [output, value] : llvm::zip_equal(step.kernel.outputs, values)) {
      TokenAxes axes = *batch.getAxes(step.kernel, output, loops);
      (plan.packed[output.buffer] = describe(output, axes, loops)).padding =
          value.constant;
      evaluator.set(output.buffer, axes, {value.constant, !value.constant});
    }
  }
  plan.steps.try_emplace(op, std::move(step));
}

Planner::Verdict Planner::planAttention(KernelOp op, MaskedKeys keys) {
  Attention attention(op);
  if (!attention.usesProduct())
    return "its scores are computed by another kernel";
  if (attention.weight)
    return "it stores or quantizes its probabilities";
  std::optional<unsigned> query = findOwnQueries(op, keys, batch);
  // Cross-attention on rows that are padded anyway.
  if (!query && !readsPacked(op))
    return std::nullopt;
  if (keys.score > kHiddenScore && !plan.isZero)
    return llvm::formatv(
               "its mask adds only {0:F0}, which a score could outweigh",
               keys.score)
        .str();
  Kernel &kernel = keys.kernel;
  auto terms =
      findActivationTerms(op, kernel, keys.loops.position, activations);
  if (!terms)
    return "its score may undo the mask, or masks by an activation";

  for (const Access *input : getInputs(kernel)) {
    plan.keepsHoles |=
        query && input->find(*query) && input->find(keys.loops.position);
    auto packed = plan.packed.find(input->buffer);
    auto isAlong = [&](unsigned loop) {
      return batch.getAxes(kernel, *input, {keys.loops.batch, loop}) ==
             packed->second.axes;
    };
    if (packed != plan.packed.end() && !isAlong(keys.loops.position) &&
        !(query && isAlong(*query)))
      return "its keys and queries are not the positions of the mask";
  }
  add(op, {Step::kAttention, std::move(kernel), keys.loops, query, *terms});
  return std::nullopt;
}

/// A kernel that works across positions, where the masked ones must drop out.
Planner::Verdict Planner::planPooling(KernelOp op, Step step) {
  const Kernel &kernel = step.kernel;
  auto isLost = [&](Region &body, ArrayRef<Access> operands, bool multiplies) {
    if (body.empty())
      return false;
    SmallVector<AtPadding> values =
        evaluator.evaluate(body, {}, kernel, operands, step.loops, &step.terms);
    for (auto [value, yielded] :
         llvm::zip_equal(values, body.front().back().getOperands()))
      if (value.isLost)
        step.terms.push_back(yielded);
    auto isZero = [](const AtPadding &value) {
      auto number = dyn_cast_if_present<FloatAttr>(value.constant);
      return number && number.getValue().isZero();
    };
    return llvm::any_of(values, std::mem_fn(&AtPadding::isLost)) &&
           !(multiplies && values.size() == 2 && llvm::any_of(values, isZero));
  };
  if (isLost(op.getPrologue(), kernel.sources, isContraction(kernel.anchor)) ||
      isLost(op.getEpilogue(), kernel.extras, /*multiplies=*/false) ||
      (kernel.table &&
       evaluator.evaluate(kernel, *kernel.table, step.loops).isLost)) {
    if (isRange(op))
      return "it takes a range over all positions, masked or not";
    return isAttention(kernel.anchor)
               ? "it is attention whose keys the mask does not hide"
               : "it lets masked positions affect others";
  }
  step.kind = Step::kPadded;
  add(op, std::move(step));
  return std::nullopt;
}

/// A kernel on pairs of tokens, such as DeBERTa's relative scores, stays
/// padded. It is right for the pairs that are kept, and attention reads no
/// others.
Planner::Verdict Planner::planPairs(KernelOp op, Kernel kernel,
                                    ArrayRef<TokenIndices> sides) {
  for (const Access &output : kernel.outputs) {
    for (TokenIndices loops : sides) {
      std::optional<TokenAxes> axes = batch.getAxes(kernel, output, loops);
      if (sides.size() != 2 || loops.batch != sides.front().batch || !axes ||
          kernel.anchor == Anchor::Concat || isNormalization(kernel.anchor))
        return kCombines.str();
      pairs[output.buffer].push_back(*axes);
    }
  }
  add(op, {Step::kPadded, std::move(kernel), sides.front()});
  return std::nullopt;
}

Planner::Verdict Planner::checkPairReaders(Value buffer,
                                           ArrayRef<TokenAxes> sides) {
  for (Operation *reader : getReaders(buffer)) {
    auto found = plan.steps.find(reader);
    if (found == plan.steps.end() || !found->second.query)
      return kCombines.str();
    Step &step = found->second;
    for (const Access *input : getInputs(step.kernel)) {
      std::array<std::optional<TokenAxes>, 2> read{
          batch.getAxes(step.kernel, *input, step.loops),
          batch.getAxes(step.kernel, *input, {step.loops.batch, *step.query})};
      if (input->buffer == buffer &&
          !std::is_permutation(read.begin(), read.end(), sides.begin()))
        return kCombines.str();
    }
  }
  return std::nullopt;
}

Planner::Verdict Planner::planReader(KernelOp op) {
  Kernel kernel(op);
  std::optional<TokenIndices> loops;
  SmallVector<std::pair<Access *, TokenIndices>> whole;
  for (Access *input : getInputs(kernel)) {
    auto packed = plan.packed.find(input->buffer);
    if (packed == plan.packed.end())
      continue;
    const TokenAxes &axes = packed->second.axes;
    if (auto dim = batch.findOnePosition(kernel, *input, axes)) {
      Dim position = input->dims[*dim];
      position.loop.reset();
      if (!llvm::is_contained(plan.wanted, position))
        plan.wanted.push_back(position);
      continue;
    }
    loops = batch.findLoops(kernel, *input, axes);
    if (!loops)
      return kRegroups.str();
    whole.emplace_back(input, *loops);
  }
  // A later split may have taken the loops of an earlier operand apart.
  SmallVector<TokenIndices, 2> sides;
  for (auto [input, own] : whole) {
    if (batch.getAxes(kernel, *input, own) !=
        plan.packed.at(input->buffer).axes)
      return kRegroups.str();
    if (!llvm::is_contained(sides, own))
      sides.push_back(own);
  }
  if (sides.size() > 1)
    return planPairs(op, std::move(kernel), sides);

  Step step{Step::kPadded, std::move(kernel), loops.value_or(TokenIndices{})};
  if (loops && isRowWise(step.kernel, *loops))
    step.kind = Step::kRows;
  else if (loops && plan.isZero && isRange(op) &&
           step.kernel.sources.size() == 1)
    step.kind = Step::kRange;
  else if (loops)
    return planPooling(op, std::move(step));
  add(op, std::move(step));
  return std::nullopt;
}

std::optional<Obstacle> Planner::checkResults() {
  for (const auto &[buffer, sides] : pairs)
    if (Verdict verdict = checkPairReaders(buffer, sides))
      return Obstacle{buffer.getDefiningOp(), *verdict};
  for (OpOperand &result : function.front().back().getOpOperands()) {
    auto packed = plan.packed.find(stripViews(result.get()));
    // Even a product with the mask shows a NaN of a masked position.
    if (plan.isZero || packed == plan.packed.end())
      continue;
    unsigned position = result.getOperandNumber();
    auto name =
        function.getResultAttrOfType<StringAttr>(position, fuse::kNameAttr);
    return Obstacle{
        packed->first.getDefiningOp(),
        "the output '" +
            (name ? name.str() : "result" + std::to_string(position)) +
            "' holds its masked positions"};
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Backward
//===----------------------------------------------------------------------===//

void Planner::noteDemands(Operation *op) {
  Step &step = plan.steps.at(op);
  if (step.kind == Step::kPadded)
    return;
  SmallVector<const Access *> masks;
  if (step.kind == Step::kAttention) {
    // The guards read these as they are.
    Value score = Attention(cast<KernelOp>(op)).yielded[Attention::kScore];
    for (unsigned argument : getUsedArguments(score))
      if (argument > 0)
        masks.push_back(&step.kernel.sources[argument - 1]);
  }
  SmallVector<Value> wantedPadded;
  for (const Access *input : getInputs(step.kernel)) {
    if (plan.packed.contains(input->buffer))
      continue;
    TokenIndices loops = step.loops;
    if (step.query && input->find(*step.query))
      loops.position = *step.query;
    bool isMask = llvm::is_contained(masks, input);
    plan.keepsHoles |= isMask && step.query && input->find(*step.query);
    std::optional<TokenAxes> axes = batch.getAxes(step.kernel, *input, loops);
    if (!axes || isMask) {
      wantedPadded.push_back(input->buffer);
      continue;
    }
    demands[input->buffer].emplace_back(op, *axes);
    if (!plan.isZero && isa<FloatType>(input->elementType) &&
        !late.contains(input->buffer) && !isConstant(input->buffer) &&
        !evaluator.evaluate(step.kernel, *input, loops).constant)
      plan.floats.try_emplace(input->buffer, describe(*input, *axes, loops));
  }
  for (Value buffer : wantedPadded)
    llvm::erase_if(demands[buffer],
                   [&](const auto &demand) { return demand.first == op; });
}

/// The range of a layer's input is over real tokens, like those of later
/// layers. It may be taken in steps, the first of them row by row.
void Planner::planRange(KernelOp first) {
  Value source = stripViews(first.getSources().front());
  if (demands.lookup(source).empty())
    return;
  TokenAxes axes = demands.at(source).front().second;
  SmallVector<std::pair<KernelOp, Step>, 2> steps;
  for (KernelOp op = first;
       steps.empty() || steps.back().second.kind != Step::kRange;) {
    if (!op || plan.steps.contains(op) || op.getSources().size() != 1)
      return;
    Kernel kernel(op);
    auto loops = batch.findLoops(kernel, kernel.sources.front(), axes);
    if (!loops || !takesExtremeOfFloats(op))
      return;
    if (isRange(op)) {
      steps.emplace_back(op, Step{Step::kRange, kernel, *loops});
      continue;
    }
    SmallVector<Operation *> readers = getReaders(op.getResult(0));
    if (!isRowWise(kernel, *loops) || op.getNumResults() != 1 ||
        readers.size() != 1 || readers.front()->getBlock() != op->getBlock())
      return;
    axes = *batch.getAxes(kernel, kernel.outputs.front(), *loops);
    steps.emplace_back(op, Step{Step::kRows, kernel, *loops});
    op = dyn_cast<KernelOp>(readers.front());
  }
  for (auto &[op, step] : steps)
    add(op, std::move(step));
}

void Planner::planProducer(KernelOp op) {
  std::optional<RowWiseProducer> producer;
  for (Value result : op.getResults())
    if (!producer && !demands.lookup(result).empty())
      producer = RowWiseProducer::find(
          result, demands.at(result).front().second, batch);
  if (!producer)
    return;
  for (const Access &output : producer->kernel.outputs) {
    TokenAxes axes = *batch.getAxes(producer->kernel, output, producer->loops);
    DenseSet<Operation *> served;
    for (const auto &[reader, wanted] : demands.lookup(output.buffer)) {
      if (wanted != axes)
        return;
      served.insert(reader);
    }
    for (Operation *reader : getReaders(output.buffer))
      if (!served.contains(reader) &&
          !(plan.isZero && isa<func::ReturnOp>(reader)))
        return;
  }
  add(op, {Step::kRows, std::move(producer->kernel), producer->loops});
}

void Planner::planProducers() {
  for (Operation &each : llvm::reverse(function.front())) {
    auto op = dyn_cast<KernelOp>(each);
    if (!op)
      continue;
    if (!plan.steps.contains(op))
      planProducer(op);
    if (!plan.steps.contains(op) && plan.isZero && !op.getSources().empty())
      planRange(op);
    if (plan.steps.contains(op))
      noteDemands(op);
  }
  plan.floats.remove_if(
      [&](const auto &input) { return plan.packed.contains(input.first); });
}

/// Follows the tokens from all that is packed through the kernels that stay
/// padded.
void Planner::findPaddedTokens() {
  DenseMap<Value, TokenAxes> axesOf;
  for (const auto &[buffer, shape] : plan.packed)
    axesOf.try_emplace(buffer, shape.axes);
  for (const auto &[buffer, wanted] : demands)
    if (!wanted.empty() && !isConstant(buffer))
      axesOf.try_emplace(buffer, wanted.front().second);
  for (KernelOp op : function.getOps<KernelOp>()) {
    Kernel kernel(op);
    for (Access *known : kernel.getAccesses()) {
      auto found = axesOf.find(known->buffer);
      auto loops = found == axesOf.end()
                       ? std::nullopt
                       : batch.findLoops(kernel, *known, found->second);
      if (!loops)
        continue;
      for (const Access &output : kernel.outputs) {
        std::optional<TokenAxes> axes = batch.getAxes(kernel, output, *loops);
        if (axes &&
            axesOf.try_emplace(output.buffer, *axes).first->second == axes &&
            isa<FloatType>(output.elementType))
          plan.zeroed.try_emplace(output.buffer,
                                  describe(output, *axes, *loops));
      }
    }
  }
}

std::variant<Plan, Obstacle> Planner::run() && {
  if (plan.mask.attention->getParentOp() != function)
    return Obstacle{plan.mask.attention, "it is inside control flow"};
  for (Operation &each : function.front().without_terminator()) {
    auto op = dyn_cast<KernelOp>(each);
    Verdict verdict;
    if (auto keys = op ? evaluator.findMaskedKeys(op) : std::nullopt)
      verdict = planAttention(op, std::move(*keys));
    else if (!isa<ViewOp>(each) && readsPacked(&each))
      verdict = op ? planReader(op)
                   : "it is no kernel that takes positions one by one";
    if (verdict)
      return Obstacle{&each, *verdict};
    if (plan.steps.contains(&each) || fuse::isControlFlow(&each) ||
        llvm::any_of(each.getOperands(),
                     [&](Value operand) { return late.contains(operand); }))
      late.insert_range(each.getResults());
    // Checks of sizes must stay before the kernels that they protect.
    if (isa<tensor::ExtractOp>(each) && !plan.steps.empty())
      return Obstacle{&each, "it reads a size from data between the layers"};
  }
  if (plan.steps.empty())
    return Obstacle{plan.mask.attention,
                    "its queries are not the positions that the mask covers"};
  if (std::optional<Obstacle> obstacle = checkResults())
    return *obstacle;
  planProducers();
  if (plan.isZero)
    findPaddedTokens();
  return std::move(plan);
}

std::variant<Plan, Obstacle> ftensor::makePlan(func::FuncOp function,
                                               const Mask &mask, bool isZero) {
  return Planner(function, mask, isZero).run();
}
