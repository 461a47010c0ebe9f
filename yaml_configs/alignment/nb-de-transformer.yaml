# Table 2's baseline: bert-base's shape, with 24 decoder layers.
backbone: random
hidden_size: 768
heads: 12
transformer_ff: 3072
pos_ffn_activation_fn: gelu
enc_layers: 12
dec_layers: 24
src_vocab_size: 30000
batch_size: 1024
src_lang: nb
tgt_lang: de
data:
  train: {path_src: data/de-nb/it/train.nb.gz, path_tgt: data/de-nb/it/train.de.gz}
  valid: {path_src: data/de-nb/it/valid.nb.gz, path_tgt: data/de-nb/it/valid.de.gz}
save_model: runs/alignment/nb-de-transformer
train_steps: 20000
accum_count: 4
early_stopping: 4
keep_checkpoint: 2
gpu_ranks: [0]
