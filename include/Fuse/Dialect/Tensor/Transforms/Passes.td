// The passes on ftensor kernels.

#ifndef FUSE_DIALECT_TENSOR_TRANSFORMS_PASSES_TD
#define FUSE_DIALECT_TENSOR_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FuseKernels : Pass<"ftensor-fuse-kernels", "::mlir::func::FuncOp"> {
  let summary = "Merges kernels so that their intermediates stay out of memory";
  let description = [{
    Applies four families of rules:

    - `epilogue`: a kernel absorbs an elementwise consumer, a transpose or the
      slices of its result. A result with other users stays a result.
    - `prologue`: a kernel absorbs a transpose, broadcast or slice of an operand
      as addressing, and elementwise work that only it uses. Each reader of a
      mask that compares positions computes it anew.
    - `siblings`: dense layers of one width that share an input run as one.
    - `attention`: a softmax joins the product that reads it, and then the
      product that made its scores.

    Rules that keep every loop nest simple run first, so that a transpose lands
    on the side where it costs nothing. A kernel stops growing at a limit on its
    operations, on its tensors, and on the work that it would repeat.
  }];
  let options = [
    ListOption<"disable", "disable", "std::string", "Families to switch off">,
    Option<"rules", "rules", "std::string", [{""}],
           "A PDLL or PDL file, whose kernel rules are tried first">
  ];
  let dependentDialects = [
    "::mlir::ftensor::FTensorDialect",
    "::mlir::pdl::PDLDialect",
    "::mlir::pdl_interp::PDLInterpDialect"
  ];
}

def SkipPadding : Pass<"ftensor-skip-padding", "::mlir::ModuleOp"> {
  let summary = "Computes only the positions that a mask leaves";
  let description = [{
    Finds each input that masks the keys of an attention kernel, and proves that
    its masked positions reach others only there. The real tokens are then packed,
    row-wise kernels run on those rows, and attention takes each sequence at its
    own length. Kernels before them check the masks in each call, and keep a
    sequence whole if its padding would matter.

    Without `zero`, no result may depend on a masked position. The module's
    `fuse.padding` records the outcome.
  }];
  let options = [
    Option<"zero", "zero", "bool", "false",
           "Masked positions of results become 0, and an obstacle is an error">
  ];
  let dependentDialects = [
    "::mlir::ftensor::FTensorDialect",
    "::mlir::fuse::FuseDialect"
  ];
}

def FuseRanges : Pass<"ftensor-fuse-ranges", "::mlir::func::FuncOp"> {
  let summary = "Has a kernel take the minimum and maximum of its own result";
  let description = [{
    Applies the family `range`. Kernels that reduce all of another kernel's f32
    result to its minimum or maximum, at once or in steps, give way to an
    `ftensor.range`, and to a kernel that sets its bounds to infinity. Only
    their epilogue remains.
  }];
  let dependentDialects = [
    "::mlir::ftensor::FTensorDialect",
    "::mlir::pdl::PDLDialect",
    "::mlir::pdl_interp::PDLInterpDialect"
  ];
}

def CopySharedResults
    : Pass<"ftensor-copy-shared-results", "::mlir::func::FuncOp"> {
  let summary = "Copies each result that no kernel of its own writes";
  let description = [{
    A public function's results lie in the caller's memory. So an input, a
    constant, or a value that is returned twice needs a kernel to put it there.
    So does a loop's result. Of an `scf.if`, only a branch that does not compute
    the result gets the copy.
  }];
  let dependentDialects = ["::mlir::ftensor::FTensorDialect"];
}

def ExplainAttention : Pass<"ftensor-explain-attention", "::mlir::ModuleOp"> {
  let summary = "Reports each softmax between two products that is no attention";
  let description = [{
    Finds each softmax kernel between two products, and each attention kernel
    that reads its scores from one, through any maps and copies. Lists it, with
    the condition at which `Attend` or `AbsorbScores` stops, in the module's
    `fuse.missed` and as a missed remark of the category `fuse`.
  }];
  let dependentDialects = [
    "::mlir::fuse::FuseDialect",
    "::mlir::pdl::PDLDialect",
    "::mlir::pdl_interp::PDLInterpDialect"
  ];
}

def ExplainLimits : Pass<"ftensor-explain-limits", "::mlir::ModuleOp"> {
  let summary = "Reports the kernels that stayed apart only for their size";
  let description = [{
    Lists each kernel that `ftensor-fuse-kernels` would have merged with one
    that it reads, but for a limit, in the module's `fuse.missed` and as a
    missed remark of the category `fuse`.
  }];
  let options = [
    ListOption<"disable", "disable", "std::string", "Families that were off">
  ];
  let dependentDialects = [
    "::mlir::fuse::FuseDialect",
    "::mlir::pdl::PDLDialect",
    "::mlir::pdl_interp::PDLInterpDialect"
  ];
}

#endif // FUSE_DIALECT_TENSOR_TRANSFORMS_PASSES_TD
