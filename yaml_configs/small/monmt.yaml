# MoNMT: Trans between the pretrained Enc and Dec.
backbone: runs/small/pretrained_step_5000.pt
trans_layers: 3
model_dtype: fp32
src_lang: de
tgt_lang: en
data:
  train:
    path_src: data/de-en/captions/train.de.gz
    path_tgt: data/de-en/captions/train.en.gz
  valid:
    path_src: data/de-en/captions/valid.de.gz
    path_tgt: data/de-en/captions/valid.en.gz
save_model: runs/small/monmt-captions
train_steps: 150
batch_size: 2048
