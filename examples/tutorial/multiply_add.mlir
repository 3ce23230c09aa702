!t = tensor<3x4xf32>
func.func @main(%x: !t, %y: !t) -> !t {
  %product = fgraph.mul %x, %y : !t
  %sum = fgraph.add %y, %product : !t
  return %sum : !t
}
