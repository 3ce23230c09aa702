// The passes of `abi=memref`, which lowers a module in place.

#ifndef FUSE_MEMREFABI_PASSES_TD
#define FUSE_MEMREFABI_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaiseInPlace : Pass<"fuse-raise-in-place", "::mlir::func::FuncOp"> {
  let summary = "Raises to `fgraph` the part of a function that Fuse speeds up";
  let description = [{
    Applies the patterns of `fuse-tosa-to-graph` and `fuse-linalg-to-graph` to
    arithmetic on tensors, and to the ops that move its operands and results.
    Other movement stays, since bufferization makes it a view or an update in
    place. So does a slice or an insertion at an offset that the program computes.

    A scalar of the program reaches the graph as a tensor of rank 0.
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect",
    "::mlir::fgraph::GraphDialect"
  ];
}

def OutlineGraphs : Pass<"fuse-outline-graphs", "::mlir::ModuleOp"> {
  let summary = "Moves each run of graph ops into a function of a nested module";
  let description = [{
    A run lies in one block, at any depth of any function. It ends before an op
    that needs one of its results or has an effect other than an assertion. It
    takes along the assertions on its sizes and values, and copies of its constants, fills
    and arithmetic on dimensions. Its function is public in `module @fuse.graphs`, and the program
    calls a declaration of the same name.

    The function takes only tensors. Where the declaration has a number, it has
    a tensor of rank 0, and for an `index` it has an empty tensor whose first
    dimension is that value. An `index` that may be negative is passed as the
    difference of two.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def RunOnOutlined : Pass<"fuse-run-on-outlined", "::mlir::ModuleOp"> {
  let summary = "Runs passes on the module of outlined graphs, and no other";
  let options = [
    ListOption<"passes", "passes", "::mlir::OpPassManager",
               "Pipelines, such as builtin.module(cse)">
  ];
}

def LinkGraphs : Pass<"fuse-link-graphs", "::mlir::ModuleOp"> {
  let summary = "Merges the compiled graphs into the program that calls them";
  let description = [{
    The code and the constants of `module @fuse.graphs`, which is in the LLVM
    dialect, become internal symbols of the program. A global `FuseGraph`
    describes each graph to the runtime, and a destructor frees what the runtime
    keeps for it.

    Each declaration gets a body that hands memrefs of any strides to
    `fuseRunGraph`. Its caller allocates the results with `memref.alloc`, and
    first asks for their sizes if those are dynamic.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect"
  ];
}

def BufferizeCallers : Pass<"fuse-bufferize-callers", "::mlir::ModuleOp"> {
  let summary = "Bufferizes the program around the graphs, as upstream does";
  let description = [{
    This is `one-shot-bufferize` with `bufferize-function-boundaries`,
    `allow-return-allocs-from-loops` and `allow-unknown-ops`, and two additions:

    - A public function does not write to an argument, unless that is marked
      `bufferization.writable = true`.
    - The tensors that are left for unknown ops are `restrict`, so a later
      `one-shot-bufferize` accepts what those ops are lowered to.

    It frees nothing, which is the job of `buffer-deallocation-pipeline`.
  }];
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::memref::MemRefDialect"
  ];
}

#endif // FUSE_MEMREFABI_PASSES_TD
