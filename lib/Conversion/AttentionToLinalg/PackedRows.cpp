// Attention on packed rows has the tasks of a padded batch. Each looks its
// sequence up, and those beyond its end do nothing, so threads that steal tasks
// stay balanced whatever the lengths.

#include "AttentionFunction.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

SmallVector<Loop> fuse::getLoopsWithRows(const Kernel &kernel) {
  auto loops = llvm::to_vector_of<Loop>(kernel.loops);
  for (const Access *access : kernel.getAccesses()) {
    if (auto view = access->buffer.getDefiningOp<FromPackedOp>()) {
      loops.append({{1}, {getKnownExtents(view.getSource())->front()}});
      break;
    }
  }
  return loops;
}

LoopTensor AttentionFunction::addRows(const Access &access, Value buffer) {
  unsigned position = ragged->batch ? 1 : 0;
  unsigned one = getLoops().size() - 2, rows = one + 1;
  Access packed{buffer, access.elementType, access.dims};
  packed.dims[position] = {getLoops()[rows].extent, rows};
  // Linalg would take the batch for a reduction if a result lacked it.
  if (ragged->batch)
    packed.dims.front() = {1, one};
  LoopTensor operand = addInput(packed);
  for (unsigned dim : llvm::seq(position + 1))
    operand.loops[dim] = *access.dims[dim].loop;
  operand.packedLoop = operand.loops[position];
  return operand;
}

LoopTensor AttentionFunction::addOperand(const Access &access) {
  auto view = access.buffer.getDefiningOp<FromPackedOp>();
  return view ? addRows(access, stripViews(view.getSource()))
              : addInput(access);
}

void AttentionFunction::cutToSequence(SmallVectorImpl<Cut> &cuts,
                                      int64_t queries) {
  OpFoldResult sequence = index(0), query = index(0);
  for (const Cut &cut : cuts) {
    if (cut.loop == ragged->batch)
      sequence = cut.offset;
    if (cut.loop == ragged->query)
      query = cut.offset;
  }
  auto read = [&](SpanColumn column) -> Value {
    Value number = tensor::ExtractOp::create(
        builder, spans, ValueRange{toValue(sequence), toValue(index(column))});
    return arith::IndexCastOp::create(builder, builder.getIndexType(), number);
  };
  Value start = read(kSpanStart), length = read(kSpanLength);
  Value first = read(kSpanFirst);
  cuts.push_back({ragged->key, first, length, start});
  if (!ragged->query)
    return;
  llvm::erase_if(cuts,
                 [&](const Cut &cut) { return cut.loop == ragged->query; });
  query = apply<arith::MinUIOp>(query, length);
  cuts.push_back({*ragged->query, apply<arith::AddIOp>(first, query),
                  getTileSize(query, length, index(queries), queries),
                  apply<arith::AddIOp>(start, query)});
}

LoopTensors AttentionFunction::emitUnlessEmpty(
    const LoopTensors &pieces, int64_t queries,
    function_ref<LoopTensors(LoopTensors)> body) {
  Value hasQueries = arith::CmpIOp::create(builder, arith::CmpIPredicate::sgt,
                                           toValue(part.sizes[*ragged->query]),
                                           toValue(index(0)));
  auto choice =
      scf::IfOp::create(builder, ValueRange(getTensors(pieces)).getTypes(),
                        hasQueries, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(builder, getTensors(pieces));

  builder.setInsertionPointToStart(choice.thenBlock());
  // A strategy of single queries does not pad them, so it must see that one.
  SmallVector<Cut, 1> one;
  if (queries == 1)
    one.push_back({*ragged->query, index(0), index(1)});
  LoopTensors results;
  for (const LoopTensor &piece : pieces)
    results.push_back(take(piece, one));
  narrow(one);
  results = body(std::move(results));
  for (auto [result, piece] : llvm::zip_equal(results, pieces))
    result = put(result, piece, one);
  scf::YieldOp::create(builder, getTensors(results));

  for (auto [result, value] : llvm::zip_equal(results, choice.getResults()))
    result.tensor = value;
  return results;
}
