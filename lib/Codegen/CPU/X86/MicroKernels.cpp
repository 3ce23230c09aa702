// The dot product instructions of x86-64, and what differs among its cores.

#include "X86.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;

/// Each of these instructions has one row, which it wants in every lane.
static Value broadcastRow(Emitter &b, InstructionOperands operands) {
  Value row = operands.lhs.front();
  auto lanes = cast<VectorType>(operands.sums.getType()).clone(row.getType());
  return vector::BitCastOp::create(b, operands.rhs.getType(),
                                   vector::BroadcastOp::create(b, lanes, row));
}

static Value call(Emitter &b, const std::string &intrinsic, Type result,
                  ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(
             b, result, b.getStringAttr("llvm.x86." + intrinsic), arguments)
      .getResult(0);
}

/// sums = intrinsic(sums, lhs, rhs), or with the factors swapped.
static auto accumulate(std::string intrinsic, bool swaps = false) {
  return [intrinsic = std::move(intrinsic), swaps](Emitter &b,
                                                   InstructionOperands in) {
    Value lhs = broadcastRow(b, in);
    return call(b, intrinsic, in.sums.getType(),
                {in.sums, swaps ? in.rhs : lhs, swaps ? lhs : in.rhs});
  };
}

/// sums = sums + intrinsic(lhs, rhs)
static auto multiplyThenAdd(std::string intrinsic) {
  return [intrinsic = std::move(intrinsic)](Emitter &b,
                                            InstructionOperands in) -> Value {
    return arith::AddIOp::create(
        b, in.sums,
        call(b, intrinsic, in.sums.getType(), {broadcastRow(b, in), in.rhs}));
  };
}

/// The same lanes as `sums`, each as two i16.
static VectorType getPairsType(Value sums) {
  return VectorType::get(2 * cast<VectorType>(sums.getType()).getNumElements(),
                         IntegerType::get(sums.getContext(), 16));
}

/// sums = sums + intrinsic(lhs, rhs) in pairs of i16, or with the factors
/// swapped.
static auto multiplyThenAddPairs(std::string intrinsic, bool swaps = false) {
  return [intrinsic = std::move(intrinsic),
          swaps](Emitter &b, InstructionOperands in) -> Value {
    auto type = cast<VectorType>(in.sums.getType());
    VectorType pairs = getPairsType(in.sums),
               floats = type.clone(b.getF32Type());
    Value lhs = broadcastRow(b, in);
    Value sums = arith::AddIOp::create(
        b, vector::BitCastOp::create(b, pairs, in.sums),
        call(b, intrinsic, pairs,
             {swaps ? in.rhs : lhs, swaps ? lhs : in.rhs}));
    // Otherwise LLVM regroups unrolled additions, and spills their terms.
    auto fence = LLVM::CallIntrinsicOp::create(
        b, floats, b.getStringAttr("llvm.arithmetic.fence"),
        ValueRange{vector::BitCastOp::create(b, floats, sums)});
    return vector::BitCastOp::create(b, type, fence.getResult(0));
  };
}

/// The sum of each pair, as its dot product with ones.
static auto addPairs(std::string dotProduct) {
  return [dotProduct = std::move(dotProduct)](Emitter &b, Value sums) {
    VectorType pairs = getPairsType(sums);
    return call(b, dotProduct, sums.getType(),
                {vector::BitCastOp::create(b, pairs, sums),
                 arith::ConstantOp::create(b, b.getOneAttr(pairs))});
  };
}

static SmallVector<MicroKernel, 0> listMicroKernels(const Target &target,
                                                    Builder b) {
  Type u8 = b.getIntegerType(8, /*isSigned=*/false), i8 = b.getI8Type(),
       i16 = b.getI16Type(), i32 = b.getI32Type(), bf16 = b.getBF16Type();
  SmallVector<MicroKernel, 0> table;
  auto add = [&](StringRef name, int64_t bits, int64_t k, Type lhs, Type rhs,
                 Type sum, const auto &emit) -> MicroKernel & {
    table.push_back({ftensor::MicroKernelAttr::get(b.getContext(), name, 1,
                                                   bits / 32, k, lhs, rhs, sum),
                     emit});
    return table.back();
  };
  auto hasAvx512 = [&](StringRef extension) {
    return target.hasFeature(extension) && target.hasFeature("avx512vl");
  };

  for (int64_t bits : {512, 256, 128}) {
    std::string width = std::to_string(bits);
    if (hasAvx512("avx512vnni") ||
        (target.hasFeature("avxvnni") && bits < 512)) {
      // It takes the unsigned bytes first.
      std::string intrinsic = "avx512.vpdpbusd." + width;
      add("vpdpbusd", bits, 4, u8, i8, i32, accumulate(intrinsic));
      add("vpdpbusd", bits, 4, i8, u8, i32, accumulate(intrinsic, true));
    }
    if (hasAvx512("avx512bf16"))
      // Intel's cores issue it at half the rate of a multiply-add or less.
      add("vdpbf16ps", bits, 2, bf16, bf16, b.getF32Type(),
          accumulate("avx512bf16.dpbf16ps." + width))
          .isFast = isAmd(target);
  }

  // Any two bytes might saturate in it. With a factor below 16, each i16 gains
  // at most 2 * 15 * 128 in a step, and so holds 8 steps.
  for (auto [bits, feature, intrinsic, dotProduct] :
       {std::tuple(512, "avx512bw", "avx512.pmaddubs.w.512",
                   "avx512.pmaddw.d.512"),
        std::tuple(256, "avx2", "avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
        std::tuple(128, "ssse3", "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd")}) {
    if (!target.hasFeature(feature))
      continue;
    MicroKernel &added =
        add("vpmaddubsw", bits, 4, i8, b.getIntegerType(4, /*isSigned=*/false),
            i32, multiplyThenAddPairs(intrinsic, true));
    added.addsSeparately = true;
    added.narrowSteps = 8;
    added.widen = addPairs(dotProduct);

    MicroKernel &bytes = add("vpmaddubsw", bits, 4, u8, i8, i32,
                             multiplyThenAddPairs(intrinsic));
    bytes.addsSeparately = bytes.needsSmallWeights = true;
    bytes.widen = addPairs(dotProduct);
  }

  for (auto [bits, feature, intrinsic] :
       {std::tuple(512, "avx512bw", "avx512.pmaddw.d.512"),
        std::tuple(256, "avx2", "avx2.pmadd.wd"),
        std::tuple(128, "sse2", "sse2.pmadd.wd")})
    if (target.hasFeature(feature))
      add("vpmaddwd", bits, 2, i16, i16, i32, multiplyThenAdd(intrinsic))
          .addsSeparately = true;
  return table;
}

Architecture fuse::describeX86(const Target &target, MLIRContext *context) {
  Architecture x86;
  x86.microKernels = listMicroKernels(target, Builder(context));
  x86.hasFma = target.hasFeature("fma") || target.hasFeature("fma4");
  x86.widensHalves = target.hasFeature("f16c");
  x86.prefetchStreams = isAmd(target) ? 1 : 4;
  // From Zen 5 on, one stream draws a quarter more than several.
  if (isAmd(target) && target.hasFeature("avx512vp2intersect"))
    x86.readStreams = 1;
  if (target.hasFeature("avx512bf16"))
    x86.patterns.push_back(populateBFloat16RoundingPatterns);
  return x86;
}
