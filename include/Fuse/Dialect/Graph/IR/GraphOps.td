// Every op of the fgraph dialect.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHOPS_TD
#define FUSE_DIALECT_GRAPH_IR_GRAPHOPS_TD

include "Fuse/Dialect/Graph/IR/GraphDataOps.td"
include "Fuse/Dialect/Graph/IR/GraphElementwiseOps.td"
include "Fuse/Dialect/Graph/IR/GraphQuantizationOps.td"
include "Fuse/Dialect/Graph/IR/GraphReductionOps.td"
include "Fuse/Dialect/Graph/IR/GraphWindowOps.td"

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHOPS_TD
