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
      as addressing, and elementwise work that only it uses.
    - `siblings`: dense layers of one width that share an input run as one.
    - `attention`: a softmax joins the product that reads it, and then the
      product that made its scores.

    Rules that keep every loop nest simple run first, so that a transpose lands
    on the side where it costs nothing.
  }];
  let options = [
    ListOption<"disable", "disable", "std::string", "Families to switch off">
  ];
  let dependentDialects = [
    "::mlir::ftensor::FTensorDialect",
    "::mlir::pdl::PDLDialect",
    "::mlir::pdl_interp::PDLInterpDialect"
  ];
}

#endif // FUSE_DIALECT_TENSOR_TRANSFORMS_PASSES_TD
