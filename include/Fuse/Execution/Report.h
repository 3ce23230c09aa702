// What the compiler made of a model, for programs and for people.

#ifndef FUSE_EXECUTION_REPORT_H
#define FUSE_EXECUTION_REPORT_H

#include "Fuse/Execution/Model.h"

namespace mlir::fuse {

void printReportJSON(raw_ostream &os, const Model &model);
void printReport(raw_ostream &os, const Model &model);

/// `profile` has a record for each kernel, summed over `calls` calls.
void printProfile(raw_ostream &os, const Model &model,
                  ArrayRef<FuseKernelProfile> profile, int64_t calls);

/// Draws the source's nodes for Graphviz, with an outline around each kernel.
/// Without `source`, the graph that `model` was compiled from, only the edges
/// between kernels are known.
void printGraphviz(raw_ostream &os, const Model &model, func::FuncOp source);

/// As in "kernel 3 (dense: MatMul_3, Add_4)".
std::string describeKernel(const Model &model, size_t index);

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_REPORT_H
