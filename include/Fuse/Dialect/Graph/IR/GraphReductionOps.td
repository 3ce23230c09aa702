// Ops that combine elements along axes: contractions, reductions, selections
// and normalizations.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHREDUCTIONOPS_TD
#define FUSE_DIALECT_GRAPH_IR_GRAPHREDUCTIONOPS_TD

include "Fuse/Dialect/Graph/IR/GraphBase.td"

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

def Graph_DenseOp : Graph_Op<"dense", [Graph_InferType]> {
  let summary = "Product with one matrix of weights";
  let description = [{
    `result[i..., n] = sum over k of input[i..., k] * weights[k, n]`, or of
    `input[i..., k] * weights[n, k]` if the weights are `transposed`.

    - (C1) The input has at least one axis, and the weights have two.
    - (C2) The operands agree in the size of `k`.
    - (C3) The operands have one element type.

    ```mlir
    %y = fgraph.dense %x, %w transposed
        : (tensor<?x?x384xf32>, tensor<1536x384xf32>) -> tensor<?x?x1536xf32>
    ```
  }];
  let arguments = (ins Graph_NumberTensor:$input, Graph_NumberTensor:$weights,
                       UnitAttr:$transposed);
  let results = (outs Graph_NumberTensor:$result);
  let assemblyFormat = [{
    $input `,` $weights (`transposed` $transposed^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasCanonicalizer = 1;
}

def Graph_MatmulOp : Graph_Op<"matmul", [Graph_InferType]> {
  let summary = "Batched matrix product";
  let description = [{
    `result[b..., m, n] = sum over k of lhs[b..., m, k] * rhs[b..., k, n]`

    - (C1) Each operand has at least two axes.
    - (C2) The operands agree in the size of `k`.
    - (C3) The operands have one element type.
    - (C4) Their batch axes `b` broadcast.

    ```mlir
    %scores = fgraph.matmul %q, %k
        : (tensor<12x128x32xf32>, tensor<12x32x128xf32>) -> tensor<12x128x128xf32>
    ```
  }];
  let arguments = (ins Graph_NumberTensor:$lhs, Graph_NumberTensor:$rhs);
  let results = (outs Graph_NumberTensor:$result);
  let assemblyFormat =
      "$lhs `,` $rhs attr-dict `:` functional-type(operands, results)";
  let hasCanonicalizer = 1;
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

class Graph_ReduceOp<string mnemonic, string title, string formula, Type tensor>
    : Graph_Op<mnemonic, [Graph_InferType]> {
  let summary = title;
  let description = "\n    " # formula # [{
    With `keep_dims` the reduced axes stay, with size 1.

    - (C1) `axes` are axes of the input, in increasing order.

    ```mlir
    %y = fgraph.}] # mnemonic # [{ %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
    ```
  }];
  let arguments = (ins tensor:$input, DenseI64ArrayAttr:$axes,
                       UnitAttr:$keepDims);
  let results = (outs tensor:$result);
  let assemblyFormat = [{
    $input `axes` $axes (`keep_dims` $keepDims^)? attr-dict
    `:` type($input) `->` type($result)
  }];
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, std::optional<::mlir::Location> location,
        Adaptor adaptor, ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return detail::inferReducedType(location, adaptor.getInput(),
          adaptor.getAxes(), adaptor.getKeepDims(), types);
    }
    ::mlir::OpFoldResult $cppClass::fold(FoldAdaptor) {
      return detail::foldReduction(*this);
    }
  }];
  let hasFolder = 1;
}

def Graph_SumOp : Graph_ReduceOp<"sum", "Sum along axes",
    "`result = sum of input over axes`, added in any order.", Graph_NumberTensor>;
def Graph_MeanOp : Graph_ReduceOp<"mean", "Average along axes",
    "`result = (sum of input over axes) / (number of terms)`.",
    Graph_NumberTensor>;
def Graph_ReduceProdOp : Graph_ReduceOp<"reduce_prod", "Product along axes",
    "`result = product of input over axes`, multiplied in any order.",
    Graph_NumberTensor>;
def Graph_ReduceMaxOp : Graph_ReduceOp<"reduce_max", "Maximum along axes",
    "`result = maximum of input over axes`, or NaN if any term is.", Graph_Tensor>;
def Graph_ReduceMinOp : Graph_ReduceOp<"reduce_min", "Minimum along axes",
    "`result = minimum of input over axes`, or NaN if any term is.", Graph_Tensor>;

