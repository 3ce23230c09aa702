// An input is a mask if one of its values, folded through the graph's own
// arithmetic, hides a key. So neither its name nor its spelling matters.

#include "Masks.h"
#include "../Join.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;

/// No mask passes through so many kernels, and the search is recursive.
constexpr unsigned kMaxDepth = 16;

std::string Mask::getName() const {
  auto function = cast<func::FuncOp>(input.getOwner()->getParentOp());
  auto name = function.getArgAttrOfType<StringAttr>(input.getArgNumber(),
                                                    fuse::kNameAttr);
  return name ? name.str() : "arg" + std::to_string(input.getArgNumber());
}

bool ftensor::takesExtremeOfFloats(KernelOp op) {
  return takesExtreme(op) &&
         isa<FloatType>(op.getAnchorValues().front().getType());
}

DenseSet<Value> ftensor::findActivations(func::FuncOp function) {
  DenseSet<Value> activations;
  for (Operation *op : fuse::getProgramOps(function.getBody())) {
    bool starts = fuse::isControlFlow(op);
    if (auto kernel = dyn_cast<KernelOp>(op)) {
      Anchor anchor = kernel.getAnchor();
      starts = !op->hasAttr(kConstantAttr) &&
               (isContraction(anchor) || isAttention(anchor) ||
                takesExtremeOfFloats(kernel));
    }
    // A size that was read from an activation does not make its users one.
    if (starts || llvm::any_of(op->getOperands(), [&](Value operand) {
          return !operand.getType().isIndex() && activations.contains(operand);
        }))
      activations.insert_range(op->getResults());
  }
  return activations;
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

static TypedAttr getNumber(Type type, int value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, value);
  return IntegerAttr::get(type, APInt(type.getIntOrFloatBitWidth(), value));
}

static bool isZero(const AtPadding &value) {
  return value.constant && (matchPattern(value.constant, m_Zero()) ||
                            matchPattern(value.constant, m_AnyZeroFloat()));
}

