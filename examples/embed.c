// Embeds two sentences with a BERT-style encoder, such as MiniLM:
//   fuse-compile model.onnx -o out --name=encoder
//   cc embed.c -Iout -Lout -lencoder -Wl,-rpath,"$PWD/out" -o embed
//   ./embed out/encoder.weights

#include "encoder.h"

#include <stdio.h>

int main(int argc, char **argv) {
  // "Hello!" and "The quick brown fox.", in BERT's vocabulary.
  int64_t tokens[2][7] = {{101, 7592, 999, 102},
                          {101, 1996, 4248, 2829, 4419, 1012, 102}};
  int64_t lengths[2] = {4, 7}, mask[7] = {1, 1, 1, 1, 1, 1, 1}, types[7] = {0};

  encoder_handle *model;
  const char *error = encoder_load(argc > 1 ? argv[1] : "", 0, &model);
  for (int i = 0; i < 2 && !error; ++i) {
    encoder_inputs in = {.input_ids = {tokens[i], {1, lengths[i]}},
                         .attention_mask = {mask, {1, lengths[i]}},
                         .token_type_ids = {types, {1, lengths[i]}}};
    encoder_outputs out = {0};
    error = encoder_run(model, &in, &out);
    if (error)
      break;
    const float *first = out.last_hidden_state.data;
    printf("%d tokens: %f %f %f\n", (int)out.last_hidden_state.dims[1],
           first[0], first[1], first[2]);
    encoder_free_outputs(&out);
  }
  if (error)
    fprintf(stderr, "%s\n", error);
  encoder_unload(model);
  return error != NULL;
}
