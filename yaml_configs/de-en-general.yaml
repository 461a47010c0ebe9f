# A direction that t5-small never learnt, from corpora whose terms do not rule out publishing it.
backbone: google-t5/t5-small
src_lang: de
tgt_lang: en
trans_layers: 3
data:
  news:
    path_src: data/de-en/news/train.de.gz
    path_tgt: data/de-en/news/train.en.gz
    weight: 12
  conversation:
    path_src: data/de-en/conversation/train.de.gz
    path_tgt: data/de-en/conversation/train.en.gz
    weight: 5
  it:
    path_src: data/de-en/it/train.de.gz
    path_tgt: data/de-en/it/train.en.gz
    weight: 5
  games:
    path_src: data/de-en/games/train.de.gz
    path_tgt: data/de-en/games/train.en.gz
    weight: 4
  law:
    path_src: data/de-en/law/train.de.gz
    path_tgt: data/de-en/law/train.en.gz
    weight: 2
  medical:
    path_src: data/de-en/medical/train.de.gz
    path_tgt: data/de-en/medical/train.en.gz
    weight: 2
  bible:
    path_src: data/de-en/bible/train.de.gz
    path_tgt: data/de-en/bible/train.en.gz
    weight: 1
  subtitles:
    path_src: data/de-en/subtitles/train.de.gz
    path_tgt: data/de-en/subtitles/train.en.gz
    weight: 1
  valid: {path_src: data/de-en/news/valid.de.gz, path_tgt: data/de-en/news/valid.en.gz}
save_model: runs/general
train_steps: 1200
batch_size: 2048
learning_rate: 0.007
valid_steps: 1200
save_checkpoint_steps: 100
keep_checkpoint: 3