static std::optional<double> getFloat(const AtPadding &value) {
  auto number = dyn_cast_if_present<FloatAttr>(value.constant);
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

/// The result of an op whose known operands decide it. Values are taken to be
/// finite.
static std::optional<AtPadding> absorb(Operation *op,
                                       ArrayRef<AtPadding> operands) {
  Type type = op->getResult(0).getType();
  if (isa<fgraph::SelectOp>(op) && operands[0].constant)
    return operands[isZero(operands[0]) ? 2 : 1];
  if (isa<fgraph::MulOp, fgraph::AndOp>(op) && llvm::any_of(operands, isZero))
    return AtPadding{getNumber(type, 0)};
  if (isa<fgraph::FmaOp>(op) && llvm::any_of(operands.drop_back(), isZero))
    return operands.back();
  if (isa<fgraph::OrOp>(op) && type.isInteger(1))
    for (const AtPadding &operand : operands)
      if (operand.constant && !isZero(operand))
        return operand;
  return std::nullopt;
}

/// The same where a masking term outweighs all that is unknown.
static std::optional<double> outweigh(Operation *op,
                                      ArrayRef<AtPadding> operands) {
  std::optional<double> first = getFloat(operands.front());
  std::optional<double> last = getFloat(operands.back());
  std::optional<double> result;
  if (isa<fgraph::AddOp>(op)) {
    result = first ? first : last;
  } else if (isa<fgraph::SubOp>(op)) {
    result = last ? -*last : first;
  } else if (isa<fgraph::FmaOp>(op)) {
    std::optional<double> factor = getFloat(operands[1]);
    result = first && factor ? *first * *factor : last;
  } else if (isa<fgraph::SelectOp>(op)) {
    if (std::optional<double> other = getFloat(operands[1]); other && last)
      result = std::max(*other, *last);
  }
  return result && *result <= kDampedScore ? result : std::nullopt;
}

static AtPadding apply(Operation *op, ArrayRef<AtPadding> operands,
                       bool isScore) {
  if (auto constant = dyn_cast<fgraph::ConstantOp>(op))
    return {constant.getValue()};
  auto constants =
      llvm::map_to_vector(operands, [](const AtPadding &each) -> Attribute {
        return each.constant;
      });
  if (auto folded = dyn_cast_if_present<Attribute>(
          fgraph::detail::evaluateElementwise(op, constants)))
    return {cast<TypedAttr>(folded)};
  if (auto comparison = dyn_cast<fgraph::CompareOp>(op);
      comparison && comparison.getPredicate() == fgraph::Predicate::lt &&
      operands[1].isLength)
    return {getNumber(comparison.getType(), 0)};
  if (std::optional<AtPadding> result = absorb(op, operands))
    return *result;
  if (std::optional<double> score = outweigh(op, operands); score && isScore)
    return {FloatAttr::get(op->getResult(0).getType(), *score)};
  return {nullptr, llvm::any_of(operands, std::mem_fn(&AtPadding::isLost))};
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

/// ONNX Runtime's optimizer turns a mask into such lengths.
static bool isSumOf(Value input, Value buffer) {
  auto op = buffer.getDefiningOp<KernelOp>();
  return op && op.getAnchor() == Anchor::Sum && op.getSources().size() == 1 &&
         stripViews(op.getSources().front()) == input &&
         llvm::hasSingleElement(op.getEpilogue().front()) &&
         llvm::all_of(
             op.getPrologue().front().without_terminator(),
             [](Operation &step) { return isa<fgraph::CastOp>(step); });
}

SmallVector<AtPadding>
PaddingEvaluator::evaluate(Region &body, AtPadding leading,
                           const Kernel &kernel, ArrayRef<Access> operands,
                           TokenIndices loops,
                           SmallVectorImpl<Value> *absorbed) {
  DenseMap<Value, AtPadding> values;
  size_t numLeading = body.getNumArguments() - operands.size();
  for (auto [position, argument] : llvm::enumerate(body.getArguments()))
    values[argument] =
        position < numLeading
            ? leading
            : evaluate(kernel, operands[position - numLeading], loops);
  auto getOperands = [&](Operation &op) {
    return llvm::map_to_vector<4>(
        op.getOperands(), [&](Value operand) { return values.at(operand); });
  };
  for (Operation &op : body.front().without_terminator()) {
    AtPadding result = apply(&op, getOperands(op), guess.has_value());
    values[op.getResult(0)] = result;
    for (Value operand : op.getOperands())
      if (absorbed && !result.isLost && values.at(operand).isLost)
        absorbed->push_back(operand);
  }
  return SmallVector<AtPadding>(getOperands(body.front().back()));
}

AtPadding PaddingEvaluator::evaluate(const Kernel &kernel, const Access &access,
                                     TokenIndices loops) {
  Value buffer = access.buffer;
  if (guess && activations.contains(buffer))
    return {};
  if (guess && !access.find(loops.position) && isSumOf(mask.input, buffer))
    return {nullptr, /*isLost=*/false, /*isLength=*/isZero({mask.padding})};
  if (guess && !access.find(loops.position))
    return {getNumber(access.elementType, *guess)};
  std::optional<TokenAxes> axes = mask.batch.getAxes(kernel, access, loops);
  if (!axes)
    return {};
  auto asRead = [&](AtPadding value) {
    // A view may have given the bytes another type.
    if (value.constant && value.constant.getType() != access.elementType)
      return AtPadding{nullptr, activations.contains(buffer)};
    return value;
  };
  if (buffer == mask.input && axes == mask.axes)
    return asRead({mask.padding});
  for (const auto &[knownAxes, value] : known.lookup(buffer))
    if (knownAxes == axes)
      return asRead(value);
  if (depth == kMaxDepth)
    return {};

  llvm::SaveAndRestore deeper(depth, depth + 1);
  AtPadding value;
  if (auto producer = RowWiseProducer::find(buffer, *axes, mask.batch))
    value = evaluate(producer->op.getEpilogue(), {}, producer->kernel,
                     producer->kernel.extras,
                     producer->loops)[cast<OpResult>(buffer).getResultNumber()];
  known[buffer].emplace_back(*axes, value);
  return asRead(value);
}

std::optional<double> PaddingEvaluator::findMaskedScore(KernelOp op,
                                                        const Kernel &kernel,
                                                        TokenIndices loops) {
  // The same guess must not hide the keys whatever the mask is.
  Mask opposite = mask;
  opposite.padding =
      getNumber(mask.padding.getType(), isZero({mask.padding}) ? 1 : 0);
  for (int flag : {1, 0}) {
    auto getScore = [&](const Mask &with) {
      PaddingEvaluator rough(with, activations);
      rough.guess = flag;
      return getFloat(rough.evaluate(op.getPrologue(), {}, kernel,
                                     kernel.sources, loops)[Attention::kScore])
          .value_or(0);
    };
    if (double score = getScore(mask);
        score <= kDampedScore && getScore(opposite) > kDampedScore)
      return score;
  }
  return std::nullopt;
}

std::optional<MaskedKeys> PaddingEvaluator::findMaskedKeys(KernelOp op) {
  if (!isAttention(op.getAnchor()) || isRagged(op))
    return std::nullopt;
  Attention attention(op);
  Value score = attention.yielded[Attention::kScore];
  if (attention.getExtent(attention.key) != mask.batch.length ||
      !attention.kernel.dependsOn(score, attention.key))
    return std::nullopt;
  auto tryLoops = [&](Kernel kernel,
                      TokenIndices loops) -> std::optional<MaskedKeys> {
    if (std::optional<double> masked = findMaskedScore(op, kernel, loops))
      return MaskedKeys{std::move(kernel), loops, *masked};
    return std::nullopt;
  };
  if (mask.batch.sequences == 1)
    return tryLoops(Kernel(op), {std::nullopt, attention.key});
  for (unsigned loop : attention.batch) {
    std::optional<Extent> heads =
        attention.getExtent(loop).divideBy(mask.batch.sequences);
    if (!heads || !attention.kernel.dependsOn(score, loop))
      continue;
    Kernel kernel(op);
    Access &result = kernel.outputs.front();
    if (*heads != 1 &&
        failed(kernel.splitDim(result, *result.find(loop), *heads)))
      continue;
    if (auto found = tryLoops(std::move(kernel), {loop, attention.key}))
      return found;
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

namespace {
/// An input with at most two axes that are not 1.
struct Candidate {
  BlockArgument input;
  Extent count;
  /// 0 and 1, and those that it is compared with, such as a token's id.
  SetVector<TypedAttr> values;
};
} // namespace

static std::optional<Candidate> getCandidate(BlockArgument input) {
  auto type = dyn_cast<RankedTensorType>(input.getType());
  if (!type || type.getRank() - llvm::count(type.getShape(), 1) > 2)
    return std::nullopt;
  Type element = type.getElementType();
  std::optional<Candidate> candidate;
  for (Operation *reader : getReaders(input)) {
    auto op = dyn_cast<KernelOp>(reader);
    if (!op)
      continue;
    Kernel kernel(op);
    for (const Access *access : getInputs(kernel)) {
      if (access->buffer != input || candidate)
        continue;
      candidate = {input, Extent::product(access->getExtents()), {}};
      candidate->values.insert(getNumber(element, 0));
      candidate->values.insert(getNumber(element, 1));
    }
    op.walk([&](fgraph::CompareOp comparison) {
      for (Value operand : comparison->getOperands())
        if (TypedAttr value; candidate && operand.getType() == element &&
                             matchPattern(operand, m_Constant(&value)))
          candidate->values.insert(value);
    });
  }
  return candidate;
}

static std::optional<Mask> tryAsMask(const Candidate &candidate, KernelOp op,
                                     const DenseSet<Value> &activations) {
  Attention attention(op);
  const Extent &length = attention.getExtent(attention.key);
  std::optional<Extent> sequences = candidate.count.divideBy(length);
  if (!sequences || *sequences == 0 || length == 1)
    return std::nullopt;
  SmallVector<TokenAxes, 2> layouts{{0, 1}};
  if (*sequences != 1)
    layouts = {{length, 1}, {1, *sequences}};
  for (const TokenAxes &axes : layouts) {
    for (TypedAttr value : candidate.values) {
      Mask mask{candidate.input, value, {*sequences, length}, axes, op};
      if (PaddingEvaluator(mask, activations).findMaskedKeys(op))
        return mask;
    }
  }
  return std::nullopt;
}

SmallVector<Mask, 1> ftensor::findMasks(func::FuncOp function) {
  auto attentions = llvm::filter_to_vector(
      fuse::getProgramOps(function.getBody()), [](Operation *op) {
        return isa<KernelOp>(op) && isAttention(cast<KernelOp>(op).getAnchor());
      });
  if (attentions.empty())
    return {};
  DenseSet<Value> activations = findActivations(function);
  SmallVector<Candidate, 4> candidates;
  for (BlockArgument input : function.getArguments())
    if (std::optional<Candidate> candidate = getCandidate(input))
      candidates.push_back(std::move(*candidate));
  SmallVector<Mask, 1> masks;
  for (Operation *op : attentions)
    llvm::erase_if(candidates, [&](const Candidate &candidate) {
      auto mask = tryAsMask(candidate, cast<KernelOp>(op), activations);
      if (mask)
        masks.push_back(*mask);
      return mask.has_value();
    });
  return masks;
}
