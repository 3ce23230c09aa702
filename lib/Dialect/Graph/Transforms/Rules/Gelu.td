// GELU as PyTorch and the papers write it. `RegroupGelu` finds the other
// associations.

include "Constraints.td"

def IsGeluArgument
    : Constraint<CPred<"!checkGeluArgument($0.getDefiningOp(), $1)">,
                 "is applied to GELU's polynomial">;

// x * (f(p(x)) + 1) * 0.5
class GeluRule<Op f, dag result> : Pat<
  (Graph_MulOp:$gelu
    (Graph_MulOp:$product (either $x, (Graph_AddOp:$gate (f:$call $p), $one))),
    $half),
  result,
  [(Is<"1"> $one), (Is<"0.5"> $half), (IsGeluArgument $call, $x),
   (HaveSameType $gelu, $x), (HasOneUse $call), (HasOneUse $gate),
   (HasOneUse $product)]>;

// x * (erf(x / sqrt(2)) + 1) * 0.5 = gelu(x)
def GeluErf
    : GeluRule<Graph_ErfOp, (Graph_GeluOp $x, (NativeCodeCall<"UnitAttr()">))>;

// x * (tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) + 1) * 0.5 = gelu tanh(x)
def GeluTanh : GeluRule<Graph_TanhOp, (Graph_GeluOp $x, ConstUnitAttr)>;
