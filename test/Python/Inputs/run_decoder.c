// Feeds tokens to a library's state, and writes the logits of each call:
//   run_decoder WEIGHTS LENGTH... < TOKENS
// Each LENGTH is that of one call's part of the tokens, which are int64_t.

#include "model.h"

#include <stdio.h>
#include <stdlib.h>

enum { MaxTokens = 256 };

int main(int argc, char **argv) {
  int64_t tokens[MaxTokens], mask[MaxTokens];
  size_t count = fread(tokens, sizeof *tokens, MaxTokens, stdin);
  for (size_t i = 0; i < count; ++i)
    mask[i] = 1;

  model_handle *model = NULL;
  model_state *state = NULL;
  const char *error = model_load(argv[1], /*threads=*/2, &model);
  if (!error)
    error = model_start(model, &state);
  for (int call = 2; call < argc && !error; ++call) {
    int64_t seen = model_state_length(state);
    int64_t length = strtoll(argv[call], NULL, 10);
    model_state_inputs in = {.input_ids = {tokens + seen, {1, length}},
                             .attention_mask = {mask, {1, seen + length}}};
    model_state_outputs out = {0};
    error = model_state_run(state, &in, &out);
    if (!error)
      fwrite(out.logits.data, sizeof(float), length * out.logits.dims[2],
             stdout);
    model_state_free_outputs(&out);
  }
  if (error)
    fprintf(stderr, "%s\n", error);
  model_state_free(state);
  model_unload(model);
  return error != NULL;
}
