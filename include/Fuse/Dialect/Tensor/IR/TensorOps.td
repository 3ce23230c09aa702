// The ops of the ftensor dialect.

#ifndef FUSE_DIALECT_TENSOR_IR_TENSOROPS_TD
#define FUSE_DIALECT_TENSOR_IR_TENSOROPS_TD

include "Fuse/Dialect/Tensor/IR/AttentionOp.td"
include "Fuse/Dialect/Tensor/IR/TensorBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

defvar FTensor_ReifiesShapes = DeclareOpInterfaceMethods<
    ReifyRankedShapedTypeOpInterface, ["reifyResultShapes"]>;

// An op that a bad index fails, or whose dynamic sizes hold only behind the
// checks that precede it, must not be speculated.
def FTensor_MayFail : TraitList<[
    NoMemoryEffect, DeclareOpInterfaceMethods<ConditionallySpeculatable>]>;

def FTensor_KernelOp : FTensor_Op<"kernel", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    FTensor_MayFail, FTensor_ReifiesShapes, IsolatedFromAbove]> {
  let summary = "An anchor with elementwise work before and after it";
  let description = [{
    At each point of its `loops`, a kernel reads an element of each source and
    runs the `prologue` on them. The anchor combines what that yields across
    the loops listed after `over`. The `epilogue` takes the anchor's values,
    then an element of each of its own inputs (`extras`), such as a bias, and
    yields an element of each result.

    | Anchor | Prologue yields | Epilogue receives |
    |---|---|---|
}] # !interleave(!foreach(anchor, FTensor_Anchors, anchor.row), "\n") # [{

    The first source of a convolution or a pooling, and no other operand, may be
    an `ftensor.windows`.

    Attention works over one loop of keys. If it yields `q` and `k` too, it has a
    loop of depth as well, the one that `q` depends on, and its prologue first
    receives `sum(q * k)` over that loop, for the score alone to use.
    The prologue of plain attention may also receive the score's probability, and
    then yields last a function of that alone, which weights `v` in its place.
    Its epilogue may then receive the probability too. A result that is computed
    from that alone has the loop of keys in place of that of the features.
    If an `fgraph.select` in the score is marked `ftensor.unread`, the keys and
    values of masked scores need not be read, so a NaN there may or may not show.

    A concat works over the axis of its results and then over one loop for each
    part, which indexes the sources of that part. Those loops are the last.

    Each dimension of an operand is indexed by a loop (`d1`), a loop plus a
    constant (`d1 + 64`), a constant, or in a table by a looked-up index (`s0`).
    A loop that an operand does not name broadcasts it. In a map or a concat, the
    index of an input may also take steps (`d1 * 2 + 1`, `-d1 + 9`) and add one
    of the run-time `offsets` that follow the loops (`d1 + s0`).

    ```mlir
    %y = ftensor.kernel dense loops [%m, 10, 784] over [2]
      prologue(%a = %x[d0, d2] : tensor<?x784xf32>,
               %b = %w[d1, d2] : tensor<10x784xf32>) {
        ftensor.yield %a, %b : f32, f32
      }
      epilogue(%sum: f32, %c = %bias[d1] : tensor<10xf32>) {
        %0 = fgraph.add %sum, %c : f32
        ftensor.yield %0 : f32
      }
      outs(%empty[d0, d1] : tensor<?x10xf32>)

    %rotated = ftensor.kernel concat loops [12, 64, 32, 32] over [1, 2, 3]
      prologue(%high = %q[d0, d2 + 32] : tensor<12x64xf32>,
               %low = %q[d0, d3] : tensor<12x64xf32>) {
        %0 = fgraph.neg %high : f32
        ftensor.yield %0, %low : f32, f32
      }
      epilogue(%part: f32) {
        ftensor.yield %part : f32
      }
      outs(%other[d0, d1] : tensor<12x64xf32>)
    ```

    Constraints:

    1. `over` lists distinct loops in increasing order, and none for `map` or
       `gather`.
    2. Each operand has one index per dimension, of a form above, names a loop
       at most once, and holds every element that its indices reach.
    3. A result is indexed by exactly the loops that survive the anchor, which
       for a normalization or softmax are all, and for a concat all but those
       of its parts. Attention's probabilities are the one exception. The
       epilogue's inputs use no others.
    4. A region has an argument for each value that it receives, of that value's
       type, holds only scalar ops of `fgraph`, and yields what the table says.
    5. Only `gather` has a table, and only the two norms have an `epsilon`.
  }];
  let arguments = (ins FTensor_Anchor:$anchor,
                       Variadic<Index>:$sizes, DenseI64ArrayAttr:$staticSizes,
                       DenseI64ArrayAttr:$over,
                       Variadic<AnyRankedTensor>:$sources,
                       Optional<AnyRankedTensor>:$table,
                       Variadic<AnyRankedTensor>:$extras,
                       Variadic<AnyRankedTensor>:$outputs,
                       AffineMapArrayAttr:$maps,
                       OptionalAttr<F64Attr>:$epsilon);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region MaxSizedRegion<1>:$prologue, SizedRegion<1>:$epilogue);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }
    SmallVector<OpFoldResult> getMixedSizes();
    /// The `sizes` that follow the dynamic extents of the loops.
    OperandRange getOffsets() {
      return getSizes().drop_front(llvm::count(getStaticSizes(), ShapedType::kDynamic));
    }
    /// The sources, table, extras and outputs, in the order of `maps`.
    OperandRange getTensors() {
      return getOperands().drop_front(getSizes().size());
    }
    /// The leading arguments of the epilogue, which the anchor supplies.
    Block::BlockArgListType getAnchorValues() {
      return getEpilogue().getArguments().drop_back(getExtras().size());
    }
    /// Whether it only transposes, broadcasts or slices: a map that yields its
    /// one input.
    bool isCopy();
  }];
}

