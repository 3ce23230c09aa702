// Ops that make tensors, or move elements without computing on them.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHDATAOPS_TD
#define FUSE_DIALECT_GRAPH_IR_GRAPHDATAOPS_TD

include "Fuse/Dialect/Graph/IR/GraphBase.td"

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

def Graph_ConstantOp
    : Graph_Op<"constant", [ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "Constant tensor or scalar";
  let description = [{
    `result = value`. Large weights belong in a resource or a file, where they
    are not uniqued, folded or printed inline.

    - (C1) The value is a number, dense elements, a dense resource or a file.

    ```mlir
    %half = fgraph.constant dense<0.5> : tensor<f32>
    %weights = fgraph.constant dense_resource<query> : tensor<384x384xf32>
    ```
  }];
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Graph_TensorOrScalarOf<Graph_Element>:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
  let hasVerifier = 1;
}

// An op whose result has the shape that a list of constants and values gives.
class Graph_SizedOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, traits> {
  code sizesDeclaration = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedSizes() {
      return ::mlir::getMixedValues(getStaticSizes(), getSizes(), getContext());
    }
  }];
  let extraClassDeclaration = sizesDeclaration;
}

def Graph_IotaOp : Graph_SizedOp<"iota"> {
  let summary = "The numbers from 0";
  let description = [{
    `result[i] = i`

    - (C1) There is one size. It is not negative, and is the result's.

    ```mlir
    %positions = fgraph.iota [%length] : tensor<?xi64>
    ```
  }];
  let arguments = (ins Variadic<Index>:$sizes, DenseI64ArrayAttr:$staticSizes);
  let results = (outs Graph_NumberTensor:$result);
  let builders = [
    OpBuilder<(ins "::mlir::OpFoldResult":$size, "::mlir::Type":$elementType)>
  ];
  let assemblyFormat = [{
    custom<DynamicIndexList>($sizes, $staticSizes) attr-dict `:` type($result)
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Graph_FromSizeOp : Graph_Op<"from_size"> {
  let summary = "A size as data";
  let description = [{
    `result[] = size`

    ```mlir
    %n = fgraph.from_size %length : tensor<i64>
    ```
  }];
  let arguments = (ins Index:$size);
  let results = (outs 0DTensorOf<[Graph_Integer]>:$result);
  let assemblyFormat = "$size attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Graph_EntropyOp : Op<Graph_Dialect, "entropy", [MemoryEffects<[MemWrite]>]> {
  let summary = "64 random bits from the operating system";
  let description = [{
    Each run of the op gives new bits. The entry draws them itself, so the result
    is a scalar. A random tensor is a hash of them and of each position.

    ```mlir
    %key = fgraph.entropy
    ```
  }];
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

class Graph_ResizeOp<string mnemonic>
    : Graph_SizedOp<mnemonic, [Graph_InferType]> {
  let arguments = (ins Graph_Tensor:$input, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$staticSizes);
  let results = (outs Graph_Tensor:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes), [{
      auto [staticSizes, dynamicSizes] = ::mlir::decomposeMixedValues(sizes);
      build($_builder, $_state, input, dynamicSizes, staticSizes);
    }]>
  ];
  let assemblyFormat = [{
    $input custom<DynamicIndexList>($sizes, $staticSizes) attr-dict
    `:` type($input) `->` type($result)
  }];
  let hasCanonicalizer = 1;
  let hasFolder = 1;
}

def Graph_ReshapeOp : Graph_ResizeOp<"reshape"> {
  let summary = "The same elements in another shape";
  let description = [{
    `flatten(result) = flatten(input)`, in row-major order.

    - (C1) No size is negative, and each dynamic one has a value.
    - (C2) The number of elements stays the same.

    ```mlir
    %heads = fgraph.reshape %x [%batch, %length, 12, 32]
        : tensor<?x?x384xf32> -> tensor<?x?x12x32xf32>
    ```
  }];
}

def Graph_BroadcastOp : Graph_ResizeOp<"broadcast"> {
  let summary = "Repetition along new axes and axes of size 1";
  let description = [{
    `result[i..., j...] = input[j...]`, with 0 for `j` where the input's size is 1.

    - (C1) No size is negative, and each dynamic one has a value.
    - (C2) Each size of the input is 1 or the matching trailing size of the result.

    ```mlir
    %y = fgraph.broadcast %x [%batch, 4, 8] : tensor<1x8xf32> -> tensor<?x4x8xf32>
    ```
  }];
}

def Graph_TransposeOp : Graph_Op<"transpose", [Graph_InferType]> {
  let summary = "Permutation of the axes";
  let description = [{
    `result[i[permutation[0]], i[permutation[1]], ...] = input[i[0], i[1], ...]`

    - (C1) The permutation names each axis of the input once.

    ```mlir
    %y = fgraph.transpose %x [0, 2, 1] : tensor<2x3x4xf32> -> tensor<2x4x3xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat =
      "$input $permutation attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Graph_SliceOp
    : Graph_SizedOp<"slice", [AttrSizedOperandSegments, Graph_InferType]> {
  let summary = "Evenly spaced elements along each axis";
  let description = [{
    `result[i...] = input[offsets + i * steps...]`. A step may be negative.

    - (C1) No size is negative, and each dynamic size and offset has a value.
    - (C2) There is an offset, a size and a step for each axis, and no step is 0.
    - (C3) Along each axis, the indices that are read lie inside the input.

    ```mlir
    %y = fgraph.slice %x offsets [0, 7] sizes [%rows, 4] steps [1, -2]
        : tensor<?x8xf32> -> tensor<?x4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input,
                       Variadic<Index>:$offsets, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$staticOffsets,
                       DenseI64ArrayAttr:$staticSizes, DenseI64ArrayAttr:$steps);
  let results = (outs Graph_Tensor:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$offsets,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes,
                   "::llvm::ArrayRef<int64_t>":$steps)>
  ];
  let extraClassDeclaration = sizesDeclaration # [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedOffsets() {
      return ::mlir::getMixedValues(getStaticOffsets(), getOffsets(),
                                    getContext());
    }
  }];
  let assemblyFormat = [{
    $input `offsets` custom<DynamicIndexList>($offsets, $staticOffsets)
    `sizes` custom<DynamicIndexList>($sizes, $staticSizes) `steps` $steps
    attr-dict `:` type($input) `->` type($result)
  }];
  let hasCanonicalizer = 1;
  let hasFolder = 1;
}

