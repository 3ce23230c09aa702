// The ftensor dialect and its attributes.

#ifndef FUSE_DIALECT_TENSOR_IR_TENSORBASE_TD
#define FUSE_DIALECT_TENSOR_IR_TENSORBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def FTensor_Dialect : Dialect {
  let name = "ftensor";
  let cppNamespace = "::mlir::ftensor";
  let summary = "Fused kernels";
  let description = [{
    One `ftensor.kernel` is one pass over memory. Every tensor between kernels
    is dense and row-major, so a reshape is a free `ftensor.view`, and a
    transpose, broadcast or slice is part of how a kernel addresses an operand.

    The dialect also has what a kernel needs on its way to machine code: its
    schedule, its weights and its launch.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::fgraph::GraphDialect",
    "::mlir::tensor::TensorDialect"
  ];
  let useDefaultAttributePrinterParser = 1;
}

// An anchor, with its row in the table that documents `ftensor.kernel`. Its
// file in lib/Dialect/Tensor/IR/Anchors says what it means.
class FTensor_AnchorCase<string symbol, int value, string keyword,
                         string yields, string receives>
    : I32EnumAttrCase<symbol, value, keyword> {
  string row = "    | `" # keyword # "` | " # yields # " | " # receives # " |";
}

// Values count up from 0, and stay as they are: bytecode stores them.
defvar FTensor_Anchors = [
  FTensor_AnchorCase<"Map", 0, "map", "(no prologue)", "nothing">,
  FTensor_AnchorCase<"Dense", 1, "dense", "`a, b1, b2, ...`",
                     "`sum(a * b1), sum(a * b2), ...`">,
  FTensor_AnchorCase<"Matmul", 2, "matmul", "the same", "the same">,
  FTensor_AnchorCase<"LayerNorm", 3, "layer_norm", "`x`",
                     "`(x - mean(x)) / sqrt(variance(x) + epsilon)`">,
  FTensor_AnchorCase<"RmsNorm", 4, "rms_norm", "`x`",
                     "`x / sqrt(mean(x * x) + epsilon)`">,
  FTensor_AnchorCase<"Softmax", 5, "softmax", "`x`",
                     "`exp(x) / sum(exp(x))`, and maybe its logarithm">,
  FTensor_AnchorCase<"Sum", 6, "sum", "`x`", "`sum(x)`">,
  FTensor_AnchorCase<"Mean", 7, "mean", "`x`", "`mean(x)`">,
  FTensor_AnchorCase<"Max", 8, "max", "`x`", "`max(x)`">,
  FTensor_AnchorCase<"Min", 9, "min", "`x`", "`min(x)`">,
  FTensor_AnchorCase<"Gather", 10, "gather", "`s0, s1, ...`",
                     "that element of the `table`">,
  FTensor_AnchorCase<"Attention", 11, "attention",
                     "`score, v`, and maybe `q, k`",
                     "`sum(softmax(score) * v)`">,
  FTensor_AnchorCase<"GuardedAttention", 12, "guarded_attention", "the same",
                     "the same, with 0 for a NaN softmax">,
  FTensor_AnchorCase<"Conv", 13, "conv", "`x, w`", "`sum(x * w)`">,
  FTensor_AnchorCase<"MaxPool", 14, "max_pool", "`x`", "`max(x)`">,
  FTensor_AnchorCase<"MeanPool", 15, "mean_pool", "`x`", "`mean(x)`">
];

def FTensor_Anchor
    : I32EnumAttr<"Anchor", "what a kernel is built around", FTensor_Anchors> {
  let cppNamespace = "::mlir::ftensor";
}

def FTensor_Tiling : I32EnumAttr<"Tiling", "how a level is tiled", [
    I32EnumAttrCase<"Tasks", 0, "tasks">,
    I32EnumAttrCase<"Loops", 1, "loops">,
    I32EnumAttrCase<"Peeled", 2, "peeled">,
    I32EnumAttrCase<"Tail", 3, "tail">,
    I32EnumAttrCase<"Partial", 4, "partial">,
    I32EnumAttrCase<"Compensated", 5, "compensated">]> {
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

    ```mlir
    #ftensor.level<peeled [6, 0, 0]>
    ```
  }];
  let parameters = (ins EnumParameter<FTensor_Tiling>:$tiling,
                        OptionalArrayRefParameter<"int64_t">:$sizes);
  let assemblyFormat = "`<` $tiling ` ` `[` (`]`) : ($sizes^ `]`)? `>`";
}

def FTensor_ScheduleAttr : AttrDef<FTensor_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a linalg op is tiled, fused and vectorized";
  let description = [{
    The ops of a kernel share its levels of tiling, numbered from the outside.
    An op is fused into the loops of its consumer for the levels before `from`,
    and is then tiled by its own `levels`. `vector` is the shape that its tiles
    are vectorized to; without it they become scalar loops.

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
}

class FTensor_Op<string mnemonic, list<Trait> traits = []>
    : Op<FTensor_Dialect, mnemonic, traits>;

#endif // FUSE_DIALECT_TENSOR_IR_TENSORBASE_TD