def FTensor_YieldOp
    : FTensor_Op<"yield", [ParentOneOf<["KernelOp", "OnlineAttentionOp"]>,
                           Pure, Terminator]> {
  let summary = "Ends a kernel's prologue or epilogue, or attention's score";
  let description = [{
    ```mlir
    ftensor.yield %a, %b : f32, f32
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict $values `:` type($values)";
}

def FTensor_DotOp : FTensor_Op<"dot", [
    AllTypesMatch<["sum", "result"]>, Pure]> {
  let summary = "Adds the dot product of two groups of narrow numbers";
  let description = [{
    `sum + lhs[0] * rhs[0] + lhs[1] * rhs[1] + ...`, where each factor is an
    integer whose bits hold a group, with element 0 lowest. This is how dot
    product instructions take them, and it lets tiling treat a group as one
    element. A signless integer element is signed.

    ```mlir
    %next = ftensor.dot %a of ui8, %b of i8, %sum : i32, i32, i32
    ```

    Constraints:

    1. Both groups hold the same number of elements, which is at least 2.
    2. The elements are bf16 and the sum is f32, or they have 8 or 16 bits and
       the sum is i32.
  }];
  let arguments = (ins AnySignlessInteger:$lhs, TypeAttr:$lhsElement,
                       AnySignlessInteger:$rhs, TypeAttr:$rhsElement,
                       AnyTypeOf<[F32, I32]>:$sum);
  let results = (outs AnyTypeOf<[F32, I32]>:$result);
  let assemblyFormat = [{
    $lhs `of` $lhsElement `,` $rhs `of` $rhsElement `,` $sum attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($sum)
  }];
  let hasVerifier = 1;
}

def FTensor_ViewOp
    : FTensor_Op<"view", [FTensor_MayFail, FTensor_ReifiesShapes]> {
  let summary = "The same bytes under another shape";
  let description = [{
    `result[i] = source[i]`, with `i` counting in row-major order. The element
    type may change to one that is stored alike: `ui8` and `i1` to `i8`.

    ```mlir
    %heads = ftensor.view %x [%m, 12, 32] : tensor<?x384xf32> to tensor<?x12x32xf32>
    ```

    Constraints:

    1. The sizes are the shape of the result.
    2. Both have the same number of elements and the same storage type.
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$staticSizes);
  let results = (outs AnyRankedTensor:$result);
  let builders = [OpBuilder<(ins "Value":$source,
      "ArrayRef<OpFoldResult>":$sizes, CArg<"Type", "{}">:$elementType)>];
  let assemblyFormat = [{
    $source `` custom<SizeList>($sizes, $staticSizes) attr-dict
    `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    SmallVector<OpFoldResult> getMixedSizes();
  }];
}

