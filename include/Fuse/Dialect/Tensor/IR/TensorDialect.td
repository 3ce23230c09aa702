// The ftensor dialect.

#ifndef FUSE_DIALECT_TENSOR_IR_TENSORDIALECT_TD
#define FUSE_DIALECT_TENSOR_IR_TENSORDIALECT_TD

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
    strategy, and the schedules of the linalg ops that it becomes.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::fgraph::GraphDialect",
    "::mlir::tensor::TensorDialect"
  ];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = [{
  private:
    void registerAttributes();
  }];
}

class FTensor_Op<string mnemonic, list<Trait> traits = []>
    : Op<FTensor_Dialect, mnemonic, traits>;

#endif // FUSE_DIALECT_TENSOR_IR_TENSORDIALECT_TD
