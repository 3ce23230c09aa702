// Continues a prompt of token ids with a causal language model, greedily:
//   last='logits[:,-1:]'
//   fuse-compile model.onnx -o out --name=llm --carry=auto --slice="$last"
//   cc generate.c -Iout -Lout -lllm -Wl,-rpath,"$PWD/out" -o generate
//   ./generate out/llm.weights 20 504 3575 282 4649 314

#include "llm.h"

#include <stdio.h>
#include <stdlib.h>

static int64_t findBest(const float *logits, int64_t count) {
  int64_t best = 0;
  for (int64_t token = 1; token < count; ++token)
    best = logits[token] > logits[best] ? token : best;
  return best;
}

/// Adds to `tokens`, of which the first `length` are the prompt, up to `end`.
static const char *generate(llm_state *state, int64_t *tokens,
                            const int64_t *mask, int64_t length, int64_t end) {
  // The first call allocates the logits, and the others write there again.
  llm_state_outputs out = {0};
  const char *error = NULL;
  for (; length < end; ++length) {
    // The state has the keys and values of all that it has seen.
    int64_t seen = llm_state_length(state);
    llm_state_inputs in = {.input_ids = {tokens + seen, {1, length - seen}},
                           .attention_mask = {mask, {1, length}}};
    error = llm_state_run(state, &in, &out);
    if (error)
      break;
    tokens[length] = findBest(out.logits.data, out.logits.dims[2]);
    printf("%lld\n", (long long)tokens[length]);
  }
  llm_state_free_outputs(&out);
  return error;
}

int main(int argc, char **argv) {
  int64_t length = argc - 3, count = argc > 3 ? strtoll(argv[2], NULL, 10) : 0;
  if (count <= 0 || count > INT32_MAX) {
    fprintf(stderr, "usage: generate WEIGHTS COUNT TOKEN...\n");
    return 2;
  }
  int64_t end = length + count;
  int64_t *tokens = calloc(2 * end, sizeof *tokens);
  if (!tokens) {
    perror("generate");
    return 1;
  }
  int64_t *mask = tokens + end;
  for (int64_t i = 0; i < end; ++i) {
    tokens[i] = i < length ? strtoll(argv[3 + i], NULL, 10) : 0;
    mask[i] = 1;
  }

  llm_handle *model = NULL;
  llm_state *state = NULL;
  const char *error = llm_load(argv[1], 0, &model);
  if (!error)
    error = llm_start(model, &state);
  if (!error)
    error = generate(state, tokens, mask, length, end);
  if (error)
    fprintf(stderr, "%s\n", error);
  llm_state_free(state);
  llm_unload(model);
  free(tokens);
  return error != NULL;
}