def FTensor_RangeOp : FTensor_Op<"range", [
    AllTypesMatch<["low", "high"]>, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "The minimum and maximum of a result, taken as it is stored";
  let description = [{
    `low = min(low, source...)` and `high = max(high, source...)`. A NaN anywhere
    makes both NaN.

    The op has no loops and never reads `source` back. The kernel that writes
    `source` takes the extremes of each tile as it stores it, so `source` must be
    the result of a generated kernel, and `low` and `high` must be made before
    that kernel for this op alone. The op moves into the kernel's function, and
    `fuse-gather-ranges` then moves it into the stores.

    ```mlir
    %low, %high = ftensor.range %y outs(%start#0, %start#1)
        : tensor<?x384xf32>, tensor<f32> -> tensor<f32>, tensor<f32>
    ```

    Constraints:

    1. The operands are all tensors, with a result for each bound, or all
       memrefs, with none.
  }];
  let arguments = (ins
      AnyTypeOf<[RankedTensorOf<[F32]>, MemRefOf<[F32]>]>:$source,
      AnyTypeOf<[0DTensorOf<[F32]>, MemRefRankOf<[F32], [0]>]>:$low,
      AnyTypeOf<[0DTensorOf<[F32]>, MemRefRankOf<[F32], [0]>]>:$high);
  let results = (outs Variadic<0DTensorOf<[F32]>>:$results);
  let assemblyFormat = [{
    $source `outs` `(` $low `,` $high `)` attr-dict
    `:` type($source) `,` type($low) (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() {
      return MutableOperandRange(*this, /*start=*/1, /*length=*/2);
    }
  }];
}

def FTensor_InsertOp : FTensor_Op<"insert", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Has a kernel store a result inside another tensor";
  let description = [{
    `dest[offset + i0 * strides[0] + i1 * strides[1] + ...] = source[i0, i1, ...]`,
    with the source taken to have the shape `sizes`. With `positions`, the index
    along `axis` is first replaced by `positions[i0, index]`, and the call fails
    unless that is below `limit` and not negative.

    Like `ftensor.range`, the op has no loops. `source` must be the result of a
    generated kernel that nothing else reads, and the other operands must be made
    before that kernel. `dest` is overwritten. The op moves into the kernel's
    function, and `fuse-redirect-stores` then moves it into the stores.

    ```mlir
    %filled = ftensor.insert %row [%c8] into %flat offset %start strides [%c1]
        : tensor<8xf32> into tensor<?xf32> -> tensor<?xf32>
    ```

    Constraints:

    1. The operands are all tensors, with a result, or all memrefs, with none.
    2. There is a size, and a stride for each. `dest` has rank 1, and the
       source's element type.
    3. `positions` come with a `limit`, and with an `axis` after the first.
  }];
  let arguments = (ins AnyTypeOf<[AnyRankedTensor, AnyMemRef]>:$source,
                       AnyTypeOf<[AnyRankedTensor, AnyMemRef]>:$dest,
                       Optional<AnyTypeOf<[2DTensorOf<[I64]>,
                                           MemRefRankOf<[I64], [2]>]>>:$positions,
                       Index:$offset, Variadic<Index>:$sizes,
                       Variadic<Index>:$strides, Optional<Index>:$limit,
                       DefaultValuedAttr<I64Attr, "0">:$axis);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = [{
    $source ` ` `[` $sizes `]` `into` $dest `offset` $offset `strides` ` ` `[` $strides `]`
    (`at` $positions^ `below` $limit `axis` $axis)? attr-dict
    `:` type($source) `into` type($dest) (`at` type($positions)^)?
    (`->` type($result)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestMutable(); }
  }];
}

