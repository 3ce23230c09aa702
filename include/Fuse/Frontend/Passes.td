// The passes that bring upstream's tensor dialects into fgraph.

#ifndef FUSE_FRONTEND_PASSES_TD
#define FUSE_FRONTEND_PASSES_TD

include "mlir/Pass/PassBase.td"

class ToGraphPass<string name> : Pass<name> {
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect",
    "::mlir::fgraph::GraphDialect"
  ];
}

def TosaToGraph : ToGraphPass<"fuse-tosa-to-graph"> {
  let summary = "Converts TOSA to graph ops";
  let description = [{
    Zero points, shifts and `nan_mode` become arithmetic unless they change
    nothing. An op that the graph cannot express stays as it is, with a missed
    remark that says why.
  }];
}

def LinalgToGraph : ToGraphPass<"fuse-linalg-to-graph"> {
  let summary = "Raises linalg on tensors to graph ops";
  let description = [{
    Reads the indexing maps and the body of a structured op, never its name, so
    named and generic forms give the same graph. A sum of products becomes
    `dense`, `matmul` or `conv`. The `tensor` dialect, and `arith` and `math` on
    tensors, are raised too. An op that the graph cannot express stays as it is,
    with a missed remark that says why.
  }];
}

def ExplainUnconverted : ToGraphPass<"fuse-explain-unconverted"> {
  let summary = "Fails, with the reason, at an op that could not enter the graph";
  let description = [{
    Changes nothing. The pipeline runs it where the graph stages end, since no
    later pass can compile what `fuse-tosa-to-graph` and `fuse-linalg-to-graph`
    have left, apart from linalg that plain loops can run.
  }];
}

#endif // FUSE_FRONTEND_PASSES_TD
