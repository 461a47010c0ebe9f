backbone: google-t5/t5-small
src_lang: en
tgt_lang: de
data:
  captions: {path_src: data/de-en/captions/train.en.gz, path_tgt: data/de-en/captions/train.de.gz}
save_model: runs/captions
train_steps: 215
