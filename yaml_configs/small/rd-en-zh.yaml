# A tiny model for timing translation into Chinese: python -m tools.benchmarks translation
backbone: random
hidden_size: 128
heads: 4
transformer_ff: 384
layers: 2
src_lang: en
tgt_lang: zh
data:
  law: {path_src: data/en-zh/law/train.en.gz, path_tgt: data/en-zh/law/train.zh.gz}
save_model: runs/small/en-zh
train_steps: 800
dropout: 0
label_smoothing: 0
