// The dnnl dialect, with its types, attributes and ops.

#ifndef FUSE_DIALECT_DNNL_IR_DNNLOPS_TD
#define FUSE_DIALECT_DNNL_IR_DNNLOPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def DNNL_Dialect : Dialect {
  let name = "dnnl";
  let cppNamespace = "::mlir::dnnl";
  let summary = "Calls of oneDNN";
  let description = [{
    Describing a primitive is pure, so equal descriptions merge. Running one,
    with `dnnl.execute`, is the only effect.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def DNNL_LayoutType : TypeDef<DNNL_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "where an operand's elements lie in a buffer";
}

def DNNL_PrimitiveType : TypeDef<DNNL_Dialect, "Primitive"> {
  let mnemonic = "primitive";
  let summary = "a computation on operands of fixed layouts";
}

def DNNL_PostOp : I32EnumAttr<"PostOp", "a step after a product", [
    I32EnumAttrCase<"Add", 0, "add">,
    I32EnumAttrCase<"Sub", 1, "sub">,
    I32EnumAttrCase<"Mul", 2, "mul">,
    I32EnumAttrCase<"Div", 3, "div">,
    I32EnumAttrCase<"Elu0", 4, "elu0">,
    I32EnumAttrCase<"GeluErf", 5, "gelu_erf">,
    I32EnumAttrCase<"GeluTanh", 6, "gelu_tanh">,
    I32EnumAttrCase<"Silu", 7, "silu">,
    I32EnumAttrCase<"Sigmoid", 8, "sigmoid">,
    I32EnumAttrCase<"Tanh", 9, "tanh">,
    I32EnumAttrCase<"Abs", 10, "abs">,
    I32EnumAttrCase<"Square", 11, "square">,
    I32EnumAttrCase<"Sqrt", 12, "sqrt">]> {
  let cppNamespace = "::mlir::dnnl";
  let genSpecializedAttr = 0;
}

def DNNL_Element : I32EnumAttr<"Element", "the type of an operand's elements", [
    I32EnumAttrCase<"F32", 0, "f32">,
    I32EnumAttrCase<"BF16", 1, "bf16">,
    I32EnumAttrCase<"S32", 2, "s32">,
    I32EnumAttrCase<"U8", 3, "u8">,
    I32EnumAttrCase<"S8", 4, "s8">,
    I32EnumAttrCase<"SmallS8", 5, "small_s8">]> {
  let cppNamespace = "::mlir::dnnl";
}

def DNNL_PostOpsAttr : AttrDef<DNNL_Dialect, "PostOps"> {
  let mnemonic = "post_ops";
  let summary = "Elementwise steps, in order";
  let description = [{
    `add`, `sub`, `mul` and `div` are binary: the running value is on the left,
    and the next of the post operands on the right. `elu0` is ELU with an alpha
    of 0. Followed by `abs` it is a ReLU that keeps NaN, as oneDNN's own does not.

    ```mlir
    #dnnl.post_ops<gelu_erf, add>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"PostOp">:$steps);
  let assemblyFormat = "`<` $steps `>`";
}

class DNNL_Op<string mnemonic, list<Trait> traits = []>
    : Op<DNNL_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

def DNNL_LayoutOp : DNNL_Op<"layout", [AttrSizedOperandSegments, Pure]> {
  let summary = "Addresses a buffer by strides";
  let description = [{
    `operand[i, j] = buffer[offset + i * strides[0] + j * strides[1]]`, and
    likewise at other ranks. A dimension of size 1 broadcasts, whatever its
    stride. Elements are f32, unless it says otherwise. `small_s8` promises
    bytes from -64 to 64.

    ```mlir
    %rows = dnnl.layout [%m, 384] strides [384, 1] offset [0]
    %bytes = dnnl.layout [%m, 384] strides [384, 1] offset [0] of u8
    ```

    Constraints:

    1. There are one offset, from 1 to 6 sizes, and a stride for each size.
  }];
  let arguments = (ins Variadic<Index>:$sizes, Variadic<Index>:$strides,
                       Variadic<Index>:$offset, DenseI64ArrayAttr:$staticSizes,
                       DenseI64ArrayAttr:$staticStrides,
                       DenseI64ArrayAttr:$staticOffset,
                       DefaultValuedAttr<DNNL_Element, "Element::F32">:$element);
  let results = (outs DNNL_LayoutType:$result);
  let builders = [OpBuilder<(ins "ArrayRef<OpFoldResult>":$sizes,
      "ArrayRef<OpFoldResult>":$strides, "OpFoldResult":$offset,
      CArg<"Element", "Element::F32">:$element)>];
  let assemblyFormat = [{
    custom<DynamicIndexList>($sizes, $staticSizes)
    `strides` custom<DynamicIndexList>($strides, $staticStrides)
    `offset` custom<DynamicIndexList>($offset, $staticOffset)
    (`of` $element^)? attr-dict
  }];
}

class DNNL_PrimitiveOp<string mnemonic, list<Trait> traits = []>
    : DNNL_Op<mnemonic, !listconcat(traits, [Pure])> {
  let results = (outs DNNL_PrimitiveType:$result);
}

// A primitive with weights, a bias and post-ops.
class DNNL_ProductOp<string mnemonic, dag own = (ins), string ownFormat = "">
    : DNNL_PrimitiveOp<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con((ins DNNL_LayoutType:$src, DNNL_LayoutType:$weights,
                            Optional<DNNL_LayoutType>:$bias, DNNL_LayoutType:$dst,
                            Variadic<DNNL_LayoutType>:$postOperands,
                            UnitAttr:$constantWeights,
                            OptionalAttr<DNNL_PostOpsAttr>:$postOps), own);
  let assemblyFormat = [{
    `src` `(` $src `)` `weights` `(` $weights `)` (`constant` $constantWeights^)?
    (`bias` `(` $bias^ `)`)? `dst` `(` $dst `)`
  }] # ownFormat # [{
    (`post_ops` $postOps^)? (`operands` `(` $postOperands^ `)`)? attr-dict
  }];
  let extraClassDeclaration = [{
    ArrayRef<PostOp> getSteps() {
      return getPostOps() ? getPostOps()->getSteps() : ArrayRef<PostOp>();
    }
  }];
}

def DNNL_MatmulOp : DNNL_ProductOp<"matmul"> {
  let summary = "Describes a matrix product";
  let description = [{
    `dst[..., m, n] = post_ops(sum(src[..., m, k] * weights[..., k, n]) + bias)`.
    The runtime may keep a copy of `constant` weights in a layout of its own.

    ```mlir
    %dense = dnnl.matmul src(%x) weights(%w) constant bias(%b) dst(%y)
        post_ops <gelu_erf, add> operands(%y)
    ```

    Constraints:

    1. All layouts come from `dnnl.layout` and have one rank, of at least 2.
    2. The sizes fit the formula, where they are static. Batch dimensions, and
       all those of the bias and the post operands, may be 1.
    3. There are at most 32 post-ops, and an operand for each binary one.
    4. Either all elements are f32 or bf16, or the factors are bytes, the result
       is s32, and there is no bias or post-op.
  }];
}

def DNNL_ConvolutionOp : DNNL_ProductOp<"convolution",
    (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
         DenseI64ArrayAttr:$pads),
    "`strides` $strides `dilations` $dilations `pads` $pads"> {
  let summary = "Describes a convolution, with its channels last";
  let description = [{
    `dst[n, p..., o] = post_ops(sum(src[n, p * stride + t * dilation - pad..., c]
    * weights[t..., c, o]) + bias[o])`, where `src` is 0 outside its bounds. With
    groups, the weights are `[t..., c, group, o]`. The runtime may keep a copy of
    `constant` weights in a layout of its own.

    ```mlir
    %conv = dnnl.convolution src(%x) weights(%w) constant bias(%b) dst(%y)
        strides [2, 2] dilations [1, 1] pads [1, 1] post_ops <add> operands(%y)
    ```

    Constraints:

    1. Each of 1 to 3 spatial axes has a stride and a dilation from 1, and a pad
       from 0.
    2. All layouts come from `dnnl.layout`, and their ranks, batches and channels
       fit the formula. Any dimension of a post operand may be 1.
    3. There are at most 32 post-ops, and an operand for each binary one.
  }];
}

def DNNL_LayerNormOp
    : DNNL_PrimitiveOp<"layer_norm", [AttrSizedOperandSegments]> {
  let summary = "Describes a layer normalization of rows";
  let description = [{
    `dst = (src - mean) / sqrt(variance + epsilon) * scale + shift`, with the
    statistics of each row. `data` is the layout of both `src` and `dst`.

    ```mlir
    %norm = dnnl.layer_norm data(%x) scale(%row) shift(%row) epsilon 1.0e-5
    ```

    Constraints:

    1. All layouts come from `dnnl.layout`. `data` is a matrix, and the scale
       and the shift are vectors as long as its rows.
  }];
  let arguments = (ins DNNL_LayoutType:$data, Optional<DNNL_LayoutType>:$scale,
                       Optional<DNNL_LayoutType>:$shift, F32Attr:$epsilon);
  let assemblyFormat = [{
    `data` `(` $data `)` (`scale` `(` $scale^ `)`)? (`shift` `(` $shift^ `)`)?
    `epsilon` $epsilon attr-dict
  }];
}

def DNNL_SoftmaxOp : DNNL_PrimitiveOp<"softmax"> {
  let summary = "Describes a softmax";
  let description = [{
    `dst = exp(src) / sum(exp(src))` along `axis`. `data` is the layout of both.

    ```mlir
    %softmax = dnnl.softmax data(%x) axis 1
    ```

    Constraints:

    1. `data` comes from `dnnl.layout`, and has the axis.
  }];
  let arguments = (ins DNNL_LayoutType:$data, I64Attr:$axis);
  let assemblyFormat = "`data` `(` $data `)` `axis` $axis attr-dict";
}

defvar DNNL_StoredTypes = [F32, BF16, I32, I8];
def DNNL_Buffer
    : AnyTypeOf<[RankedTensorOf<DNNL_StoredTypes>, MemRefOf<DNNL_StoredTypes>]>;

def DNNL_ExecuteOp : DNNL_Op<"execute", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Runs a primitive";
  let description = [{
    Writes `dst` and only reads the others. The primitive's layouts address the
    buffers' elements in row-major order, so their shapes do not matter. On
    tensors, the op returns the new `dst`.

    ```mlir
    %y = dnnl.execute %dense src(%x : tensor<8x16xf32>)
        weights(%w : tensor<16x4xf32>) dst(%empty : tensor<8x4xf32>)
        -> tensor<8x4xf32>
    ```

    It becomes `fuseDnnlPlan` in the entry's `plan` and `fuseDnnlRun` in its
    `run`. Their argument is an array of 64-bit words: the ABI's version, the
    kind of primitive, its parameter, the number of post-ops, each post-op, each
    layout, a convolution's axes, and each buffer's address.
    `Fuse/Runtime/DNNL.h` has the details.

    Constraints:

    1. The primitive comes from an op of this dialect, and there is a buffer for
       just those operands that it has.
    2. The buffers are all tensors, or all row-major memrefs.
    3. A buffer holds every element that its layout reaches, where that is
       static.
    4. A buffer has the elements of its layout. Only a matrix product has others
       than f32.
  }];
  let arguments = (ins DNNL_PrimitiveType:$primitive, DNNL_Buffer:$src,
                       Optional<DNNL_Buffer>:$weights,
                       Optional<DNNL_Buffer>:$bias,
                       Optional<DNNL_Buffer>:$scale,
                       Optional<DNNL_Buffer>:$shift, DNNL_Buffer:$dst,
                       Variadic<DNNL_Buffer>:$postOperands);
  let results = (outs Optional<RankedTensorOf<DNNL_StoredTypes>>:$result);
  let assemblyFormat = [{
    $primitive `src` `(` $src `:` type($src) `)`
    (`weights` `(` $weights^ `:` type($weights) `)`)?
    (`bias` `(` $bias^ `:` type($bias) `)`)?
    (`scale` `(` $scale^ `:` type($scale) `)`)?
    (`shift` `(` $shift^ `:` type($shift) `)`)?
    `dst` `(` $dst `:` type($dst) `)`
    (`operands` `(` $postOperands^ `:` type($postOperands) `)`)?
    attr-dict (`->` type($result)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDstMutable(); }
  }];
}

#endif // FUSE_DIALECT_DNNL_IR_DNNLOPS_TD
