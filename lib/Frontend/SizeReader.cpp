// Follows sizes through casts, comparisons, selections and upstream's tensors.

#include "SizeReader.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;

static bool isDynamicTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

static bool isWholeNumber(Type type) {
  return type.isIndex() ||
         (type.isSignlessInteger() && type.getIntOrFloatBitWidth() > 1 &&
          type.getIntOrFloatBitWidth() <= 64);
}

/// Adds what `values` are computed from, by sums, products, casts and `Others`.
template <typename... Others>
static void addParts(SetVector<Value> &values) {
  for (size_t next = 0; next < values.size(); ++next)
    if (Operation *op = values[next].getDefiningOp();
        isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                        arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp,
                        tensor::FromElementsOp, Others...>(op))
      values.insert_range(op->getOperands());
}

SizeReader::SizeReader(Block &entry, Location loc)
    : sizes(OpBuilder::atBlockBegin(&entry), loc), checks(sizes), entry(entry),
      table(sizes.getTable()) {
  for (BlockArgument argument : entry.getArguments()) {
    sizes.addSource(argument, "argument " + Twine(argument.getArgNumber()));
    if (argument.getType().isIndex())
      integers.try_emplace(argument, sizes.getSize(Value(argument)));
  }
  for (Operation &op : entry)
    if (isa<tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(op))
      partsOfSizes.insert_range(op.getOperands());
  addParts(partsOfSizes);

  entry.walk([&](Operation *op) {
    if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
      partsOfIndices.insert(reshape.getShape());
    else if (isa_and_present<tensor::TensorDialect>(op->getDialect()))
      for (Value operand : op->getOperands())
        if (operand.getType().isIndex())
          partsOfIndices.insert(operand);
  });
  using namespace arith;
  addParts<DivSIOp, DivUIOp, FloorDivSIOp, CeilDivSIOp, CeilDivUIOp, MinSIOp,
           MaxSIOp, SelectOp, IndexCastUIOp, affine::AffineApplyOp>(
      partsOfIndices);
}

Size SizeReader::getSize(OpFoldResult integer) {
  auto value = dyn_cast<Value>(integer);
  bool isFlag = value && value.getType().isInteger(1);
  if (value && !isFlag && !isWholeNumber(value.getType()))
    return Size::invalid();
  if (std::optional<int64_t> constant = getConstantIntValue(integer))
    return isFlag ? *constant & 1 : *constant;
  auto known = integers.find(value);
  return known == integers.end() ? Size::invalid()
                                 : table.simplify(known->second);
}

std::optional<Comparison> SizeReader::getComparison(Value flag) const {
  auto known = comparisons.find(flag);
  return known == comparisons.end() ? std::nullopt
                                    : std::optional(known->second);
}

void SizeReader::read(Operation *op) {
  if (llvm::any_of(op->getResultTypes(), isDynamicTensor))
    return readShapes(op);
  if (op->getNumResults() != 1 || op->getNumOperands() == 0)
    return;
  current = op;
  Value result = op->getResult(0);
  Size size = result.getType().isSignlessInteger(1) ? readFlag(op)
              : isWholeNumber(result.getType())     ? readInteger(op)
                                                    : Size::invalid();
  if (size.isValid() && fitsItsType(result, size))
    integers[result] = size;
}

/// Wrapping around is an error only in what becomes the size of a tensor.
bool SizeReader::fitsItsType(Value integer, const Size &size) {
  Type type = integer.getType();
  if (type.isIndex() || type.isInteger(1))
    return true;
  // The call checks all arithmetic on `index`, which this would become. To the
  // table, the ends of the range stand for no bound.
  if (type.isInteger(64))
    return !isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(current) ||
           size.getConstant() || partsOfIndices.contains(integer) ||
           (table.isAtMost(INT64_MIN + 2, size) &&
            table.isAtMost(size, INT64_MAX - 1));
  unsigned width = type.getIntOrFloatBitWidth();
  for (const Comparison &bound : {atMost(llvm::minIntN(width), size),
                                  atMost(size, llvm::maxIntN(width))}) {
    if (table.isCertain(bound))
      continue;
    if (!partsOfSizes.contains(integer) || table.isCertain(!bound))
      return false;
    checks.setSubject(integer.getLoc(), "");
    checks.require(bound, [&] {
      return table.print(bound, "must") +
             ", since the program computes it in i" + std::to_string(width);
    });
  }
  return true;
}