def FTensor_WindowsOp
    : FTensor_Op<"windows", [FTensor_MayFail, FTensor_ReifiesShapes]> {
  let summary = "Each window of a convolution or pooling, without a copy";
  let description = [{
    `result[n, p..., t..., c] = input[n, p * stride + t * dilation - pad..., c]`,
    where the input has `c` second if it is `channels_first`. The result never
    exists in memory. It lets a kernel address windows as it does any operand,
    so that every rule of fusion applies. An element outside the input is the
    lowest value to `max_pool`, and 0 to the others.

    ```mlir
    %w = ftensor.windows %x [1, 28, 3, 64] strides [2] dilations [1] pads [1]
        : tensor<1x56x64xf32> to tensor<1x28x3x64xf32>
    ```

    Constraints:

    1. The sizes are the shape of the result.
    2. Each spatial axis has a stride and a dilation from 1, and a pad from 0.
    3. The input is not empty along those, has known sizes, and has the result's
       batch, channels and element type.
    4. Only convolutions and pooling read the result, as their first source.
  }];
  let arguments = (ins AnyRankedTensor:$input, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$staticSizes,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       DenseI64ArrayAttr:$pads, UnitAttr:$channelsFirst);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $input (`channels_first` $channelsFirst^)? `` custom<SizeList>($sizes, $staticSizes)
    `strides` $strides `dilations` $dilations `pads` $pads attr-dict
    `:` type($input) `to` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    SmallVector<OpFoldResult> getMixedSizes();
  }];
}

class FTensor_RaggedOp<string mnemonic>
    : FTensor_Op<mnemonic, [NoMemoryEffect]> {
  let arguments = (ins AnyRankedTensor:$source, 2DTensorOf<[I64]>:$spans);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def FTensor_FromPackedOp : FTensor_RaggedOp<"from_packed"> {
  let summary = "Packed rows as a batch of sequences, without a copy";
  let description = [{
    `spans` has a row `[start, length, first]` for each sequence, and
    `result[b, first + i, ...] = source[start + i, ...]` for `i < length`.

    The result never exists in memory, and has no other elements. Attention that
    reads it takes only those positions of each sequence, along the loop that
    indexes its second axis: the keys, or the queries.

    ```mlir
    %keys = ftensor.from_packed %rows, %spans
        : tensor<?x384xf32>, tensor<?x3xi64> to tensor<?x?x384xf32>
    ```

    Constraints:

    1. `spans` has three columns, and both tensors have one element type.
    2. Only attention reads the result, through an `ftensor.view` if its sizes
       are dynamic.
    3. In such a kernel, all these operands have the same `spans`. Their leading
       axes are whole, and are indexed by one batch loop, unless that has one
       iteration, and then by the keys or the queries.
    4. One of them is indexed by the keys. If any is by the queries, an
       `ftensor.to_packed` alone reads each result of the kernel.
    5. The spans lie inside both tensors, and do not overlap. This is not checked.
  }];
  let assemblyFormat = [{
    $source `,` $spans attr-dict `:` type($source) `,` type($spans) `to` type($result)
  }];
}

def FTensor_ToPackedOp : FTensor_RaggedOp<"to_packed"> {
  let summary = "Has attention store its result in packed rows";
  let description = [{
    The inverse of `ftensor.from_packed`: `result[start + i, ...] = source[b,
    first + i, ...]`. The op has no loops, and `source` never exists in memory.

    ```mlir
    %rows = ftensor.to_packed %context, %spans rows %count
        : tensor<?x?x12x32xf32>, tensor<?x3xi64> to tensor<?x384xf32>
    ```

    Constraints:

    1. `spans` has three columns, and both tensors have one element type.
    2. `source` is a result of attention whose queries are packed by `spans`.
  }];
  let arguments = (ins AnyRankedTensor:$source, 2DTensorOf<[I64]>:$spans, Index:$rows);
  let assemblyFormat = [{
    $source `,` $spans `rows` $rows attr-dict
    `:` type($source) `,` type($spans) `to` type($result)
  }];
}

#endif // FUSE_DIALECT_TENSOR_IR_TENSOROPS_TD
