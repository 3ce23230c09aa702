// The logistic function, and the gates made of it. `RegroupSilu` finds the
// other associations of SiLU.

include "Constraints.td"

def Negated : NativeCodeCall<"negate($_builder, $_loc, $0)">;
def IsNegated : Constraint<CPred<"isNegated($0)">, "has a minus sign">;

// `root` divides by exp($t) + 1, where $t is -x.
class LogisticRule<dag root, dag result> : Pat<root, result,
  [(Is<"1"> $one), (IsNegated $t), (HaveSameType $sum, $t), (HasOneUse $exp),
   (HasOneUse $sum)]>;

// 1 / (exp(-x) + 1) = sigmoid(x)
def Sigmoid : LogisticRule<
  (Graph_ReciprocalOp (Graph_AddOp:$sum (Graph_ExpOp:$exp $t), $one)),
  (Graph_SigmoidOp (Negated $t))>;

// a / (exp(-x) + 1) = a * sigmoid(x)
def SigmoidGate : LogisticRule<
  (Graph_DivOp $a, (Graph_AddOp:$sum (Graph_ExpOp:$exp $t), $one)),
  (Graph_MulOp $a, (Graph_SigmoidOp (Negated $t)))>;

// x * sigmoid(x) = silu(x)
def Silu : Pat<
  (Graph_MulOp $x, (Graph_SigmoidOp:$gate $x)), (Graph_SiluOp $x),
  [(HasOneUse $gate)]>;
