// NEON's dot product and matrix instructions. For f32, LLVM makes `fmla` by
// element of `multiply_add`.

#include "AArch64.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;

/// `group` in all lanes, in the form that LLVM folds into an instruction by
/// element. A plain broadcast becomes `ld1r`, which takes a turn of the vector
/// pipes and has no offset.
static Value broadcastLane(Emitter &b, Value group) {
  auto floats = VectorType::get(4, b.getF32Type());
  Value first = vector::InsertOp::create(
      b, arith::BitcastOp::create(b, b.getF32Type(), group),
      ub::PoisonOp::create(b, floats), 0);
  auto fence = LLVM::CallIntrinsicOp::create(
      b, floats, b.getStringAttr("llvm.arithmetic.fence"), first);
  Value lanes = vector::BitCastOp::create(b, floats.clone(group.getType()),
                                          fence.getResult(0));
  return vector::ShuffleOp::create(b, lanes, lanes,
                                   ArrayRef<int64_t>{0, 0, 0, 0});
}

/// A register of the left factor: its one row in every lane, or its two rows.
static Value joinRows(Emitter &b, InstructionOperands in) {
  Value first = in.lhs.front();
  Value lanes = in.lhs.size() == 1
                    ? broadcastLane(b, first)
                    : vector::FromElementsOp::create(
                          b, VectorType::get(2, first.getType()), in.lhs);
  return vector::BitCastOp::create(b, in.rhs.getType(), lanes);
}

/// sums = name(sums, lhs, rhs)
static auto accumulate(StringRef name) {
  return [name](Emitter &b, InstructionOperands in) -> Value {
    Value lhs = joinRows(b, in);
    // Only the last operand of a dot product can be one lane of a register.
    bool swaps = in.lhs.size() == 1;
    return LLVM::CallIntrinsicOp::create(
               b, in.sums.getType(),
               b.getStringAttr("llvm.aarch64.neon." + name),
               ValueRange{in.sums, swaps ? in.rhs : lhs, swaps ? lhs : in.rhs})
        .getResult(0);
  };
}

Architecture fuse::describeAArch64(const Target &target, MLIRContext *context) {
  Builder b(context);
  Type u8 = b.getIntegerType(8, /*isSigned=*/false), i8 = b.getI8Type(),
       i32 = b.getI32Type(), bf16 = b.getBF16Type(), f32 = b.getF32Type();
  Architecture arm;
  arm.laneRegisters = target.vectorRegisters;
  auto add = [&](StringRef feature, StringRef name, int64_t m, int64_t n,
                 int64_t k, Type lhs, Type rhs, Type sum) {
    if (target.hasFeature(feature))
      arm.microKernels.push_back(
          {ftensor::MicroKernelAttr::get(context, name, m, n, k, lhs, rhs, sum),
           accumulate(name)});
  };
  // A matrix instruction does twice the work of a dot product, and so as much
  // for a single row. None of those for integers saturates.
  add("i8mm", "usmmla", 2, 2, 8, u8, i8, i32);
  add("i8mm", "smmla", 2, 2, 8, i8, i8, i32);
  add("i8mm", "ummla", 2, 2, 8, u8, u8, i32);
  add("dotprod", "sdot", 1, 4, 4, i8, i8, i32);
  add("dotprod", "udot", 1, 4, 4, u8, u8, i32);
  add("bf16", "bfmmla", 2, 2, 4, bf16, bf16, f32);
  add("bf16", "bfdot", 1, 4, 2, bf16, bf16, f32);
  return arm;
}
