// One spelling for each piece of arithmetic. Folding has already moved the
// constant of a commutative op to the right. A constant can widen a result by
// broadcasting, so a rule that drops one compares types.

include "Constraints.td"

def IsMeanSquare : Constraint<CPred<"isMeanSquare($0)">, "is a mean square">;
def IsNoInverseRoot
    : Constraint<CPred<"!$0.getDefiningOp<RsqrtOp>()">, "is no rsqrt">;
def IsVariable : Constraint<CPred<"!matchPattern($0, m_Constant())">,
                            "is no constant">;
def AreEqual : Constraint<CPred<"$0 == $1">, "are equal">;
def HasExactInverse
    : Constraint<CPred<"hasExactInverse($0)">, "is a power of 2">;
def IsTermCount
    : Constraint<CPred<"isTermCount($0, $1, false)">, "counts the terms">;
def IsInverseTermCount
    : Constraint<CPred<"isTermCount($0, $1, true)">, "is 1 over their count">;
def LinesUp : Constraint<CPred<"!checkLinesUp($0.getDefiningOp())">,
                         "broadcasts back along the reduced axes">;
class Relates<string predicate>
    : Constraint<CPred<"$0.getValue() == Predicate::" # predicate>,
                 "is " # predicate>;

//===----------------------------------------------------------------------===//
// Powers
//===----------------------------------------------------------------------===//

class PowerRule<string exponent, dag result, list<dag> conditions = []>
    : Pat<(Graph_PowOp:$power $x, $n), result,
          [(Is<exponent> $n), (HaveSameType $power, $x)] # conditions>;

// x * x = square(x)
def SquareByProduct : Pat<(Graph_MulOp $x, $x), (Graph_SquareOp $x)>;

// x ^ 2 = square(x)
def SquareByPower : PowerRule<"2", (Graph_SquareOp $x)>;

// x ^ 3 = square(x) * x
def CubeByPower : PowerRule<"3", (Graph_MulOp (Graph_SquareOp $x), $x)>;

// x ^ -1 = reciprocal(x)
def ReciprocalByPower : PowerRule<"-1", (Graph_ReciprocalOp $x)>;

// x ^ 0.5 = sqrt(x), except at -0 and -inf
def RootByPower : PowerRule<"0.5", (Graph_SqrtOp $x), [(IsNonNegative $x)]>;

// x ^ -0.5 = rsqrt(x), except at -0 and -inf
def InverseRootByPower
    : PowerRule<"-0.5", (Graph_RsqrtOp $x), [(IsNonNegative $x)]>;

//===----------------------------------------------------------------------===//
// Quotients and differences
//===----------------------------------------------------------------------===//

// 1 / x = reciprocal(x)
def ReciprocalByDivision : Pat<
  (Graph_DivOp:$quotient $one, $x), (Graph_ReciprocalOp $x),
  [(Is<"1"> $one), (HaveSameType $quotient, $x)]>;

// reciprocal(sqrt(x)) = rsqrt(x)
def InverseOfRoot
    : Pat<(Graph_ReciprocalOp (Graph_SqrtOp $x)), (Graph_RsqrtOp $x)>;

// sqrt(reciprocal(x)) = rsqrt(x), except at -0 and -inf
def RootOfInverse : Pat<
  (Graph_SqrtOp (Graph_ReciprocalOp $x)), (Graph_RsqrtOp $x),
  [(IsNonNegative $x)]>;

// x / c = x * (1 / c), if that is exact: a quantizer may round the quotient.
def DivisionByConstant : Pat<
  (Graph_DivOp:$quotient $x, $c),
  (Graph_MulOp $x, (Scalar<"1 / *getScalar($0)"> $c)),
  [(HasExactInverse $c), (HaveSameType $quotient, $x)]>;

// a + -b = a - b
def AdditionOfNegative
    : Pat<(Graph_AddOp (either $a, (Graph_NegOp $b))), (Graph_SubOp $a, $b)>;

// x * -1 = -x
def NegationByProduct : Pat<
  (Graph_MulOp:$product $x, $c), (Graph_NegOp $x),
  [(Is<"-1"> $c), (HaveSameType $product, $x)]>;

//===----------------------------------------------------------------------===//
// Statistics
//===----------------------------------------------------------------------===//

