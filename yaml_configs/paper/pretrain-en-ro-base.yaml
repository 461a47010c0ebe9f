backbone: random
hidden_size: 512
heads: 8
transformer_ff: 2048
layers: 6
post_norm: true
src_vocab_size: 32000
data:
  en: {path_src: data/paper/mono/train.en.gz, lang: en}
  ro: {path_src: data/paper/mono/train.ro.gz, lang: ro}
  valid: {path_src: data/paper/en-ro/valid.ro.gz, lang: ro}
save_model: runs/paper/pretrain-en-ro-base
batch_size: 4096
accum_count: 8
optim: adam
adam_beta2: 0.98
absolute_rate: true
decay_method: noam
warmup_steps: 4000
learning_rate: 0.7155  # a peak of 5e-4
dropout: 0.1
label_smoothing: 0.1
full_softmax: true
train_steps: 1000000
valid_steps: 10000
save_checkpoint_steps: 10000
keep_checkpoint: 2
gpu_ranks: [0]
