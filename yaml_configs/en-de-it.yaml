backbone: google-t5/t5-small
src_lang: en
tgt_lang: de
trans_layers: 2
data:
  it: {path_src: data/de-en/it/train.en.gz, path_tgt: data/de-en/it/train.de.gz}
  valid: {path_src: data/de-en/it/valid.en.gz, path_tgt: data/de-en/it/valid.de.gz}
save_model: runs/it
train_steps: 760
batch_size: 1536
learning_rate: 0.005
valid_steps: 760
save_checkpoint_steps: 100
