backbone: runs/paper/pretrain-en-de-big_step_1000000.pt
trans_layers: 6
trans_init: random
backbone_dropout: true
src_lang: en
tgt_lang: de
data:
  train:
    path_src: data/paper/en-de/train.en.gz
    path_tgt: data/paper/en-de/train.de.gz
  valid:
    path_src: data/paper/en-de/valid.en.gz
    path_tgt: data/paper/en-de/valid.de.gz
save_model: runs/paper/monmt-en-de-big
batch_size: 4096
accum_count: 8
optim: adam
adam_beta2: 0.98
absolute_rate: true
decay_method: noam
warmup_steps: 4000
learning_rate: 1.012  # a peak of 5e-4
dropout: 0.3
label_smoothing: 0.1
full_softmax: true
train_steps: 300000
valid_steps: 2000
early_stopping: 20
save_checkpoint_steps: 2000
keep_checkpoint: 5
gpu_ranks: [0]
