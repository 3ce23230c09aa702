// Ops that compute each element of the result from the matching elements of
// their operands. They also take scalars, which is how kernels hold them.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHELEMENTWISEOPS_TD
#define FUSE_DIALECT_GRAPH_IR_GRAPHELEMENTWISEOPS_TD

include "Fuse/Dialect/Graph/IR/GraphBase.td"

def Graph_Elementwise : NativeOpTrait<"ElementwiseOpTrait"> {
  let cppNamespace = "::mlir::fgraph";
}

class Graph_ElementwiseOp<string mnemonic, list<Trait> traits>
    : Graph_Op<mnemonic, [Graph_Elementwise] # traits>;

// An op of several operands. `resultElement` is C++ for the element type of the
// result, and `values` for the operands whose element types must agree.
class Graph_BroadcastingOp<string mnemonic, list<Trait> traits = [],
                           code values = "operands",
                           code resultElement = "::mlir::Type()">
    : Graph_ElementwiseOp<mnemonic,
        [DeclareOpInterfaceMethods<InferTypeOpInterface>] # traits> {
  string constraints = [{
    - (C1) The operands are all tensors or all scalars.
    - (C2) Their shapes broadcast, to the shape of the result.
    - (C3) The values have one element type.
  }];
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *context, std::optional<::mlir::Location> location,
        ::mlir::ValueRange operands, ::mlir::DictionaryAttr,
        ::mlir::OpaqueProperties, ::mlir::RegionRange,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      if (failed(detail::checkOperands<$cppClass>(location, operands)))
        return ::mlir::failure();
      return detail::inferElementwiseType(location, operands, }] # values # ", "
          # resultElement # [{, types);
    }
  }];
}

// The description of an op: its formula, its constraints and an example.
class Graph_Description<string formula, string constraints, string example> {
  string text = "\n    " # formula # "\n" # constraints
      # "\n    ```mlir\n    " # example # "\n    ```\n";
}

//===----------------------------------------------------------------------===//
// One operand
//===----------------------------------------------------------------------===//

