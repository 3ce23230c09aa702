// An encoder layer in TOSA: 2 sequences of 13 tokens, 40 features and 2 heads.

func.func @main(
    %x: tensor<2x13x40xf32>, %mask: tensor<2x1x1x13xf32>,
    %w_q: tensor<40x40xf32>, %b_q: tensor<40xf32>,
    %w_k: tensor<40x40xf32>, %b_k: tensor<40xf32>,
    %w_v: tensor<40x40xf32>, %b_v: tensor<40xf32>,
    %w_o: tensor<40x40xf32>, %b_o: tensor<40xf32>,
    %w_up: tensor<72x40xf32>, %b_up: tensor<72xf32>,
    %w_down: tensor<40x72xf32>, %b_down: tensor<40xf32>,
    %gamma1: tensor<40xf32>, %beta1: tensor<40xf32>,
    %gamma2: tensor<40xf32>, %beta2: tensor<40xf32>) -> tensor<2x13x40xf32> {
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %half = "tosa.const"() <{values = dense<0.5> : tensor<1x1x1xf32>}> : () -> tensor<1x1x1xf32>
  %one = "tosa.const"() <{values = dense<1.0> : tensor<1x1x1xf32>}> : () -> tensor<1x1x1xf32>
  %root_half = "tosa.const"() <{values = dense<0.707106769> : tensor<1x1x1xf32>}> : () -> tensor<1x1x1xf32>
  %per_feature = "tosa.const"() <{values = dense<0.025> : tensor<1x1x1xf32>}> : () -> tensor<1x1x1xf32>
  %epsilon = "tosa.const"() <{values = dense<1.0e-5> : tensor<1x1x1xf32>}> : () -> tensor<1x1x1xf32>
  %scale = "tosa.const"() <{values = dense<0.223606795> : tensor<1x1x1x1xf32>}> : () -> tensor<1x1x1x1xf32>
  %to_1x26x40 = tosa.const_shape {values = dense<[1, 26, 40]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_1x40x40 = tosa.const_shape {values = dense<[1, 40, 40]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_2x13x40 = tosa.const_shape {values = dense<[2, 13, 40]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_1x1x40 = tosa.const_shape {values = dense<[1, 1, 40]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_2x13x2x20 = tosa.const_shape {values = dense<[2, 13, 2, 20]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %to_4x13x20 = tosa.const_shape {values = dense<[4, 13, 20]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_4x20x13 = tosa.const_shape {values = dense<[4, 20, 13]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_2x2x13x13 = tosa.const_shape {values = dense<[2, 2, 13, 13]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %to_4x13x13 = tosa.const_shape {values = dense<[4, 13, 13]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_2x2x13x20 = tosa.const_shape {values = dense<[2, 2, 13, 20]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %to_1x40x72 = tosa.const_shape {values = dense<[1, 40, 72]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_2x13x72 = tosa.const_shape {values = dense<[2, 13, 72]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_1x1x72 = tosa.const_shape {values = dense<[1, 1, 72]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_1x26x72 = tosa.const_shape {values = dense<[1, 26, 72]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %to_1x72x40 = tosa.const_shape {values = dense<[1, 72, 40]> : tensor<3xindex>} : () -> !tosa.shape<3>

  // Queries, keys and values, with the heads in the batch.
  %rows = tosa.reshape %x, %to_1x26x40 : (tensor<2x13x40xf32>, !tosa.shape<3>) -> tensor<1x26x40xf32>
  %q_t = tosa.transpose %w_q {perms = array<i32: 1, 0>} : (tensor<40x40xf32>) -> tensor<40x40xf32>
  %q_w = tosa.reshape %q_t, %to_1x40x40 : (tensor<40x40xf32>, !tosa.shape<3>) -> tensor<1x40x40xf32>
  %q_sum = tosa.matmul %rows, %q_w, %zero, %zero
      : (tensor<1x26x40xf32>, tensor<1x40x40xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x26x40xf32>
  %q_batch = tosa.reshape %q_sum, %to_2x13x40 : (tensor<1x26x40xf32>, !tosa.shape<3>) -> tensor<2x13x40xf32>
  %q_b = tosa.reshape %b_q, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %q = tosa.add %q_batch, %q_b : (tensor<2x13x40xf32>, tensor<1x1x40xf32>) -> tensor<2x13x40xf32>
  %q_split = tosa.reshape %q, %to_2x13x2x20 : (tensor<2x13x40xf32>, !tosa.shape<4>) -> tensor<2x13x2x20xf32>
  %q_moved = tosa.transpose %q_split {perms = array<i32: 0, 2, 1, 3>}
      : (tensor<2x13x2x20xf32>) -> tensor<2x2x13x20xf32>
  %q_heads = tosa.reshape %q_moved, %to_4x13x20
      : (tensor<2x2x13x20xf32>, !tosa.shape<3>) -> tensor<4x13x20xf32>
  %k_t = tosa.transpose %w_k {perms = array<i32: 1, 0>} : (tensor<40x40xf32>) -> tensor<40x40xf32>
  %k_w = tosa.reshape %k_t, %to_1x40x40 : (tensor<40x40xf32>, !tosa.shape<3>) -> tensor<1x40x40xf32>
  %k_sum = tosa.matmul %rows, %k_w, %zero, %zero
      : (tensor<1x26x40xf32>, tensor<1x40x40xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x26x40xf32>
  %k_batch = tosa.reshape %k_sum, %to_2x13x40 : (tensor<1x26x40xf32>, !tosa.shape<3>) -> tensor<2x13x40xf32>
  %k_b = tosa.reshape %b_k, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %k = tosa.add %k_batch, %k_b : (tensor<2x13x40xf32>, tensor<1x1x40xf32>) -> tensor<2x13x40xf32>
  %k_split = tosa.reshape %k, %to_2x13x2x20 : (tensor<2x13x40xf32>, !tosa.shape<4>) -> tensor<2x13x2x20xf32>
  %k_moved = tosa.transpose %k_split {perms = array<i32: 0, 2, 3, 1>}
      : (tensor<2x13x2x20xf32>) -> tensor<2x2x20x13xf32>
  %k_heads = tosa.reshape %k_moved, %to_4x20x13
      : (tensor<2x2x20x13xf32>, !tosa.shape<3>) -> tensor<4x20x13xf32>
  %v_t = tosa.transpose %w_v {perms = array<i32: 1, 0>} : (tensor<40x40xf32>) -> tensor<40x40xf32>
  %v_w = tosa.reshape %v_t, %to_1x40x40 : (tensor<40x40xf32>, !tosa.shape<3>) -> tensor<1x40x40xf32>
  %v_sum = tosa.matmul %rows, %v_w, %zero, %zero
      : (tensor<1x26x40xf32>, tensor<1x40x40xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x26x40xf32>
  %v_batch = tosa.reshape %v_sum, %to_2x13x40 : (tensor<1x26x40xf32>, !tosa.shape<3>) -> tensor<2x13x40xf32>
  %v_b = tosa.reshape %b_v, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %v = tosa.add %v_batch, %v_b : (tensor<2x13x40xf32>, tensor<1x1x40xf32>) -> tensor<2x13x40xf32>
  %v_split = tosa.reshape %v, %to_2x13x2x20 : (tensor<2x13x40xf32>, !tosa.shape<4>) -> tensor<2x13x2x20xf32>
  %v_moved = tosa.transpose %v_split {perms = array<i32: 0, 2, 1, 3>}
      : (tensor<2x13x2x20xf32>) -> tensor<2x2x13x20xf32>
  %v_heads = tosa.reshape %v_moved, %to_4x13x20
      : (tensor<2x2x13x20xf32>, !tosa.shape<3>) -> tensor<4x13x20xf32>

  // Attention.
  %dots = tosa.matmul %q_heads, %k_heads, %zero, %zero
      : (tensor<4x13x20xf32>, tensor<4x20x13xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<4x13x13xf32>
  %by_head = tosa.reshape %dots, %to_2x2x13x13
      : (tensor<4x13x13xf32>, !tosa.shape<4>) -> tensor<2x2x13x13xf32>
  %scores = tosa.mul %by_head, %scale, %shift
      : (tensor<2x2x13x13xf32>, tensor<1x1x1x1xf32>, tensor<1xi8>) -> tensor<2x2x13x13xf32>
  %masked = tosa.add %scores, %mask : (tensor<2x2x13x13xf32>, tensor<2x1x1x13xf32>) -> tensor<2x2x13x13xf32>
  %max = tosa.reduce_max %masked {axis = 3 : i32} : (tensor<2x2x13x13xf32>) -> tensor<2x2x13x1xf32>
  %shifted = tosa.sub %masked, %max : (tensor<2x2x13x13xf32>, tensor<2x2x13x1xf32>) -> tensor<2x2x13x13xf32>
  %exp = tosa.exp %shifted : (tensor<2x2x13x13xf32>) -> tensor<2x2x13x13xf32>
  %exps = tosa.reduce_sum %exp {axis = 3 : i32} : (tensor<2x2x13x13xf32>) -> tensor<2x2x13x1xf32>
  %share = tosa.reciprocal %exps : (tensor<2x2x13x1xf32>) -> tensor<2x2x13x1xf32>
  %softmax = tosa.mul %exp, %share, %shift
      : (tensor<2x2x13x13xf32>, tensor<2x2x13x1xf32>, tensor<1xi8>) -> tensor<2x2x13x13xf32>
  %weights = tosa.reshape %softmax, %to_4x13x13
      : (tensor<2x2x13x13xf32>, !tosa.shape<3>) -> tensor<4x13x13xf32>
  %mixed = tosa.matmul %weights, %v_heads, %zero, %zero
      : (tensor<4x13x13xf32>, tensor<4x13x20xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<4x13x20xf32>
  %heads = tosa.reshape %mixed, %to_2x2x13x20 : (tensor<4x13x20xf32>, !tosa.shape<4>) -> tensor<2x2x13x20xf32>
  %tokens = tosa.transpose %heads {perms = array<i32: 0, 2, 1, 3>}
      : (tensor<2x2x13x20xf32>) -> tensor<2x13x2x20xf32>
  %context = tosa.reshape %tokens, %to_1x26x40
      : (tensor<2x13x2x20xf32>, !tosa.shape<3>) -> tensor<1x26x40xf32>
  %o_t = tosa.transpose %w_o {perms = array<i32: 1, 0>} : (tensor<40x40xf32>) -> tensor<40x40xf32>
  %o_w = tosa.reshape %o_t, %to_1x40x40 : (tensor<40x40xf32>, !tosa.shape<3>) -> tensor<1x40x40xf32>
  %o_sum = tosa.matmul %context, %o_w, %zero, %zero
      : (tensor<1x26x40xf32>, tensor<1x40x40xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x26x40xf32>
  %o_batch = tosa.reshape %o_sum, %to_2x13x40 : (tensor<1x26x40xf32>, !tosa.shape<3>) -> tensor<2x13x40xf32>
  %o_b = tosa.reshape %b_o, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %o = tosa.add %o_batch, %o_b : (tensor<2x13x40xf32>, tensor<1x1x40xf32>) -> tensor<2x13x40xf32>

  // The first norm.
  %sum1 = tosa.add %o, %x : (tensor<2x13x40xf32>, tensor<2x13x40xf32>) -> tensor<2x13x40xf32>
  %total1 = tosa.reduce_sum %sum1 {axis = 2 : i32} : (tensor<2x13x40xf32>) -> tensor<2x13x1xf32>
  %mean1 = tosa.mul %total1, %per_feature, %shift
      : (tensor<2x13x1xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<2x13x1xf32>
  %d1 = tosa.sub %sum1, %mean1 : (tensor<2x13x40xf32>, tensor<2x13x1xf32>) -> tensor<2x13x40xf32>
  %square1 = tosa.mul %d1, %d1, %shift
      : (tensor<2x13x40xf32>, tensor<2x13x40xf32>, tensor<1xi8>) -> tensor<2x13x40xf32>
  %squares1 = tosa.reduce_sum %square1 {axis = 2 : i32} : (tensor<2x13x40xf32>) -> tensor<2x13x1xf32>
  %variance1 = tosa.mul %squares1, %per_feature, %shift
      : (tensor<2x13x1xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<2x13x1xf32>
  %padded1 = tosa.add %variance1, %epsilon : (tensor<2x13x1xf32>, tensor<1x1x1xf32>) -> tensor<2x13x1xf32>
  %inverse1 = tosa.rsqrt %padded1 : (tensor<2x13x1xf32>) -> tensor<2x13x1xf32>
  %unit1 = tosa.mul %d1, %inverse1, %shift
      : (tensor<2x13x40xf32>, tensor<2x13x1xf32>, tensor<1xi8>) -> tensor<2x13x40xf32>
  %g1 = tosa.reshape %gamma1, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %b1 = tosa.reshape %beta1, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %scaled1 = tosa.mul %unit1, %g1, %shift
      : (tensor<2x13x40xf32>, tensor<1x1x40xf32>, tensor<1xi8>) -> tensor<2x13x40xf32>
  %norm1 = tosa.add %scaled1, %b1 : (tensor<2x13x40xf32>, tensor<1x1x40xf32>) -> tensor<2x13x40xf32>

  // The feed-forward layers, with GELU.
  %up_rows = tosa.reshape %norm1, %to_1x26x40 : (tensor<2x13x40xf32>, !tosa.shape<3>) -> tensor<1x26x40xf32>
  %up_t = tosa.transpose %w_up {perms = array<i32: 1, 0>} : (tensor<72x40xf32>) -> tensor<40x72xf32>
  %up_w = tosa.reshape %up_t, %to_1x40x72 : (tensor<40x72xf32>, !tosa.shape<3>) -> tensor<1x40x72xf32>
  %up_sum = tosa.matmul %up_rows, %up_w, %zero, %zero
      : (tensor<1x26x40xf32>, tensor<1x40x72xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x26x72xf32>
  %up_batch = tosa.reshape %up_sum, %to_2x13x72 : (tensor<1x26x72xf32>, !tosa.shape<3>) -> tensor<2x13x72xf32>
  %up_b = tosa.reshape %b_up, %to_1x1x72 : (tensor<72xf32>, !tosa.shape<3>) -> tensor<1x1x72xf32>
  %up = tosa.add %up_batch, %up_b : (tensor<2x13x72xf32>, tensor<1x1x72xf32>) -> tensor<2x13x72xf32>
  %z = tosa.mul %up, %root_half, %shift
      : (tensor<2x13x72xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<2x13x72xf32>
  %erf = tosa.erf %z : (tensor<2x13x72xf32>) -> tensor<2x13x72xf32>
  %twice = tosa.add %erf, %one : (tensor<2x13x72xf32>, tensor<1x1x1xf32>) -> tensor<2x13x72xf32>
  %cdf = tosa.mul %twice, %half, %shift
      : (tensor<2x13x72xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<2x13x72xf32>
  %gelu = tosa.mul %up, %cdf, %shift
      : (tensor<2x13x72xf32>, tensor<2x13x72xf32>, tensor<1xi8>) -> tensor<2x13x72xf32>
  %down_rows = tosa.reshape %gelu, %to_1x26x72 : (tensor<2x13x72xf32>, !tosa.shape<3>) -> tensor<1x26x72xf32>
  %down_t = tosa.transpose %w_down {perms = array<i32: 1, 0>} : (tensor<40x72xf32>) -> tensor<72x40xf32>
  %down_w = tosa.reshape %down_t, %to_1x72x40 : (tensor<72x40xf32>, !tosa.shape<3>) -> tensor<1x72x40xf32>
  %down_sum = tosa.matmul %down_rows, %down_w, %zero, %zero
      : (tensor<1x26x72xf32>, tensor<1x72x40xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x26x40xf32>
  %down_batch = tosa.reshape %down_sum, %to_2x13x40
      : (tensor<1x26x40xf32>, !tosa.shape<3>) -> tensor<2x13x40xf32>
  %down_b = tosa.reshape %b_down, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %down = tosa.add %down_batch, %down_b : (tensor<2x13x40xf32>, tensor<1x1x40xf32>) -> tensor<2x13x40xf32>

  // The second norm.
  %sum2 = tosa.add %down, %norm1 : (tensor<2x13x40xf32>, tensor<2x13x40xf32>) -> tensor<2x13x40xf32>
  %total2 = tosa.reduce_sum %sum2 {axis = 2 : i32} : (tensor<2x13x40xf32>) -> tensor<2x13x1xf32>
  %mean2 = tosa.mul %total2, %per_feature, %shift
      : (tensor<2x13x1xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<2x13x1xf32>
  %d2 = tosa.sub %sum2, %mean2 : (tensor<2x13x40xf32>, tensor<2x13x1xf32>) -> tensor<2x13x40xf32>
  %square2 = tosa.mul %d2, %d2, %shift
      : (tensor<2x13x40xf32>, tensor<2x13x40xf32>, tensor<1xi8>) -> tensor<2x13x40xf32>
  %squares2 = tosa.reduce_sum %square2 {axis = 2 : i32} : (tensor<2x13x40xf32>) -> tensor<2x13x1xf32>
  %variance2 = tosa.mul %squares2, %per_feature, %shift
      : (tensor<2x13x1xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<2x13x1xf32>
  %padded2 = tosa.add %variance2, %epsilon : (tensor<2x13x1xf32>, tensor<1x1x1xf32>) -> tensor<2x13x1xf32>
  %inverse2 = tosa.rsqrt %padded2 : (tensor<2x13x1xf32>) -> tensor<2x13x1xf32>
  %unit2 = tosa.mul %d2, %inverse2, %shift
      : (tensor<2x13x40xf32>, tensor<2x13x1xf32>, tensor<1xi8>) -> tensor<2x13x40xf32>
  %g2 = tosa.reshape %gamma2, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %b2 = tosa.reshape %beta2, %to_1x1x40 : (tensor<40xf32>, !tosa.shape<3>) -> tensor<1x1x40xf32>
  %scaled2 = tosa.mul %unit2, %g2, %shift
      : (tensor<2x13x40xf32>, tensor<1x1x40xf32>, tensor<1xi8>) -> tensor<2x13x40xf32>
  %norm2 = tosa.add %scaled2, %b2 : (tensor<2x13x40xf32>, tensor<1x1x40xf32>) -> tensor<2x13x40xf32>
  return %norm2 : tensor<2x13x40xf32>
}
