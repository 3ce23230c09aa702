module {
  pdl.pattern @Rectifier : benefit(0) {
    %0 = operand
    %1 = operand
    %2 = types
    %3 = operation "fgraph.max"(%0, %1 : !pdl.value, !pdl.value)  -> (%2 : !pdl.range<type>)
    %4 = attribute = 0.000000e+00 : f64
    apply_native_constraint "IsNumber"(%1, %4 : !pdl.value, !pdl.attribute)
    %5 = result 0 of %3
    apply_native_constraint "HaveSameType"(%5, %0 : !pdl.value, !pdl.value)
    rewrite %3 {
      %6 = operation "fgraph.relu"(%0 : !pdl.value) 
      replace %3 with %6
    }
  }
}

