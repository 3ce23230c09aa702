!t = tensor<4xf32>
func.func @main(%x: !t, %flag: i1) -> !t {
  %y = scf.if %flag -> !t {
    %positive = fgraph.relu %x : !t
    scf.yield %positive : !t
  } else {
    scf.yield %x : !t
  }
  return %y : !t
}