class Graph_UnaryOp<string mnemonic, string title, string formula,
                    Type element = Graph_Float, string exampleElement = "f32">
    : Graph_ElementwiseOp<mnemonic, [AllTypesMatch<["input", "result"]>]> {
  let summary = title;
  let description = Graph_Description<"`result = " # formula # "`", "",
      "%y = fgraph." # mnemonic # " %x : tensor<4x8x" # exampleElement # ">">.text;
  let arguments = (ins Graph_TensorOrScalarOf<element>:$input);
  let results = (outs Graph_TensorOrScalarOf<element>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Graph_ExpOp : Graph_UnaryOp<"exp", "Exponential", "e ^ input">;
def Graph_LogOp : Graph_UnaryOp<"log", "Natural logarithm", "ln(input)">;
def Graph_Expm1Op : Graph_UnaryOp<"expm1",
    "Exponential less 1, which keeps its digits near 0", "e ^ input - 1">;
def Graph_Log1pOp : Graph_UnaryOp<"log1p",
    "Logarithm of 1 more, which keeps its digits near 0", "ln(1 + input)">;
def Graph_SqrtOp : Graph_UnaryOp<"sqrt", "Square root", "sqrt(input)">;
def Graph_RsqrtOp
    : Graph_UnaryOp<"rsqrt", "Reciprocal square root", "1 / sqrt(input)">;
def Graph_ReciprocalOp : Graph_UnaryOp<"reciprocal", "Reciprocal", "1 / input">;
def Graph_ErfOp : Graph_UnaryOp<"erf", "Gauss error function", "erf(input)">;
def Graph_TanhOp : Graph_UnaryOp<"tanh", "Hyperbolic tangent", "tanh(input)">;
def Graph_SigmoidOp
    : Graph_UnaryOp<"sigmoid", "Logistic function", "1 / (1 + exp(-input))">;
def Graph_SiluOp
    : Graph_UnaryOp<"silu", "Sigmoid linear unit", "input * sigmoid(input)">;
def Graph_SoftplusOp
    : Graph_UnaryOp<"softplus", "Smooth rectifier", "ln(1 + exp(input))">;
def Graph_SinOp : Graph_UnaryOp<"sin", "Sine", "sin(input)">;
def Graph_CosOp : Graph_UnaryOp<"cos", "Cosine", "cos(input)">;
def Graph_AtanOp : Graph_UnaryOp<"atan", "Arc tangent", "atan(input)">;
def Graph_FloorOp : Graph_UnaryOp<"floor", "Round down", "floor(input)">;
def Graph_CeilOp : Graph_UnaryOp<"ceil", "Round up", "ceil(input)">;
def Graph_RoundOp
    : Graph_UnaryOp<"round", "Round to nearest, ties to even", "roundeven(input)">;

def Graph_AbsOp
    : Graph_UnaryOp<"abs", "Absolute value", "|input|", Graph_Number>;
def Graph_SignOp : Graph_UnaryOp<"sign", "Sign",
    "input > 0 ? 1 : input < 0 ? -1 : input", Graph_Number>;
def Graph_ReluOp
    : Graph_UnaryOp<"relu", "Rectifier", "max(input, 0)", Graph_Number>;
def Graph_SquareOp
    : Graph_UnaryOp<"square", "Square", "input * input", Graph_Number>;

let hasFolder = 1 in {
  def Graph_NegOp : Graph_UnaryOp<"neg", "Negation", "-input", Graph_Number>;
  def Graph_NotOp
      : Graph_UnaryOp<"not", "Bitwise or logical not", "~input", Graph_Bits, "i1">;
}

def Graph_GeluOp
    : Graph_ElementwiseOp<"gelu", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Gaussian error linear unit";
  let description = [{
    `result = input / 2 * (1 + erf(input / sqrt(2)))`, or with `tanh`
    `result = input / 2 * (1 + tanh(sqrt(2 / pi) * (input + 0.044715 * input^3)))`.

    ```mlir
    %y = fgraph.gelu %x : tensor<4x8xf32>
    %z = fgraph.gelu tanh %x : tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Graph_TensorOrScalarOf<Graph_Float>:$input,
                       UnitAttr:$tanh);
  let results = (outs Graph_TensorOrScalarOf<Graph_Float>:$result);
  let assemblyFormat = "(`tanh` $tanh^)? $input attr-dict `:` type($input)";
}

def Graph_RoundToTypeOp
    : Graph_ElementwiseOp<"round_to_type", [AllTypesMatch<["input", "result"]>]> {
  let summary = "A value without excess precision";
  let description = [{
    `result = input`, as its type holds it. A kernel computes f16 and bf16 in
    f32, and rounds only here, at a cast and where it stores.

    ```mlir
    %y = fgraph.round_to_type %x : tensor<4x8xf16>
    ```
  }];
  let arguments = (ins Graph_TensorOrScalarOf<Graph_Float>:$input);
  let results = (outs Graph_TensorOrScalarOf<Graph_Float>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

class Graph_ClassifyOp<string mnemonic, string title, string formula>
    : Graph_BroadcastingOp<mnemonic, [], "operands",
                           "::mlir::IntegerType::get(context, 1)"> {
  let summary = title;
  let description = Graph_Description<"`result = " # formula # "`", "",
      "%y = fgraph." # mnemonic # " %x : tensor<8xf32> -> tensor<8xi1>">.text;
  let arguments = (ins Graph_TensorOrScalarOf<Graph_Float>:$input);
  let results = (outs Graph_TensorOrScalarOf<Graph_Bool>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Graph_IsNanOp : Graph_ClassifyOp<"is_nan", "Test for NaN", "input != input">;
def Graph_IsInfOp
    : Graph_ClassifyOp<"is_inf", "Test for infinity", "|input| == inf">;

def Graph_CastOp : Graph_ElementwiseOp<"cast", []> {
  let summary = "Conversion to another element type";
  let description = [{
    `result = input`, converted. A floating-point result is rounded to nearest.
    An integer result is truncated toward zero if it comes from a float, where
    the value is unspecified if it does not fit, and wraps around otherwise. A
    boolean result is `input != 0`.

    - (C1) Only the element type changes.

    ```mlir
    %y = fgraph.cast %x : tensor<8xf16> -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Graph_TensorOrScalarOf<Graph_Element>:$input);
  let results = (outs Graph_TensorOrScalarOf<Graph_Element>:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "::mlir::Type":$elementType)>
  ];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Two operands
//===----------------------------------------------------------------------===//

class Graph_BinaryOp<string mnemonic, string title, string formula,
                     list<Trait> traits = [], Type element = Graph_Number,
                     string exampleElement = "f32">
    : Graph_BroadcastingOp<mnemonic, traits> {
  defvar matrix = "tensor<4x8x" # exampleElement # ">";
  let summary = title;
  let description = Graph_Description<formula, constraints,
      "%c = fgraph." # mnemonic # " %a, %b : (" # matrix # ", tensor<8x"
      # exampleElement # ">) -> " # matrix>.text;
  let arguments = (ins Graph_TensorOrScalarOf<element>:$lhs,
                       Graph_TensorOrScalarOf<element>:$rhs);
  let results = (outs Graph_TensorOrScalarOf<element>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:`
    custom<Signature>(type($result), type($lhs), type($rhs))
  }];
}

let hasFolder = 1 in {
  def Graph_AddOp
      : Graph_BinaryOp<"add", "Sum", "`result = lhs + rhs`", [Commutative]>;
  def Graph_SubOp : Graph_BinaryOp<"sub", "Difference", "`result = lhs - rhs`">;
  def Graph_MulOp
      : Graph_BinaryOp<"mul", "Product", "`result = lhs * rhs`", [Commutative]>;
  def Graph_DivOp : Graph_BinaryOp<"div", "Quotient",
      "`result = lhs / rhs`. Integers truncate toward zero.">;
  def Graph_PowOp : Graph_BinaryOp<"pow", "Power", "`result = lhs ^ rhs`">;
  def Graph_AndOp : Graph_BinaryOp<"and", "Bitwise or logical and",
      "`result = lhs & rhs`", [Commutative], Graph_Bits, "i1">;
  def Graph_OrOp : Graph_BinaryOp<"or", "Bitwise or logical or",
      "`result = lhs | rhs`", [Commutative], Graph_Bits, "i1">;
}

def Graph_XorOp : Graph_BinaryOp<"xor", "Bitwise or logical exclusive or",
    "`result = lhs xor rhs`", [Commutative], Graph_Bits, "i1">;
def Graph_ShiftLeftOp : Graph_BinaryOp<"shift_left", "Shift to higher bits",
    "`result = lhs << rhs`. A count that is negative, or not below the width, gives 0.",
    [], Graph_Integer, "i32">;
def Graph_ShiftRightOp : Graph_BinaryOp<"shift_right", "Shift to lower bits",
    "`result = floor(lhs / 2 ^ rhs)`. A count that is negative, or not below the width, leaves only the sign: 0 or -1.",
    [], Graph_Integer, "i32">;
def Graph_RemOp : Graph_BinaryOp<"rem", "Remainder",
    "`result = lhs - trunc(lhs / rhs) * rhs`, which has the sign of `lhs`.">;
def Graph_MaxOp : Graph_BinaryOp<"max", "Maximum",
    "`result = max(lhs, rhs)`, or NaN if either is.", [Commutative],
    Graph_Element>;
def Graph_MinOp : Graph_BinaryOp<"min", "Minimum",
    "`result = min(lhs, rhs)`, or NaN if either is.", [Commutative],
    Graph_Element>;

def Graph_CompareOp : Graph_BroadcastingOp<"compare", [], "operands",
                                           "::mlir::IntegerType::get(context, 1)"> {
  let summary = "Comparison";
  let description = Graph_Description<
      "`result = lhs <predicate> rhs`. With a NaN, only `ne` is true.",
      constraints,
      "%c = fgraph.compare lt %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>"
      >.text;
  let arguments = (ins Graph_Predicate:$predicate,
                       Graph_TensorOrScalarOf<Graph_Element>:$lhs,
                       Graph_TensorOrScalarOf<Graph_Element>:$rhs);
  let results = (outs Graph_TensorOrScalarOf<Graph_Bool>:$result);
  let assemblyFormat = [{
    $predicate $lhs `,` $rhs attr-dict `:`
    custom<Signature>(type($result), type($lhs), type($rhs))
  }];
}

//===----------------------------------------------------------------------===//
// Three operands
//===----------------------------------------------------------------------===//

def Graph_SelectOp : Graph_BroadcastingOp<"select", [], "operands.drop_front()"> {
  let summary = "Choice between two values";
  let description = Graph_Description<
      "`result = condition ? onTrue : onFalse`", constraints,
      "%y = fgraph.select %c, %a, %b : (tensor<8xi1>, tensor<8xf32>, tensor<f32>) -> tensor<8xf32>"
      >.text;
  let arguments = (ins Graph_TensorOrScalarOf<Graph_Bool>:$condition,
                       Graph_TensorOrScalarOf<Graph_Element>:$onTrue,
                       Graph_TensorOrScalarOf<Graph_Element>:$onFalse);
  let results = (outs Graph_TensorOrScalarOf<Graph_Element>:$result);
  let assemblyFormat = [{
    $condition `,` $onTrue `,` $onFalse attr-dict `:`
    custom<Signature>(type($result), type($condition), type($onTrue),
                      type($onFalse))
  }];
  let hasFolder = 1;
}

def Graph_FmaOp : Graph_BroadcastingOp<"fma"> {
  let summary = "Multiply-add";
  let description = Graph_Description<
      "`result = a * b + c`. The product need not be rounded.", constraints,
      "%y = fgraph.fma %a, %b, %c : tensor<4x8xf32>">.text;
  let arguments = (ins Graph_TensorOrScalarOf<Graph_Float>:$a,
                       Graph_TensorOrScalarOf<Graph_Float>:$b,
                       Graph_TensorOrScalarOf<Graph_Float>:$c);
  let results = (outs Graph_TensorOrScalarOf<Graph_Float>:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $c attr-dict `:`
    custom<Signature>(type($result), type($a), type($b), type($c))
  }];
}

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHELEMENTWISEOPS_TD
