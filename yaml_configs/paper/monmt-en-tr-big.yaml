backbone: runs/paper/pretrain-en-tr-big_step_1000000.pt
trans_layers: 6
trans_init: random
backbone_dropout: true
src_lang: en
tgt_lang: tr
data:
  train:
    path_src: data/paper/en-tr/train.en.gz
    path_tgt: data/paper/en-tr/train.tr.gz
  valid:
    path_src: data/paper/en-tr/valid.en.gz
    path_tgt: data/paper/en-tr/valid.tr.gz
save_model: runs/paper/monmt-en-tr-big
batch_size: 4096
accum_count: 2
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
valid_steps: 500
early_stopping: 20
save_checkpoint_steps: 500
keep_checkpoint: 5
gpu_ranks: [0]
