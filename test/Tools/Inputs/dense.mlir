// y = relu(x * weights + bias), for any number of rows.
func.func @main(%x: tensor<?x3xf32> {fuse.name = "x", fuse.dims = ["rows", ""]})
    -> (tensor<?x2xf32> {fuse.name = "y"}) {
  %weights = fgraph.constant dense<[[1.0, 2.0], [3.0, -4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %bias = fgraph.constant dense<[0.5, -20.0]> : tensor<2xf32>
  %0 = fgraph.dense %x, %weights : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32> loc("product")
  %1 = fgraph.add %0, %bias : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32> loc("biased")
  %2 = fgraph.relu %1 : tensor<?x2xf32> loc("activated")
  return %2 : tensor<?x2xf32>
}
