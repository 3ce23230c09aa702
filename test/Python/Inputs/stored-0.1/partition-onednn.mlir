module attributes {fuse.constant_inputs = ["c1"], fuse.missed = {list = [{node = "erf12", reason = "in the argument of erf, x^1 has the factor 1, not 0.707107", rule = "gelu"}], version = 1 : i64}, fuse.stage = "partition", fuse.target = {cpu = "x86-64-v3", features = "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+crc32,+cx16,+cx8,+f16c,+fma,+fxsr,+lzcnt,+mmx,+movbe,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave", l1_bytes = 32768 : i64, l2_bytes = 524288 : i64, triple = "x86_64-pc-linux-gnu", vector_bytes = 32 : i64, vector_registers = 16 : i64}, fuse.threads = 2 : i64} {
  func.func @main(%arg0: tensor<?xi64> {fuse.dims = ["length"], fuse.name = "ids"}, %arg1: tensor<1x2x5x5xf32> {fuse.name = "image"}) -> (tensor<?x24xf32> {fuse.name = "concat16_0"}, tensor<?x24xf32> {fuse.name = "slice17_0"}, tensor<?x1xi64> {fuse.name = "argmax24_0"}, tensor<1x2x5x3xi32> {fuse.name = "matmulinteger20_0"}, tensor<1x3x4x4xf32> {fuse.name = "maxpool23_0"}) {
    %0 = fgraph.constant dense<[[[[0.26135084, -0.3199296, 0.105499476], [1.557078, 0.151423082, -0.355291247]], [[-0.0179168154, 0.608117104, -1.26383531], [1.81358016, 1.22950089, 0.748083234]], [[-0.191993222, -1.42006946, -0.107269123], [0.096751742, -0.0641692132, -0.686168611]]], [[[-0.66587609, 0.0322953835, 1.44996881], [0.893383622, -0.546168804, -0.676001727]], [[-0.258383095, 1.24001813, -0.521000326], [0.907977938, 0.314820975, 0.596244276]], [[-0.774197817, 0.361512482, -0.542009175], [-0.692259192, -0.605812847, -0.598373175]]], [[[-2.42183304, 0.522321701, 1.36390936], [-1.69793987, -0.573129237, 0.767118513]], [[-1.19450843, 0.906740427, 0.546305776], [0.0308873188, -0.607740641, 2.39168453]], [[0.475652933, 1.73296309, 0.976527094], [-1.76220095, -2.29542422, -1.68615258]]]]> : tensor<3x3x2x3xf32>
    %1 = fgraph.constant dense<[[10, -113, 109], [116, 35, 78], [-87, 97, -65], [-14, 41, 48], [-80, 65, 91]]> : tensor<5x3xi32>
    %2 = fgraph.constant dense<[-1.24916267, -1.505980e-01, 0.346952796, -0.104447067, -0.802287518, -0.868389189, 0.425394416, -1.0304805, 0.646242678, -1.52414834, -0.554983079, 0.0363060236, -1.25215197, 0.652010858, -0.018538814, -1.03607368, -1.51888824, -1.56558943, 0.0510339439, -1.15683007, -1.36487961, -0.231225938, 2.27750063, 0.277540356]> : tensor<24xf32>
    %3 = fgraph.constant dense_resource<weights> : tensor<16x24xf32>
    %4 = fgraph.constant dense<[-1.04286015, 0.613123118, -0.200329706, -0.43686834, 0.519841731, -0.47657904, 1.388980e+00, 0.351455063, -4.743330e-01, -1.94426501, -1.30775321, 1.08683074, -0.050604064, -0.283125073, 1.64325166, -1.28264928]> : tensor<16xf32>
    %5 = fgraph.constant dense<[-0.0498009697, 0.0866192653, -1.48707283, 1.64733911, 0.917487978, 1.06693482, 0.0476727299, 0.916654765, 0.370946825, 0.613189101, -0.152192965, -1.47388792, 1.02885437, -1.93495965, -0.239936665, -0.204522491]> : tensor<16xf32>
    %6 = fgraph.constant dense<"0xBE0E283F07E9A4BF704DCA3E1817DC3EDB2F323F2D9197BF576529BF7174DFBE12BC95BF9BA3DE3F03E8FDBEB56EA83E9F6384BE3DAFCA3F9701A93F6623223F4E060DC0551C553D0F062F3FD081803F282F1EBFAB37E93FE203A9BFE75929BF705F6F3F7EED483D332700402D0B413E021922BF0150C1BEADAA8BBF068BA3BFA662213F48C7143F1AB4A53FD82D41BFAC34D83F7B2493BE3686C93F1B96DDBEA2483CBFBDC77F3EA806843FB2DF243E38E515BF16ADABBF0465B3BFD3AF003FD55D7D3FD73C28BECA8489BFB17F5F3FF3E3A3BFA18B36BF07FB1E3F500210C03CD2C53E6AE614BF09CEDF3D67099BBD13F74E3E41B5313F852442BFBDE2B53F48E1393FDDFE573F431A953F629F493F8A15583FD3D09A3D87A0B6BF43490ABEE9FE44BF671CB6BFED53843E758C11BFA2D083BF0F8185BFF76D893EDAA3B73E4946A93F5AFA63BC015B853F6A7DB33FA138933F246117C082459D3FACE2AD3E8FF8D83E8511BE3EBFF8C33E438AA33E7CC3B7BEC968F3BFAF0EDFBD5FC14DBFCB428A3F34D993BE21F5AA3DC77F59BF27B802BF2BF53CBCC620BEBF66F3993E693CD9BDABC597BFA67C19C06257033FEF5C98BEA2AE07BF85D271BE4982E83F"> : tensor<7x16xf32>
    %c1 = arith.constant 1 : index
    %c-2 = arith.constant -2 : index
    %c2147483648 = arith.constant 2147483648 : index
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?xi64>
    %7 = arith.minsi %dim, %c2147483648 : index
    %8 = arith.addi %dim, %c-2 : index
    %9 = arith.maxsi %8, %c0 : index
    %10 = arith.subi %7, %9 : index
    %11 = arith.maxsi %10, %c0 : index
    %12 = arith.cmpi eq, %11, %c0 : index
    %13 = arith.minsi %9, %dim : index
    %14 = arith.cmpi ult, %13, %dim : index
    %15 = arith.subi %11, %c1 : index
    %16 = arith.addi %13, %15 : index
    %17 = arith.cmpi ult, %16, %dim : index
    %18 = arith.andi %14, %17 : i1
    %19 = arith.ori %12, %18 : i1
    cf.assert %19, "slice 'slice17' needs maxsi((minsi(dimension 0 of 'ids', 2147483648) - maxsi(..., 0)), 0) elements from minsi(maxsi((dimension 0 of 'ids' + -2), 0), dimension 0 of 'ids') on to lie within dimension 0 of 'ids'"
    %20 = ftensor.view %arg0 [%dim] : tensor<?xi64> to tensor<?xi64>
    %21 = tensor.empty(%dim) : tensor<?x16xf32>
    %22 = ftensor.kernel gather loops [%dim, 16]
      prologue(%arg2 = %20[d0] : tensor<?xi64>) {
        ftensor.yield %arg2 : i64
      }
      table(%6[s0, d1] : tensor<7x16xf32>)
      epilogue(%arg2: f32) {
        ftensor.yield %arg2 : f32
      }
      outs(%21[d0, d1] : tensor<?x16xf32>)
    %23:2 = call @onednn_region(%dim, %22, %5, %4, %3, %2) : (index, tensor<?x16xf32>, tensor<16xf32>, tensor<16xf32>, tensor<16x24xf32>, tensor<24xf32>) -> (tensor<?x16xf32>, tensor<?x24xf32>)
    %24 = ftensor.view %23#0 [%dim, 16] : tensor<?x16xf32> to tensor<?x16xf32>
    %25 = ftensor.view %23#1 [%dim, 24] : tensor<?x24xf32> to tensor<?x24xf32>
    %c24 = arith.constant 24 : index
    %26 = arith.muli %dim, %c24 : index
    %c24_0 = arith.constant 24 : index
    %27 = arith.muli %dim, %c24_0 : index
    %28 = ftensor.view %25 [%27] : tensor<?x24xf32> to tensor<?xf32>
    %29 = tensor.empty(%26) : tensor<?xf32>
    %30 = ftensor.kernel map loops [%26]
      epilogue(%arg2 = %28[d0] : tensor<?xf32>) {
        %68 = fgraph.constant 0.000000e+00 : f32
        %69 = fgraph.max %arg2, %68 : f32
        ftensor.yield %69 : f32
      }
      outs(%29[d0] : tensor<?xf32>) {fuse.reason = "it finishes the epilogue for onednn: 'max' is no post-op of oneDNN"}
    %31 = ftensor.view %30 [%dim, 24] : tensor<?xf32> to tensor<?x24xf32>
    %32 = ftensor.kernel attention loops [%dim, 16, %dim, 24] over [2, 3]
      prologue(%arg2: f32, %arg3 = %24[d2, d1] : tensor<?x16xf32>, %arg4 = %31[d0, d3] : tensor<?x24xf32>, %arg5 = %31[d2, d3] : tensor<?x24xf32>) {
        %68 = fgraph.constant 2.000000e-01 : f32
        %69 = fgraph.mul %arg2, %68 : f32
        ftensor.yield %69, %arg3, %arg4, %arg5 : f32, f32, f32, f32
      }
      epilogue(%arg2: f32) {
        %68 = fgraph.constant 1.000000e+00 : f32
        %69 = fgraph.constant 5.000000e-01 : f32
        %70 = fgraph.mul %arg2, %69 : f32
        %71 = fgraph.erf %70 : f32
        %72 = fgraph.add %71, %68 : f32
        %73 = fgraph.mul %70, %72 : f32
        ftensor.yield %73 : f32
      }
      outs(%21[d0, d1] : tensor<?x16xf32>) {ftensor.saved_bytes = -1 : i64}
    %33 = fgraph.slice %31 offsets [0, 1] sizes [%dim, 8] steps [1, 3] : tensor<?x24xf32> -> tensor<?x8xf32>
    %34 = ftensor.view %33 [%dim, 8] : tensor<?x8xf32> to tensor<?x8xf32>
    %35 = fgraph.concat %32, %34 axis 1 : (tensor<?x16xf32>, tensor<?x8xf32>) -> tensor<?x24xf32>
    %36 = ftensor.view %35 [%dim, 24] : tensor<?x24xf32> to tensor<?x24xf32>
    %37 = fgraph.slice %36 offsets [%13, 0] sizes [%11, 24] steps [1, 1] : tensor<?x24xf32> -> tensor<?x24xf32>
    %38 = ftensor.view %37 [%11, 24] : tensor<?x24xf32> to tensor<?x24xf32>
    %39 = ftensor.view %arg1 [50] : tensor<1x2x5x5xf32> to tensor<50xf32>
    %40 = tensor.empty() : tensor<50xf32>
    %41 = ftensor.kernel map loops [50]
      epilogue(%arg2 = %39[d0] : tensor<50xf32>) {
        %68 = fgraph.constant 5.000000e-01 : f32
        %69 = fgraph.mul %arg2, %68 : f32
        ftensor.yield %69 : f32
      }
      outs(%40[d0] : tensor<50xf32>)
    %42 = ftensor.view %41 [10, 5] : tensor<50xf32> to tensor<10x5xf32>
    %43 = tensor.empty() : tensor<10xf32>
    %44 = ftensor.kernel min loops [10, 5] over [1]
      prologue(%arg2 = %42[d0, d1] : tensor<10x5xf32>) {
        ftensor.yield %arg2 : f32
      }
      epilogue(%arg2: f32) {
        ftensor.yield %arg2 : f32
      }
      outs(%43[d0] : tensor<10xf32>)
    %45 = ftensor.kernel max loops [10, 5] over [1]
      prologue(%arg2 = %42[d0, d1] : tensor<10x5xf32>) {
        ftensor.yield %arg2 : f32
      }
      epilogue(%arg2: f32) {
        ftensor.yield %arg2 : f32
      }
      outs(%43[d0] : tensor<10xf32>)
    %46 = tensor.empty() : tensor<f32>
    %47:2 = ftensor.kernel min loops [10] over [0]
      prologue(%arg2 = %44[d0] : tensor<10xf32>) {
        ftensor.yield %arg2 : f32
      }
      epilogue(%arg2: f32) {
        %68 = fgraph.constant 0.000000e+00 : f32
        %69 = fgraph.min %arg2, %68 : f32
        %70 = fgraph.neg %69 : f32
        ftensor.yield %69, %70 : f32, f32
      }
      outs(%46[] : tensor<f32>, %46[] : tensor<f32>) {ftensor.saved_bytes = 4 : i64}
    %48 = tensor.empty() : tensor<i32>
    %49:3 = ftensor.kernel max loops [10] over [0]
      prologue(%arg2 = %45[d0] : tensor<10xf32>) {
        ftensor.yield %arg2 : f32
      }
      epilogue(%arg2: f32, %arg3 = %47#0[] : tensor<f32>, %arg4 = %47#1[] : tensor<f32>) {
        %68 = fgraph.constant 1.000000e+00 : f32
        %69 = fgraph.constant 2.550000e+02 : f32
        %70 = fgraph.constant 0.000000e+00 : f32
        %71 = fgraph.max %arg2, %70 : f32
        %72 = fgraph.sub %71, %arg3 : f32
        %73 = fgraph.compare eq %72, %70 : (f32, f32) -> i1
        %74 = fgraph.div %72, %69 : f32
        %75 = fgraph.select %73, %68, %74 : (i1, f32, f32) -> f32
        %76 = fgraph.div %arg4, %75 : f32
        %77 = fgraph.round %76 : f32
        %78 = fgraph.add %77, %70 : f32
        %79 = fgraph.max %78, %70 : f32
        %80 = fgraph.min %79, %69 : f32
        %81 = fgraph.cast %80 : f32 -> ui8
        %82 = fgraph.cast %81 : ui8 -> f32
        %83 = fgraph.cast %81 : ui8 -> i32
        ftensor.yield %75, %82, %83 : f32, f32, i32
      }
      outs(%46[] : tensor<f32>, %46[] : tensor<f32>, %48[] : tensor<i32>) {ftensor.saved_bytes = 38 : i64}
    %50 = tensor.empty() : tensor<50xi32>
    %51 = ftensor.kernel map loops [50]
      epilogue(%arg2 = %41[d0] : tensor<50xf32>, %arg3 = %49#0[] : tensor<f32>, %arg4 = %49#1[] : tensor<f32>, %arg5 = %49#2[] : tensor<i32>) {
        %68 = fgraph.constant 2.550000e+02 : f32
        %69 = fgraph.constant 0.000000e+00 : f32
        %70 = fgraph.div %arg2, %arg3 : f32
        %71 = fgraph.round %70 : f32
        %72 = fgraph.add %71, %arg4 : f32
        %73 = fgraph.max %72, %69 : f32
        %74 = fgraph.min %73, %68 : f32
        %75 = fgraph.cast %74 : f32 -> ui8
        %76 = fgraph.cast %75 : ui8 -> i32
        %77 = fgraph.sub %76, %arg5 : i32
        ftensor.yield %77 : i32
      }
      outs(%50[d0] : tensor<50xi32>) {ftensor.saved_bytes = 1250 : i64}
    %52 = ftensor.view %51 [10, 5] : tensor<50xi32> to tensor<10x5xi32>
    %53 = tensor.empty() : tensor<10x3xi32>
    %54 = ftensor.kernel dense loops [10, 3, 5] over [2]
      prologue(%arg2 = %52[d0, d2] : tensor<10x5xi32>, %arg3 = %1[d2, d1] : tensor<5x3xi32>) {
        ftensor.yield %arg2, %arg3 : i32, i32
      }
      epilogue(%arg2: i32) {
        ftensor.yield %arg2 : i32
      }
      outs(%53[d0, d1] : tensor<10x3xi32>) {fuse.reason = "oneDNN multiplies bytes by signed bytes, not i32 by i32"}
    %55 = ftensor.view %54 [1, 2, 5, 3] : tensor<10x3xi32> to tensor<1x2x5x3xi32>
    %56 = ftensor.view %arg1 [2, 25] : tensor<1x2x5x5xf32> to tensor<2x25xf32>
    %57 = tensor.empty() : tensor<25x2xf32>
    %58 = ftensor.kernel map loops [25, 2]
      epilogue(%arg2 = %56[d1, d0] : tensor<2x25xf32>) {
        ftensor.yield %arg2 : f32
      }
      outs(%57[d0, d1] : tensor<25x2xf32>) {fuse.reason = "it prepares an operand for onednn: the input has its channels first"}
    %59 = call @onednn_region_0(%58, %0) : (tensor<25x2xf32>, tensor<3x3x2x3xf32>) -> tensor<25x3xf32>
    %60 = ftensor.view %59 [1, 5, 5, 3] : tensor<25x3xf32> to tensor<1x5x5x3xf32>
    %61 = ftensor.windows %60 [1, 4, 4, 2, 2, 3] strides [1, 1] dilations [1, 1] pads [0, 0] : tensor<1x5x5x3xf32> to tensor<1x4x4x2x2x3xf32>
    %62 = ftensor.view %61 [16, 4, 3] : tensor<1x4x4x2x2x3xf32> to tensor<16x4x3xf32>
    %63 = tensor.empty() : tensor<3x16xf32>
    %64 = ftensor.kernel max_pool loops [3, 16, 4] over [2]
      prologue(%arg2 = %62[d1, d2, d0] : tensor<16x4x3xf32>) {
        ftensor.yield %arg2 : f32
      }
      epilogue(%arg2: f32) {
        ftensor.yield %arg2 : f32
      }
      outs(%63[d0, d1] : tensor<3x16xf32>) {ftensor.saved_bytes = 192 : i64, fuse.reason = "Fuse does not call oneDNN for pooling"}
    %65 = ftensor.view %64 [1, 3, 4, 4] : tensor<3x16xf32> to tensor<1x3x4x4xf32>
    %66 = fgraph.arg_max %31 axis 1 keep_dims : tensor<?x24xf32> -> tensor<?x1xi64>
    %67 = ftensor.view %66 [%dim, 1] : tensor<?x1xi64> to tensor<?x1xi64>
    return %36, %38, %67, %55, %65 : tensor<?x24xf32>, tensor<?x24xf32>, tensor<?x1xi64>, tensor<1x2x5x3xi32>, tensor<1x3x4x4xf32>
  }
  func.func private @onednn_region(%arg0: index, %arg1: tensor<?x16xf32>, %arg2: tensor<16xf32> {ftensor.constant}, %arg3: tensor<16xf32> {ftensor.constant}, %arg4: tensor<16x24xf32> {ftensor.constant}, %arg5: tensor<24xf32> {ftensor.constant}) -> (tensor<?x16xf32>, tensor<?x24xf32>) attributes {fuse.backend = "onednn"} {
    %0 = ftensor.view %arg1 [%arg0, 16] : tensor<?x16xf32> to tensor<?x16xf32>
    %1 = tensor.empty(%arg0) : tensor<?x16xf32>
    %2 = ftensor.kernel layer_norm loops [%arg0, 16] over [1] epsilon 9.9999997473787516E-6
      prologue(%arg6 = %0[d0, d1] : tensor<?x16xf32>) {
        ftensor.yield %arg6 : f32
      }
      epilogue(%arg6: f32, %arg7 = %arg2[d1] : tensor<16xf32>, %arg8 = %arg3[d1] : tensor<16xf32>) {
        %5 = fgraph.fma %arg6, %arg7, %arg8 : f32
        ftensor.yield %5 : f32
      }
      outs(%1[d0, d1] : tensor<?x16xf32>) {fuse.reason = "offload=all"}
    %3 = tensor.empty(%arg0) : tensor<?x24xf32>
    %4 = ftensor.kernel dense loops [%arg0, 24, 16] over [2]
      prologue(%arg6 = %2[d0, d2] : tensor<?x16xf32>, %arg7 = %arg4[d2, d1] : tensor<16x24xf32>) {
        ftensor.yield %arg6, %arg7 : f32, f32
      }
      epilogue(%arg6: f32, %arg7 = %arg5[d1] : tensor<24xf32>) {
        %5 = fgraph.add %arg6, %arg7 : f32
        ftensor.yield %5 : f32
      }
      outs(%3[d0, d1] : tensor<?x24xf32>) {fuse.reason = "offload=all"}
    return %2, %4 : tensor<?x16xf32>, tensor<?x24xf32>
  }
  func.func private @onednn_region_0(%arg0: tensor<25x2xf32>, %arg1: tensor<3x3x2x3xf32> {ftensor.constant}) -> tensor<25x3xf32> attributes {fuse.backend = "onednn"} {
    %0 = ftensor.view %arg0 [1, 5, 5, 2] : tensor<25x2xf32> to tensor<1x5x5x2xf32>
    %1 = ftensor.windows %0 [1, 5, 5, 3, 3, 2] strides [1, 1] dilations [1, 1] pads [1, 1] : tensor<1x5x5x2xf32> to tensor<1x5x5x3x3x2xf32>
    %2 = ftensor.view %1 [25, 18] : tensor<1x5x5x3x3x2xf32> to tensor<25x18xf32>
    %3 = ftensor.view %arg1 [18, 3] : tensor<3x3x2x3xf32> to tensor<18x3xf32>
    %4 = tensor.empty() : tensor<25x3xf32>
    %5 = ftensor.kernel conv loops [25, 3, 18] over [2]
      prologue(%arg2 = %2[d0, d2] : tensor<25x18xf32>, %arg3 = %3[d2, d1] : tensor<18x3xf32>) {
        ftensor.yield %arg2, %arg3 : f32, f32
      }
      epilogue(%arg2: f32) {
        %6 = fgraph.relu %arg2 : f32
        ftensor.yield %6 : f32
      }
      outs(%4[d0, d1] : tensor<25x3xf32>) {fuse.reason = "offload=all"}
    return %5 : tensor<25x3xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      weights: "0x0800000001EA33BECF2D11BE711F343E88D64BBE24713CBE0B8DF6BE5F0E603E61A5773ECB5712BE4EB6483DEA8CC6BEE5F010BE3CA7D33E32C9263D986F313F5BD371BE6C43323ED13C70BDBAD12D3EF6C70DBB6A662CBE144485BEBC786B3F4E15BEBC2AE11ABF074047BE374B503E439A19BEECF6D03EE7F7993E97313BBD931011BE62569ABE9C0757BE5846E2BECAFEB83EE654F43E5CF1C0BEAA81B5BE5CD207BF4A0C94BE11916EBF3C74AFBECA34C73E9661D4BD9F43833E183616BE2138073F8FCC743DC4B3EABDB306443F035BC7BD7594BBBE651B783DCAE13EBC96C9A33E1F908DBE8435773E6FFB823E111D4DBE2098483DFE347FBE7728343FCA4F58BE392F0BBE75B6A3BE2BA8D4BD050EE7BA65DD6B3EA08A3BBE6F4764BDA192D9BE8F2D7EBE62A5533F59EF9F3EB00D70BE996CCDBE7AD995BED63AD5BBACB12A3CE6AA64BE2B9EC5BE337ADA3EFDC10A3E7522E6BD029387BDF8AB22BE017D61BF11200E3D856FA4BE27039ABE49B044BE8DF6603E25CBB3BE3E4EDCBE0490443EFCBD673ECF4A93BEC1C42C3ED12DB3BD291DB93DFAAEC1BE7CDD7F3E11D2B83E7AB5433EA4852B3EF9DA90BF8421A03D3C23FABB84B034BDACB641BEA110883C7734FD3D4A12A2BD4B550EBEE3E3BC3ECEC8A9BE5A3B9E3E6444593D2B1577BE352AB2BD9F4F8DBE3C614F3E37C0D53D3C0C2BBEFD4CA9BED75FB93DEF0D933ED2E10BBD9484003EF507E7BDDE0EA63CD7F6B2BDD5A8B43DACE6E7BE34E5453E41458DBD2C54DC3D2816D1BD75D4C43DE3BEA4BE74A7B63E0DD502BF88A09FBE11CB903D4DB1E03E7CE1AA3DA15098BDD3E4DABE700A6BBD2366C3BBEFD5013FEB1D3F3E61DEEABE19A81B3FAEB1F2BDC31587BE6388E23E3C8F74BC6FBBE1BD106C863D61C6813E9293983E293BD3BEBF7B193F1D70913E2BFBE8BD087E7BBE1FD794BE809B173D131247BE23F86ABEA437793E7CFDDF3DB16CF2BD958F613E8407D23E591DA8BECE5439BE66C9903EC9DB5C3EA6488B3D438CB23E3A26A7BE1132E3BE751885BE0A95163DD08E74BE65AC15BE91C295BE89983EBED7559ABE70C5E13DC730743ECE9713BE2EB07EBD437E32BE4C33233E37DDDA3CCDDCF43EB743A8BEB7B8DE3DE864083E5674DDBDFE42333E03F5DCBE5DB9223F5623CEBE4B488D3E5634ACBE90C6B03EB967ECBD8AAB423DFD18833CA012A93E0A8FC5BD35E163BF757D69BEE6BE613DD44F07BE2D7D6C3E48F49B3EFE9435BD3ECFE4BE969BD43E665BA63EB2D2B7BDA3EA213F5D59D6BD5EA9AEBE8B893FBD258EA53E2BFE8FBEA5DA153FD8B489BE6999923E4342273E294E3DBD49F8A53E7D5EE6BEE585D03E87829CBCD8A226BE7225663EEDCCA23E2D7B6C3ED88F193FE1FFA53E8925C53EA1D825BE7CE5023DC0F22C3ECD69AEBB1F53B93D3EE6023E06AD813EC9B6F9BCA9EAD6BD65757EBE58F888BEA816B43E53B8CFBCD3BF713E6C46C7BEEFD914BFF223A1BE351FB03E840EA43E2801CC3D3A6D76BEF4BA20BDADF1B6BD9EF3D3BD567740BF0AC783BE159B69BD5EECE83E6585453D2B2DD73EBEE4F1BD7A409BBDE0BC95BFC8550E3E5A11283EEA74073F768815BEAC64E73CFABC58BE4FACB4BE18115BBE93F7D3BDFE31D03E71ED2D3AF9DA72BEE8562E3D04AD853D0EBD4FBEC699AF3E730611BFAA3383BDEC4E4C3E4F95CDBE4DF4DD3DA096C63E295E0B3EE6CD01BF96B35FBE2448BD3E144CB73DAAD541BB6D89073E99815D3EF9A359BEFC6BB2BDBF9C2F3D931A27BE3BFC23BD655AC73E3AA894BEBBF7133F6A55103F979703BFE5492DBDB98CD23D56BD69BEF1A863BE43DE91BD5513633EEE141DBE434A0C3FF828B23DCA16FCBC369BDE3EC264403ECAE3E23DE173CBBD69500B3F3F64793EACF379BDFE41F2BE3524E53DB1ADAFBEDFC803BFBC82ABBD94EFAC3D37FDC43ED589AD3DF49B773EAB4BBCBE1580DDBB81A1183DE670843E889D0E3D5803773ED8E31ABE70EDDB3DD8E4FE3D2EF7BFBEAEB3573DABD4C4BDE43B12BF1636933E7353DEBD57ED82BECBD2E7BD0ED2293D6A9DE73E13E64BBDA31F113E57FBD23E1FE8233EA721A43E436212BEC9DD6C3E587B8EBC9207A53E91259ABEEB7A6FBE8EE0C23EAFF270BDA18BDCBD59A4BE3C49D053BE1196CC3E"
    }
  }
#-}

