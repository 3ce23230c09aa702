// The passes that move a module from one dialect to the next.

#ifndef FUSE_CONVERSION_PASSES_TD
#define FUSE_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def GraphToTensor : Pass<"fuse-graph-to-tensor", "::mlir::func::FuncOp"> {
  let summary = "Makes each graph op a kernel of its own";
  let description = [{
    A reshape becomes a view. Ops that no loop nest with fixed addressing can
    express stay as they are, and fuse with nothing: `iota`, `from_size`, `cumsum`,
    `top_k`, `arg_max` and `arg_min`.
  }];
  let options = [
    Option<"partsOnly", "parts-only", "bool", "false",
           "Convert just `concat` and `slice`, which stored IR may hold among its kernels">
  ];
  let dependentDialects = ["::mlir::ftensor::FTensorDialect"];
}

def TensorToLinalg : Pass<"fuse-tensor-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Outlines each kernel as a function of linalg ops";
  let description = [{
    Equal kernels share a function. Elements take their storage types, and f16
    and bf16 are widened for arithmetic. The module's manifest gets each entry's
    signature and kernels.

    Control flow, arithmetic on scalars and `tensor.extract` stay in the entry. A
    scalar argument or result becomes a tensor of rank 0.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::ftensor::FTensorDialect",
    "::mlir::fuse::FuseDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def DecomposeAttention
    : Pass<"fuse-decompose-attention", "::mlir::func::FuncOp"> {
  let summary = "Turns each tile of attention into scheduled linalg ops";
  let description = [{
    Runs once `fuse-tile-and-fuse` has cut each `ftensor.online_attention` to one
    task's queries and one block of keys. That becomes two products with a softmax
    between them, behind a test for a masked block if the op's strategy asks for
    one. `fuse-tile-and-fuse` then runs again, on their schedules.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def TensorToLLVM : Pass<"fuse-tensor-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lowers entries and tasks to the LLVM dialect, with Fuse's ABI";
  let description = [{
    Each entry becomes `fuse_<name>_plan` and `fuse_<name>_run`, each launch a
    call of the runtime, and each `cf.assert` a return with its message.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect"
  ];
}

#endif // FUSE_CONVERSION_PASSES_TD
