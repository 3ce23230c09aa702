// Ops that slide a window over the spatial axes of an image or a signal.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHWINDOWOPS_TD
#define FUSE_DIALECT_GRAPH_IR_GRAPHWINDOWOPS_TD

include "Fuse/Dialect/Graph/IR/GraphBase.td"

class Graph_WindowOp<string mnemonic, dag own, string formula, string rest>
    : Graph_Op<mnemonic, [Graph_InferType]> {
  let description = formula # [{
    The input is `[n, x..., c]`, or `[n, c, x...]` if it is `channels_first`. The
    result always has its channels last. Along each spatial axis, tap `t` of the
    window at position `p` is `x = p * stride + t * dilation - pad`. `pads` lists
    the padding before each axis and then that after each. There are as many
    positions as windows fit the padded input.

    - (C1) The input has at least one spatial axis, and a static, positive
      number of channels.
    - (C2) Each spatial axis has a window size, a stride and a dilation from 1,
      and two pads from 0, all static and below 2^31.
    - (C3) No spatial axis is empty, or shorter when padded than its window.}]
    # rest;
  let arguments = !con(own, (ins DenseI64ArrayAttr:$strides,
                                 DenseI64ArrayAttr:$dilations,
                                 DenseI64ArrayAttr:$pads,
                                 UnitAttr:$channelsFirst));
  string geometry = [{
    `strides` $strides `dilations` $dilations `pads` $pads attr-dict
    `:` functional-type(operands, results)
  }];
}

def Graph_ConvOp : Graph_WindowOp<"conv",
    (ins Graph_FloatTensor:$input, Graph_FloatTensor:$weights), [{
    `result[n, p..., o] = sum over t..., c of input[n, x..., g * C + c] *
    weights[t..., c, o]`, where padding is 0. The weights have `C` channels. If
    the input has a multiple of that, both it and the result split into as many
    groups, and `g` is the group of `o`.
  }], [{
    - (C4) The weights have the input's rank and element type, and a static
      shape that divides into the groups.

    ```mlir
    %y = fgraph.conv %x, %w strides [2, 2] dilations [1, 1] pads [1, 1, 1, 1]
        : (tensor<?x56x56x64xf32>, tensor<3x3x64x128xf32>) -> tensor<?x28x28x128xf32>
    ```
  }]> {
  let summary = "Convolution";
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat =
      "$input (`channels_first` $channelsFirst^)? `,` $weights" # geometry;
  let extraClassDeclaration = [{
    ArrayRef<int64_t> getWindow() {
      return getWeights().getType().getShape().drop_back(2);
    }
  }];
}

class Graph_PoolOp<string mnemonic, Type tensor, string formula>
    : Graph_WindowOp<mnemonic, (ins tensor:$input, DenseI64ArrayAttr:$window),
                     formula, [{

    ```mlir
    %y = fgraph.}] # mnemonic # [{ %x window [3] strides [2] dilations [1] pads [1, 1]
        : (tensor<?x112x64xf32>) -> tensor<?x56x64xf32>
    ```
  }]> {
  let results = (outs tensor:$result);
  let assemblyFormat =
      "$input (`channels_first` $channelsFirst^)? `window` $window" # geometry;
}

def Graph_MaxPoolOp : Graph_PoolOp<"max_pool", Graph_NumberTensor, [{
    `result[n, p..., c] = maximum over t... of input[n, x..., c]`, or NaN if any
    term is. Padding is the type's lowest value.
  }]> {
  let summary = "Maximum of each window";
}

def Graph_MeanPoolOp : Graph_PoolOp<"mean_pool", Graph_FloatTensor, [{
    `result[n, p..., c] = mean over t... of input[n, x..., c]`. Padding is 0, and
    counts.
  }]> {
  let summary = "Average of each window";
}

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHWINDOWOPS_TD
