// The op that stands for packed weights of which few steps are stored.

#ifndef FUSE_DIALECT_TENSOR_IR_SPARSEPANELSOP_TD
#define FUSE_DIALECT_TENSOR_IR_SPARSEPANELSOP_TD

include "Fuse/Dialect/Tensor/IR/TensorDialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FTensor_SparsePanelsOp : FTensor_Op<"sparse_panels", [Pure]> {
  let summary = "Panels of packed weights, most of whose steps are zero";
  let description = [{
    The result is `[..., panel, step, column]`. Counting panels in row-major
    order, panel `p` has the entries `e` from `starts[p]` up to `starts[p + 1]`,
    each of which puts the row `groups[e]` at the step `steps[e]`. The entries of
    one step have no bit in common, and are joined.

    The result never exists in memory. `fuse-tile-and-fuse` turns a product with
    one of its panels into a loop over that panel's entries.

    ```mlir
    %panels = ftensor.sparse_panels %starts, %steps, %groups
        : tensor<49xi32>, tensor<?xi32>, tensor<?x16xi32> -> tensor<48x192x16xi32>
    ```

    Constraints:

    1. There is one more start than there are panels.
    2. `groups` is as wide as a panel, and has a row for each of `steps`.
  }];
  let arguments = (ins 1DTensorOf<[I32]>:$starts, 1DTensorOf<[I32]>:$steps,
                       2DTensorOf<[I32]>:$groups);
  let results = (outs StaticShapeTensorOf<[I32]>:$result);
  let assemblyFormat = [{
    operands attr-dict `:` type(operands) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // FUSE_DIALECT_TENSOR_IR_SPARSEPANELSOP_TD
