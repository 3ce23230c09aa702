// Returns the sum of all that each row has been given.
func.func @main(%x: tensor<?x?xf32> {fuse.name = "x", fuse.dims = ["batch", "length"]},
                %past: tensor<?x?xf32> {fuse.name = "past", fuse.dims = ["batch", "seen"]})
    -> (tensor<?x?xf32> {fuse.name = "present"}, tensor<?xf32> {fuse.name = "sum"}) {
  %present = fgraph.concat %past, %x axis 1 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %sum = fgraph.sum %present axes [1] : tensor<?x?xf32> -> tensor<?xf32>
  return %present, %sum : tensor<?x?xf32>, tensor<?xf32>
}
