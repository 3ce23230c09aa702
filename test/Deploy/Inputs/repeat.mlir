// Repeats `x` `count` times, and then drops `skip` elements.
!t = tensor<?xf32>
func.func @main(%x: tensor<2xf32> {fuse.name = "x"}, %count: index {fuse.name = "count"},
                %skip: index {fuse.name = "skip"})
    -> (!t {fuse.name = "y"}, index {fuse.name = "length"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %none = tensor.empty(%c0) : !t
  %all = scf.for %i = %c0 to %count step %c1 iter_args(%sofar = %none) -> !t {
    %more = tensor.concat dim(0) %sofar, %x : (!t, tensor<2xf32>) -> !t
    scf.yield %more : !t
  }
  %length = tensor.dim %all, %c0 : !t
  %rest = arith.subi %length, %skip : index
  %y = tensor.extract_slice %all[%skip] [%rest] [1] : !t to !t
  return %y, %length : !t, index
}
