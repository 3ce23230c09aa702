// The logarithm of a sum of exponentials. With s = x - max(x), it is 1 + r,
// and rounding that loses a small r, which is the best class's whole answer.

include "Constraints.td"

def LinesUp : Constraint<CPred<"!checkLinesUp($0.getDefiningOp())">,
                         "lines up with its input">;
def ReduceSameAxes
    : Constraint<CPred<"!checkSameAxes($0.getDefiningOp(), $1.getDefiningOp())">,
                 "reduce the same axes">;
// A whole log-softmax becomes one kernel, which sums in the same way.
def IsWantedItself
    : Constraint<CPred<"!llvm::all_of($0.getUsers(), matchLogSoftmax)">,
                 "is more than part of a log-softmax">;

// log(sum(exp(s))) = log(u) + (r - (u - 1)) / u, where u = 1 + r as rounded,
// and r = sum(s == 0 ? 0 : exp(s)) + (count(s == 0) - 1). An empty sum has
// u = 0, so the divisor is max(u, 1).
//
// The sums share nothing but x and its maximum, since whatever they shared
// would be stored. Where x is the maximum, the gap is 0 or, as s is, NaN.
def LogOfShiftedSum : Pattern<
  (Graph_LogOp:$log
    (Graph_SumOp:$total
      (Graph_ExpOp (Graph_SubOp $x, (Graph_ReduceMaxOp:$max $x, $_, $_))),
      $axes, $keepDims)),
  [(Graph_SubOp:$ties
     (Graph_SumOp (Graph_SelectOp (Graph_CompareOp (Relation<"eq">), $x, $max),
                                  (Scalar<"1.0">:$one $x), (Scalar<"0.0"> $x)),
                  $axes, $keepDims),
     $one),
   (Graph_SubOp:$gap $max, $x),
   (Graph_AddOp:$r
     (Graph_SumOp (Graph_SelectOp (Graph_CompareOp (Relation<"ge">), $x, $max),
                                  $gap, (Graph_ExpOp (Graph_NegOp $gap))),
                  $axes, $keepDims),
     $ties),
   (Graph_AddOp:$u $r, $one),
   (Graph_AddOp (Graph_LogOp $u),
                (Graph_DivOp (Graph_SubOp $r, (Graph_SubOp $u, $one)),
                             (Graph_MaxOp $u, $one)))],
  [(LinesUp $max), (ReduceSameAxes $max, $total), (IsWantedItself $log)]>;