def Graph_CumsumOp : Graph_Op<"cumsum", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Running sum along an axis";
  let description = [{
    `result[..., i, ...] = sum over j <= i of input[..., j, ...]`. `exclusive`
    leaves out `j = i`, and `reverse` sums over `j >= i`.

    - (C1) `axis` is an axis of the input.

    ```mlir
    %y = fgraph.cumsum %x axis 1 exclusive : tensor<4x8xi64>
    ```
  }];
  let arguments = (ins Graph_NumberTensor:$input, Graph_I64Attr:$axis,
                       UnitAttr:$exclusive, UnitAttr:$reverse);
  let results = (outs Graph_NumberTensor:$result);
  let assemblyFormat = [{
    $input `axis` $axis oilist(`exclusive` $exclusive | `reverse` $reverse)
    attr-dict `:` type($input)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Selections
//===----------------------------------------------------------------------===//

class Graph_ArgReduceOp<string mnemonic, string extreme>
    : Graph_Op<mnemonic, [Graph_InferType]> {
  let summary = "Position of the " # extreme # " along an axis";
  let description = [{
    `result = the first i at which input[..., i, ...] has its }] # extreme # [{`,
    or the `last`. With `keep_dims` the axis stays, with size 1.

    - (C1) `axis` is an axis of the input.
    - (C2) It is not empty.

    ```mlir
    %i = fgraph.}] # mnemonic # [{ %x axis 1 : tensor<4x8xf32> -> tensor<4xi64>
    ```
  }];
  let arguments = (ins Graph_NumberTensor:$input, Graph_I64Attr:$axis,
                       UnitAttr:$keepDims, UnitAttr:$last);
  let results = (outs Graph_TensorOf<I64>:$result);
  let assemblyFormat = [{
    $input `axis` $axis oilist(`keep_dims` $keepDims | `last` $last) attr-dict
    `:` type($input) `->` type($result)
  }];
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, std::optional<::mlir::Location> location,
        Adaptor adaptor, ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return detail::inferPositionType(location, adaptor.getInput(),
          adaptor.getAxis(), adaptor.getKeepDims(), types);
    }
  }];
}

def Graph_ArgMaxOp : Graph_ArgReduceOp<"arg_max", "maximum">;
def Graph_ArgMinOp : Graph_ArgReduceOp<"arg_min", "minimum">;

def Graph_TopKOp : Graph_Op<"top_k", [Graph_InferType]> {
  let summary = "The k largest or smallest elements along an axis";
  let description = [{
    `values[..., j, ...] = input[..., indices[..., j, ...], ...]` is the `j`-th
    largest element, or the `j`-th `smallest`. Of equal elements, the one with
    the lower index comes first.

    - (C1) `axis` is an axis of the input.
    - (C2) `k` is between 0 and the size of that axis.

    ```mlir
    %values, %indices = fgraph.top_k %x axis 1 k 5
        : tensor<4x100xf32> -> tensor<4x5xf32>, tensor<4x5xi64>
    ```
  }];
  let arguments = (ins Graph_NumberTensor:$input, Graph_I64Attr:$axis,
                       Graph_I64Attr:$k, UnitAttr:$smallest);
  let results = (outs Graph_NumberTensor:$values, Graph_TensorOf<I64>:$indices);
  let assemblyFormat = [{
    $input `axis` $axis `k` $k (`smallest` $smallest^)? attr-dict
    `:` type($input) `->` type($values) `,` type($indices)
  }];
}

//===----------------------------------------------------------------------===//
// Normalizations
//===----------------------------------------------------------------------===//

def Graph_SoftmaxOp : Graph_Op<"softmax", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Exponentials that sum to 1 along an axis";
  let description = [{
    `result = e / sum(e)` with `e = exp(input - max(input))`, along `axis`.

    - (C1) `axis` is an axis of the input.

    ```mlir
    %p = fgraph.softmax %x axis 1 : tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Graph_FloatTensor:$input, Graph_I64Attr:$axis);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` type($input)";
  let hasVerifier = 1;
}

class Graph_NormOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, [AllTypesMatch<["input", "result"]>] # traits> {
  string constraints = [{
    The means run over `axis` and every later axis, in at least f32.

    - (C1) `axis` is an axis of the input.
    - (C2) The other operands have the input's element type.
    - (C3) They broadcast to the input's shape.
  }];
  let results = (outs Graph_FloatTensor:$result);
  let hasVerifier = 1;
}

def Graph_LayerNormOp : Graph_NormOp<"layer_norm", [AttrSizedOperandSegments]> {
  let summary = "Layer normalization";
  let description = [{
    `result = d / sqrt(mean(d * d) + epsilon) * scale + shift` with
    `d = input - mean(input)`. Scale and shift are each optional.
  }] # constraints # [{
    ```mlir
    %y = fgraph.layer_norm %x scale %g shift %b axis 1 epsilon 1.0e-5
        : (tensor<4x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Graph_FloatTensor:$input,
                       Optional<Graph_FloatTensor>:$scale,
                       Optional<Graph_FloatTensor>:$shift,
                       Graph_I64Attr:$axis, F64Attr:$epsilon);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$scale,
                   "::mlir::Value":$shift, "int64_t":$axis, "double":$epsilon), [{
      build($_builder, $_state, input, scale, shift, axis,
            ::llvm::APFloat(epsilon));
    }]>
  ];
  let assemblyFormat = [{
    $input (`scale` $scale^)? (`shift` $shift^)? `axis` $axis `epsilon` $epsilon
    attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_RmsNormOp : Graph_NormOp<"rms_norm"> {
  let summary = "Root-mean-square normalization";
  let description = [{
    `result = input / sqrt(mean(input * input) + epsilon) * scale`. The scale is
    optional.
  }] # constraints # [{
    ```mlir
    %y = fgraph.rms_norm %x scale %g axis 1 epsilon 1.0e-6
        : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Graph_FloatTensor:$input,
                       Optional<Graph_FloatTensor>:$scale,
                       Graph_I64Attr:$axis, F64Attr:$epsilon);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$scale,
                   "int64_t":$axis, "double":$epsilon), [{
      build($_builder, $_state, input, scale, axis, ::llvm::APFloat(epsilon));
    }]>
  ];
  let assemblyFormat = [{
    $input (`scale` $scale^)? `axis` $axis `epsilon` $epsilon
    attr-dict `:` functional-type(operands, results)
  }];
}

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHREDUCTIONOPS_TD
