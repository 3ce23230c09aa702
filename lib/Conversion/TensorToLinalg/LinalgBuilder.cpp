// Bodies see each element in its register form, whatever its storage.

#include "LinalgBuilder.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;

LoopTensor LinalgBuilder::fill(LoopTensor operand, Value value) {
  operand.tensor =
      linalg::FillOp::create(
          builder, toStorage(builder, value, operand.element), operand.tensor)
          .getResult(0);
  return operand;
}

AffineMap LinalgBuilder::getMap(ArrayRef<unsigned> domain,
                                const LoopTensor &operand) {
  auto positions = llvm::map_to_vector(operand.loops, [&](unsigned loop) {
    return static_cast<unsigned>(llvm::find(domain, loop) - domain.begin());
  });
  return AffineMap::getMultiDimMapWithTargets(domain.size(), positions,
                                              builder.getContext());
}

LoopTensor LinalgBuilder::contract(ArrayRef<unsigned> domain,
                                   const LoopTensor &lhs, const LoopTensor &rhs,
                                   LoopTensor sums) {
  ArrayAttr maps = builder.getAffineMapArrayAttr(
      {getMap(domain, lhs), getMap(domain, rhs), getMap(domain, sums)});
  sums.tensor = linalg::ContractOp::create(builder, sums.tensor.getType(),
                                           ValueRange{lhs.tensor, rhs.tensor},
                                           sums.tensor, maps)
                    .getResult(0);
  return sums;
}

LoopTensor LinalgBuilder::dot(ArrayRef<unsigned> domain, const LoopTensor &lhs,
                              Type lhsElement, const LoopTensor &rhs,
                              Type rhsElement, const LoopTensor &sums) {
  // As with `contract`, the caller counts the whole product's operations.
  return LinalgBuilder::update(
      domain, {lhs, rhs}, sums,
      [&](ImplicitLocOpBuilder &b, ValueRange values) {
        return SmallVector<Value>{ftensor::DotOp::create(
            b, values[0], lhsElement, values[1], rhsElement, values[2])};
      })[0];
}

SmallVector<LoopTensor> LinalgBuilder::map(ArrayRef<unsigned> domain,
                                           ArrayRef<LoopTensor> inputs,
                                           ArrayRef<LoopTensor> outputs,
                                           Body body) {
  return update(domain, inputs, outputs,
                [&](ImplicitLocOpBuilder &b, ValueRange values) {
                  return body(b, values.take_front(inputs.size()));
                });
}

SmallVector<LoopTensor> LinalgBuilder::update(ArrayRef<unsigned> domain,
                                              ArrayRef<LoopTensor> inputs,
                                              ArrayRef<LoopTensor> outputs,
                                              Body body) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  SmallVector<Type> elements;
  for (const LoopTensor &operand :
       llvm::concat<const LoopTensor>(inputs, outputs)) {
    tensors.push_back(operand.tensor);
    maps.push_back(getMap(domain, operand));
    elements.push_back(operand.element);
  }
  auto iterators = llvm::map_to_vector(domain, [&](unsigned loop) {
    return llvm::is_contained(outputs.front().loops, loop)
               ? utils::IteratorType::parallel
               : utils::IteratorType::reduction;
  });

  ValueRange inits = ValueRange(tensors).drop_front(inputs.size());
  auto generic = linalg::GenericOp::create(
      builder, inits.getTypes(), ValueRange(tensors).drop_back(outputs.size()),
      inits, maps, iterators,
      [&](OpBuilder &nested, Location loc, ValueRange stored) {
        ImplicitLocOpBuilder b(loc, nested);

        SmallVector<Value> values;
        for (auto [value, element] : llvm::zip(stored, elements))
          values.push_back(toRegister(b, value, element));
        SmallVector<Value> results = body(b, values);
        for (auto [result, output] : llvm::zip_equal(results, outputs))
          result = toStorage(b, result, output.element);
        linalg::YieldOp::create(b, results);
        // An unused conversion would count as a read of the output.
        for (auto [value, argument] : llvm::zip(values, stored))
          if (value != argument && value.use_empty())
            value.getDefiningOp()->erase();
      });

  SmallVector<LoopTensor> results(outputs);
  for (auto [result, tensor] : llvm::zip(results, generic.getResults()))
    result.tensor = tensor;
  return results;
}
