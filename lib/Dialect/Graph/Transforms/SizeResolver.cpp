// Builds each distinct size once, and products in one order of their factors.

#include "SizeResolver.h"
#include "Fuse/Support/Manifest.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Extent;

SizeResolver::SizeResolver(func::FuncOp function)
    : function(function), builder(OpBuilder::atBlockBegin(&function.front())),
      loc(function.getLoc()) {
  for (Value argument : function.getArguments()) {
    if (argument.getType().isIntOrIndex()) {
      age.try_emplace(argument, age.size());
      leaves.insert(argument);
    }
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type)
      continue;
    for (auto [axis, extent] : llvm::enumerate(type.getShape())) {
      OpFoldResult size = builder.getIndexAttr(extent);
      if (ShapedType::isDynamic(extent)) {
        size = unique(
            tensor::DimOp::create(builder, loc, argument, getConstant(axis)));
        leaves.insert(cast<Value>(size));
      }
      shapes[argument].push_back(size);
    }
  }
}

bool SizeResolver::isSizeOp(Operation *op) {
  auto isSize = [](Type type) { return type.isIntOrIndex(); };
  return isa<tensor::DimOp>(op) ||
         (op->getNumResults() == 1 && op->getNumRegions() == 0 &&
          llvm::all_of(op->getResultTypes(), isSize) &&
          llvm::all_of(op->getOperandTypes(), isSize) &&
          isMemoryEffectFree(op));
}

void SizeResolver::visit(Operation *op) {
  auto isDynamic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.hasStaticShape();
  };
  auto reifiable = dyn_cast<ReifyRankedShapedTypeOpInterface>(op);
  if (!reifiable || llvm::none_of(op->getResultTypes(), isDynamic))
    return;
  OpBuilder scratch(op);
  ReifiedRankedShapedTypeDims reified;
  if (failed(reifiable.reifyResultShapes(scratch, reified)))
    return;
  for (auto [result, sizes] : llvm::zip(op->getResults(), reified))
    shapes[result] =
        llvm::map_to_vector(sizes, [&](OpFoldResult size) -> OpFoldResult {
          return resolve(size);
        });
}

Value SizeResolver::getSize(Value tensor, int64_t axis) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || axis < 0 || axis >= type.getRank())
    return {};
  if (!type.isDynamicDim(axis))
    return getConstant(type.getDimSize(axis));
  if (auto cast = tensor.getDefiningOp<tensor::CastOp>())
    return getSize(cast.getSource(), axis);
  auto known = shapes.find(tensor);
  if (known == shapes.end() || known->second.empty())
    return {};
  return resolve(known->second[axis]);
}

Value SizeResolver::resolve(OpFoldResult size) {
  if (!size)
    return {};
  auto value = dyn_cast<Value>(size);
  if (!value)
    return getConstant(cast<IntegerAttr>(cast<Attribute>(size)).getInt());
  if (auto known = resolved.find(value); known != resolved.end())
    return known->second;
  Value result = rebuild(value);
  if (Value representative = representatives.lookup(result))
    result = resolve(representative);
  return resolved[value] = result;
}

Value SizeResolver::rebuild(Value size) {
  if (leaves.contains(size))
    return size;
  Operation *op = size.getDefiningOp();
  if (!op || !isSizeOp(op))
    return {};
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    return axis ? getSize(dim.getSource(), *axis) : Value();
  }
  // An op of no operands may well depend on where it stands.
  if (op->getNumOperands() == 0 && !op->hasTrait<OpTrait::ConstantLike>())
    return {};

  SmallVector<Value> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return resolve(operand); });
  if (llvm::is_contained(operands, Value()))
    return {};
  if (size.getType().isIndex() && isa<arith::MulIOp>(op))
    return getProduct(Extent(operands[0]) * Extent(operands[1]));
  if (size.getType().isIndex() &&
      isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    if (std::optional<Extent> quotient =
            Extent(operands[0]).divideBy(Extent(operands[1])))
      return getProduct(*quotient);

  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  return unique(copy);
}

