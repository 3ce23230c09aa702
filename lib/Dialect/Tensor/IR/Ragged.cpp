// The constraints of ftensor.from_packed and ftensor.to_packed.

#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::ftensor;

bool ftensor::isRagged(KernelOp op) {
  return llvm::any_of(op.getTensors(), [](Value operand) {
    return stripViews(operand).getDefiningOp<FromPackedOp>();
  });
}

ToPackedOp ftensor::getPacker(Value result) {
  return result.hasOneUse() ? dyn_cast<ToPackedOp>(*result.user_begin())
                            : nullptr;
}

/// Whether `spans` has one row for every call.
static bool hasOneSequence(Value spans) {
  return cast<ShapedType>(spans.getType()).getDimSize(0) == 1;
}

/// The loop along the positions of `access`, if its leading axes are as those
/// of packed rows must be. Notes the batch loop, if that is not known yet.
static std::optional<unsigned> findPositions(const Kernel &kernel,
                                             const Access &access, Value spans,
                                             std::optional<unsigned> &batch) {
  size_t position = hasOneSequence(spans) ? 0 : 1;
  if (access.dims.size() <= position || !kernel.isWhole(access.dims.front()) ||
      !kernel.isWhole(access.dims[position]))
    return std::nullopt;
  if (position == 1) {
    unsigned loop = *access.dims.front().loop;
    if (batch.value_or(loop) != loop || kernel.loops[loop].reduced)
      return std::nullopt;
    batch = loop;
  }
  return access.dims[position].loop;
}

std::optional<RaggedLoops> ftensor::findRaggedLoops(const Kernel &kernel) {
  Value spans;
  std::optional<unsigned> batch, key, query;
  for (const Access *access : kernel.getAccesses()) {
    auto view = access->buffer.getDefiningOp<FromPackedOp>();
    if (!view)
      continue;
    if (spans && spans != view.getSpans())
      return std::nullopt;
    spans = view.getSpans();
    std::optional<unsigned> loop = findPositions(kernel, *access, spans, batch);
    if (!loop)
      return std::nullopt;
    std::optional<unsigned> &role = kernel.loops[*loop].reduced ? key : query;
    if (role && role != loop)
      return std::nullopt;
    role = loop;
  }
  if (!key)
    return std::nullopt;
  return RaggedLoops{spans, batch, *key, query};
}

template <typename Op>
static LogicalResult verifyTypes(Op op) {
  if (op.getSpans().getType().getDimSize(1) != kSpanColumns ||
      op.getSource().getType().getElementType() !=
          op.getType().getElementType())
    return op.emitOpError("(1) needs spans of three columns, and keeps the "
                          "element type");
  return success();
}

/// `op` is valid but for what `view` asks of it.
static LogicalResult verifyReader(FromPackedOp view, KernelOp op) {
  Kernel kernel(op);
  std::optional<RaggedLoops> loops = findRaggedLoops(kernel);
  Attention attention(op);
  if (!loops || !getKnownExtents(view.getSource()) ||
      loops->key != attention.key ||
      loops->query.value_or(attention.query) != attention.query ||
      (loops->batch && !llvm::is_contained(attention.batch, *loops->batch)) ||
      attention.weight)
    return view.emitOpError("(3) must be indexed by the batch and then by the "
                            "keys or the queries, of attention that does not "
                            "map its probabilities");
  for (const Access &output : kernel.outputs) {
    ToPackedOp packer = getPacker(output.buffer);
    if (!packer && !loops->query)
      continue;
    if (!packer || !loops->query || packer.getSpans() != loops->spans ||
        findPositions(kernel, output, loops->spans, loops->batch) !=
            loops->query)
      return view.emitOpError("(4) needs the results packed just if the "
                              "queries are, and in the same way");
  }
  return success();
}

LogicalResult FromPackedOp::verify() {
  if (failed(verifyTypes(*this)))
    return failure();
  for (Operation *reader : getReaders(getResult())) {
    auto kernel = dyn_cast<KernelOp>(reader);
    // Ops are verified in order, so this one has not been yet.
    if (kernel && failed(mlir::verify(kernel)))
      return failure();
    if (!kernel || !isAttention(kernel.getAnchor()))
      return emitOpError("(2) is read by an op that needs it in memory");
    if (failed(verifyReader(*this, kernel)))
      return failure();
  }
  return success();
}

LogicalResult ToPackedOp::verify() {
  if (failed(verifyTypes(*this)))
    return failure();
  auto kernel = getSource().getDefiningOp<KernelOp>();
  if (!kernel || !isRagged(kernel))
    return emitOpError("(2) must read attention whose queries are packed");
  return success();
}
