backbone: google-t5/t5-small
src_lang: en
tgt_lang: de
trans_layers: 1
data:
  law: {path_src: data/de-en/law/train.en.gz, path_tgt: data/de-en/law/train.de.gz}
  valid: {path_src: data/de-en/law/valid.en.gz, path_tgt: data/de-en/law/valid.de.gz}
save_model: runs/law
train_steps: 480
batch_size: 1536
learning_rate: 0.006
valid_steps: 480
save_checkpoint_steps: 100