Value SizeResolver::getConstant(int64_t size) {
  return unique(arith::ConstantIndexOp::create(builder, loc, size));
}

Value SizeResolver::getProduct(const Extent &extent) {
  SmallVector<Value> factors(extent.getSymbols());
  llvm::sort(factors,
             [&](Value a, Value b) { return age.lookup(a) < age.lookup(b); });
  factors.push_back(getConstant(extent.getFactor()));
  Value product = factors.front();
  for (Value factor : llvm::drop_begin(factors))
    product = combine<arith::MulIOp>(product, factor);
  return product;
}

Value SizeResolver::compare(arith::CmpIPredicate predicate, Value lhs,
                            Value rhs) {
  if (!lhs || !rhs)
    return {};
  return unique(arith::CmpIOp::create(builder, loc, predicate, lhs, rhs));
}

/// The value of the new `op`, which is erased if it folds or exists already.
Value SizeResolver::unique(Operation *op) {
  SmallVector<OpFoldResult> folded;
  while (!op->hasTrait<OpTrait::ConstantLike>() && folded.empty() &&
         succeeded(op->fold(folded)))
    continue;
  if (!folded.empty()) {
    Value result = dyn_cast<Value>(folded.front());
    if (auto constant = dyn_cast_if_present<IntegerAttr>(
            dyn_cast<Attribute>(folded.front())))
      result = unique(arith::ConstantOp::create(builder, loc, constant));
    if (result) {
      op->erase();
      return result;
    }
  }

  Value result = op->getResult(0);
  SmallVector<const void *> key = {op->getName().getAsOpaquePointer(),
                                   op->getAttrDictionary().getAsOpaquePointer(),
                                   result.getType().getAsOpaquePointer()};
  for (Value operand : op->getOperands())
    key.push_back(operand.getAsOpaquePointer());
  auto [entry, isNew] = expressions.try_emplace(key, result);
  if (isNew)
    age.try_emplace(result, age.size());
  else
    op->erase();
  return entry->second;
}

void SizeResolver::equate(Value a, Value b) {
  // Only leaves and their products stand for other sizes, so no chain of
  // representatives has a cycle. A product is never replaced, since reshapes
  // are factored by it.
  auto canReplace = [&](Value size, Value by) {
    Extent product(by);
    if (matchPattern(size, m_Constant()) || size.getDefiningOp<arith::MulIOp>())
      return false;
    return llvm::all_of(product.getSymbols(), [&](Value factor) {
      return leaves.contains(factor) && factor != size;
    });
  };
  if (age.lookup(a) < age.lookup(b))
    std::swap(a, b);
  if (canReplace(a, b))
    representatives[a] = b;
  else if (canReplace(b, a))
    representatives[b] = a;
  else
    return;
  resolved.clear();
}

std::string SizeResolver::describe(Value size, unsigned depth) {
  auto quote = [&](Value argument) -> std::string {
    unsigned position = cast<BlockArgument>(argument).getArgNumber();
    auto name =
        function.getArgAttrOfType<StringAttr>(position, fuse::kNameAttr);
    return "'" + (name ? name.str() : "arg" + std::to_string(position)) + "'";
  };
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return std::to_string(*constant);
  Operation *op = size.getDefiningOp();
  if (!op)
    return quote(size);
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return llvm::formatv("dimension {0} of {1}", describe(dim.getIndex()),
                         quote(dim.getSource()));
  if (depth == 0)
    return "...";

  SmallVector<std::string> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return describe(operand, depth - 1);
      });
  if (isa<arith::MulIOp>(op))
    return llvm::join(operands, " * ");
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return "(" + llvm::join(operands, isa<arith::AddIOp>(op) ? " + " : " - ") +
           ")";
  return op->getName().stripDialect().str() + "(" + llvm::join(operands, ", ") +
         ")";
}
