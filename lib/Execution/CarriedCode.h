// Describes to the runtime what a program carries.

#ifndef FUSE_LIB_EXECUTION_CARRIEDCODE_H
#define FUSE_LIB_EXECUTION_CARRIEDCODE_H

#include "Fuse/Execution/LoadedCode.h"
#include "Fuse/Execution/Program.h"

namespace mlir::fuse {

/// Points into its own arrays, and into the program.
struct CarriedCode : FuseCarriedCode {
  CarriedCode(const Program &program, const LoadedCode &code)
      : FuseCarriedCode() {
    for (const Port &port :
         llvm::concat<const Port>(program.inputs, program.outputs))
      ranks.push_back(port.shape.size());
    for (const Carried &each : program.carried)
      list.push_back({each.kind, each.input, each.output, each.axis,
                      program.inputs[each.input].type->bytes, each.sizes.data(),
                      each.like.data()});
    plan = code.plan;
    run = code.run;
    suitsTeam = program.suitsTeam();
    inputCount = program.inputs.size();
    outputCount = program.outputs.size();
    carriedCount = list.size();
    inputRanks = ranks.data();
    outputRanks = inputRanks + inputCount;
    carried = list.data();
  }
  CarriedCode(const CarriedCode &) = delete;

private:
  std::vector<size_t> ranks;
  std::vector<FuseCarried> list;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_EXECUTION_CARRIEDCODE_H