class MeanRule<Op scaling, Constraint isFactor> : Pat<
  (scaling:$scaled (Graph_SumOp:$sum $x, $axes, $keepDims), $n),
  (Graph_MeanOp $x, $axes, $keepDims),
  [(isFactor $n, $sum), (HaveSameType $scaled, $sum), (HasOneUse $sum)], [],
  (addBenefit 1)>;

// sum(x) / n = mean(x)
def MeanByDivision : MeanRule<Graph_DivOp, IsTermCount>;

// sum(x) * (1 / n) = mean(x)
def MeanByProduct : MeanRule<Graph_MulOp, IsInverseTermCount>;

// square(mean(x) - x) = square(x - mean(x))
def SquareOfReversedDifference : Pat<
  (Graph_SquareOp (Graph_SubOp (Graph_MeanOp:$mean $x, $axes, $keepDims), $x)),
  (Graph_SquareOp (Graph_SubOp $x, $mean))>;

// mean(square(x)) - square(mean(x)) = mean(square(x - mean(x))), which does not
// cancel when the mean is large.
def VarianceByMoments : Pat<
  (Graph_SubOp (Graph_MeanOp (Graph_SquareOp $x), $axes, $keepDims),
               (Graph_SquareOp (Graph_MeanOp:$mean $x, $axes2, $keepDims2))),
  (Graph_MeanOp (Graph_SquareOp (Graph_SubOp $x, $mean)), $axes, $keepDims),
  [(IsFloat $x), (AreEqual $axes, $axes2), (AreEqual $keepDims, $keepDims2),
   (LinesUp $mean)]>;

// max(v, 0) = v, for a variance
def ClampOfNonNegative : Pat<
  (Graph_MaxOp:$clamped $v, $zero), (replaceWithValue $v),
  [(Is<"0"> $zero), (IsNonNegative $v), (HaveSameType $clamped, $v)]>;

// relu(v) = v, for a variance
def ReluOfNonNegative
    : Pat<(Graph_ReluOp $v), (replaceWithValue $v), [(IsNonNegative $v)]>;

// x / sqrt(v) = x * rsqrt(v), for a variance: one division for each row
def DivisionByDeviation : Pat<
  (Graph_DivOp $x, (Graph_SqrtOp $v)), (Graph_MulOp $x, (Graph_RsqrtOp $v)),
  [(IsMeanSquare $v)]>;

// rsqrt(v) * x = x * rsqrt(v), for a variance
def DeviationLast : Pat<
  (Graph_MulOp (Graph_RsqrtOp:$inverse $v), $x), (Graph_MulOp $x, $inverse),
  [(IsMeanSquare $v), (IsNoInverseRoot $x), (IsVariable $x)]>;

def HasRankZero
    : Constraint<CPred<"cast<ShapedType>($0.getType()).getRank() == 0">,
                 "has rank 0">;

// reshape(broadcast(c)) = broadcast(c), as of the number of a mean's terms
def ReshapeOfFill : Pat<
  (Graph_ReshapeOp (Graph_BroadcastOp $c, $_, $_), $sizes, $staticSizes),
  (Graph_BroadcastOp $c, $sizes, $staticSizes), [(HasRankZero $c)]>;

//===----------------------------------------------------------------------===//
// Maxima
//===----------------------------------------------------------------------===//

def IsLooseMaximum : Constraint<CPred<"isLooseMaximum($0, $1, $2)">,
                                "is the maximum of each row of numbers">;

// max(x, -inf) = x
def MaxWithNegativeInfinity : Pat<
  (Graph_MaxOp:$max $x, $start), (replaceWithValue $x),
  [(Is<"-INFINITY"> $start), (HaveSameType $max, $x)]>;

// In the rules below, m is a maximum of x that starts at the lowest float, or
// that ignores NaN. Where it is not max(x), the row is all -inf or has a NaN,
// and either gives NaN throughout. So m = max(x) in the whole formula, though
// not in its parts.
defvar Shifted = (Graph_SubOp:$s $x, $m);
defvar Total = (Graph_SumOp:$total $terms, $axes, $keepDims);
defvar NewShifted =
    (Graph_SubOp:$newS $x, (Graph_ReduceMaxOp $x, $axes, $keepDims));
defvar NewTotal = (Graph_SumOp $newE, $axes, $keepDims);

class ShiftRule<dag root, dag result> : Pattern<
  root, [(Graph_ExpOp:$newE NewShifted), result],
  [(AreEqual $terms, $e), (IsLooseMaximum $m, $x, $total)]>;

