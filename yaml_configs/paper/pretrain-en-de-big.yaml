backbone: random
hidden_size: 1024
heads: 16
transformer_ff: 4096
layers: 6
post_norm: true
src_vocab_size: 32000
data:
  en: {path_src: data/paper/mono/train.en.gz, lang: en}
  de: {path_src: data/paper/mono/train.de.gz, lang: de}
  valid: {path_src: data/paper/en-de/valid.de.gz, lang: de}
save_model: runs/paper/pretrain-en-de-big
batch_size: 4096
accum_count: 8
optim: adam
adam_beta2: 0.98
absolute_rate: true
decay_method: noam
warmup_steps: 4000
learning_rate: 1.012  # a peak of 5e-4
dropout: 0.1
label_smoothing: 0.1
full_softmax: true
train_steps: 1000000
valid_steps: 10000
save_checkpoint_steps: 10000
keep_checkpoint: 2
gpu_ranks: [0]
