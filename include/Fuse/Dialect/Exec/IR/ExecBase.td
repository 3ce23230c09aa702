// The fexec dialect.

#ifndef FUSE_DIALECT_EXEC_IR_EXECBASE_TD
#define FUSE_DIALECT_EXEC_IR_EXECBASE_TD

include "mlir/IR/DialectBase.td"

def FExec_Dialect : Dialect {
  let name = "fexec";
  let cppNamespace = "::mlir::fexec";
  let summary = "The program that runs a model's kernels";
  let description = [{
    What surrounds the kernels: entries and their ports, the weights, one
    workspace, and launches of tasks on the thread pool.

    A `func.func` with a body takes part by one of these attributes:

    | Attribute | The function |
    |---|---|
    | `fexec.entry` | is called from outside. It is public, and its arguments and results are ranked tensors or memrefs. |
    | `fexec.kernel = #fexec.work<...>` | computes a whole kernel into its destination arguments, and is called by entries. |
    | `fexec.task` | computes one part of a kernel, and is launched. It takes `index` values and row-major memrefs, of which the last two are the task's number and a `memref<?xi8>` of scratch. It returns nothing. |

    A kernel's call, launch or invocation adds to the record of a profile that
    follows that of the one before it, unless `fexec.record` gives a position.

    An argument with `fexec.cache = K` is the memory of the function's `K`th
    carried cache, which kernels write in place.

    `fuse-outline-tasks` turns kernels into tasks. The module lists its entries
    in `fuse.entries`, and names its CPU in `fuse.target`.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = [{
  private:
    void registerAttributes();
    void registerBytecodeInterface();
  }];
}

#endif // FUSE_DIALECT_EXEC_IR_EXECBASE_TD
