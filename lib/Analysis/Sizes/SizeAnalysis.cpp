// Translates arithmetic to the algebra, and keeps the rest as opaque atoms.

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fuse {

SizeAnalysis::Checkpoint::Checkpoint(SizeAnalysis &analysis)
    : analysis(analysis), saved(new SizeAnalysis(analysis)) {}

SizeAnalysis::Checkpoint::~Checkpoint() = default;

void SizeAnalysis::Checkpoint::restore() const {
  analysis.table = saved->table;
  analysis.emitter.resetTo(saved->emitter);
  analysis.shapes = saved->shapes;
  analysis.sizes = saved->sizes;
  analysis.hoisted = saved->hoisted;
  analysis.examples = saved->examples;
  analysis.names = saved->names;
}

bool SizeAnalysis::Checkpoint::isOlder(const Size &size) const {
  return size.isValid() &&
         llvm::all_of(size.getTerms(), [&](const Size::Term &term) {
           return term.atoms.empty() ||
                  term.atoms.back() < saved->table.getNumAtoms();
         });
}

bool SizeAnalysis::isSizeOp(Operation *op) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return isa<tensor::DimOp>(op) ||
         (op->getNumResults() == 1 && op->getNumRegions() == 0 &&
          llvm::all_of(op->getResultTypes(), isScalar) &&
          llvm::all_of(op->getOperandTypes(), isScalar) &&
          isMemoryEffectFree(op));
}

void SizeAnalysis::addSource(Value value, const Twine &name) {
  if (value.getType().isIndex())
    sizes.try_emplace(value, table.addOpaque(value, name));
  else if (value.getType().isIntOrFloat())
    hoisted[value] = value;
  if (value.getType().isInteger())
    names[value] = StringAttr::get(value.getContext(), name);
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || shapes.contains(value))
    return;
  SymbolicShape shape(type.getShape());
  for (int64_t axis : llvm::seq(type.getRank()))
    if (type.isDynamicDim(axis))
      shape[axis] = table.addDimension(
          value, axis, "dimension " + Twine(axis) + " of " + name);
  setShape(value, shape);
}

void SizeAnalysis::setShape(Value tensor, ArrayRef<Size> shape) {
  if (cast<ShapedType>(tensor.getType()).hasStaticShape())
    return;
  shapes[tensor] = SymbolicShape(shape);
  for (const Size &size : shape)
    emitter.keepAsFactor(size);
}

Size SizeAnalysis::getSize(OpFoldResult index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant;
  auto value = cast<Value>(index);
  if (auto known = sizes.find(value); known != sizes.end())
    return table.simplify(known->second);
  auto dim = value.getDefiningOp<tensor::DimOp>();
  return dim ? getSize(dim.getSource(), dim.getConstantIndex().value_or(-1))
             : Size::invalid();
}

Size SizeAnalysis::getSize(Value tensor, int64_t axis) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || axis < 0 || axis >= type.getRank())
    return Size::invalid();
  if (!type.isDynamicDim(axis))
    return type.getDimSize(axis);
  if (auto cast = tensor.getDefiningOp<tensor::CastOp>();
      cast && cast.getSource().getType().hasRank())
    return getSize(cast.getSource(), axis);
  auto known = shapes.find(tensor);
  return known == shapes.end() ? Size::invalid()
                               : table.simplify(known->second[axis]);
}

SymbolicShape SizeAnalysis::getShape(Value tensor) {
  SymbolicShape shape;
  for (int64_t axis : llvm::seq(cast<ShapedType>(tensor.getType()).getRank()))
    shape.push_back(getSize(tensor, axis));
  return shape;
}

