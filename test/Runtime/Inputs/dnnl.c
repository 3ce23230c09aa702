// Checks the runtime's oneDNN part against plain loops, with nothing of MLIR's,
// so that it builds in seconds against any version of oneDNN.

#include "Fuse/Runtime/DNNL.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                     \
  ((condition)                                                                 \
       ? (void)0                                                               \
       : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum { Depth = 19, Columns = 37, MostRows = FUSE_DNNL_CACHE_SIZE + 20 };

static float x[MostRows][Depth], weights[Columns][Depth], bias[Columns];
static float residual[MostRows][Columns];
/// What the runtime is given as constant weights, and may copy.
static float givenWeights[Columns][Depth];

static void randomize(float *values, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof *values; ++i)
    values[i] = (float)drand48() - 0.5F;
}

static bool isNear(float got, double wanted) {
  return fabs(got - wanted) < 1e-5;
}

static int64_t address(const void *data) { return (int64_t)(intptr_t)data; }

/// Plans and runs, as an entry would. Returns null, or why that failed.
static const char *invoke(FuseState *state, const int64_t *words) {
  enum { Used = 100 };
  FuseCall call = {.threads = 2, .workspaceBytes = Used, .state = state};
  int32_t status = fuseDnnlPlan(&call, words, Used);
  if (status == FUSE_OK) {
    call.workspace = fuseAllocate(call.workspaceBytes);
    status = fuseDnnlRun(&call, words, Used, 0);
    for (int i = 0; i < Used; ++i)
      REQUIRE(((char *)call.workspace)[i] == 0);
    fuseRelease(call.workspace, call.workspaceBytes);
  }
  REQUIRE(status == (call.message ? FUSE_LIBRARY_ERROR : FUSE_OK));
  return call.message;
}

/// gelu(x * transpose(weights) + bias) + residual
static void checkDense(FuseState *state, int64_t rows) {
  float y[MostRows + 1][Columns];
  y[rows][0] = 7;
  // clang-format off
  int64_t words[] = {
      FUSE_DNNL_VERSION, FUSE_DNNL_MATMUL, /*constant=*/1, 2,
      FUSE_DNNL_GELU_ERF, FUSE_DNNL_ADD,
      2, 0, rows, Depth, Depth, 1,
      2, 0, Depth, Columns, 1, Depth,
      2, 0, 1, Columns, 1, 1,
      0, 0,
      2, 0, rows, Columns, Columns, 1,
      2, 0, rows, Columns, Columns, 1,
      address(x), address(givenWeights), address(bias), address(y),
      address(residual)};
  // clang-format on
  REQUIRE(!invoke(state, words));
  REQUIRE(y[rows][0] == 7);
  for (int m = 0; m < rows; ++m) {
    for (int n = 0; n < Columns; ++n) {
      double sum = bias[n];
      for (int k = 0; k < Depth; ++k)
        sum += (double)x[m][k] * weights[n][k];
      REQUIRE(
          isNear(y[m][n], sum / 2 * (1 + erf(sum / sqrt(2))) + residual[m][n]));
    }
  }
}

static void *checkManyShapes(void *state) {
  for (int64_t rows = 0; rows <= MostRows; ++rows)
    checkDense(state, rows);
  return NULL;
}

/// More shapes than the cache holds, from several threads.
static void checkSharing(FuseState *state) {
  checkDense(state, 5);
  // oneDNN prefers another layout, so every shape must read the one copy.
  memset(givenWeights, 0, sizeof givenWeights);
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i)
    REQUIRE(pthread_create(&threads[i], NULL, checkManyShapes, state) == 0);
  checkManyShapes(state);
  for (int i = 0; i < 2; ++i)
    REQUIRE(pthread_join(threads[i], NULL) == 0);
}

static void checkNormalizations(FuseState *state) {
  enum { Rows = 3 };
  float normed[Rows][Depth], shares[Rows][Depth];
  const int64_t half = 0x3F000000;
  // clang-format off
  int64_t norm[] = {
      FUSE_DNNL_VERSION, FUSE_DNNL_LAYER_NORM, half, 0,
      2, 0, Rows, Depth, Depth, 1,
      0, 0, 0,
      1, /*offset=*/2, Depth, 1,
      2, 0, Rows, Depth, Depth, 1,
      address(x), address(bias), address(normed)};
  int64_t softmax[] = {
      FUSE_DNNL_VERSION, FUSE_DNNL_SOFTMAX, 1, 0,
      2, 0, Rows, Depth, Depth, 1,
      0, 0, 0, 0,
      2, 0, Rows, Depth, Depth, 1,
      address(x), address(shares)};
  // clang-format on
  REQUIRE(!fuseDnnlCheck(norm) && !invoke(state, norm));
  REQUIRE(!fuseDnnlCheck(softmax) && !invoke(state, softmax));
  for (int m = 0; m < Rows; ++m) {
    double mean = 0, variance = 0, total = 0;
    for (int k = 0; k < Depth; ++k)
      mean += (double)x[m][k] / Depth;
    for (int k = 0; k < Depth; ++k) {
      variance += pow(x[m][k] - mean, 2) / Depth;
      total += expf(x[m][k]);
    }
    for (int k = 0; k < Depth; ++k) {
      REQUIRE(isNear(normed[m][k],
                     (x[m][k] - mean) / sqrt(variance + 0.5) + bias[k + 2]));
      REQUIRE(isNear(shares[m][k], expf(x[m][k]) / total));
    }
  }
}

static void checkErrors(FuseState *state) {
  enum { DepthOfSrc = 7, StrideOfSrc = 8 };
  float y[2][3];
  // clang-format off
  int64_t words[] = {
      FUSE_DNNL_VERSION, FUSE_DNNL_MATMUL, 0, 0,
      2, 0, 2, 4, 4, 1,
      2, 0, 4, 3, 3, 1,
      0, 0, 0,
      2, 0, 2, 3, 3, 1,
      address(x), address(weights), address(y)};
  // clang-format on
  REQUIRE(!fuseDnnlCheck(words) && !invoke(state, words));
  REQUIRE(strstr(invoke(NULL, words), "needs a state"));
  FuseCall unplanned = {.threads = 1, .state = state};
  REQUIRE(fuseDnnlRun(&unplanned, words, 64, 0) == FUSE_LIBRARY_ERROR);
  REQUIRE(strstr(unplanned.message, "workspaceBytes"));

  words[StrideOfSrc] = 8;
  words[StrideOfSrc + 1] = 2;
  REQUIRE(strstr(fuseDnnlCheck(words), "reference implementation"));
  words[DepthOfSrc] = 3;
  REQUIRE(strstr(invoke(state, words), "refuses the sizes"));
  ++words[FUSE_DNNL_WORD_VERSION];
  REQUIRE(strstr(invoke(state, words), "does not know"));
}

static int64_t pick(int64_t least, int64_t most) {
  return least + lrand48() % (most - least + 1);
}

static int64_t *appendLayout(int64_t *word, int rank, const int64_t *sizes) {
  word[0] = rank;
  word[1] = 0;
  for (int64_t i = rank - 1, stride = 1; i >= 0; stride *= sizes[i--]) {
    word[2 + i] = sizes[i];
    word[2 + rank + i] = stride;
  }
  return word + 2 + rank + rank;
}

/// Square images, and windows with the same steps along both axes.
typedef struct Convolution {
  int64_t batch, size, taps, stride, dilation, pad, groups, depth, columns;
} Convolution;

enum { MostElements = 1 << 15 };
static float image[MostElements], filters[MostElements], other[MostElements];

static double sumWindow(const Convolution *c, int64_t n, int64_t row,
                        int64_t column, int64_t channel) {
  double sum = 0;
  for (int64_t tap = 0; tap < c->taps * c->taps; ++tap) {
    int64_t i = row * c->stride + tap / c->taps * c->dilation - c->pad;
    int64_t j = column * c->stride + tap % c->taps * c->dilation - c->pad;
    if (i < 0 || i >= c->size || j < 0 || j >= c->size)
      continue;
    int64_t group =
        ((n * c->size + i) * c->size + j) * c->groups + channel / c->columns;
    for (int64_t k = 0; k < c->depth; ++k)
      sum += (double)image[group * c->depth + k] *
             filters[(tap * c->depth + k) * c->groups * c->columns + channel];
  }
  return sum;
}

