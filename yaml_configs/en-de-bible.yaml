backbone: google-t5/t5-small
src_lang: en
tgt_lang: de
trans_layers: 2
data:
  bible: {path_src: data/de-en/bible/train.en.gz, path_tgt: data/de-en/bible/train.de.gz}
  valid: {path_src: data/de-en/bible/valid.en.gz, path_tgt: data/de-en/bible/valid.de.gz}
save_model: runs/bible
train_steps: 680
batch_size: 1536
learning_rate: 0.005
valid_steps: 680
save_checkpoint_steps: 100
