# RD: the same model and vocabulary as pretrain.yaml, from random weights.
backbone: random
hidden_size: 192
heads: 4
transformer_ff: 512
enc_layers: 3
dec_layers: 3
src_subword_model: runs/small/pretrained.spm
src_lang: de
tgt_lang: en
data:
  train:
    path_src: data/de-en/captions/train.de.gz
    path_tgt: data/de-en/captions/train.en.gz
  valid:
    path_src: data/de-en/captions/valid.de.gz
    path_tgt: data/de-en/captions/valid.en.gz
save_model: runs/small/rd-captions
train_steps: 150
batch_size: 2048
dropout: 0
label_smoothing: 0
