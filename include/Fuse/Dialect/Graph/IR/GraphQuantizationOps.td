// Weights that are quantized in blocks.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHQUANTIZATIONOPS_TD
#define FUSE_DIALECT_GRAPH_IR_GRAPHQUANTIZATIONOPS_TD

include "Fuse/Dialect/Graph/IR/GraphBase.td"

def Graph_DequantizeBlocksOp : Graph_Op<"dequantize_blocks", [Graph_InferType]> {
  let summary = "A matrix of narrow integers with a scale for each block";
  let description = [{
    `result[r, c] = (field[r, c] - zeros[p]) * scales[p]`, where `p` is `[r, c]`
    with its index along `axis` divided by `block`. Each row of `bytes` holds
    `columns` fields of `bits` bits, the first one lowest, which are signed if the
    bytes are. Without `zeros`, the middle of the fields' range stands for 0.

    A gather, and a dense layer that sums along `axis`, read the fields, so that
    the result need not exist in memory. With `allows_int8`, that layer may round
    each block of its input to 255 levels.

    - (C1) The operands are matrices of static shape.
    - (C2) `bits` is 2, 4 or 8, `block` is positive, and `axis` is 0 or 1.
    - (C3) A row of `bytes` has room for `columns` fields.
    - (C4) There is a scale for each block, of which the last may be shorter.
    - (C5) `zeros` has the shape of `scales`, and the elements of those or of `bytes`.

    ```mlir
    %w = fgraph.dequantize_blocks %bytes, %scales bits 4 block 32 axis 1 columns 576
        allows_int8 : (tensor<192x288xui8>, tensor<192x18xf32>) -> tensor<192x576xf32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[I8, UI8]>:$bytes,
                       RankedTensorOf<[F16, BF16, F32]>:$scales,
                       Optional<Graph_NumberTensor>:$zeros, Graph_I64Attr:$bits,
                       Graph_I64Attr:$block, Graph_I64Attr:$axis,
                       Graph_I64Attr:$columns, UnitAttr:$allowsInt8);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = [{
    $bytes `,` $scales (`,` $zeros^)? `bits` $bits `block` $block `axis` $axis
    `columns` $columns (`allows_int8` $allowsInt8^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHQUANTIZATIONOPS_TD
