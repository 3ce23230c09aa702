// The rules that leave a dense layer with nothing but 8-bit factors.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_QUANTIZATION_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_QUANTIZATION_H

#include "Predicates.h"

namespace mlir::fgraph {

void populateQuantization(RewritePatternSet &patterns);
/// Why a dense layer of two dequantized factors still multiplies floats.
Verdict explainQuantization(Operation *op);

/// If the weights are a gather's table of bytes with one scale and zero point,
/// spells them as blocks, which the layer reads as they are stored.
void keepTableInBytes(DenseOp dense);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_QUANTIZATION_H
