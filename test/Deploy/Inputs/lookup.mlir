// values = [1, 2, 3][ids] * scales
func.func @main(%ids: tensor<?xi64> {fuse.name = "ids", fuse.dims = ["count"]},
                %scales: tensor<?xf32> {fuse.name = "scales", fuse.dims = ["count"]})
    -> (tensor<?xf32> {fuse.name = "values"}) {
  %table = fgraph.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %0 = fgraph.gather %table, %ids axis 0 : (tensor<3xf32>, tensor<?xi64>) -> tensor<?xf32> loc("lookup")
  %1 = fgraph.mul %0, %scales : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}
