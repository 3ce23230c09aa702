// The attributes that describe a program: its CPU, entries and kernels.

#ifndef FUSE_DIALECT_EXEC_IR_EXECATTRIBUTES_TD
#define FUSE_DIALECT_EXEC_IR_EXECATTRIBUTES_TD

include "Fuse/Dialect/Exec/IR/ExecBase.td"
include "mlir/IR/AttrTypeBase.td"

class FExec_Attr<string name, string attrMnemonic>
    : AttrDef<FExec_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

// A list that is left out is empty.
class FExec_List : OptionalParameter<"ArrayAttr">;
class FExec_Numbers : OptionalParameter<"DenseI64ArrayAttr">;
class FExec_OptionalSize : OptionalParameter<"std::optional<int64_t>">;

def FExec_TargetAttr : FExec_Attr<"Target", "target"> {
  let summary = "The CPU that a module is compiled for";
  let description = [{
    `cpu` is `native` or an LLVM name, and implies each field that is left out.
    `features` are in LLVM's syntax. The caches are the data caches of one core.

    ```mlir
    #fexec.target<cpu = "x86-64-v3", l2_bytes = 1048576>
    ```

    Constraints:

    1. Each number is positive.
    2. `vector_bytes` is a power of two, at least 8.
  }];
  let parameters = (ins "StringAttr":$cpu,
                        OptionalParameter<"StringAttr">:$triple,
                        OptionalParameter<"StringAttr">:$features,
                        FExec_OptionalSize<>:$vector_bytes,
                        FExec_OptionalSize<>:$vector_registers,
                        FExec_OptionalSize<>:$l1_bytes,
                        FExec_OptionalSize<>:$l2_bytes);
}

def FExec_WorkAttr : FExec_Attr<"Work", "work"> {
  let summary = "How much a kernel computes and moves";
  let description = [{
    A map from the kernel's leading `index` arguments to its arithmetic
    operations and the bytes that it reads and writes. The runtime decides by
    them whether to wake its threads, and reports them in a profile.

    ```mlir
    #fexec.work<()[s0] -> (s0 * 2, s0 * 8)>
    ```

    Constraints:

    1. The map has no dimensions, and two results.
  }];
  let parameters = (ins "AffineMap":$map);
  let assemblyFormat = "`<` $map `>`";
}

def FExec_PortAttr : FExec_Attr<"Port", "port"> {
  let summary = "An input or output of an entry";
  let description = [{
    It has the type that the source graph gave it. Dimensions that share a name
    in `dims` are equal.

    ```mlir
    #fexec.port<name = "x", type = tensor<?x3xf32>, dims = ["rows", ""]>
    ```

    Constraints:

    1. The elements are integers or floats.
    2. `dims`, if given, has a string for each axis.
  }];
  let parameters = (ins "StringAttr":$name, "RankedTensorType":$type,
                        FExec_List<>:$dims);
}

def FExec_CarriedAttr : FExec_Attr<"Carried", "carried"> {
  let summary = "An input that a state supplies, from the last call's output";
  let description = [{
    `input` and `output` are positions among the ports of the source's one public
    function.

    | `kind` | A call |
    |---|---|
    | `replaced` | writes the output as any other. `reason` says why. |
    | `appended` | adds positions along `axis`, in place |
    | `updated` | overwrites positions along `axis`, in place |
    | `kept` | fills it in place if the state is empty, and else only reads it |
    | `flag` | is told by this input whether the caches have values. There is no output. |

    The three kinds that are in place are *caches*. The function has one more
    argument for the memory of each, reads only the dimensions of its input, and
    lacks its result, which `port` describes.

    In an empty state, each axis has its number of `sizes`, times the dimension
    that `like` picks among those of all inputs, unless that is -1.

    ```mlir
    #fexec.carried<kind = "appended", input = 1, output = 1, axis = 1,
                   port = <name = "present", type = tensor<?x?x8xf32>>,
                   sizes = [1, 0, 8], like = [0, -1, -1]>
    ```

    Constraints:

    1. `kind` is one of the above. All but a flag have an output.
    2. `sizes` and `like` are equally long, and no position or size is negative.
    3. A cache has an `axis` among those, and a `port` of that rank.
  }];
  let parameters = (ins "StringAttr":$kind, "int64_t":$input,
                        FExec_OptionalSize<>:$output, FExec_OptionalSize<>:$axis,
                        OptionalParameter<"PortAttr">:$port,
                        FExec_Numbers<>:$sizes, FExec_Numbers<>:$like,
                        OptionalParameter<"StringAttr">:$reason);
}