void SizeReader::readShapes(Operation *op) {
  auto setShape = [&](Value tensor, const auto &given) {
    if (isDynamicTensor(tensor.getType()))
      sizes.setShape(tensor, llvm::map_to_vector(given, [&](OpFoldResult size) {
                       return size ? getSize(size) : Size::invalid();
                     }));
  };
  if (auto destination = dyn_cast<DestinationStyleOpInterface>(op)) {
    for (auto [result, init] :
         llvm::zip(op->getResults(), destination.getDpsInits()))
      if (isDynamicTensor(result.getType()))
        sizes.setShape(result, sizes.getShape(init));
    return;
  }
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    if (auto list = reshape.getShape().getDefiningOp<tensor::FromElementsOp>())
      setShape(reshape, list.getElements());
    return;
  }

  OpBuilder scratch(op);
  Operation *last = op->getPrevNode();
  ReifiedRankedShapedTypeDims shapes;
  bool isKnown = succeeded(reifyResultShapes(scratch, op, shapes));
  for (Operation *made = last ? last->getNextNode() : &op->getBlock()->front();
       made != op; made = made->getNextNode())
    read(made);
  if (isKnown)
    for (auto [result, shape] : llvm::zip(op->getResults(), shapes))
      setShape(result, shape);
}

/// Rounds down, or else up.
Size SizeReader::divide(const Size &dividend, const Size &divisor,
                        bool roundsUp) {
  if (!table.isAtMost(0, divisor) || divisor == 0)
    return Size::invalid();
  if (std::optional<Size> quotient = dividend.divideExactly(divisor))
    return *quotient;
  // The table would divide by 1 in place of 0.
  if (!table.isAtMost(1, divisor)) {
    if (current->getBlock() != &entry || !dividend.isValid())
      return Size::invalid();
    checks.setSubject(current->getLoc(), "");
    checks.require(atMost(1, divisor), [&] {
      return (current->getName().getStringRef() + " divides by 0").str();
    });
  }
  // The table rounds toward zero. A convolution's `size - window` may be a few
  // strides below it.
  constexpr int64_t kMaxSteps = 8;
  Size top = roundsUp ? dividend + divisor - 1 : dividend;
  for (int64_t steps : llvm::seq(kMaxSteps))
    if (Size raised = top + divisor * steps; table.isAtMost(0, raised))
      return table.divide(raised, divisor) - steps;
  return Size::invalid();
}

