// The passes that hold the pipeline together.

#ifndef FUSE_PIPELINES_PASSES_TD
#define FUSE_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

def ApplyOptions : Pass<"fuse-apply-options", "::mlir::ModuleOp"> {
  let summary = "Checks the options that several stages share";
  let description = [{
    Fails for an unknown target, CPU or family of rules before any stage has run,
    and for a module that is already lowered for another target or CPU. In one
    that is not, it records those that are given.
    Records the number of threads in the module, whichever stage it is at,
    since the code does not depend on that. Records `abi=memref`, and fails for
    a module that is partly lowered with the other ABI, or that it is too late to
    carry tensors or zero padding in.
  }];
  let options = [
    Option<"cpu", "cpu", "std::string", [{"native"}],
           "native, or an LLVM CPU name">,
    Option<"triple", "target", "std::string", [{""}],
           "An LLVM triple; by default the module's, or else the host's">,
    ListOption<"disable", "disable", "std::string",
               "Families of rules to switch off">,
    Option<"threads", "threads", "unsigned", "0",
           "How many threads run the model; 0 leaves that as it is">,
    Option<"memrefAbi", "memref-abi", "bool", "false",
           "Whether the stages lower the module with abi=memref">,
    Option<"carries", "carries", "bool", "false",
           "Whether the stage normalize is asked to carry tensors">,
    Option<"zeroesPadding", "zeroes-padding", "bool", "false",
           "Whether the stage fuse is asked for padding=zero">
  ];
}

def RunStage : Pass<"fuse-run-stage", "::mlir::ModuleOp"> {
  let summary = "Runs a stage's passes, unless the module has been through them";
  let description = [{
    The module's `fuse.stage` names the last stage that it has been through.
    If that is an earlier one than `stage`, or there is none, this pass runs
    `passes` and records `stage`. So one pipeline resumes from any stage.
  }];
  let options = [
    Option<"stageName", "stage", "std::string", [{""}],
           "The name of the stage">,
    ListOption<"passes", "passes", "::mlir::OpPassManager",
               "Pipelines, such as builtin.module(cse)">
  ];
}

def RunOnGraph : Pass<"fuse-run-on-graph", "::mlir::func::FuncOp"> {
  let summary = "Runs passes on a function only if it uses tensors";
  let description = [{
    The graph stages leave the other functions of a compiler that embeds Fuse
    as they are.
  }];
  let options = [
    ListOption<"passes", "passes", "::mlir::OpPassManager",
               "Pipelines, such as func.func(cse)">
  ];
}

def CheckLimits : Pass<"fuse-check-limits"> {
  let summary = "Fails at valid IR that is beyond what Fuse compiles";
  let description = [{
    Changes nothing. It refuses a tensor of too many axes or elements, the size
    of an axis that does not exist, two inputs with one name, and names of
    dimensions that do not line up with an input's axes.
  }];
}

def InlineGraphs : Pass<"fuse-inline-graphs", "::mlir::ModuleOp"> {
  let summary = "Inlines calls within the graph, and no others";
  let description = [{
    A function on tensors takes in the functions on tensors, and the plain
    arithmetic, that it calls. Recursive functions, declarations and functions
    of several blocks stay calls. A private function goes with its last call.
  }];
  let options = [
    Option<"all", "all", "bool", "false",
           "Inline among the functions without tensors too, and fail if a "
           "public function keeps a call">
  ];
  let dependentDialects = ["::mlir::cf::ControlFlowDialect"];
}

def CanonicalizeGraph
    : Pass<"fuse-canonicalize-graph", "::mlir::func::FuncOp"> {
  let summary = "Canonicalizes graph ops, and those that compute their sizes";
  let description = [{
    Unlike `canonicalize`, it applies only the patterns of `fgraph`, `arith`,
    `tensor` and `cf.assert`, so control flow and other dialects keep their
    form. An `scf.if` only loses the tensors that nothing uses.
  }];
}

def ChooseTarget : Pass<"fuse-choose-target", "::mlir::ModuleOp"> {
  let summary = "Records in the module which CPU it is compiled for";
  let description = [{
    Later passes read the CPU from the module. With `native`, a module that
    names a CPU of the target keeps it. Any other gets the host's, or the baseline
    of a target that is not the host's.
  }];
  let options = [
    Option<"cpu", "cpu", "std::string", [{"native"}],
           "native, or an LLVM CPU name">,
    Option<"triple", "target", "std::string", [{""}],
           "An LLVM triple; by default the module's, or else the host's">
  ];
}

#endif // FUSE_PIPELINES_PASSES_TD
