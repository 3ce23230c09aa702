// How the ops that a kernel becomes are tiled, and their innermost loops built.

#ifndef FUSE_DIALECT_TENSOR_IR_SCHEDULE_TD
#define FUSE_DIALECT_TENSOR_IR_SCHEDULE_TD

include "Fuse/Dialect/Tensor/IR/TensorDialect.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

// A number that is printed only if it is not `unset`.
class FTensor_Count<int unset>
    : DefaultValuedParameter<"int64_t", !cast<string>(unset)>;
def FTensor_Flag : DefaultValuedParameter<"bool", "false"> {
  let printer = [{ $_printer << ($_self ? "true" : "false") }];
}

def FTensor_Tiling : I32EnumAttr<"Tiling", "how a level is tiled", [
    I32EnumAttrCase<"Tasks", 0, "tasks">,
    I32EnumAttrCase<"Loops", 1, "loops">,
    I32EnumAttrCase<"Peeled", 2, "peeled">,
    I32EnumAttrCase<"Tail", 3, "tail">,
    I32EnumAttrCase<"Partial", 4, "partial">,
    I32EnumAttrCase<"Compensated", 5, "compensated">,
    I32EnumAttrCase<"Padded", 6, "padded">]> {
  let cppNamespace = "::mlir::ftensor";
}

def FTensor_LevelAttr : AttrDef<FTensor_Dialect, "Level"> {
  let mnemonic = "level";
  let summary = "One level of tiling";
  let description = [{
    A tile size for each loop of a linalg op, or 0 to leave the loop alone.

    | Tiling | Makes |
    |---|---|
    | `tasks` | an `scf.forall`, whose iterations run on any thread |
    | `loops` | a nest of `scf.for` |
    | `peeled` | the same, with partial tiles moved out so that full ones are static |
    | `tail` | `peeled`, but only of loops whose extent is not static |
    | `partial` | `peeled`, with one partial result per lane of a reduction |
    | `compensated` | `loops` of a float sum, whose tiles are summed apart and joined by Kahan's method |
    | `padded` | no loop: a partial tile of parallel loops is extended to the sizes, so that it needs no masks |

    ```mlir
    #ftensor.level<peeled [6, 0, 0]>
    ```
  }];
  let parameters = (ins EnumParameter<FTensor_Tiling>:$tiling,
                        OptionalArrayRefParameter<"int64_t">:$sizes);
  let assemblyFormat = "`<` $tiling ` ` `[` (`]`) : ($sizes^ `]`)? `>`";
  let genVerifyDecl = 1;
}

def FTensor_ScheduleAttr : AttrDef<FTensor_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a linalg op is tiled, fused and vectorized";
  let description = [{
    The ops of a kernel share its levels of tiling, numbered from the outside.
    An op is fused into the loops of its consumer for the levels before `from`,
    and is then tiled by its own `levels`. `vector` is the shape that its tiles
    are vectorized to; without it they become scalar loops. An op holds it as
    `ftensor.schedule`.

    ```mlir
    #ftensor.schedule<from = 2, levels = [<loops [0, 0, 1]>], vector = [6, 16, 1]>
    ```
  }];
  let parameters = (ins "int64_t":$from,
                        OptionalArrayRefParameter<"LevelAttr">:$levels,
                        OptionalArrayRefParameter<"int64_t">:$vector);
  let assemblyFormat = [{
    `<` `from` `=` $from `,` `levels` `=` `[` (`]`) : ($levels^ `]`)?
    (`,` `vector` `=` `[` $vector^ `]`)? `>`
  }];
  let genVerifyDecl = 1;
}

def FTensor_MicroKernelAttr : AttrDef<FTensor_Dialect, "MicroKernel"> {
  let mnemonic = "micro_kernel";
  let summary = "One instruction of a matrix product";
  let description = [{
    It adds the product of an M x K and a K x N matrix to M x N sums. The name is
    that of an entry in the target's table, or `multiply_add`, which is plain
    arithmetic in any shape. A signless integer is signed.

    ```mlir
    #ftensor.micro_kernel<"vpdpbusd", [1, 8, 4], ui8 * i8 -> i32>
    ```

    Constraints:

    1. M, N and K are powers of two, and K factors fill at most 64 bits.
    2. With K = 1 all three types are the same. Otherwise the factors are bf16 and
       the sums f32, or the factors have 8 or 16 bits and the sums are i32. A
       right factor may be `ui4`, which is a byte that is less than 16.
  }];
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$m, "int64_t":$n,
                        "int64_t":$k, "Type":$lhs, "Type":$rhs, "Type":$sum);
  let assemblyFormat = [{
    `<` $name `,` ` ` `[` $m `,` $n `,` $k `]` `,` $lhs `*` $rhs `->` $sum `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr StringLiteral kPortableName = "multiply_add";
    bool isPortable() const { return getName() == kPortableName; }
  }];
}

def FTensor_PrefetchAttr : AttrDef<FTensor_Dialect, "Prefetch"> {
  let mnemonic = "prefetch";
  let summary = "How the packed weights that come next are requested";
  let description = [{
    The register tiles that walk down the rows through one block of weights each
    request a share of the next. As many share it as the rows turn out to have,
    from `min_tiles` to `max_tiles`. The requests take turns on `streams` parts of
    the block. All three are powers of two.

    Or else each read of packed weights requests those `distance` bytes further on,
    unless it is that of a tile with fewer than `min_rows` rows.

    ```mlir
    #ftensor.prefetch<min_tiles = 2, max_tiles = 16, streams = 1>
    #ftensor.prefetch<distance = 1024, min_rows = 6>
    ```
  }];
  let parameters = (ins FTensor_Count<0>:$min_tiles, FTensor_Count<0>:$max_tiles,
                        FTensor_Count<0>:$streams, FTensor_Count<0>:$distance,
                        FTensor_Count<0>:$min_rows);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def FTensor_InnerLoopAttr : AttrDef<FTensor_Dialect, "InnerLoop"> {
  let mnemonic = "inner_loop";
  let summary = "The loop along the depth of a product's register tile";
  let description = [{
    A product holds it as `ftensor.inner_loop`, first as a linalg op and then as
    a `vector.contract`.

    | Parameter | Meaning |
    |---|---|
    | `micro_kernel` | the instruction of each step |
    | `block` | steps that are summed from zero, and then added to the total. For `ui8 * i8` those sums may have 16 bits. |
    | `unroll` | steps in one iteration |
    | `prefetch_weights` | see `#ftensor.prefetch` |
    | `prefetch_operands` | request the tiles that the epilogue reads and writes before the loop |

    ```mlir
    #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>,
                        block = 128, unroll = 4>
    ```
  }];
  let parameters = (ins "MicroKernelAttr":$micro_kernel,
                        FTensor_Count<0>:$block, FTensor_Count<1>:$unroll,
                        OptionalParameter<"PrefetchAttr">:$prefetch_weights,
                        FTensor_Flag:$prefetch_operands);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // FUSE_DIALECT_TENSOR_IR_SCHEDULE_TD
