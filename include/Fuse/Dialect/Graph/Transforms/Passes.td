// The passes on graphs, in the order in which they run.

#ifndef FUSE_DIALECT_GRAPH_TRANSFORMS_PASSES_TD
#define FUSE_DIALECT_GRAPH_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def SliceOutputs : Pass<"fgraph-slice-outputs", "::mlir::ModuleOp"> {
  let summary = "Makes public functions return only the wanted part of a result";
  let description = [{
    Each slice is a result's name and an index as in NumPy: integers,
    `start:stop:step`, `...` and `None`. Bounds are clamped, and an integer
    along a dynamic axis is checked at the call. The module must have been
    through no stage.
  }];
  let options = [
    Option<"slices", "slice", "std::string", [{""}],
           "Slices with commas between them, such as logits[:,-1:],pooled[0]">
  ];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect",
    "::mlir::fgraph::GraphDialect"
  ];
}

def ResolveShapes : Pass<"fgraph-resolve-shapes", "::mlir::func::FuncOp"> {
  let summary = "Computes and checks all dynamic sizes, as early as they are known";
  let description = [{
    Every `tensor.dim` becomes arithmetic on the dimensions of the arguments.
    Whatever an op needs of its sizes, and cannot be proved, becomes a
    `cf.assert` that names the node and the inputs. Sizes that were found equal
    are the same SSA value from then on, and a view that is thereby seen to
    change nothing is removed. A check that can never hold is an error.

    A size that is read from a tensor, or that control flow decides, is checked
    as soon as it is known. The checks of a region stay in it, and one that can
    never hold fails only a call that gets there. The result of an `scf.if` has
    a known size if both branches agree, and a carried tensor if no iteration
    changes it.

    Sizes that come out of any other op without shape reification are left
    alone.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def ExpandAppends : Pass<"fgraph-expand-appends"> {
  let summary = "Writes `fgraph.append` as an insertion into a copy of the past";
  let description = [{
    The copy is 0 from each row's start on. `fuse-carry` has taken the appends
    that need no copy.
  }];
  let dependentDialects = ["::mlir::fgraph::GraphDialect"];
}

def Normalize : Pass<"fgraph-normalize"> {
  let summary = "Gives each piece of arithmetic one spelling";
  let description = [{
    Squares, reciprocals, roots, means and variances are each written in one
    way, implicit broadcasts replace explicit ones, and equal values are merged,
    so that the rules of `fgraph-recompose` need few variants.
  }];
  let dependentDialects = ["::mlir::fgraph::GraphDialect"];
}

def Recompose : Pass<"fgraph-recompose", "::mlir::ModuleOp"> {
  let summary = "Recovers the operations that a front end took apart";
  let description = [{
    Applies the user's rules and the built-in families to a normalized graph.
    Each new op's location holds the nodes that it replaces and the name of its
    rule. Rules that nearly applied are listed in the module's `fuse.missed`,
    and as missed remarks of the category `fuse`.
  }];
  let options = [
    ListOption<"disable", "disable", "std::string",
               "Families of rules to switch off">,
    Option<"rules", "rules", "std::string", [{""}],
           "A PDLL or PDL file of further rules">
  ];
  let dependentDialects = [
    "::mlir::fgraph::GraphDialect",
    "::mlir::fuse::FuseDialect",
    "::mlir::pdl::PDLDialect",
    "::mlir::pdl_interp::PDLInterpDialect"
  ];
}

def ArrangeConvolutions
    : Pass<"fgraph-arrange-convolutions", "::mlir::func::FuncOp"> {
  let summary = "Keeps channels last, and folds batch norm into weights";
  let description = [{
    The transpose that follows a convolution or pooling moves down past
    elementwise ops and concatenations, until the next such op cancels it. A
    constant scale for each channel then moves onto constant weights.
  }];
  let dependentDialects = ["::mlir::fgraph::GraphDialect"];
}

def MoveSlices : Pass<"fgraph-move-slices", "::mlir::func::FuncOp"> {
  let summary = "Computes only the rows that slices take";
  let description = [{
    A slice, or a gather of one known index, moves above the ops that treat its
    axis row by row, and into the branches of an `scf.if`. An op is narrowed
    only if all its readers want the same part, so none is computed twice. A
    slice moves only if it takes at most half of its axis, and only as far as
    it narrows a product, a norm or a reduction.

    The checks of sizes stay, so `fgraph-resolve-shapes` must have made them.
    It must run again to check the slices in their new places.
  }];
  let dependentDialects = ["::mlir::fgraph::GraphDialect"];
}

def TieWeights : Pass<"fgraph-tie-weights", "::mlir::func::FuncOp"> {
  let summary = "Gives a dense layer the embedding table that its weights equal";
  let description = [{
    The two may be one constant, two with equal bytes, or each other's
    transpose. Once they are one value, the lookup can read the layer's packed
    weights, and the table takes no memory of its own.

    It also has a layer read a gather's table of bytes as blocks, and merges the
    dequantized weights of regions.
  }];
}

def DropExcessPrecision
    : Pass<"fgraph-drop-excess-precision", "::mlir::func::FuncOp"> {
  let summary = "Rounds f16 and bf16 values wherever fusion could show otherwise";
  let description = [{
    A kernel keeps 16-bit floats in f32 between its ops. This pass adds an
    `fgraph.round_to_type` after each op whose result has several users, so that
    they all see one value, and after each step of the elementwise work that
    leads to a discontinuous op, such as a comparison, a cast or an `arg_max`.
  }];
  let dependentDialects = ["::mlir::fgraph::GraphDialect"];
}

#endif // FUSE_DIALECT_GRAPH_TRANSFORMS_PASSES_TD
