// All that code generation knows of an instruction set. Nothing outside this
// folder names an instruction.

#ifndef FUSE_LIB_CODEGEN_CPU_ARCHITECTURE_H
#define FUSE_LIB_CODEGEN_CPU_ARCHITECTURE_H

#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Fuse/Target/CPU/Target.h"

#include <functional>

namespace mlir::fuse {

/// What one instruction takes.
struct InstructionOperands {
  /// For each of the M rows, an integer that holds K elements.
  ValueRange lhs;
  /// A vector of N x K elements, column after column.
  Value rhs;
  /// A vector of M x N sums, row after row.
  Value sums;
};

/// A row of an architecture's table.
struct MicroKernel {
  ftensor::MicroKernelAttr signature;
  /// Returns the new sums.
  std::function<Value(ImplicitLocOpBuilder &, InstructionOperands)> emit;
  /// Whether it beats plain arithmetic on this CPU. If not, only an edited
  /// strategy uses it.
  bool isFast = true;
  /// Whether its products wait in registers for a separate addition.
  bool addsSeparately = false;
  /// If M is 1, `emit` may keep narrower sums in the lanes, which hold those of
  /// `narrowSteps` steps from zero. `widen` turns them into ordinary ones.
  int64_t narrowSteps = 0;
  std::function<Value(ImplicitLocOpBuilder &, Value)> widen = nullptr;
  /// Whether the weights decide for how many steps the narrow sums hold. It is
  /// then exact only in the `block` of an inner loop.
  bool needsSmallWeights = false;
};

/// The defaults leave all instructions to LLVM.
struct Architecture {
  static Architecture describe(const Target &target, MLIRContext *context);

  /// The widest micro-kernel that is `signature`, but for an N that divides
  /// `columns` and is no larger. Null if the CPU has none.
  const MicroKernel *find(ftensor::MicroKernelAttr signature,
                          int64_t columns) const;

  /// The most rows, each of `vectors` sums, that leave a register for several
  /// steps of each row's left factor. 0 if its lanes could not be used.
  int64_t countRowsByLane(int64_t vectors) const {
    return std::max<int64_t>(laneRegisters - vectors, 0) / (vectors + 1);
  }

  /// Those that the CPU has, the preferred ones first.
  SmallVector<MicroKernel, 0> microKernels;
  /// The registers of which a multiply-add can take any lane as one factor.
  int64_t laneRegisters = 0;
  /// Whether a multiply-add that rounds once is an instruction.
  bool hasFma = true;
  /// Whether widening f16 takes an instruction, and no call of a library.
  bool widensHalves = true;
  /// How many sequences of addresses draw the most from memory into one core.
  int64_t prefetchStreams = 1;
  /// The same for a kernel that does little else than wait for memory.
  int64_t readStreams = 4;
  /// Rewrites of vector ops to instructions that LLVM would not find.
  SmallVector<void (*)(RewritePatternSet &), 1> patterns;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_CPU_ARCHITECTURE_H
