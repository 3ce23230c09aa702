// A dialect that Fuse has never heard of.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Toy_Dialect : Dialect {
  let name = "toy";
  let cppNamespace = "::toy";
}

def Toy_MeanOp : Op<Toy_Dialect, "mean", [Pure]> {
  let summary = "The mean along some axes, which stay";
  let arguments = (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$axes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input $axes attr-dict `:` type($input) `->` type($result)";
}

def Toy_OverRootOp : Op<Toy_Dialect, "over_root",
                        [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "input / sqrt(square)";
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$square);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "operands attr-dict `:` type($input) `,` type($square)";
}

def Toy_PrintOp : Op<Toy_Dialect, "print"> {
  let summary = "Shows a tensor. No graph op does that.";
  let arguments = (ins AnyRankedTensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