def Graph_ConcatOp : Graph_Op<"concat", [Graph_InferType]> {
  let summary = "Tensors joined along an axis";
  let description = [{
    `result[..., start(k) + i, ...] = inputs[k][..., i, ...]`, where `start(k)`
    is the total size along `axis` of the inputs before `k`.

    - (C1) There is an input, and `axis` is one of its axes.
    - (C2) The inputs agree in element type, rank and every other size.

    ```mlir
    %c = fgraph.concat %a, %b axis 1
        : (tensor<2x3xf32>, tensor<2x5xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Graph_I64Attr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat =
      "$inputs `axis` $axis attr-dict `:` functional-type($inputs, $result)";
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// Updates
//===----------------------------------------------------------------------===//

def Graph_InsertOp : Graph_Op<"insert", [AttrSizedOperandSegments,
                                         AllTypesMatch<["dest", "result"]>]> {
  let summary = "A tensor with a part replaced";
  let description = [{
    `result[offsets + i...] = part[i...]`, where `part` is `transpose(source,
    permutation)`, and `result = dest` elsewhere. It runs in place if nothing
    reads `dest` afterwards.

    With `positions`, each row has its own places along `axis`: `result[b, ...,
    positions[b, s], ...] = part[b, ..., s, ...]`. A position that is out of
    range is an error at run time. Of equal positions in a row, any may win.

    - (C1) There is an offset for each axis, and each dynamic one has a value.
    - (C2) The source has the rank and element type of `dest`, and the
      permutation names each axis once.
    - (C3) The part lies inside `dest`.
    - (C4) With positions, `axis` is a later axis than the first, its offset is
      0, the permutation starts with 0, and they have the part's sizes along
      those two axes. Without them, `axis` is 0.

    ```mlir
    %y = fgraph.insert %row [0, 1] into %x offsets [%i, 0]
        : tensor<1x8xf32> into tensor<?x8xf32>
    %present = fgraph.insert %keys [0, 2, 1, 3] into %past offsets [0, 0, 0, 0]
        at %positions axis 2
        : tensor<?x1x3x64xf32> into tensor<?x3x512x64xf32> at tensor<?x1xi64>
    ```
  }];
  let arguments = (ins Graph_Tensor:$source, Graph_Tensor:$dest,
                       Optional<2DTensorOf<[I64]>>:$positions,
                       Variadic<Index>:$offsets, DenseI64ArrayAttr:$staticOffsets,
                       DenseI64ArrayAttr:$permutation,
                       DefaultValuedAttr<Graph_I64Attr, "0">:$axis);
  let results = (outs Graph_Tensor:$result);
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedOffsets() {
      return ::mlir::getMixedValues(getStaticOffsets(), getOffsets(),
                                    getContext());
    }
  }];
  let assemblyFormat = [{
    $source $permutation `into` $dest
    `offsets` custom<DynamicIndexList>($offsets, $staticOffsets)
    (`at` $positions^ `axis` $axis)? attr-dict
    `:` type($source) `into` type($dest) (`at` type($positions)^)?
  }];
  let hasVerifier = 1;
}

def Graph_AppendOp : Graph_Op<"append", [Graph_InferType]> {
  let summary = "A cache whose rows each go on from a length of their own";
  let description = [{
    Along `axis`, row `b` of the result has the first `starts[b]` positions of
    `past`, and then those of `added`. The rest, up to `length`, is 0, or else
    what `past` has there if that is a carried cache.

    - (C1) `axis` is a later axis than the first.
    - (C2) `past` and `added` agree in element type, rank and every other size,
      and there is a start for each row.
    - (C3) `length` is at least that of `past`.
    - (C4) Each start is from 0 to the length of `past`, and leaves room for
      `added`. Otherwise the call fails, or the result is unspecified.

    ```mlir
    %present = fgraph.append %past, %keys at %starts length %total axis 2
        : tensor<?x3x?x64xf32>, tensor<?x3x1x64xf32>, tensor<?xi64>
    ```
  }];
  let arguments = (ins Graph_Tensor:$past, Graph_Tensor:$added,
                       1DTensorOf<[I64]>:$starts, Index:$length,
                       Graph_I64Attr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $past `,` $added `at` $starts `length` $length `axis` $axis attr-dict
    `:` type($past) `,` type($added) `,` type($starts)
  }];
}

//===----------------------------------------------------------------------===//
// Gathers and scatters
//===----------------------------------------------------------------------===//

class Graph_AxisGatherOp<string mnemonic>
    : Graph_Op<mnemonic, [Graph_InferType]> {
  let arguments = (ins Graph_Tensor:$input, Graph_IntegerTensor:$indices,
                       Graph_I64Attr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $indices `axis` $axis attr-dict
    `:` functional-type(operands, results)
  }];
}

def Graph_GatherOp : Graph_AxisGatherOp<"gather"> {
  let summary = "Slices chosen by index along one axis";
  let description = [{
    `result[i..., j..., k...] = input[i..., indices[j...], k...]`, where `i` has
    `axis` entries. A negative index counts from the end. One that is out of
    range is an error at run time.

    - (C1) `axis` is an axis of the input.

    ```mlir
    %rows = fgraph.gather %table, %ids axis 0
        : (tensor<30522x384xf32>, tensor<1x128xi64>) -> tensor<1x128x384xf32>
    ```
  }];
  let hasFolder = 1;
}

def Graph_GatherElementsOp : Graph_AxisGatherOp<"gather_elements"> {
  let summary = "Elements chosen by index along one axis";
  let description = [{
    `result[i..., j, k...] = input[i..., indices[i..., j, k...], k...]`, where
    `i` has `axis` entries. Indices are treated as in `fgraph.gather`.

    - (C1) `axis` is an axis of the input.
    - (C2) The indices have the input's rank, and are no larger along other axes.

    ```mlir
    %y = fgraph.gather_elements %x, %i axis 1
        : (tensor<4x8xf32>, tensor<4x2xi64>) -> tensor<4x2xf32>
    ```
  }];
}

def Graph_GatherNdOp : Graph_Op<"gather_nd", [Graph_InferType]> {
  let summary = "Slices chosen by tuples of indices";
  let description = [{
    `result[b..., j..., k...] = input[b..., indices[b..., j..., :]..., k...]`,
    where `b` has `batchDims` entries. Indices are treated as in `fgraph.gather`.

    - (C1) Both operands have more than `batchDims` axes, and agree in those.
    - (C2) The last size of the indices is static, at least 1, and at most the
      number of the input's other axes.

    ```mlir
    %y = fgraph.gather_nd %x, %i batch_dims 0
        : (tensor<4x5x8xf32>, tensor<3x2xi64>) -> tensor<3x8xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IntegerTensor:$indices,
                       Graph_I64Attr:$batchDims);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $indices `batch_dims` $batchDims attr-dict
    `:` functional-type(operands, results)
  }];
}