/// abs(convolution + bias - other), where that is a scalar, a value for each
/// channel or a residual. Returns whether oneDNN took it.
static bool checkConvolution(FuseState *state) {
  static const int64_t kChannels[] = {1, 1, 3, 8, 11, 16};
  Convolution c = {pick(1, 2),
                   pick(1, 7),
                   pick(1, 3),
                   pick(1, 2),
                   pick(1, 2),
                   pick(0, 1),
                   kChannels[pick(0, 5)],
                   kChannels[pick(0, 5)],
                   kChannels[pick(0, 5)]};
  int64_t room = c.size + 2 * c.pad - (c.taps - 1) * c.dilation - 1;
  int64_t size = room / c.stride + 1, channels = c.groups * c.columns;
  int64_t count = c.batch * size * size * channels;
  if (room < 0 || count >= MostElements ||
      c.taps * c.taps * c.depth * channels > MostElements)
    return false;
  int64_t dst[] = {c.batch, size, size, channels}, form = pick(0, 2);
  int64_t row[] = {1, 1, 1, form ? channels : 1};
  static float y[MostElements];
  y[count] = 7;

  int64_t words[96] = {
      FUSE_DNNL_VERSION, FUSE_DNNL_CONVOLUTION, /*constant=*/pick(0, 3) > 0, 2,
      FUSE_DNNL_SUB,     FUSE_DNNL_ABS};
  int64_t *word =
      appendLayout(words + FUSE_DNNL_HEADER_WORDS + 2, 4,
                   (int64_t[]){c.batch, c.size, c.size, c.groups * c.depth});
  word =
      appendLayout(word, c.groups > 1 ? 5 : 4,
                   (int64_t[]){c.taps, c.taps, c.depth,
                               c.groups > 1 ? c.groups : c.columns, c.columns});
  word = appendLayout(word, 1, &channels) + 2; // No scale or shift.
  word = appendLayout(word, 4, dst);
  word = appendLayout(word, 4, form == 2 ? dst : row);
  int64_t rest[] = {c.stride,
                    c.stride,
                    c.dilation,
                    c.dilation,
                    c.pad,
                    c.pad,
                    address(image),
                    address(filters),
                    address(residual),
                    address(y),
                    address(other)};
  memcpy(word, rest, sizeof rest);
  if (fuseDnnlCheck(words))
    return false;

  REQUIRE(!invoke(state, words));
  REQUIRE(y[count] == 7);
  const float *biases = (const float *)residual;
  for (int64_t i = 0; i < count; ++i) {
    int64_t pixel = i / channels, channel = i % channels;
    double sum = sumWindow(&c, pixel / size / size, pixel / size % size,
                           pixel % size, channel);
    REQUIRE(isNear(y[i], fabs(sum + biases[channel] -
                              other[form == 2 ? i : form * channel])));
  }
  return true;
}

static void checkConvolutions(FuseState *state) {
  enum { Tries = 400 };
  randomize(image, sizeof image);
  randomize(filters, sizeof filters);
  randomize(other, sizeof other);
  int taken = 0;
  for (int i = 0; i < Tries; ++i)
    taken += checkConvolution(state);
  REQUIRE(taken > Tries / 4);
}

int main(void) {
  randomize(&x[0][0], sizeof x);
  randomize(&weights[0][0], sizeof weights);
  randomize(bias, sizeof bias);
  randomize(&residual[0][0], sizeof residual);
  memcpy(givenWeights, weights, sizeof weights);

  FuseState *state = fuseCreateState();
  checkSharing(state);
  checkNormalizations(state);
  checkConvolutions(state);
  checkErrors(state);
  fuseDestroyState(state);
  int version = (int)fuseDnnlGetLibraryVersion();
  printf("passed with oneDNN %d.%d\n", version / 10000, version / 100 % 100);
  return 0;
}
