# Table 2 of the alignment paper, at its full size: 12 layers in each module.
source_bert: NbAiLab/nb-bert-base
target_bert: google-bert/bert-base-german-cased
alignment_bert: google-bert/bert-base-multilingual-cased
src_lang: nb
tgt_lang: de
data:
  train: {path_src: data/de-nb/it/train.nb.gz, path_tgt: data/de-nb/it/train.de.gz}
  valid: {path_src: data/de-nb/it/valid.nb.gz, path_tgt: data/de-nb/it/valid.de.gz}
save_model: runs/alignment/nb-de
train_steps: 20000
accum_count: 4
early_stopping: 4
keep_checkpoint: 2
gpu_ranks: [0]
