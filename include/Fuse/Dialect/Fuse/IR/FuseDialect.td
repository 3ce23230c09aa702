// The fuse dialect, which has attributes and no ops.

#ifndef FUSE_DIALECT_FUSE_IR_FUSEDIALECT_TD
#define FUSE_DIALECT_FUSE_IR_FUSEDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Fuse_Dialect : Dialect {
  let name = "fuse";
  let cppNamespace = "::mlir::fuse";
  let summary = "The attributes that outlast a stage";
  let description = [{
    These stand on the ops of other dialects, and this one verifies them.

    | Attribute | On | Value |
    |---|---|---|
    | `fuse.stage` | a module | The name of the last stage that it went through |
    | `fuse.abi` | a module | `"memref"`, if it is lowered in place |
    | `fuse.threads` | a module | How many threads run it by default; 0 leaves that to the runtime |
    | `fuse.constant_inputs` | a module | The names of the ONNX inputs that became constants |
    | `fuse.target` | a module | An `#fexec.target` |
    | `fuse.entries` | a module | An `#fexec.entry` for each public function of the source |
    | `fuse.carried` | a module | A list of `#fexec.carried`, in the order of the inputs |
    | `fuse.missed` | a module | A list of `#fuse.miss` |
    | `fuse.padding` | a module | A `#fuse.padding`, if an input masks the keys of attention |
    | `fuse.name` | an argument or result | The name that callers know it by. No two arguments share one. |
    | `fuse.dims` | an argument or result | A name, or `""`, for each axis. Axes that share a name are equal. |
    | `fuse.backend` | a kernel, its region's function, or its library call | The name of the backend that runs it |
    | `fuse.reason` | a kernel or library call | Why it has its backend |
    | `fuse.kind` | a library call | What the report calls it |

    Fuse 0.1 stored `fuse.target`, `fuse.entries` and `fuse.missed` as
    dictionaries. Those are converted as they are read.
  }];
  let dependentDialects = ["::mlir::fexec::FExecDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

def Fuse_MissAttr : AttrDef<Fuse_Dialect, "Miss"> {
  let mnemonic = "miss";
  let summary = "A rule that nearly applied";
  let description = [{
    ```mlir
    #fuse.miss<rule = "gelu", node = "erf", reason = "the divisor is 2">
    ```
  }];
  let parameters = (ins "StringAttr":$rule, "StringAttr":$node,
                        "StringAttr":$reason);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Fuse_PaddingAttr : AttrDef<Fuse_Dialect, "Padding"> {
  let mnemonic = "padding";
  let summary = "Whether the positions that inputs mask are computed";
  let description = [{
    They are skipped unless there is a `reason`, which comes with the `node` that
    prevents it. `zero` says that they are 0 in the outputs, or with a reason,
    that `padding=zero` would skip them.

    ```mlir
    #fuse.padding<masks = ["attention_mask"], zero = true, node = "norm",
                  reason = "the output 'hidden' holds its masked positions">
    ```
  }];
  let parameters = (ins ArrayRefParameter<"StringAttr">:$masks, "bool":$zero,
                        OptionalParameter<"StringAttr">:$node,
                        OptionalParameter<"StringAttr">:$reason);
  let assemblyFormat = [{
    `<` `masks` `=` `[` $masks `]` `,` `zero` `=` $zero
    (`,` `node` `=` $node^ `,` `reason` `=` $reason)? `>`
  }];
}

#endif // FUSE_DIALECT_FUSE_IR_FUSEDIALECT_TD
