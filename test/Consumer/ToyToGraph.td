// Lowers the toy dialect, with the definitions that Fuse installs.

include "Fuse/Dialect/Graph/IR/GraphOps.td"
include "Toy.td"
include "mlir/IR/PatternBase.td"

def : Pat<(Toy_MeanOp $x, $axes), (Graph_MeanOp $x, $axes, ConstUnitAttr)>;

def : Pat<(Toy_OverRootOp $x, $square), (Graph_DivOp $x, (Graph_SqrtOp $square))>;
