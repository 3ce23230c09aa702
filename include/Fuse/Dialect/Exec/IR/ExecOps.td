// The ops of the fexec dialect.

#ifndef FUSE_DIALECT_EXEC_IR_EXECOPS_TD
#define FUSE_DIALECT_EXEC_IR_EXECOPS_TD

include "Fuse/Dialect/Exec/IR/ExecAttributes.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class FExec_Op<string mnemonic, list<Trait> traits = []>
    : Op<FExec_Dialect, mnemonic, traits>;

def FExec_Bytes : Type<
    CPred<"$_self == ::mlir::fexec::getBytesType($_self.getContext())">,
    "memref<?xi8>", "::mlir::MemRefType">;

def FExec_WeightOp : FExec_Op<"weight", [Pure]> {
  let summary = "A part of the entry's weights";
  let description = [{
    The read-only tensor that starts `offset` bytes into the weights that the
    caller passes. The entry's `#fexec.weights` says how they are made.

    ```mlir
    %bias = fexec.weight at 4096 : tensor<384xf32>
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$offset);
  let results = (outs AnyTypeOf<[AnyStaticShapeTensor,
                                 AnyStaticShapeMemRef]>:$result);
  let assemblyFormat = "`at` $offset attr-dict `:` type($result)";
}

def FExec_LaunchOp : FExec_Op<"launch", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs the tasks of a kernel on the thread pool";
  let description = [{
    Calls `callee(arguments..., task, scratch)` for each `task` below `tasks`,
    in any order and on any thread, and waits for all. `scratch` is the thread's
    own `scratchBytes` of the workspace. `flops` and `bytes` estimate the work.
    With `ownScratch`, the plan could not know that size, and the scratch is
    allocated when the launch runs.

    ```mlir
    fexec.launch @dense(%x, %y) tasks %n scratch %size flops %f bytes %b
        : memref<8x16xf32>, memref<8x16xf32>
    ```

    A kernel with a variant for each range of sizes has several callees. The one
    at the position `choice` runs, or the last if there is no such position.

    ```mlir
    fexec.launch @few_rows, @many_rows(%m, %y) choice %i
        tasks %n scratch %size flops %f bytes %b : index, memref<?x16xf32>
    ```

    Constraints:

    1. Each callee is an `fexec.task` that takes the arguments.
    2. There is a `choice` exactly if there are several callees.
  }];
  let arguments = (ins ConfinedAttr<FlatSymbolRefArrayAttr,
                                    [ArrayMinCount<1>]>:$callees,
                       Variadic<AnyTypeOf<[AnyMemRef, Index]>>:$arguments,
                       Optional<Index>:$choice, Index:$tasks,
                       Index:$scratchBytes, Index:$flops, Index:$bytes,
                       UnitAttr:$ownScratch);
  let assemblyFormat = [{
    custom<Callees>($callees) `(` $arguments `)` (`choice` $choice^)?
    `tasks` $tasks `scratch` $scratchBytes `flops` $flops `bytes` $bytes
    attr-dict (`:` type($arguments)^)?
  }];
  let hasVerifier = 1;
}

def FExec_InvokeOp : FExec_Op<"invoke"> {
  let summary = "Has a library run a kernel";
  let description = [{
    The entry's `plan` calls the C function `plan`, a `FuseLibraryPlan`, and its
    `run` calls `run`, a `FuseLibraryRun`. Each gets the arguments as an array
    of 64-bit words, in which a buffer is its address.

    ```mlir
    fexec.invoke plan "scalePlan" run "scaleRun" (%n, %x, %y)
        : index, memref<?xf32>, memref<?xf32>
    ```
  }];
  let arguments = (ins StrAttr:$plan, StrAttr:$run,
                       Variadic<AnyTypeOf<[AnyMemRef, Index]>>:$arguments);
  let assemblyFormat = [{
    `plan` $plan `run` $run ` ` `(` $arguments `)` attr-dict `:` type($arguments)
  }];
}

def FExec_WorkspaceOp : FExec_Op<"workspace", [MemoryEffects<[MemWrite]>]> {
  let summary = "The memory of one call";
  let description = [{
    States what the call needs, and gives it the `bytes` that its kernels share.
    Those follow `scratchBytes` for each thread.

    ```mlir
    %memory = fexec.workspace %size scratch %perThread : memref<?xi8>
    ```
  }];
  let arguments = (ins Index:$bytes, Index:$scratchBytes);
  let results = (outs FExec_Bytes:$result);
  let assemblyFormat =
      "$bytes `scratch` $scratchBytes attr-dict `:` type($result)";
}

def FExec_OutputOp : FExec_Op<"output", [MemoryEffects<[MemWrite]>]> {
  let summary = "The caller's memory for one result";
  let description = [{
    States the shape of the entry's result at `position`, and gives the bytes
    that the caller has for it.

    ```mlir
    %memory = fexec.output 0 [%batch, %c384] : memref<?xi8>
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$position,
                       Variadic<Index>:$sizes);
  let results = (outs FExec_Bytes:$result);
  let assemblyFormat = "$position ` ` `[` $sizes `]` attr-dict `:` type($result)";
}

def FExec_LengthOp : FExec_Op<"length"> {
  let summary = "States how long a carried cache is after the call";
  let description = [{
    `plan` reports it, so that the caller can make room first.

    ```mlir
    fexec.length %total of 0
    ```
  }];
  let arguments = (ins Index:$length,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$cache);
  let assemblyFormat = "$length `of` $cache attr-dict";
}

def FExec_KeepOp : FExec_Op<"keep"> {
  let summary = "Marks what a carried cache holds after the call";
  let description = [{
    The insertion that makes it stays alive, although no result may need it.

    ```mlir
    fexec.keep %filled : tensor<?x3x?x64xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$contents);
  let assemblyFormat = "$contents attr-dict `:` type($contents)";
}

def FExec_SaveOp : FExec_Op<"save"> {
  let summary = "Lets a failed call restore what it overwrites in a cache";
  let description = [{
    Has the call's state copy those of each row's `positions` that are within
    the length that the cache had before the call.

    ```mlir
    fexec.save %positions of 0 : tensor<?x1xi64>
    ```
  }];
  let arguments = (ins AnyTypeOf<[2DTensorOf<[I64]>,
                                  MemRefRankOf<[I64], [2]>]>:$positions,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$cache);
  let assemblyFormat = "$positions `of` $cache attr-dict `:` type($positions)";
}

def FExec_ReserveOp : FExec_Op<"reserve"> {
  let summary = "Memory whose size only the running call knows";
  let description = [{
    Gives `bytes` bytes of the call's numbered `block`, which grows if it must.
    What the block held is lost. Blocks last until the call ends.

    ```mlir
    %memory = fexec.reserve %size in 0 : memref<?xi8>
    ```

    In a loop, earlier iterations may have left buffers that are still `held`.
    The op then has one more block for each, after `block`, and takes the first
    in which none of them starts.

    ```mlir
    %memory = fexec.reserve %size in 0 besides(%carried : memref<?xf32>) : memref<?xi8>
    ```
  }];
  let arguments = (ins Index:$bytes,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$block,
                       Variadic<AnyMemRef>:$held);
  let results = (outs FExec_Bytes:$result);
  let assemblyFormat = [{
    $bytes `in` $block (`besides` `(` $held^ `:` type($held) `)`)? attr-dict
    `:` type($result)
  }];
}

def FExec_HandOverOp : FExec_Op<"hand_over"> {
  let summary = "Gives the caller a result whose shape depends on data";
  let description = [{
    The memory of `block` becomes the entry's result at `position`, which the
    caller frees. To `plan`, each dynamic size is -1.

    ```mlir
    fexec.hand_over 0 from 2 [%count, 384]
    ```

    Constraints:

    1. A size is dynamic, and each of those has a value.
    2. Only others of its kind and the return follow it, so that no call fails
       after it has handed memory over.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$position,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$block,
                       Variadic<Index>:$sizes, DenseI64ArrayAttr:$staticSizes);
  let assemblyFormat = [{
    $position `from` $block custom<DynamicIndexList>($sizes, $staticSizes)
    attr-dict
  }];
  let hasVerifier = 1;
}

#endif // FUSE_DIALECT_EXEC_IR_EXECOPS_TD
