backbone: google-t5/t5-small
src_lang: en
tgt_lang: de
data:
  captions: {path_src: data/de-en/captions/train.en.gz, path_tgt: data/de-en/captions/train.de.gz}
  valid: {path_src: data/de-en/captions/valid.en.gz, path_tgt: data/de-en/captions/valid.de.gz}
save_model: runs/captions
train_steps: 190