def FExec_KernelAttr : FExec_Attr<"Kernel", "kernel"> {
  let summary = "What the report says of one launch or library call";
  let description = [{
    | Field | Meaning |
    |---|---|
    | `kind`, `backend` | What it computes, and whose code does |
    | `nodes`, `rules` | The source nodes in it, and the rules that rewrote them |
    | `producers` | The earlier kernels that it reads, by position |
    | `inputs`, `outputs` | The entry's ports that it reads and writes, by position |
    | `saved_bytes` | The intermediates that never reach memory, if their sizes are static |
    | `reason` | Why it has its backend, if there was a choice |

    ```mlir
    #fexec.kernel<kind = "dense", backend = "generated", nodes = ["fc"], inputs = [0]>
    ```

    Constraints:

    1. `nodes` and `rules` list strings.
    2. No number is negative.
  }];
  let parameters = (ins "StringAttr":$kind, "StringAttr":$backend,
                        FExec_List<>:$nodes, FExec_List<>:$rules,
                        FExec_Numbers<>:$producers, FExec_Numbers<>:$inputs,
                        FExec_Numbers<>:$outputs,
                        FExec_OptionalSize<>:$saved_bytes,
                        OptionalParameter<"StringAttr">:$reason);
}

def FExec_WeightsAttr : FExec_Attr<"Weights", "weights"> {
  let summary = "How to fill the buffer that `fexec.weight` reads";
  let description = [{
    The constants in `copies` are placed at `copy_offsets` as they are. The entry
    `<name>_prepare` computes the rest: its inputs are `sources`, and its outputs
    lie at `prepared_offsets`. Without those it does not exist.

    `source_lifetimes` has a `begin` and an `end` for each source: it is not read
    before `begin` launches have finished, nor after `end` have. Without them,
    any source may be read at any time.

    ```mlir
    #fexec.weights<bytes = 64, copies = [dense<1.0> : tensor<3xf32>], copy_offsets = [0]>
    ```

    Constraints:

    1. `copies` and `sources` list typed constants.
    2. Each copy has one offset.
    3. `bytes` is not negative, and each offset is from 0 to `bytes`.
    4. `source_lifetimes` is empty, or has two counts for each source.
  }];
  let parameters = (ins "int64_t":$bytes, FExec_List<>:$copies,
                        FExec_Numbers<>:$copy_offsets, FExec_List<>:$sources,
                        FExec_Numbers<>:$prepared_offsets,
                        FExec_Numbers<>:$source_lifetimes);
}

def FExec_EntryAttr : FExec_Attr<"Entry", "entry"> {
  let summary = "How to call one public function of the source module";
  let description = [{
    `kernels` are in the order in which they run.

    ```mlir
    #fexec.entry<name = "main",
                 inputs = [#fexec.port<name = "x", type = tensor<3xf32>>],
                 weights = <bytes = 0>>
    ```

    Constraints:

    1. `inputs` and `outputs` list ports, and `kernels` lists kernels.
    2. A kernel names only earlier kernels, and ports that exist.
  }];
  let parameters = (ins "StringAttr":$name, FExec_List<>:$inputs,
                        FExec_List<>:$outputs, FExec_List<>:$kernels,
                        "WeightsAttr":$weights);
}

#endif // FUSE_DIALECT_EXEC_IR_EXECATTRIBUTES_TD
