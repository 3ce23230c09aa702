// Factors sizes, and builds each distinct expression once.

#include "Fuse/Analysis/Sizes/SizeEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fuse {

using Kind = SizeTable::Kind;

Value SizeEmitter::unique(Operation *op) {
  Value result = op->getResult(0);
  SmallVector<const void *> key = {op->getName().getAsOpaquePointer(),
                                   op->getAttrDictionary().getAsOpaquePointer(),
                                   result.getType().getAsOpaquePointer()};
  for (Value operand : op->getOperands())
    key.push_back(operand.getAsOpaquePointer());
  auto [entry, isNew] = expressions.try_emplace(key, result);
  if (isNew)
    builder.insert(op);
  else
    op->erase();
  return entry->second;
}

void SizeEmitter::resetTo(const SizeEmitter &earlier) {
  builder = earlier.builder;
  atomValues = earlier.atomValues;
  factors = earlier.factors;
  expressions = earlier.expressions;
}

void SizeEmitter::keepAsFactor(const Size &size) {
  if (size.getTerms().size() > 1)
    factors.insert(size);
}

SmallVector<Size> SizeEmitter::factorize(const Size &size) {
  if (size.getTerms().size() <= 1)
    return {size};
  auto getPrimitive = [&](const Size &sum) {
    return sum.divideExactly(Size(&table, sum.getCommonFactor())).value_or(sum);
  };
  SmallVector<Size> parts;
  Size rest = getPrimitive(size);
  Size common = size.divideExactly(rest).value_or(Size::invalid());
  for (const Size &kept : factors) {
    if (rest.getDegree() <= 1)
      break;
    Size factor = getPrimitive(table.simplify(kept));
    while (factor.getDegree() > 0 && factor.getDegree() < rest.getDegree()) {
      std::optional<Size> quotient = rest.divideExactly(factor);
      if (!quotient)
        break;
      parts.push_back(factor);
      rest = *quotient;
    }
  }
  parts.push_back(rest);
  llvm::sort(parts);
  if (common != 1)
    parts.push_back(common);
  auto isNonNegative = [&](const Size &part) {
    return table.isAtMost(0, part);
  };
  if (parts.size() > 1 && !llvm::all_of(parts, isNonNegative))
    return {size};
  return parts;
}

/// Without recursion, since atoms nest as deeply as the graph.
void SizeEmitter::emitAtoms(const Size &size) {
  std::set<unsigned> missing;
  for (SmallVector<const Size *> open = {&size}; !open.empty();)
    for (const Size::Term &term : open.pop_back_val()->getTerms())
      for (unsigned index : term.atoms)
        if (!atomValues.contains(index) && missing.insert(index).second)
          open.append({&table.getAtom(index).lhs, &table.getAtom(index).rhs});
  for (unsigned index : missing) {
    Value value = emitAtom(table.getAtom(index));
    atomValues[index] = value;
  }
}

Value SizeEmitter::emitAtom(const SizeTable::Atom &atom) {
  if (atom.kind == Kind::Dimension)
    return create<tensor::DimOp>(atom.value, emitSum(atom.axis));
  if (atom.kind == Kind::Opaque)
    return atom.value;
  Value lhs = emitSum(atom.lhs);
  if (atom.kind == Kind::Sum)
    return lhs;
  Value rhs = emitSum(atom.rhs);
  if (atom.kind == Kind::Min)
    return create<arith::MinSIOp>(lhs, rhs);
  if (atom.kind == Kind::Max)
    return create<arith::MaxSIOp>(lhs, rhs);
  return create<arith::DivSIOp>(lhs, rhs);
}

Value SizeEmitter::emitSum(const Size &size) {
  if (std::optional<int64_t> constant = size.getConstant())
    return create<arith::ConstantIndexOp>(*constant);
  emitAtoms(size);
  Value sum;
  for (const auto &[monomial, coefficient] : llvm::reverse(size.getTerms())) {
    SmallVector<Value> parts = llvm::map_to_vector(
        monomial, [&](unsigned atom) { return atomValues.at(atom); });
    if (coefficient != 1 || parts.empty())
      parts.push_back(emitSum(coefficient));
    Value term = parts.front();
    for (Value part : llvm::drop_begin(parts))
      term = create<arith::MulIOp>(term, part);
    sum = sum ? create<arith::AddIOp>(sum, term) : term;
  }
  return sum;
}

Value SizeEmitter::emit(const Size &size) {
  Size simple = table.simplify(size);
  Value result;
  for (const Size &factor : factorize(simple.isValid() ? simple : size)) {
    Value value = emitSum(factor);
    result = result ? create<arith::MulIOp>(result, value) : value;
  }
  return result;
}

OpFoldResult SizeEmitter::emitMixed(const Size &size) {
  if (std::optional<int64_t> constant = table.simplify(size).getConstant())
    return builder.getIndexAttr(*constant);
  return emit(size);
}

Value SizeEmitter::emit(Condition condition) {
  using Predicate = arith::CmpIPredicate;
  Value any;
  for (const auto &[lhs, relation, rhs] : condition) {
    Predicate predicate = relation == Comparison::Equal      ? Predicate::eq
                          : relation == Comparison::NotEqual ? Predicate::ne
                                                             : Predicate::sle;
    Value first = emit(lhs), second = emit(rhs);
    Value holds = create<arith::CmpIOp>(predicate, first, second);
    any = any ? create<arith::OrIOp>(any, holds) : holds;
  }
  return any;
}

} // namespace mlir::fuse
