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

def SimplifySizes : Pass<"fuse-simplify-sizes", "::mlir::func::FuncOp"> {
  let summary = "Decides a producer's arithmetic on sizes, before linalg is raised";
  let description = [{
    Producers compute sizes in `i64` or `i32`, with a select for each case that
    their framework allows: a negative size, a size of 1 that broadcasts. This
    pass reads all of that as polynomials in the arguments' dimensions, takes the
    function's assertions about them to its top, and writes each value once,
    with all that those assertions imply. A size that is narrower than `index`
    is checked to fit its type.

    A broadcast of `n` elements to `n` then goes, whether it is written as the
    index `n == 1 ? 0 : i` or as an `scf.if`. A function without linalg on
    tensors stays as it is.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::tensor::TensorDialect"
  ];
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
