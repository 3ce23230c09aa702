// Multiply-add. There is a rule for each order, since `either` would not try
// the second product after a constraint has failed on the first.

include "Constraints.td"

class MultiplyAddRule<dag sum> : Pat<sum, (Graph_FmaOp $a, $b, $c),
  [(IsFloat $product), (HasOneUse $product)]>;

// a * b + c = fma(a, b, c)
def MultiplyAdd
    : MultiplyAddRule<(Graph_AddOp (Graph_MulOp:$product $a, $b), $c)>;

// c + a * b = fma(a, b, c)
def AddMultiply
    : MultiplyAddRule<(Graph_AddOp $c, (Graph_MulOp:$product $a, $b))>;