// e / sum(e), where e = exp(x - m)
def ShiftOfSoftmax : ShiftRule<
  (Graph_DivOp (Graph_ExpOp:$e Shifted), Total), (Graph_DivOp $newE, NewTotal)>;

// e * (1 / sum(e))
def ShiftOfSoftmaxByReciprocal : ShiftRule<
  (Graph_MulOp (either (Graph_ExpOp:$e Shifted), (Graph_ReciprocalOp Total))),
  (Graph_MulOp $newE, (Graph_ReciprocalOp NewTotal))>;

// s - log(sum(exp(s))), where s = x - m
def ShiftOfLogSoftmax : Pattern<
  (Graph_SubOp Shifted,
    (Graph_LogOp (Graph_SumOp:$total (Graph_ExpOp $terms), $axes, $keepDims))),
  [(Graph_ExpOp:$newE NewShifted), (Graph_SubOp $newS, (Graph_LogOp NewTotal))],
  [(AreEqual $terms, $s), (IsLooseMaximum $m, $x, $total)]>;

//===----------------------------------------------------------------------===//
// Tests and logic
//===----------------------------------------------------------------------===//

def IsWidened
    : Constraint<CPred<"isFloat($0) && isFloat($1) && isCopyOf($1, $0)">,
                 "is a cast that loses nothing">;
def IsTrue : Constraint<CPred<"matchPattern($0, m_One()) && "
                              "getElementTypeOrSelf($0).isInteger(1)">, "is true">;
def HaveSameShape : Constraint<CPred<"haveSameShape($0, $1)">,
                               "have the same shape">;
def HasStaticShape
    : Constraint<CPred<"cast<ShapedType>($0.getType()).hasStaticShape()">,
                 "has a static shape">;

// x != x = is_nan(x)
def NanByInequality : Pat<
  (Graph_CompareOp $predicate, $x, $x), (Graph_IsNanOp $x),
  [(Relates<"ne"> $predicate), (IsFloat $x)]>;

// x == x = not is_nan(x)
def NumberByEquality : Pat<
  (Graph_CompareOp $predicate, $x, $x), (Graph_NotOp (Graph_IsNanOp $x)),
  [(Relates<"eq"> $predicate), (IsFloat $x)]>;

// a or a = a
def OrWithItself : Pat<(Graph_OrOp $a, $a), (replaceWithValue $a)>;

// a xor true = not a
def NegationByXor : Pat<
  (Graph_XorOp:$flipped $a, $c), (Graph_NotOp $a),
  [(IsTrue $c), (HaveSameType $flipped, $a)]>;

// (not c) ? a : b = c ? b : a
def SelectByNegation : Pat<
  (Graph_SelectOp (Graph_NotOp $c), $a, $b), (Graph_SelectOp $c, $b, $a)>;

// widen(x) == -inf = x == -inf, and likewise for the other relations
def InfinityOfWidened : Pat<
  (Graph_CompareOp:$test $predicate, (Graph_CastOp:$wide $x), $c),
  (Graph_CompareOp $predicate, $x, (Scalar<"-INFINITY"> $x)),
  [(Is<"-INFINITY"> $c), (IsWidened $wide, $x), (HaveSameShape $test, $x)]>;

// any(not a) = not all(a)
def AnyByNegation : Pat<
  (Graph_ReduceMaxOp (Graph_NotOp $a), $axes, $keepDims),
  (Graph_NotOp (Graph_ReduceMinOp $a, $axes, $keepDims))>;

// any(x != -inf) = not all(x == -inf)
def AnyAboveInfinity : Pat<
  (Graph_ReduceMaxOp (Graph_CompareOp $predicate, $x, $c), $axes, $keepDims),
  (Graph_NotOp (Graph_ReduceMinOp (Graph_CompareOp (Relation<"eq">), $x, $c),
                                  $axes, $keepDims)),
  [(Relates<"ne"> $predicate), (Is<"-INFINITY"> $c)]>;

// all(true) = true, as of an assertion about constants
def AllOfTruth : Pat<
  (Graph_ReduceMinOp:$all $a, $_, $_),
  (NativeCodeCall<"ConstantOp::create($_builder, $_loc, DenseElementsAttr::get("
                  "cast<ShapedType>($0.getType()), true))"> $all),
  [(IsTrue $a), (HasStaticShape $all)]>;
