backbone: google-t5/t5-small
src_lang: en
tgt_lang: de
trans_layers: 1
data:
  medical: {path_src: data/de-en/medical/train.en.gz, path_tgt: data/de-en/medical/train.de.gz}
  valid: {path_src: data/de-en/medical/valid.en.gz, path_tgt: data/de-en/medical/valid.de.gz}
save_model: runs/medical
train_steps: 560
batch_size: 1536
learning_rate: 0.006
valid_steps: 560
save_checkpoint_steps: 100
