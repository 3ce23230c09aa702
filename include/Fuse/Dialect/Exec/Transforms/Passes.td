// The passes that make a program of entries and their kernels, in the order in
// which they run.

#ifndef FUSE_DIALECT_EXEC_TRANSFORMS_PASSES_TD
#define FUSE_DIALECT_EXEC_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def Carry : Pass<"fuse-carry", "::mlir::ModuleOp"> {
  let summary = "Ties outputs to the inputs that they become in the next call";
  let description = [{
    Lists each pair in the module's `fuse.carried`. Where the output is its input
    with new positions, by `fgraph.concat`, `fgraph.append` or `fgraph.insert`,
    those are inserted into a cache instead: a new argument with room to spare,
    of which readers take a slice. `fexec.length` replaces the result.

    `auto` finds such outputs, and those that also cut or convert their cache. In
    an `scf.if` on a boolean argument, whose first branch appends and whose second
    starts afresh, it also pairs each result that only the second makes with the
    argument that the first multiplies in its place.

    The shapes must be resolved.
  }];
  let options = [
    ListOption<"pairs", "pairs", "std::string", "auto, or OUTPUT=INPUT">
  ];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect",
    "::mlir::fexec::FExecDialect",
    "::mlir::fgraph::GraphDialect",
    "::mlir::fuse::FuseDialect"
  ];
}

def InsertInPlace : Pass<"fuse-insert-in-place", "::mlir::func::FuncOp"> {
  let summary = "Has the kernel that makes a part store it in its destination";
  let description = [{
    Each `fgraph.insert` becomes an `ftensor.insert` just after the kernel that
    makes its source, or after a new one that copies the source.

    The destination is copied first unless it is a carried cache, or a kernel's
    result that nothing reads afterwards, however control flow passes it on. A
    loop whose first value does not qualify has that copied once, before it.
  }];
  let dependentDialects = [
    "::mlir::fexec::FExecDialect",
    "::mlir::ftensor::FTensorDialect"
  ];
}

def HoistConstants : Pass<"fuse-hoist-constants", "::mlir::ModuleOp"> {
  let summary = "Moves all that depends on constants alone out of each entry";
  let description = [{
    The calls that are marked `ftensor.constant` become the entry
    `<name>_prepare`, which runs once. What the remaining calls read of them, or
    of constants, gets a place in the weights, in the order of use. The entry's
    `#fexec.weights` in `fuse.entries` records how to fill each place.

    What comes from the largest sources is prepared first, while most of the
    weights take no memory yet.
  }];
  let dependentDialects = [
    "::mlir::fexec::FExecDialect",
    "::mlir::fuse::FuseDialect"
  ];
}

def OutlineTasks : Pass<"fuse-outline-tasks", "::mlir::ModuleOp"> {
  let summary = "Makes each kernel one task of its parallel loop, and launches it";
  let description = [{
    A bufferized `fexec.kernel` becomes an `fexec.task` that runs one iteration
    of its `scf.forall`, or all of it if it has none. Its temporaries move to the
    stack if they are small and static, and else to its thread's scratch. No
    allocation is left, or the pass fails.

    A copy of a product's rows stays there for the thread's next task, if that
    differs only in its columns.

    A kernel may be a chain of `scf.if` that compare its `index` arguments with
    constants. Each branch is then a variant with a task of its own, and one
    `fexec.launch` chooses among them.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::fexec::FExecDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def PlanMemory : Pass<"fuse-plan-memory", "::mlir::func::FuncOp"> {
  let summary = "Lays an entry's buffers out in one workspace";
  let description = [{
    Buffers that are never live together share a slot. The slots' sizes and
    offsets are arithmetic on the input's dimensions. Results are written
    straight to the caller's memory.

    The branches of an `scf.if` share slots, and each iteration of a loop uses
    the same ones. A buffer that a loop carries has a spare slot for each value
    that may still hold it, and takes one that none does, so nothing is copied.

    A buffer whose size depends on data comes from `fexec.reserve`, and so does
    one in a region unless an input's size bounds it. A result of such a size is
    handed over.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::fexec::FExecDialect",
    "::mlir::memref::MemRefDialect"
  ];
}

def RecordSourceLifetimes
    : Pass<"fuse-record-source-lifetimes", "::mlir::ModuleOp"> {
  let summary = "Says when each source of the weights must be in memory";
  let description = [{
    Sets `source_lifetimes` in each entry's `#fexec.weights`, from the launches
    of `<name>_prepare`. Whoever builds the weights can then read a source just
    before its first launch and free it after its last. A `<name>_prepare` with
    control flow gets none.
  }];
  let dependentDialects = [
    "::mlir::fexec::FExecDialect",
    "::mlir::fuse::FuseDialect"
  ];
}

#endif // FUSE_DIALECT_EXEC_TRANSFORMS_PASSES_TD
