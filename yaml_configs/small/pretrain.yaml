# MoNMT in small, step 1. For each language: cat data/de-en/*/train.de.gz > runs/small/mono.de.gz
backbone: random
hidden_size: 192
heads: 4
transformer_ff: 512
enc_layers: 3
dec_layers: 3
src_vocab_size: 8000
data:
  german: {path_src: runs/small/mono.de.gz, lang: de}
  english: {path_src: runs/small/mono.en.gz, lang: en}
  valid: {path_src: data/de-en/news/valid.en.gz, lang: en}
save_model: runs/small/pretrained
train_steps: 5000
dropout: 0
label_smoothing: 0
valid_steps: 2500
keep_checkpoint: 2
