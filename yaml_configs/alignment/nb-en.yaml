# Table 2 of the alignment paper, at its full size: 12 layers in each module.
source_bert: NbAiLab/nb-bert-base
target_bert: google-bert/bert-base-cased
alignment_bert: google-bert/bert-base-multilingual-cased
src_lang: nb
tgt_lang: en
data:
  train: {path_src: data/en-nb/it/train.nb.gz, path_tgt: data/en-nb/it/train.en.gz}
  valid: {path_src: data/en-nb/it/valid.nb.gz, path_tgt: data/en-nb/it/valid.en.gz}
save_model: runs/alignment/nb-en
train_steps: 20000
accum_count: 4
early_stopping: 4
keep_checkpoint: 2
gpu_ranks: [0]
