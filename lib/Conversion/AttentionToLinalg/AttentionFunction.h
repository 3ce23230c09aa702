// A function that runs attention, or a step of it, with its loops spelled out.
// Its results have different loops, and its keys may have bounds that only a
// task knows, so tile-and-fuse could not make the tasks from one consumer.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ATTENTIONFUNCTION_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ATTENTIONFUNCTION_H

#include "../TensorToLinalg/Lowering.h"
#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

namespace mlir::fuse {

using LoopTensors = SmallVector<LoopTensor>;

SmallVector<Value> getTensors(ArrayRef<LoopTensor> tensors);

/// `size` iterations of a loop from `offset` on. Without a size it is one, and
/// tensors lose that dimension.
struct Cut {
  unsigned loop;
  OpFoldResult offset, size = nullptr;
  /// The offset in a tensor whose packed rows the loop walks.
  OpFoldResult row = nullptr;
};

/// Factors of 0 or 1 that only a call knows, if the kernel has variants.
struct Launching {
  /// Whether the call takes the strategy at hand. What prepares that strategy
  /// is launched in any case, and otherwise has no tasks.
  Extent isTaken;
  /// Whether the kernel's last launch does the work, which is estimated once
  /// for all variants. Joining spans takes next to none.
  Extent worksLast;
};

class AttentionFunction : public KernelFunction {
public:
  /// The part of the loops that is being computed, and of each input. The
  /// kernel's sources are the first inputs.
  struct Part {
    SmallVector<OpFoldResult> sizes;
    LoopTensors inputs;
  };

  /// It takes the sources that `needed`, values of the prologue, are made from.
  AttentionFunction(const ftensor::Attention &attention, StringRef name,
                    ValueRange needed);

  /// Adds an input, and returns its position in `part`.
  size_t addToPart(const ftensor::Access &access);
  /// A tensor between two functions, along `loops`. It has no buffer yet.
  ftensor::Access describe(ArrayRef<unsigned> loops, Type element) const;
  /// Adds the epilogue's inputs, and returns the kernel's results.
  LoopTensors addResults();

  // Index arithmetic.

  OpFoldResult index(int64_t value) { return builder.getIndexAttr(value); }
  Value toValue(OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(builder, builder.getLoc(), value);
  }
  template <typename Op>
  OpFoldResult apply(OpFoldResult lhs, OpFoldResult rhs) {
    Value left = toValue(lhs);
    return getAsOpFoldResult(builder.createOrFold<Op>(left, toValue(rhs)));
  }
  OpFoldResult roundUp(OpFoldResult value, int64_t multiple);
  /// The least of `most`, `step` and `end - start`, with a bound that shows.
  OpFoldResult getTileSize(OpFoldResult start, OpFoldResult end,
                           OpFoldResult step, int64_t most);

  // Parts.

  LoopTensor take(LoopTensor whole, ArrayRef<Cut> cuts);
  LoopTensor put(const LoopTensor &piece, LoopTensor whole, ArrayRef<Cut> cuts);
  void narrow(ArrayRef<Cut> cuts);
  LoopTensor allocate(ArrayRef<unsigned> loops, Type element = nullptr);
  LoopTensor start(const LoopTensor &tensor, double value);

  using TaskBody =
      function_ref<LoopTensors(ArrayRef<OpFoldResult> offsets, LoopTensors)>;
  /// Narrows the part and the `outputs` to one task for `body`, which gets the
  /// offset along each of `loops`. A step of 0 is a `Cut` without a size. There
  /// are no tasks if `isTaken` is 0.
  SmallVector<Value> emitTasks(ArrayRef<unsigned> loops,
                               ArrayRef<int64_t> steps,
                               ArrayRef<LoopTensor> outputs, TaskBody body,
                               const Extent &isTaken = 1);

  using LoopBody = function_ref<LoopTensors(OpFoldResult, LoopTensors)>;
  /// The `body` may narrow the part for itself.
  LoopTensors emitLoop(OpFoldResult begin, OpFoldResult end, OpFoldResult step,
                       ArrayRef<LoopTensor> carried, LoopBody body);

  // The kernel's regions, on the part. The ops have no schedule yet.

  /// The sources that `values` of the prologue are made from.
  LoopTensors getSources(ValueRange values) const;
  /// The product of `terms`, from an element of each of those sources, and
  /// `sum` for that of the queries and the keys.
  Value evaluate(ImplicitLocOpBuilder &b, ValueRange terms, ValueRange elements,
                 Value sum = nullptr) const;
  /// The same with an element of each source of `whole`, which `terms` are a
  /// part of.
  Value evaluateFrom(ImplicitLocOpBuilder &b, ValueRange whole,
                     ValueRange terms, ValueRange elements,
                     Value sum = nullptr) const;
  /// The product of `terms` at each point of `loops`.
  LoopTensor compute(ValueRange terms, ArrayRef<unsigned> loops);
  /// The source that the keys or the values are, if they need no arithmetic.
  /// `other` is their loop besides the keys.
  std::optional<LoopTensor> findInPlace(Value factor, unsigned other) const;
  /// Divides the sums by the totals, in place.
  LoopTensor emitMeans(const LoopTensor &sums, const LoopTensor &totals);
  /// Writes those `results` that come from the means, or else those from the
  /// probabilities. Returns the op, or null if there are none.
  Operation *emitEpilogue(ArrayRef<unsigned> domain, const LoopTensor &value,
                          bool ofProbabilities, LoopTensors &results);

  const ftensor::Attention &attention;
  Part part;

private:
  struct Slice {
    SmallVector<OpFoldResult> offsets, sizes, strides;
  };
  Slice locate(const LoopTensor &whole, ArrayRef<Cut> cuts);
  SmallVector<unsigned> findSources(ValueRange values) const;

  // Packed rows, in PackedRows.cpp.

  /// Passes the rows that `access` stands for. They are new without a `buffer`.
  LoopTensor addRows(const ftensor::Access &access, Value buffer);
  LoopTensor addOperand(const ftensor::Access &access);
  /// Narrows a task's `cuts` to its sequence.
  void cutToSequence(SmallVectorImpl<Cut> &cuts, int64_t queries);
  /// Runs `body` unless the task's queries lie beyond its sequence.
  LoopTensors emitUnlessEmpty(const LoopTensors &pieces, int64_t queries,
                              function_ref<LoopTensors(LoopTensors)> body);

  size_t firstExtra = 0;
  std::optional<ftensor::RaggedLoops> ragged;
  Value spans;
};

/// Those of the kernel. If it has packed rows, two more walk their batch of
/// one, and them.
SmallVector<ftensor::Loop> getLoopsWithRows(const ftensor::Kernel &kernel);

/// Gives the op that makes `result` loops over vectors along its last loop.
LoopTensor vectorizeLastLoop(LoopTensor result, int64_t lanes,
                             int64_t sumBlock = 0);

/// For many queries, which lie along the lanes.
func::CallOp lowerQueryTiles(const ftensor::Attention &attention,
                             ftensor::AttentionStrategyAttr strategy,
                             const Launching &launching, Lowering &lowering);
func::CallOp lowerDecoding(ftensor::Attention attention,
                           ftensor::DecodingStrategyAttr strategy,
                           const Launching &launching, Lowering &lowering);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ATTENTIONFUNCTION_H