Size SizeReader::evaluate(AffineExpr expression, ValueRange operands,
                          unsigned numDims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return getSize(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return getSize(operands[numDims + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expression);
  Size lhs = evaluate(binary.getLHS(), operands, numDims),
       rhs = evaluate(binary.getRHS(), operands, numDims);
  switch (binary.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return lhs - divide(lhs, rhs) * rhs;
  default:
    return divide(lhs, rhs, binary.getKind() == AffineExprKind::CeilDiv);
  }
}

Size SizeReader::readInteger(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return sizes.getSize(dim.getSource(),
                         getSize(dim.getIndex()).getConstant().value_or(-1));
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return evaluate(apply.getMap().getResult(0), apply.getOperands(),
                    apply.getMap().getNumDims());
  if (isa<arith::SelectOp>(op))
    return readSelection(op);

  Size lhs = getSize(op->getOperand(0)),
       rhs = getSize(op->getOperands().back());
  if (!lhs.isValid() || !rhs.isValid())
    return Size::invalid();
  auto withoutSign = [&](const Size &result) {
    return table.isAtMost(0, lhs) && table.isAtMost(0, rhs) ? result
                                                            : Size::invalid();
  };
  using namespace arith;
  return TypeSwitch<Operation *, Size>(op)
      .Case<IndexCastOp, ExtSIOp, TruncIOp>([&](Operation *) {
        return op->getOperand(0).getType().isInteger(1) ? lhs * -1 : lhs;
      })
      .Case<IndexCastUIOp, ExtUIOp>([&](auto) { return withoutSign(lhs); })
      .Case([&](AddIOp) { return lhs + rhs; })
      .Case([&](SubIOp) { return lhs - rhs; })
      .Case([&](MulIOp) { return lhs * rhs; })
      .Case([&](MinSIOp) { return table.min(lhs, rhs); })
      .Case([&](MaxSIOp) { return table.max(lhs, rhs); })
      .Case([&](MinUIOp) { return withoutSign(table.min(lhs, rhs)); })
      .Case([&](MaxUIOp) { return withoutSign(table.max(lhs, rhs)); })
      .Case([&](FloorDivSIOp) { return divide(lhs, rhs); })
      .Case([&](CeilDivSIOp) { return divide(lhs, rhs, /*roundsUp=*/true); })
      .Case([&](CeilDivUIOp) {
        return withoutSign(divide(lhs, rhs, /*roundsUp=*/true));
      })
      .Case<DivSIOp, DivUIOp>(
          [&](auto) { return withoutSign(divide(lhs, rhs)); })
      .Case<RemSIOp, RemUIOp>(
          [&](auto) { return withoutSign(lhs - divide(lhs, rhs) * rhs); })
      .Default(Size::invalid());
}

Size SizeReader::readSelection(Operation *select) {
  Value flag = select->getOperand(0);
  Size onTrue = getSize(select->getOperand(1)),
       onFalse = getSize(select->getOperand(2));
  if (std::optional<int64_t> decided = getSize(flag).getConstant())
    return *decided ? onTrue : onFalse;
  std::optional<Comparison> test = getComparison(flag);
  if (!test || !onTrue.isValid() || !onFalse.isValid())
    return Size::invalid();

  // The test is 0 == gap, 0 != gap or 0 <= gap.
  Size gap = table.simplify(test->rhs - test->lhs), gain = onTrue - onFalse;
  if (test->relation != Comparison::AtMost) {
    if (gain == gap || 0 - gain == gap)
      return test->relation == Comparison::Equal ? onFalse : onTrue;
  } else if (gain == gap || gain == gap + 1) {
    return table.max(onTrue, onFalse);
  } else if (0 - gain == gap || 0 - gain == gap + 1) {
    return table.min(onTrue, onFalse);
  }
  return table.group(onFalse + table.indicate(*test) * gain);
}

Size SizeReader::readFlag(Operation *op) {
  Size lhs = getSize(op->getOperand(0)),
       rhs = getSize(op->getOperands().back());
  if (isa<arith::AndIOp, arith::OrIOp>(op)) {
    Size decisive = isa<arith::OrIOp>(op) ? 1 : 0;
    if (lhs == decisive || rhs == decisive)
      return decisive;
    return lhs.isValid() ? rhs : lhs;
  }
  if (!lhs.isValid() || !rhs.isValid())
    return Size::invalid();
  if (isa<arith::XOrIOp>(op))
    return lhs == rhs ? 0 : 1;
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare || !isWholeNumber(compare.getLhs().getType()))
    return Size::invalid();

  using Is = arith::CmpIPredicate;
  Is predicate = compare.getPredicate();
  auto isOneOf = [&](Is first, Is second) {
    return predicate == first || predicate == second;
  };
  if ((isOneOf(Is::ult, Is::ule) || isOneOf(Is::ugt, Is::uge)) &&
      !(table.isAtMost(0, lhs) && table.isAtMost(0, rhs)))
    return Size::invalid();
  Comparison test = predicate == Is::eq         ? equal(lhs, rhs)
                    : predicate == Is::ne       ? notEqual(lhs, rhs)
                    : isOneOf(Is::sle, Is::ule) ? atMost(lhs, rhs)
                    : isOneOf(Is::sge, Is::uge) ? atMost(rhs, lhs)
                    : isOneOf(Is::slt, Is::ult) ? !atMost(rhs, lhs)
                                                : !atMost(lhs, rhs);
  if (!test.isValid())
    return Size::invalid();
  comparisons.insert_or_assign(compare.getResult(), test);
  if (table.isCertain(test))
    return 1;
  return table.isCertain(!test) ? 0 : Size::invalid();
}