/// The result of `op` in the algebra, or an invalid size.
Size SizeAnalysis::interpret(Operation *op) {
  if (op->getNumOperands() != 2 || !op->getOperand(0).getType().isIndex())
    return Size::invalid();
  Size lhs = getSize(op->getOperand(0)), rhs = getSize(op->getOperand(1));
  // Where nothing is negative, all ways to divide or to compare agree.
  auto ifNonNegative = [&](const Size &result) {
    return table.isAtMost(0, lhs) && table.isAtMost(0, rhs) ? result
                                                            : Size::invalid();
  };
  auto divide = [&] {
    return rhs.getConstant() || table.isAtMost(0, rhs) ? table.divide(lhs, rhs)
                                                       : Size::invalid();
  };
  using namespace arith;
  return TypeSwitch<Operation *, Size>(op)
      .Case([&](AddIOp) { return lhs + rhs; })
      .Case([&](SubIOp) { return lhs - rhs; })
      .Case([&](MulIOp) { return lhs * rhs; })
      .Case([&](MinSIOp) { return table.min(lhs, rhs); })
      .Case([&](MaxSIOp) { return table.max(lhs, rhs); })
      .Case([&](MinUIOp) { return ifNonNegative(table.min(lhs, rhs)); })
      .Case([&](MaxUIOp) { return ifNonNegative(table.max(lhs, rhs)); })
      .Case([&](DivSIOp) { return divide(); })
      .Case([&](RemSIOp) { return lhs - divide() * rhs; })
      .Case([&](RemUIOp) { return ifNonNegative(lhs - divide() * rhs); })
      .Case<DivUIOp, FloorDivSIOp>([&](auto) {
        return lhs.divideExactly(rhs).value_or(ifNonNegative(divide()));
      })
      .Case<CeilDivSIOp, CeilDivUIOp>([&](auto) {
        return lhs.divideExactly(rhs).value_or(
            ifNonNegative(table.divide(lhs + rhs - 1, rhs)));
      })
      .Default(Size::invalid());
}

void SizeAnalysis::visit(Operation *op) {
  if (auto reifiable = dyn_cast<ReifyRankedShapedTypeOpInterface>(op)) {
    auto isDynamic = [](Type type) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      return tensor && !tensor.hasStaticShape();
    };
    if (llvm::any_of(op->getResultTypes(), isDynamic)) {
      OpBuilder scratch(op);
      Operation *last = op->getPrevNode();
      ReifiedRankedShapedTypeDims reified;
      if (failed(reifiable.reifyResultShapes(scratch, reified)))
        return;
      SmallVector<Operation *> added;
      for (Operation *made = op->getPrevNode(); made != last;
           made = made->getPrevNode())
        added.push_back(made);
      for (Operation *made : llvm::reverse(added))
        visit(made);
      for (auto [result, shape] : llvm::zip(op->getResults(), reified))
        setShape(result, llvm::map_to_vector(shape, [&](OpFoldResult size) {
                   return size ? getSize(size) : Size::invalid();
                 }));
      return;
    }
  }

  // An op of no operands may well depend on where it stands.
  if (!isSizeOp(op) || op->getNumOperands() == 0 || isa<tensor::DimOp>(op))
    return;
  Value result = op->getResult(0);
  if (Size size = interpret(op); size.isValid()) {
    sizes.try_emplace(result, size);
    return;
  }
  SmallVector<Value> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return hoist(operand); });
  if (llvm::is_contained(operands, Value()))
    return;
  Operation *copy = op->clone();
  copy->setOperands(operands);
  Value equal = adopt(copy);
  if (result.getType().isIndex())
    sizes.try_emplace(result, getSize(equal));
  else
    hoisted[result] = equal;
}

Value SizeAnalysis::materialize(const Size &size) {
  Value value = emitter.emit(size);
  sizes.try_emplace(value, size);
  return value;
}

Value SizeAnalysis::hoist(Value scalar) {
  if (scalar.getType().isIndex()) {
    Size size = getSize(scalar);
    return size.isValid() ? materialize(size) : nullptr;
  }
  if (matchPattern(scalar, m_Constant()))
    return emitter.unique(scalar.getDefiningOp()->clone());
  return hoisted.lookup(scalar);
}

