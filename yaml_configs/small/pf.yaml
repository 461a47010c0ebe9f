# PF: the pretrained model, fine-tuned in full.
backbone: runs/small/pretrained_step_5000.pt
train_backbone: true
src_lang: de
tgt_lang: en
data:
  train:
    path_src: data/de-en/captions/train.de.gz
    path_tgt: data/de-en/captions/train.en.gz
  valid:
    path_src: data/de-en/captions/valid.de.gz
    path_tgt: data/de-en/captions/valid.en.gz
save_model: runs/small/pf-captions
train_steps: 150
batch_size: 2048
dropout: 0
label_smoothing: 0
