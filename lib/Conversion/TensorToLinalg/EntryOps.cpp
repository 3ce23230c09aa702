// A scalar enters a kernel through a tensor of rank 0, which the entry writes,
// and leaves one through an element that the entry reads.

#include "EntryOps.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Support/ControlFlow.h"
#include "Scalars.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

static bool isNumber(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) ||
         (type.isInteger() && llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                                                 type.getIntOrFloatBitWidth()));
}

static bool isScalar(Type type) {
  return type.isIndex() || (isNumber(type) && type.isSignlessIntOrFloat());
}

static bool isTensorOfNumbers(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && isNumber(tensor.getElementType());
}

static Type getStoredType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.clone(getStorageType(tensor.getElementType())) : type;
}

static void updateSignature(func::FuncOp function) {
  function.setType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(),
      function.front().back().getOperandTypes()));
}

void fuse::wrapScalarPorts(func::FuncOp function) {
  auto b = Emitter::atBlockBegin(function.getLoc(), &function.front());
  auto getPortType = [&](Type scalar) {
    return RankedTensorType::get({},
                                 scalar.isIndex() ? b.getI64Type() : scalar);
  };
  for (BlockArgument argument : function.getArguments()) {
    Type type = argument.getType();
    if (!isScalar(type))
      continue;
    argument.setType(getPortType(type));
    auto read = tensor::ExtractOp::create(b, argument, ValueRange());
    argument.replaceAllUsesExcept(
        getValueOrCreateCastToIndexLike(b, b.getLoc(), type, read), read);
  }
  b.setInsertionPoint(&function.front().back());
  for (OpOperand &result : function.front().back().getOpOperands()) {
    if (!isScalar(result.get().getType()))
      continue;
    RankedTensorType type = getPortType(result.get().getType());
    result.set(tensor::FromElementsOp::create(
        b, type,
        getValueOrCreateCastToIndexLike(b, b.getLoc(), type.getElementType(),
                                        result.get())));
  }
  updateSignature(function);
}

bool fuse::isEntryOp(Operation *op) {
  auto allAre = [&](function_ref<bool(Type)> accepts) {
    return llvm::all_of(op->getOperandTypes(), accepts) &&
           llvm::all_of(op->getResultTypes(), accepts);
  };
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return dim.getConstantIndex().has_value();
  if (isa<tensor::EmptyOp, func::ReturnOp, cf::AssertOp, fexec::LengthOp,
          fexec::SaveOp, fgraph::EntropyOp>(op))
    return true;
  if (passesValuesOn(op) || isa<tensor::ExtractOp, arith::ConstantOp>(op)) {
    if (allAre([](Type type) {
          return type.isSignlessIntOrIndexOrFloat() || isTensorOfNumbers(type);
        }))
      return true;
  }
  if (auto wrapped = dyn_cast<tensor::FromElementsOp>(op))
    return wrapped.getType().getRank() == 0 &&
           isTensorOfNumbers(wrapped.getType());
  // Upstream's canonicalization of `tensor.empty` leaves these.
  if (auto cast = dyn_cast<tensor::CastOp>(op))
    return allAre(isTensorOfNumbers) && tensor::canFoldIntoConsumerOp(cast);
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         allAre([](Type type) { return !isa<ShapedType>(type); });
}

/// The same bytes with another type, which may have fewer static sizes.
static Value viewAs(OpBuilder &builder, Value tensor, Type type) {
  Location glue = builder.getUnknownLoc();
  auto empty = tensor.getDefiningOp<tensor::EmptyOp>();
  SmallVector<OpFoldResult> sizes =
      empty ? empty.getMixedSizes() : materializeSizes(builder, tensor);
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (cast<ShapedType>(type).isDynamicDim(axis))
      size = getValueOrCreateConstantIndexOp(builder, glue, size);
  return ViewOp::create(builder, glue, tensor, sizes,
                        getElementTypeOrSelf(type));
}

static Value store(Emitter &b, tensor::FromElementsOp op) {
  Value element = op.getElements().front();
  if (element.getType().isInteger(1))
    element = toStorage(b, element, element.getType());
  Value empty =
      tensor::EmptyOp::create(b, ArrayRef<int64_t>(), element.getType());
  return viewAs(b, tensor::InsertOp::create(b, element, empty, ValueRange()),
                op.getType());
}

static Value compare(Emitter &b, arith::CmpIPredicate predicate, Value value,
                     const APInt &constant) {
  return b.createOrFold<arith::CmpIOp>(
      predicate, value,
      arith::ConstantOp::create(b,
                                b.getIntegerAttr(value.getType(), constant)));
}

static unsigned getWidth(Value integer) {
  return integer.getType().isIndex()
             ? IndexType::kInternalStorageBitWidth
             : integer.getType().getIntOrFloatBitWidth();
}

static void require(Emitter &b, Value flag, const Twine &message) {
  if (!matchPattern(flag, m_One()))
    cf::AssertOp::create(b, flag, message.str());
}

/// Knows the divisors that the algebra of sizes writes.
static bool isPositive(Value integer) {
  if (auto larger = integer.getDefiningOp<arith::MaxSIOp>())
    return getConstantIntValue(larger.getLhs()) > 0 ||
           getConstantIntValue(larger.getRhs()) > 0;
  return getConstantIntValue(integer) > 0;
}