/// The result of `op` if `getValue` knows enough of its operands, or null.
static TypedAttr evaluate(Operation *op,
                          function_ref<Attribute(Value)> getValue) {
  SmallVector<Attribute> operands =
      llvm::map_to_vector(op->getOperands(), getValue);
  if (llvm::is_contained(operands, Attribute()))
    return nullptr;
  // Upstream folds only the truncations that lose nothing.
  if (isa<arith::TruncFOp>(op))
    return FloatAttr::get(op->getResultTypes().front(),
                          cast<FloatAttr>(operands[0]).getValueAsDouble());
  // A fold may change its op.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed(copy.get()->fold(operands, folded)) || folded.empty())
    return nullptr;
  auto forwarded = dyn_cast<Value>(folded.front());
  Attribute result =
      forwarded ? getValue(forwarded) : cast<Attribute>(folded.front());
  return dyn_cast_if_present<TypedAttr>(result);
}

static Attribute getConstant(Value scalar) {
  Attribute constant;
  matchPattern(scalar, m_Constant(&constant));
  return constant;
}

Attribute SizeAnalysis::getExample(Value scalar) {
  if (Attribute constant = getConstant(scalar))
    return constant;
  if (!scalar.getType().isIndex())
    return examples.lookup(scalar);
  std::optional<int64_t> size = table.getExample(getSize(scalar));
  return size ? IntegerAttr::get(scalar.getType(), *size) : nullptr;
}

Value SizeAnalysis::adopt(Operation *op) {
  if (TypedAttr constant = evaluate(op, getConstant)) {
    op->erase();
    return emitter.create<arith::ConstantOp>(constant);
  }
  Attribute example =
      evaluate(op, [&](Value operand) { return getExample(operand); });
  Value result = emitter.unique(op);
  if (!result.getType().isIndex()) {
    examples[result] = example;
  } else if (!sizes.contains(result)) {
    auto number = dyn_cast_if_present<IntegerAttr>(example);
    auto cast = result.getDefiningOp<arith::IndexCastOp>();
    StringAttr name = cast ? names.lookup(cast.getIn()) : nullptr;
    sizes.try_emplace(
        result, table.addOpaque(
                    result, name ? name.getValue() : "a computed size",
                    number ? std::optional(number.getInt()) : std::nullopt));
  }
  return result;
}

std::optional<SmallVector<Comparison, 1>>
SizeAnalysis::getCondition(Value flag) {
  constexpr size_t kMaxComparisons = 8;
  SmallVector<Comparison, 1> condition;
  for (SmallVector<Value> open = {flag}; !open.empty();) {
    Value next = open.pop_back_val();
    if (auto either = next.getDefiningOp<arith::OrIOp>()) {
      open.append({either.getRhs(), either.getLhs()});
      continue;
    }
    auto compare = next.getDefiningOp<arith::CmpIOp>();
    if (!compare || !compare.getLhs().getType().isIndex() ||
        condition.size() == kMaxComparisons)
      return std::nullopt;
    Size lhs = getSize(compare.getLhs()), rhs = getSize(compare.getRhs());
    using Predicate = arith::CmpIPredicate;
    switch (compare.getPredicate()) {
    case Predicate::eq:
      condition.push_back(equal(lhs, rhs));
      break;
    case Predicate::ne:
      condition.push_back(notEqual(lhs, rhs));
      break;
    case Predicate::sle:
      condition.push_back(atMost(lhs, rhs));
      break;
    case Predicate::sge:
      condition.push_back(atMost(rhs, lhs));
      break;
    case Predicate::slt:
      condition.push_back(!atMost(rhs, lhs));
      break;
    case Predicate::sgt:
      condition.push_back(!atMost(lhs, rhs));
      break;
    default:
      return std::nullopt;
    }
    if (!condition.back().isValid())
      return std::nullopt;
  }
  return condition;
}

} // namespace mlir::fuse
