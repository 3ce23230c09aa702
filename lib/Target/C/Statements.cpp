// The C form of each op that a scalar kernel can hold.

#include "Statements.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;

std::string fuse::getCTypeName(Type element) {
  if (auto integer = dyn_cast<IntegerType>(element))
    return (integer.isUnsigned() ? "uint" : "int") +
           std::to_string(std::max(8U, integer.getWidth())) + "_t";
  if (element.isF32())
    return "float";
  return element.isF64() ? "double" : "";
}

std::string fuse::makeHarmless(StringRef text) {
  std::string result = text.str();
  for (char &c : result)
    if (!llvm::isAlnum(c) && !StringRef(" _.,:;/-+()[]'").contains(c))
      c = '_';
  return result;
}

Value fuse::emitLiteral(Emitter &b, Type type, const Twine &text) {
  return emitc::LiteralOp::create(b, type, text.str());
}

static Type convertType(Type type) {
  return type.isIndex() ? emitc::PtrDiffTType::get(type.getContext()) : type;
}

static std::string spell(TypedAttr value) {
  if (auto integer = dyn_cast<IntegerAttr>(value)) {
    if (value.getType().isInteger(1))
      return integer.getValue().isZero() ? "false" : "true";
    return integer.getInt() == INT64_MIN ? "INT64_MIN"
                                         : std::to_string(integer.getInt());
  }
  APFloat real = cast<FloatAttr>(value).getValue();
  if (real.isNaN())
    return "NAN";
  if (real.isInfinity())
    return real.isNegative() ? "-INFINITY" : "INFINITY";
  SmallString<32> digits;
  real.toString(digits);
  if (digits.find_first_of(".E") == StringRef::npos)
    digits += ".0";
  return (digits + (value.getType().isF32() ? "f" : "")).str();
}

static Value convert(Emitter &b, Value value, Type type) {
  return value.getType() == type ? value
                                 : emitc::CastOp::create(b, type, value);
}

/// The same bits as an unsigned number of at least `minWidth`.
static Value toUnsigned(Emitter &b, Value value, unsigned minWidth = 0) {
  auto integer = dyn_cast<IntegerType>(value.getType());
  if (!integer)
    return convert(b, value, emitc::SizeTType::get(b.getContext()));
  if (integer.getWidth() == 1)
    return convert(b, value, b.getIntegerType(32, false));
  value = convert(b, value, b.getIntegerType(integer.getWidth(), false));
  return convert(
      b, value,
      b.getIntegerType(std::max(minWidth, integer.getWidth()), false));
}

static Value call(Emitter &b, Type type, const Twine &name,
                  ValueRange operands) {
  return emitc::CallOpaqueOp::create(b, type, name.str(), operands)
      .getResult(0);
}

/// The same bits as another type. C99 allows that through a union.
static Value reinterpret(Emitter &b, Value value, Type type) {
  Value variable = emitc::VariableOp::create(b, emitc::LValueType::get(type),
                                             b.getAttr<emitc::OpaqueAttr>(""));
  emitc::VerbatimOp::create(b,
                            "{} = ((union {{ " + getCTypeName(value.getType()) +
                                " from; " + getCTypeName(type) +
                                " to; }){{ {} }).to;",
                            ValueRange{variable, value});
  return emitc::LoadOp::create(b, type, variable);
}

static Value compare(Emitter &b, emitc::CmpPredicate predicate, Value x,
                     Value y) {
  return emitc::CmpOp::create(b, b.getI1Type(), predicate, x, y);
}

/// Takes the relation from the end of a predicate's name: "lt" of "ult".
static Value compare(Emitter &b, StringRef predicate, Value x, Value y) {
  return compare(b, *emitc::symbolizeCmpPredicate(predicate.take_back(2)), x,
                 y);
}

static Value compareFloats(Emitter &b, arith::CmpFPredicate predicate, Value x,
                           Value y) {
  StringRef name = stringifyCmpFPredicate(predicate);
  if (name == "uno")
    return call(b, b.getI1Type(), "isunordered", {x, y});
  if (name == "one")
    return call(b, b.getI1Type(), "islessgreater", {x, y});
  if (name == "une" || (name.starts_with("o") && name != "ord"))
    return compare(b, name, x, y);
  using Is = arith::CmpFPredicate;
  Is opposite = llvm::StringSwitch<Is>(name)
                    .Case("ord", Is::UNO)
                    .Case("ueq", Is::ONE)
                    .Case("ugt", Is::OLE)
                    .Case("uge", Is::OLT)
                    .Case("ult", Is::OGE)
                    .Default(Is::OGT);
  return emitc::LogicalNotOp::create(b, b.getI1Type(),
                                     compareFloats(b, opposite, x, y));
}