def Graph_ScatterOp : Graph_Op<"scatter", [AllTypesMatch<["input", "result"]>]> {
  let summary = "A copy with updates at given indices along one axis";
  let description = [{
    The result starts as the input. Then, for each `j` in increasing order,
    `result[i..., index, k...]` is combined with `updates[i..., j, k...]`, where
    `i` has `axis` entries. The index is `indices[j]` if that is a vector, and
    else `indices[i..., j, k...]`. So with `replace`, the last update stays.
    Indices are treated as in `fgraph.gather`.

    - (C1) `axis` is an axis of the input.
    - (C2) The updates agree with the input in element type, rank and every
      other size.
    - (C3) The indices have the updates' shape, or only its size along `axis`.
    - (C4) Booleans are neither added nor multiplied.

    ```mlir
    %y = fgraph.scatter add %x, %i, %rows axis 0
        : (tensor<4x8xf32>, tensor<2xi64>, tensor<2x8xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Graph_Combiner:$combiner, Graph_Tensor:$input,
                       Graph_IntegerTensor:$indices, Graph_Tensor:$updates,
                       Graph_I64Attr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $combiner $input `,` $indices `,` $updates `axis` $axis attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// Whether each index stands for a whole slice, and not for one element.
    bool updatesSlices() { return getIndices().getType().getRank() == 1; }
  }];
  let hasVerifier = 1;
}

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHDATAOPS_TD
