// What attention must be like to take each sequence at its own length.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Plan.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ftensor;
using fuse::Extent;

static bool isModerateConstant(Value value) {
  constexpr double kLargest = 1e6;
  APFloat number(0.0);
  return matchPattern(value, m_ConstantFloat(&number)) &&
         std::abs(std::log(std::abs(number.convertToDouble()))) <=
             std::log(kLargest);
}

static bool isHidingConstant(Value value) {
  APFloat number(0.0);
  return matchPattern(value, m_ConstantFloat(&number)) &&
         std::abs(number.convertToDouble()) >= -kDampedScore;
}

namespace {
class TermFinder {
public:
  TermFinder(KernelOp op, const Kernel &kernel, unsigned key,
             const DenseSet<Value> &activations) {
    size_t numLeading = kernel.prologueInputs.size();
    for (BlockArgument argument : op.getPrologue().getArguments()) {
      size_t position = argument.getArgNumber();
      if (position < numLeading ||
          activations.contains(kernel.sources[position - numLeading].buffer))
        active.insert(argument);
      else if (kernel.sources[position - numLeading].find(key))
        masking.insert(argument);
    }
    for (Operation &step : op.getPrologue().front().without_terminator()) {
      if (isHidingConstant(step.getResult(0)))
        masking.insert(step.getResult(0));
      for (Value operand : step.getOperands())
        for (DenseSet<Value> *set : {&active, &masking})
          if (set->contains(operand))
            set->insert(step.getResult(0));
    }
  }

  /// Goes down through the ops that leave a masked score masked.
  bool collect(Value value) {
    if (!active.contains(value) || !seen.insert(value).second)
      return true;
    if (!masking.contains(value)) {
      terms.push_back(value);
      return true;
    }
    Operation *op = value.getDefiningOp();
    return keepsMask(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
             return collect(operand);
           });
  }

  SmallVector<Value> terms;

private:
  bool keepsMask(Operation *op) const {
    auto isHarmlessFactor = [&](unsigned position) {
      Value factor = op->getOperand(position);
      Value other = op->getOperand(1 - position);
      return !active.contains(factor) ||
             (!isHidingConstant(other) &&
              (!masking.contains(factor) || isModerateConstant(other)));
    };
    if (isa<fgraph::MulOp, fgraph::FmaOp>(op))
      return isHarmlessFactor(0) && isHarmlessFactor(1);
    if (isa<fgraph::DivOp>(op))
      return isModerateConstant(op->getOperand(1));
    if (isa<fgraph::SelectOp>(op))
      return !active.contains(op->getOperand(0));
    return isa<fgraph::AddOp, fgraph::SubOp, fgraph::MaxOp, fgraph::CastOp,
               fgraph::RoundToTypeOp>(op) &&
           isa<FloatType>(op->getResult(0).getType());
  }

  /// What depends on an activation, and on what may be a mask.
  DenseSet<Value> active, masking;
  DenseSet<Value> seen;
};
} // namespace

std::optional<SmallVector<Value>>
ftensor::findActivationTerms(KernelOp op, const Kernel &kernel, unsigned key,
                             const DenseSet<Value> &activations) {
  Value score = Attention(op).yielded[Attention::kScore];
  // The guards cannot evaluate a mask that is made from an activation.
  for (unsigned argument : getUsedArguments(score)) {
    Value source =
        argument == 0 ? nullptr : kernel.sources[argument - 1].buffer;
    auto producer = activations.contains(source)
                        ? source.getDefiningOp<KernelOp>()
                        : nullptr;
    if (producer &&
        llvm::any_of(
            getSlice(producer.getEpilogue().front().back().getOperands()),
            isHidingConstant))
      return std::nullopt;
  }
  TermFinder finder(op, kernel, key, activations);
  if (!finder.collect(score))
    return std::nullopt;
  return finder.terms;
}

using Ancestors = DenseMap<Value, TokenAxes>;

/// The buffers that `factor` is computed from, token by token.
static Ancestors findAncestors(Value factor, const Kernel &kernel,
                               TokenIndices loops, const PaddedBatch &batch) {
  Ancestors ancestors;
  SmallVector<Value> pending;
  auto add = [&](const Kernel &reader, const Access &access, TokenIndices at) {
    std::optional<TokenAxes> axes = batch.getAxes(reader, access, at);
    if (axes && !isConstant(access.buffer) &&
        ancestors.try_emplace(access.buffer, *axes).second)
      pending.push_back(access.buffer);
  };
  for (unsigned argument : getUsedArguments(factor))
    add(kernel, kernel.sources[argument - kernel.prologueInputs.size()], loops);
  // A layer's input is a few kernels away, and a search of all that precedes
  // each layer would take quadratic time.
  constexpr size_t kMostAncestors = 64;
  for (size_t next = 0; next < std::min(pending.size(), kMostAncestors); ++next)
    if (auto producer = RowWiseProducer::find(
            pending[next], ancestors.at(pending[next]), batch))
      for (const Access *input : getInputs(producer->kernel))
        add(producer->kernel, *input, producer->loops);
  return ancestors;
}

std::optional<unsigned> ftensor::findOwnQueries(KernelOp op, MaskedKeys &keys,
                                                const PaddedBatch &batch) {
  Attention attention(op);
  Ancestors ofValues = findAncestors(attention.yielded[Attention::kValue],
                                     keys.kernel, keys.loops, batch);
  auto sharesAncestor = [&](const Kernel &kernel, unsigned query) {
    return llvm::any_of(findAncestors(attention.yielded[Attention::kQuery],
                                      kernel, {keys.loops.batch, query}, batch),
                        [&](const auto &ancestor) {
                          auto other = ofValues.find(ancestor.first);
                          return other != ofValues.end() &&
                                 other->second == ancestor.second;
                        });
  };
  for (unsigned loop : joinLoops({attention.query, attention.batch})) {
    std::optional<Extent> group =
        attention.getExtent(loop).divideBy(batch.length);
    if (!group || attention.hasOwnKeys(loop))
      continue;
    if (*group == 1 && sharesAncestor(keys.kernel, loop))
      return loop;
    // The heads that share their keys may be in one loop with the positions.
    for (bool isOuter : {true, false}) {
      Kernel kernel = keys.kernel;
      Access &result = kernel.outputs.front();
      unsigned query = isOuter ? loop : kernel.loops.size();
      if (*group != 1 &&
          succeeded(kernel.splitDim(result, *result.find(loop),
                                    isOuter ? *group : batch.length)) &&
          sharesAncestor(kernel, query)) {
        keys.kernel = std::move(kernel);
        return query;
      }
    }
  }
  return std::nullopt;
}
