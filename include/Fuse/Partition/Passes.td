// The passes that hand kernels to backends, in the order in which they run.
// None of them knows a backend: they ask those that the context has.

#ifndef FUSE_PARTITION_PASSES_TD
#define FUSE_PARTITION_PASSES_TD

include "mlir/Pass/PassBase.td"

def AssignBackends : Pass<"fuse-assign-backends", "::mlir::ModuleOp"> {
  let summary = "Chooses the backend of each kernel";
  let description = [{
    Offers each kernel to the backends in the order of their registration. If
    one can take only a part, the kernel is split and the rest is generated. A
    kernel that is taken gets `fuse.backend`, and each that was considered gets
    `fuse.reason`.
  }];
  let options = [
    Option<"all", "all", "bool", "false",
           "Offload all that a backend can run, even if that is slower">,
    Option<"tune", "tune", "bool", "false",
           "Time kernels instead of estimating">,
    Option<"tuneFile", "tune-file", "std::string", "",
           "Where the times are kept; by default the user's cache">
  ];
  let dependentDialects = ["::mlir::ftensor::FTensorDialect"];
}

def OutlineRegions : Pass<"fuse-outline-regions", "::mlir::ModuleOp"> {
  let summary = "Makes a function of each region of one backend's kernels";
  let description = [{
    A kernel joins the region of one that it reads, unless a path between them
    leaves the region. The function has the backend's name as `fuse.backend`,
    and `ftensor.constant` on each argument that is known before any call.
  }];
  let dependentDialects = ["::mlir::ftensor::FTensorDialect"];
}

def LowerRegions : Pass<"fuse-lower-regions", "::mlir::ModuleOp"> {
  let summary = "Has each backend convert its regions, and inlines them";
  let description = [{
    Back in the entry, a region's buffers share the workspace with all others.
  }];
  let dependentDialects = ["::mlir::ftensor::FTensorDialect"];
}

def LowerLibraryCalls
    : Pass<"fuse-lower-library-calls", "::mlir::func::FuncOp"> {
  let summary = "Has each backend turn its bufferized ops into `fexec.invoke`";
  let dependentDialects = [
    "::mlir::fexec::FExecDialect",
    "::mlir::ftensor::FTensorDialect"
  ];
}

#endif // FUSE_PARTITION_PASSES_TD