/// The instruction traps, and would take the caller's process with it.
static void checkDivision(Emitter &b, Operation *op, bool isSigned) {
  constexpr auto kDiffers = arith::CmpIPredicate::ne;
  Value dividend = op->getOperand(0), divisor = op->getOperand(1);
  if (isPositive(divisor))
    return;
  unsigned width = getWidth(divisor);
  StringRef name = op->getName().getStringRef();
  require(b, compare(b, kDiffers, divisor, APInt::getZero(width)),
          name + " divides by 0");
  if (!isSigned)
    return;
  Value isOrdinary =
      compare(b, kDiffers, dividend, APInt::getSignedMinValue(width));
  require(
      b,
      b.createOrFold<arith::OrIOp>(
          isOrdinary, compare(b, kDiffers, divisor, APInt::getAllOnes(width))),
      name + " overflows");
}

/// A longer step may take the counter past the end of its type, and so below
/// the bound again. The number of iterations always fits, without a sign.
static void countIterations(Emitter &b, scf::ForOp loop) {
  using namespace arith;
  Value counter = loop.getInductionVar();
  Type type = counter.getType(), bits = b.getIntegerType(getWidth(counter));
  auto castTo = [&](Type to, Value value) {
    return getValueOrCreateCastToIndexLike(b, b.getLoc(), to, value);
  };
  Value first = castTo(bits, loop.getLowerBound()),
        end = castTo(bits, loop.getUpperBound()),
        step = castTo(bits, loop.getStep());
  Value zero = ConstantIntOp::create(b, bits, 0),
        one = ConstantIntOp::create(b, bits, 1);
  Value runs = CmpIOp::create(
      b, loop.getUnsignedCmp() ? CmpIPredicate::ult : CmpIPredicate::slt, first,
      end);
  Value span = SubIOp::create(b, SubIOp::create(b, end, first), one);
  Value count = AddIOp::create(b, DivUIOp::create(b, span, step), one);
  loop.setLowerBound(zero);
  loop.setUpperBound(SelectOp::create(b, runs, count, zero));
  loop.setStep(one);
  loop.setUnsignedCmp(true);

  b.setInsertionPointToStart(loop.getBody());
  counter.setType(bits);
  auto offset = MulIOp::create(b, counter, step);
  counter.replaceAllUsesExcept(castTo(type, AddIOp::create(b, first, offset)),
                               offset);
}

static void checkStep(Emitter &b, scf::ForOp loop) {
  using Is = arith::CmpIPredicate;
  Value step = loop.getStep();
  require(b,
          compare(b, loop.getUnsignedCmp() ? Is::ugt : Is::sgt, step,
                  APInt::getZero(getWidth(step))),
          "scf.for needs a positive step");
  if (!matchPattern(step, m_One()))
    countIterations(b, loop);
}

static void checkScalars(Operation *op) {
  using namespace arith;
  Emitter b(op->getLoc(), op);
  if (isa<DivSIOp, RemSIOp, CeilDivSIOp, FloorDivSIOp>(op))
    checkDivision(b, op, /*isSigned=*/true);
  else if (isa<DivUIOp, RemUIOp, CeilDivUIOp>(op))
    checkDivision(b, op, /*isSigned=*/false);
  else if (auto loop = dyn_cast<scf::ForOp>(op))
    checkStep(b, loop);
}

void fuse::normalizeEntryOps(func::FuncOp function) {
  for (Operation *op : getProgramOps(function.getBody())) {
    checkScalars(op);
    Emitter b(op->getLoc(), op);
    Value replacement =
        TypeSwitch<Operation *, Value>(op)
            .Case([&](tensor::FromElementsOp from) { return store(b, from); })
            .Case([&](math::IPowIOp power) {
              return emitIntegerPower(b, power.getLhs(), power.getRhs(),
                                      power.getType());
            })
            .Case([&](tensor::CastOp cast) {
              return viewAs(b, cast.getSource(), cast.getType());
            })
            .Case([&](arith::ConstantOp constant) {
              return isa<TensorType>(constant.getType())
                         ? fgraph::ConstantOp::create(b, constant.getValue())
                         : Value();
            })
            .Default(Value());
    if (replacement)
      IRRewriter(b).replaceOp(op, replacement);
  }
}

/// A boolean is read as the byte that holds it.
static void readStored(tensor::ExtractOp read) {
  Type element = read.getType();
  read.getResult().setType(getElementTypeOrSelf(read.getTensor()));
  if (read.getType() == element)
    return;
  Emitter b(read.getLoc(), read->getNextNode());
  Value flag = toRegister(b, read, element);
  read.getResult().replaceAllUsesExcept(flag, flag.getDefiningOp());
}

void fuse::useStorageTypes(func::FuncOp function) {
  SmallVector<Value> sources(function.getArguments());
  for (Operation *op : getProgramOps(function.getBody())) {
    if (isControlFlow(op) || isa<tensor::EmptyOp>(op))
      llvm::append_range(sources, op->getResults());
    if (isControlFlow(op))
      for (Region &region : op->getRegions())
        llvm::append_range(sources, region.getArguments());
    if (!passesValuesOn(op) && !isa<tensor::ExtractOp, func::ReturnOp>(op))
      continue;
    OpBuilder builder(op);
    for (OpOperand &operand : op->getOpOperands())
      if (Type stored = getStoredType(operand.get().getType());
          stored != operand.get().getType() || isa<func::ReturnOp>(op))
        operand.set(viewAs(builder, operand.get(), stored));
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      readStored(read);
  }
  // Views now stand between each of these and all that needs another type.
  for (Value source : sources)
    if (isTensorOfNumbers(source.getType()) || isa<BlockArgument>(source))
      source.setType(getStoredType(source.getType()));
  updateSignature(function);
}