/// The function of the C library that `op` is, without its suffix for floats.
static StringRef getLibraryFunction(Operation *op) {
  return llvm::StringSwitch<StringRef>(op->getName().getStringRef())
      .Cases({"math.atan", "math.ceil", "math.cos", "math.erf", "math.exp",
              "math.expm1", "math.floor", "math.log", "math.log1p", "math.sin",
              "math.sqrt", "math.tanh"},
             op->getName().stripDialect())
      .Case("arith.remf", "fmod")
      .Case("math.absf", "fabs")
      .Case("math.powf", "pow")
      .Case("math.roundeven", "nearbyint")
      .Default("");
}

/// Null if `op` is no arithmetic that C has.
static Value emitArithmetic(Emitter &b, Operation *op,
                            ArrayRef<Value> operands) {
  using namespace arith;
  Type type = convertType(op->getResult(0).getType());
  StringRef suffix = type.isF32() ? "f" : "";
  if (auto constant = dyn_cast<ConstantOp>(op))
    return emitLiteral(b, type, spell(constant.getValue()));
  if (StringRef name = getLibraryFunction(op); !name.empty())
    return call(b, type, name + suffix, operands);
  if (operands.empty())
    return nullptr;

  Value x = operands.front(), y = operands.back();
  auto plain = [&](auto tag) -> Value {
    return decltype(tag)::create(b, type, x, y);
  };
  // No narrower than `int`, to which C would promote it with a sign again. The
  // casts also bring the parentheses that compilers ask for around bitwise
  // operands.
  auto withoutSign = [&](auto tag) {
    Value lhs = toUnsigned(b, x, 32), rhs = toUnsigned(b, y, 32);
    return convert(b, decltype(tag)::create(b, lhs.getType(), lhs, rhs), type);
  };
  // Signed overflow is undefined, but positions in a buffer do not overflow.
  auto wrapping = [&](auto tag) {
    return isa<IntegerType>(type) ? withoutSign(tag) : plain(tag);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case<AddFOp, AddIOp>([&](auto) { return wrapping(emitc::AddOp()); })
      .Case<SubFOp, SubIOp>([&](auto) { return wrapping(emitc::SubOp()); })
      .Case<MulFOp, MulIOp>([&](auto) { return wrapping(emitc::MulOp()); })
      .Case<DivFOp, DivSIOp>([&](auto) { return plain(emitc::DivOp()); })
      .Case([&](DivUIOp) { return withoutSign(emitc::DivOp()); })
      .Case([&](RemSIOp) { return plain(emitc::RemOp()); })
      .Case([&](RemUIOp) { return withoutSign(emitc::RemOp()); })
      .Case([&](ShLIOp) { return withoutSign(emitc::BitwiseLeftShiftOp()); })
      .Case([&](ShRSIOp) -> Value {
        // The cast brings the parentheses that compilers ask for.
        Value count = toUnsigned(b, y, 32);
        Value bits = convert(b, toUnsigned(b, x), type);
        return emitc::BitwiseRightShiftOp::create(b, type, bits, count);
      })
      .Case([&](ShRUIOp) { return withoutSign(emitc::BitwiseRightShiftOp()); })
      .Case([&](AndIOp) { return withoutSign(emitc::BitwiseAndOp()); })
      .Case([&](OrIOp) { return withoutSign(emitc::BitwiseOrOp()); })
      .Case([&](XOrIOp) { return withoutSign(emitc::BitwiseXorOp()); })
      .Case([&](NegFOp) { return emitc::UnaryMinusOp::create(b, type, x); })
      .Case([&](SelectOp) {
        return emitc::ConditionalOp::create(b, type, x, operands[1], y);
      })
      .Case([&](CmpFOp cmp) {
        return compareFloats(b, cmp.getPredicate(), x, y);
      })
      .Case([&](CmpIOp cmp) {
        StringRef name = stringifyCmpIPredicate(cmp.getPredicate());
        if (name.starts_with("u") || x.getType().isInteger(1))
          return compare(b, name, toUnsigned(b, x), toUnsigned(b, y));
        return compare(b, name, x, y);
      })
      .Case<ExtFOp, ExtSIOp, FPToSIOp, SIToFPOp, TruncFOp, TruncIOp>(
          [&](auto) { return convert(b, x, type); })
      .Case([&](BitcastOp) { return reinterpret(b, x, type); })
      .Case<ExtUIOp, UIToFPOp>(
          [&](auto) { return convert(b, toUnsigned(b, x), type); })
      .Case([&](FPToUIOp) {
        return convert(b, convert(b, x, b.getIntegerType(64, false)), type);
      })
      .Case<IndexCastOp, IndexCastUIOp>([&](auto cast) -> Value {
        if (isa<IntegerType>(type))
          return convert(b, x, type);
        // An index that a small machine cannot hold must not wrap into range.
        Value wide =
            convert(b, isa<IndexCastUIOp>(*cast) ? toUnsigned(b, x) : x,
                    b.getI64Type());
        Value index = convert(b, wide, type);
        if (x.getType().isInteger(8))
          return index;
        return emitc::ConditionalOp::create(
            b, type,
            compare(b, emitc::CmpPredicate::eq,
                    convert(b, index, b.getI64Type()), wide),
            index, emitLiteral(b, type, "PTRDIFF_MAX"));
      })
      .Case([&](math::FmaOp) {
        return emitc::AddOp::create(
            b, type, emitc::MulOp::create(b, type, x, operands[1]), y);
      })
      .Case([&](math::RsqrtOp) {
        Value root = call(b, type, "sqrt" + suffix, x);
        return emitc::DivOp::create(b, type, emitLiteral(b, type, "1"), root);
      })
      .Default(Value());
}

namespace {
class StatementEmitter {
public:
  StatementEmitter(Emitter &b, IRMapping &values) : b(b), values(values) {}

  LogicalResult emit(Block &block) {
    for (Operation &op : block.without_terminator()) {
      for (Type type : op.getResultTypes())
        if (isa<FloatType>(getElementTypeOrSelf(type)) &&
            getCTypeName(getElementTypeOrSelf(type)).empty())
          return op.emitError("C99 has no type for ")
                 << getElementTypeOrSelf(type);
      LogicalResult result =
          TypeSwitch<Operation *, LogicalResult>(&op)
              .Case<cf::AssertOp, memref::AllocaOp, memref::LoadOp,
                    memref::StoreOp, scf::ForOp, scf::IfOp>(
                  [&](auto typed) { return emit(typed); })
              .Default([&](Operation *other) { return emitOther(other); });
      if (failed(result))
        return failure();
    }
    return success();
  }

private:
  SmallVector<Value> lookUp(ValueRange old) {
    return llvm::map_to_vector<6>(
        old, [&](Value value) { return values.lookup(value); });
  }

  LogicalResult emitOther(Operation *op) {
    Value result =
        op->getNumResults() == 1 && !isa<ShapedType>(op->getResult(0).getType())
            ? emitArithmetic(b, op, lookUp(op->getOperands()))
            : nullptr;
    if (!result)
      return op->emitError("'") << op->getName() << "' has no form in C";
    // EmitC repeats a pure expression at each use, which a chain of squares
    // would make exponential. It does not look inside an opaque call.
    if (!op->hasOneUse() && !isa<arith::ConstantOp>(op) &&
        !result.getDefiningOp<emitc::CallOpaqueOp>()) {
      Type type = result.getType();
      std::string name = type.isInteger(1) ? "bool"
                         : op->getResult(0).getType().isIndex()
                             ? "ptrdiff_t"
                             : getCTypeName(type);
      result = call(b, type, "(" + name + ")", result);
    }
    values.map(op->getResult(0), result);
    return success();
  }

  LogicalResult emit(memref::AllocaOp buffer) {
    MemRefType type = buffer.getType();
    auto array = emitc::ArrayType::get(
        std::max<int64_t>(type.getNumElements(), 1), type.getElementType());
    // The stack may be small, and only one call runs at a time.
    constexpr int64_t kMaxStackElements = 1024;
    if (type.getNumElements() > kMaxStackElements)
      emitc::VerbatimOp::create(b, "static");
    values.map(buffer.getResult(),
               emitc::VariableOp::create(b, array,
                                         b.getAttr<emitc::OpaqueAttr>("{0}")));
    return success();
  }

  Value getElement(Value buffer, ValueRange indices) {
    auto type = cast<MemRefType>(buffer.getType());
    Type index = convertType(b.getIndexType());
    Value position;
    for (auto [old, stride] :
         llvm::zip(indices, type.getStridesAndOffset().first)) {
      if (matchPattern(old, m_Zero()))
        continue;
      Value term = values.lookup(old);
      if (stride != 1)
        term = emitc::MulOp::create(b, index, term,
                                    emitLiteral(b, index, Twine(stride)));
      position =
          position ? emitc::AddOp::create(b, index, position, term) : term;
    }
    if (!position)
      position = emitLiteral(b, index, "0");
    return emitc::SubscriptOp::create(
        b, emitc::LValueType::get(type.getElementType()), values.lookup(buffer),
        position);
  }

  LogicalResult emit(memref::LoadOp op) {
    values.map(
        op.getResult(),
        emitc::LoadOp::create(b, op.getType(),
                              getElement(op.getMemRef(), op.getIndices())));
    return success();
  }

  LogicalResult emit(memref::StoreOp op) {
    emitc::AssignOp::create(b, getElement(op.getMemRef(), op.getIndices()),
                            values.lookup(op.getValue()));
    return success();
  }

  LogicalResult emit(cf::AssertOp op) {
    emitc::VerbatimOp::create(
        b, "if (!({})) return \"" + makeHarmless(op.getMsg()) + "\";",
        values.lookup(op.getArg()));
    return success();
  }

  /// A variable for each result of a loop or a branch.
  SmallVector<Value> declare(ValueRange results) {
    return llvm::map_to_vector<6>(results, [&](Value result) -> Value {
      return emitc::VariableOp::create(
          b, emitc::LValueType::get(convertType(result.getType())),
          b.getAttr<emitc::OpaqueAttr>(""));
    });
  }

  void assign(ValueRange variables, ValueRange old) {
    for (auto [variable, value] : llvm::zip(variables, lookUp(old)))
      emitc::AssignOp::create(b, variable, value);
  }

  void read(ValueRange variables, ValueRange old) {
    for (auto [variable, value] : llvm::zip(variables, old))
      if (!value.use_empty())
        values.map(value, emitc::LoadOp::create(b, convertType(value.getType()),
                                                variable));
  }

  LogicalResult emitBody(Block &from, Block &into, ValueRange variables,
                         ValueRange carried = {}) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&into);
    read(variables, carried);
    if (failed(emit(from)))
      return failure();
    assign(variables, from.getTerminator()->getOperands());
    return success();
  }

  LogicalResult emit(scf::ForOp op) {
    SmallVector<Value> variables = declare(op.getResults());
    assign(variables, op.getInitArgs());
    auto loop = emitc::ForOp::create(b, values.lookup(op.getLowerBound()),
                                     values.lookup(op.getUpperBound()),
                                     values.lookup(op.getStep()));
    values.map(op.getInductionVar(), loop.getInductionVar());
    if (failed(emitBody(*op.getBody(), *loop.getBody(), variables,
                        op.getRegionIterArgs())))
      return failure();
    read(variables, op.getResults());
    return success();
  }

  LogicalResult emit(scf::IfOp op) {
    SmallVector<Value> variables = declare(op.getResults());
    auto branch =
        emitc::IfOp::create(b, values.lookup(op.getCondition()), false, false);
    for (auto [from, into] :
         llvm::zip(op->getRegions(), branch->getRegions())) {
      if (from.empty())
        continue;
      OpBuilder end = OpBuilder::atBlockEnd(&into.emplaceBlock());
      emitc::YieldOp::create(end, b.getLoc());
      if (failed(emitBody(from.front(), into.front(), variables)))
        return failure();
    }
    read(variables, op.getResults());
    return success();
  }

  Emitter &b;
  IRMapping &values;
};
} // namespace

LogicalResult fuse::emitStatements(Emitter &b, Block &block,
                                   IRMapping &values) {
  return StatementEmitter(b, values).emit(block);
}
