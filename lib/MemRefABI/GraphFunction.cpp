// Makes a tensor argument of each value that a graph reads from its host.

#include "GraphFunction.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "HostOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fuse;

/// Whether `op` fails on any negative `index` operand.
static bool takesOnlySizes(Operation *op) {
  return isGraphOp(op) && !isa<fgraph::FromSizeOp>(op);
}

namespace {
class Arguments {
public:
  Arguments(func::FuncOp function, OpBuilder &caller)
      : b(ImplicitLocOpBuilder::atBlockEnd(function.getLoc(),
                                           &function.front())),
        caller(caller) {}

  /// What stands for the host's `value` in the function.
  Value import(Value value, bool isSize) {
    Type type = value.getType();
    if (type.isIndex())
      return isSize ? importSize(value) : importIndex(value);
    if (!isa<TensorType>(type))
      return tensor::ExtractOp::create(b, add(value), ValueRange());
    // A scalar that is passed as such needs no buffer.
    auto holder = value.getDefiningOp<tensor::FromElementsOp>();
    return add(holder && holder.getType().getRank() == 0
                   ? holder.getElements().front()
                   : value);
  }

  SmallVector<Value> operands;
  SmallVector<DictionaryAttr> attributes;

private:
  Value importSize(Value size) {
    return tensor::DimOp::create(b, add(size), 0);
  }

  Value importIndex(Value index) {
    Location loc = index.getLoc();
    Value zero = arith::ConstantIndexOp::create(caller, loc, 0);
    Value above = arith::MaxSIOp::create(caller, loc, index, zero);
    Value below = arith::SubIOp::create(caller, loc, above, index);
    Value minuend = importSize(above);
    return arith::SubIOp::create(b, minuend, importSize(below));
  }

  Value add(Value operand) {
    Value &argument = known[operand];
    if (argument)
      return argument;
    Type type = operand.getType();
    if (type.isIndex())
      type = RankedTensorType::get({ShapedType::kDynamic, 0}, b.getI8Type());
    else if (!isa<TensorType>(type))
      type = RankedTensorType::get({}, type);
    argument = b.getBlock()->addArgument(type, operand.getLoc());
    attributes.push_back(describe(operand));
    operands.push_back(operand);
    return argument;
  }

  /// Messages know an argument of the host's function by the name it has there.
  DictionaryAttr describe(Value operand) {
    std::string name = "operand " + std::to_string(operands.size());
    NamedAttrList list;
    auto argument = dyn_cast<BlockArgument>(operand);
    auto host = dyn_cast<func::FuncOp>(operand.getParentBlock()->getParentOp());
    if (argument && host && argument.getOwner()->isEntryBlock()) {
      unsigned position = argument.getArgNumber();
      auto given = host.getArgAttrOfType<StringAttr>(position, kNameAttr);
      name = given ? given.str() : "arg" + std::to_string(position);
      if (Attribute dims = host.getArgAttr(position, kDimsAttr);
          dims && isa<TensorType>(operand.getType()))
        list.set(kDimsAttr, dims);
    }
    if (names.insert(b.getStringAttr(name)).second)
      list.set(kNameAttr, b.getStringAttr(name));
    return list.getDictionary(b.getContext());
  }

  ImplicitLocOpBuilder b;
  OpBuilder &caller;
  DenseMap<Value, Value> known;
  DenseSet<Attribute> names;
};
} // namespace

SmallVector<Value> fuse::buildGraphFunction(func::FuncOp function,
                                            ArrayRef<Operation *> ops,
                                            ValueRange results,
                                            OpBuilder &caller) {
  DenseSet<Operation *> inside(llvm::from_range, ops);
  SetVector<Value> inputs;
  DenseSet<Value> sizes;
  for (Operation *op : ops) {
    for (Value operand : op->getOperands()) {
      if (!inside.contains(operand.getDefiningOp()))
        inputs.insert(operand);
      if (takesOnlySizes(op))
        sizes.insert(operand);
    }
  }

  Arguments arguments(function, caller);
  IRMapping mapping;
  for (Value input : inputs)
    mapping.map(input, arguments.import(input, sizes.contains(input)));
  auto builder = OpBuilder::atBlockEnd(&function.front());
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, function.getLoc(),
                         llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           results.getTypes()));
  function.setAllArgAttrs(arguments.attributes);
  return std::move(arguments.operands);
}
