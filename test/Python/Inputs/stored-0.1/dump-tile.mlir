#map = affine_map<() -> (96, 120)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<()[s0] -> (s0 * 18, s0 * 20 + 104)>
#map3 = affine_map<(d0)[s0] -> (-d0 + s0, 264)>
#map4 = affine_map<()[s0] -> ((s0 floordiv 12) * 12)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map6 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map7 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map8 = affine_map<(d0, d1) -> (d0, d1)>
#map9 = affine_map<(d0, d1) -> (d1)>
#map10 = affine_map<(d0)[s0] -> (-d0 + s0)>
#map11 = affine_map<(d0)[s0] -> (((-d0 + s0) floordiv 2) * 2)>
#map12 = affine_map<(d0, d1)[s0] -> (-d0 - d1 + s0)>
module attributes {fuse.entries = {list = [{inputs = [{dims = ["rows", ""], name = "x", type = tensor<?x3xf32>}], kernels = [{backend = "generated", inputs = [0], kind = "dense", nodes = ["product", "biased", "activated"], outputs = [0], rules = ["epilogue"]}], name = "main", outputs = [{name = "y", type = tensor<?x2xf32>}], weights = {bytes = 192 : i64, copies = [{offset = 128 : i64, value = dense<[5.000000e-01, -2.000000e+01]> : tensor<2xf32>}], prepared_offsets = [0], sources = [dense<[[1.000000e+00, 2.000000e+00], [3.000000e+00, -4.000000e+00], [5.000000e+00, 6.000000e+00]]> : tensor<3x2xf32>]}}], version = 1 : i64}, fuse.stage = "tile", fuse.target = {cpu = "x86-64-v3", features = "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+crc32,+cx16,+cx8,+f16c,+fma,+fxsr,+lzcnt,+mmx,+movbe,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave", l1_bytes = 32768 : i64, l2_bytes = 524288 : i64, triple = "x86_64-pc-linux-gnu", vector_bytes = 32 : i64, vector_registers = 16 : i64}, fuse.threads = 2 : i64} {
  func.func @main(%arg0: tensor<?x3xf32> {fuse.dims = ["rows", ""], fuse.name = "x"}) -> (tensor<?x2xf32> {fuse.name = "y"}) {
    %c0 = arith.constant 0 : index
    %0 = ftensor.weight at 0 : tensor<1x3x8xf32>
    %1 = ftensor.weight at 128 : tensor<2xf32>
    %dim = tensor.dim %arg0, %c0 : tensor<?x3xf32>
    %2 = ftensor.view %arg0 [%dim, 3] : tensor<?x3xf32> to tensor<?x3xf32>
    %3 = tensor.empty(%dim) : tensor<?x2xf32>
    %4 = call @dense(%dim, %2, %0, %1, %3) : (index, tensor<?x3xf32>, tensor<1x3x8xf32>, tensor<2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
    %5 = ftensor.view %4 [%dim, 2] : tensor<?x2xf32> to tensor<?x2xf32>
    return %5 : tensor<?x2xf32>
  }
  func.func @main_prepare(%arg0: tensor<3x2xf32>) -> tensor<1x3x8xf32> {
    %0 = tensor.empty() : tensor<1x3x8xf32>
    %1 = call @pack(%arg0, %0) : (tensor<3x2xf32>, tensor<1x3x8xf32>) -> tensor<1x3x8xf32>
    return %1 : tensor<1x3x8xf32>
  }
  func.func private @pack(%arg0: tensor<3x2xf32> {bufferization.writable = false}, %arg1: tensor<1x3x8xf32>) -> tensor<1x3x8xf32> attributes {fuse.work = #map} {
    %0 = linalg.generic {indexing_maps = [#map1], iterator_types = ["parallel", "parallel", "parallel"]} outs(%arg1 : tensor<1x3x8xf32>) attrs =  {fuse.schedule = #ftensor.schedule<from = 1, levels = []>} {
    ^bb0(%out: f32):
      %1 = linalg.index 0 : index
      %c8 = arith.constant 8 : index
      %2 = arith.muli %1, %c8 : index
      %3 = linalg.index 2 : index
      %4 = arith.addi %2, %3 : index
      %c1 = arith.constant 1 : index
      %5 = arith.minui %4, %c1 : index
      %6 = linalg.index 1 : index
      %extracted = tensor.extract %arg0[%6, %5] : tensor<3x2xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x3x8xf32>
    return %0 : tensor<1x3x8xf32>
  }
  func.func private @dense(%arg0: index, %arg1: tensor<?x3xf32> {bufferization.writable = false}, %arg2: tensor<1x3x8xf32> {bufferization.writable = false, fuse.packed}, %arg3: tensor<2xf32> {bufferization.writable = false}, %arg4: tensor<?x2xf32>) -> tensor<?x2xf32> attributes {fuse.work = #map2} {
    %c3 = arith.constant 3 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c12 = arith.constant 12 : index
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %0 = ftensor.view %arg1 [%arg0, 3] : tensor<?x3xf32> to tensor<?x3xf32>
    %1 = ftensor.view %arg4 [%arg0, 2] : tensor<?x2xf32> to tensor<?x2xf32>
    %2 = scf.forall (%arg5) = (0) to (%arg0) step (264) shared_outs(%arg6 = %1) -> (tensor<?x2xf32>) {
      %3 = affine.min #map3(%arg5)[%arg0]
      %extracted_slice = tensor.extract_slice %0[%arg5, 0] [%3, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
      %extracted_slice_0 = tensor.extract_slice %arg6[%arg5, 0] [%3, 2] [1, 1] : tensor<?x2xf32> to tensor<?x2xf32>
      %4 = affine.apply #map4()[%3]
      %5 = scf.for %arg7 = %c0 to %4 step %c12 iter_args(%arg8 = %extracted_slice_0) -> (tensor<?x2xf32>) {
        %extracted_slice_1 = tensor.extract_slice %extracted_slice[%arg7, 0] [12, 3] [1, 1] : tensor<?x3xf32> to tensor<12x3xf32>
        %7 = tensor.empty() : tensor<12x2xf32>
        %8 = linalg.fill {fuse.schedule = #ftensor.schedule<from = 5, levels = [], vector = [12, 8]>} ins(%cst : f32) outs(%7 : tensor<12x2xf32>) -> tensor<12x2xf32>
        %9 = scf.for %arg9 = %c0 to %c3 step %c1 iter_args(%arg10 = %8) -> (tensor<12x2xf32>) {
          %extracted_slice_3 = tensor.extract_slice %extracted_slice_1[0, %arg9] [12, 1] [1, 1] : tensor<12x3xf32> to tensor<12x1xf32>
          %extracted_slice_4 = tensor.extract_slice %arg2[0, %arg9, 0] [1, 1, 2] [1, 1, 1] : tensor<1x3x8xf32> to tensor<1x2xf32>
          %11 = linalg.contract indexing_maps = [#map5, #map6, #map7] {fuse.schedule = #ftensor.schedule<from = 6, levels = [], vector = [12, 8, 1]>} ins(%extracted_slice_3, %extracted_slice_4 : tensor<12x1xf32>, tensor<1x2xf32>) outs(%arg10 : tensor<12x2xf32>) -> tensor<12x2xf32>
          scf.yield %11 : tensor<12x2xf32>
        }
        %extracted_slice_2 = tensor.extract_slice %arg8[%arg7, 0] [12, 2] [1, 1] : tensor<?x2xf32> to tensor<12x2xf32>
        %10 = scf.for %arg9 = %c0 to %c12 step %c1 iter_args(%arg10 = %extracted_slice_2) -> (tensor<12x2xf32>) {
          %extracted_slice_3 = tensor.extract_slice %9[%arg9, 0] [1, 2] [1, 1] : tensor<12x2xf32> to tensor<1x2xf32>
          %extracted_slice_4 = tensor.extract_slice %arg10[%arg9, 0] [1, 2] [1, 1] : tensor<12x2xf32> to tensor<1x2xf32>
          %11 = linalg.generic {indexing_maps = [#map8, #map9, #map8], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_3, %arg3 : tensor<1x2xf32>, tensor<2xf32>) outs(%extracted_slice_4 : tensor<1x2xf32>) attrs =  {fuse.schedule = #ftensor.schedule<from = 6, levels = [], vector = [1, 8]>} {
          ^bb0(%in: f32, %in_6: f32, %out: f32):
            %12 = arith.addf %in, %in_6 : f32
            %13 = arith.cmpf olt, %12, %cst : f32
            %14 = arith.select %13, %cst, %12 : f32
            linalg.yield %14 : f32
          } -> tensor<1x2xf32>
          %inserted_slice_5 = tensor.insert_slice %11 into %arg10[%arg9, 0] [1, 2] [1, 1] : tensor<1x2xf32> into tensor<12x2xf32>
          scf.yield %inserted_slice_5 : tensor<12x2xf32>
        }
        %inserted_slice = tensor.insert_slice %10 into %arg8[%arg7, 0] [12, 2] [1, 1] : tensor<12x2xf32> into tensor<?x2xf32>
        scf.yield %inserted_slice : tensor<?x2xf32>
      }
      %6 = scf.for %arg7 = %4 to %3 step %c12 iter_args(%arg8 = %5) -> (tensor<?x2xf32>) {
        %7 = affine.apply #map10(%arg7)[%3]
        %extracted_slice_1 = tensor.extract_slice %extracted_slice[%arg7, 0] [%7, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
        %extracted_slice_2 = tensor.extract_slice %arg8[%arg7, 0] [%7, 2] [1, 1] : tensor<?x2xf32> to tensor<?x2xf32>
        %8 = affine.apply #map11(%arg7)[%3]
        %9 = scf.for %arg9 = %c0 to %8 step %c2 iter_args(%arg10 = %extracted_slice_2) -> (tensor<?x2xf32>) {
          %extracted_slice_3 = tensor.extract_slice %extracted_slice_1[%arg9, 0] [2, 3] [1, 1] : tensor<?x3xf32> to tensor<2x3xf32>
          %11 = tensor.empty() : tensor<2x2xf32>
          %12 = linalg.fill {fuse.schedule = #ftensor.schedule<from = 5, levels = [], vector = [12, 8]>} ins(%cst : f32) outs(%11 : tensor<2x2xf32>) -> tensor<2x2xf32>
          %13 = scf.for %arg11 = %c0 to %c3 step %c1 iter_args(%arg12 = %12) -> (tensor<2x2xf32>) {
            %extracted_slice_6 = tensor.extract_slice %extracted_slice_3[0, %arg11] [2, 1] [1, 1] : tensor<2x3xf32> to tensor<2x1xf32>
            %extracted_slice_7 = tensor.extract_slice %arg2[0, %arg11, 0] [1, 1, 2] [1, 1, 1] : tensor<1x3x8xf32> to tensor<1x2xf32>
            %15 = linalg.contract indexing_maps = [#map5, #map6, #map7] {fuse.schedule = #ftensor.schedule<from = 6, levels = [], vector = [12, 8, 1]>} ins(%extracted_slice_6, %extracted_slice_7 : tensor<2x1xf32>, tensor<1x2xf32>) outs(%arg12 : tensor<2x2xf32>) -> tensor<2x2xf32>
            scf.yield %15 : tensor<2x2xf32>
          }
          %extracted_slice_4 = tensor.extract_slice %arg10[%arg9, 0] [2, 2] [1, 1] : tensor<?x2xf32> to tensor<2x2xf32>
          %14 = scf.for %arg11 = %c0 to %c2 step %c1 iter_args(%arg12 = %extracted_slice_4) -> (tensor<2x2xf32>) {
            %extracted_slice_6 = tensor.extract_slice %13[%arg11, 0] [1, 2] [1, 1] : tensor<2x2xf32> to tensor<1x2xf32>
            %extracted_slice_7 = tensor.extract_slice %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<2x2xf32> to tensor<1x2xf32>
            %15 = linalg.generic {indexing_maps = [#map8, #map9, #map8], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_6, %arg3 : tensor<1x2xf32>, tensor<2xf32>) outs(%extracted_slice_7 : tensor<1x2xf32>) attrs =  {fuse.schedule = #ftensor.schedule<from = 6, levels = [], vector = [1, 8]>} {
            ^bb0(%in: f32, %in_9: f32, %out: f32):
              %16 = arith.addf %in, %in_9 : f32
              %17 = arith.cmpf olt, %16, %cst : f32
              %18 = arith.select %17, %cst, %16 : f32
              linalg.yield %18 : f32
            } -> tensor<1x2xf32>
            %inserted_slice_8 = tensor.insert_slice %15 into %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<1x2xf32> into tensor<2x2xf32>
            scf.yield %inserted_slice_8 : tensor<2x2xf32>
          }
          %inserted_slice_5 = tensor.insert_slice %14 into %arg10[%arg9, 0] [2, 2] [1, 1] : tensor<2x2xf32> into tensor<?x2xf32>
          scf.yield %inserted_slice_5 : tensor<?x2xf32>
        }
        %10 = scf.for %arg9 = %8 to %7 step %c2 iter_args(%arg10 = %9) -> (tensor<?x2xf32>) {
          %11 = affine.apply #map12(%arg9, %arg7)[%3]
          %extracted_slice_3 = tensor.extract_slice %extracted_slice_1[%arg9, 0] [%11, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
          %extracted_slice_4 = tensor.extract_slice %arg10[%arg9, 0] [%11, 2] [1, 1] : tensor<?x2xf32> to tensor<?x2xf32>
          %12 = scf.for %arg11 = %c0 to %11 step %c1 iter_args(%arg12 = %extracted_slice_4) -> (tensor<?x2xf32>) {
            %extracted_slice_6 = tensor.extract_slice %extracted_slice_3[%arg11, 0] [1, 3] [1, 1] : tensor<?x3xf32> to tensor<1x3xf32>
            %13 = tensor.empty() : tensor<1x2xf32>
            %14 = linalg.fill {fuse.schedule = #ftensor.schedule<from = 5, levels = [], vector = [12, 8]>} ins(%cst : f32) outs(%13 : tensor<1x2xf32>) -> tensor<1x2xf32>
            %15 = scf.for %arg13 = %c0 to %c3 step %c1 iter_args(%arg14 = %14) -> (tensor<1x2xf32>) {
              %extracted_slice_9 = tensor.extract_slice %extracted_slice_6[0, %arg13] [1, 1] [1, 1] : tensor<1x3xf32> to tensor<1x1xf32>
              %extracted_slice_10 = tensor.extract_slice %arg2[0, %arg13, 0] [1, 1, 2] [1, 1, 1] : tensor<1x3x8xf32> to tensor<1x2xf32>
              %17 = linalg.contract indexing_maps = [#map5, #map6, #map7] {fuse.schedule = #ftensor.schedule<from = 6, levels = [], vector = [12, 8, 1]>} ins(%extracted_slice_9, %extracted_slice_10 : tensor<1x1xf32>, tensor<1x2xf32>) outs(%arg14 : tensor<1x2xf32>) -> tensor<1x2xf32>
              scf.yield %17 : tensor<1x2xf32>
            }
            %extracted_slice_7 = tensor.extract_slice %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<?x2xf32> to tensor<1x2xf32>
            %16 = linalg.generic {indexing_maps = [#map8, #map9, #map8], iterator_types = ["parallel", "parallel"]} ins(%15, %arg3 : tensor<1x2xf32>, tensor<2xf32>) outs(%extracted_slice_7 : tensor<1x2xf32>) attrs =  {fuse.schedule = #ftensor.schedule<from = 6, levels = [], vector = [1, 8]>} {
            ^bb0(%in: f32, %in_9: f32, %out: f32):
              %17 = arith.addf %in, %in_9 : f32
              %18 = arith.cmpf olt, %17, %cst : f32
              %19 = arith.select %18, %cst, %17 : f32
              linalg.yield %19 : f32
            } -> tensor<1x2xf32>
            %inserted_slice_8 = tensor.insert_slice %16 into %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<1x2xf32> into tensor<?x2xf32>
            scf.yield %inserted_slice_8 : tensor<?x2xf32>
          }
          %inserted_slice_5 = tensor.insert_slice %12 into %arg10[%arg9, 0] [%11, 2] [1, 1] : tensor<?x2xf32> into tensor<?x2xf32>
          scf.yield %inserted_slice_5 : tensor<?x2xf32>
        }
        %inserted_slice = tensor.insert_slice %10 into %arg8[%arg7, 0] [%7, 2] [1, 1] : tensor<?x2xf32> into tensor<?x2xf32>
        scf.yield %inserted_slice : tensor<?x2xf32>
      }
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %6 into %arg6[%arg5, 0] [%3, 2] [1, 1] : tensor<?x2xf32> into tensor<?x2xf32>
      }
    }
    return %2 : tensor<?x2xf32>
  }
}

