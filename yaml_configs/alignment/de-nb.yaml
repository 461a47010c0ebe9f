# Table 2 of the alignment paper, at its full size: 12 layers in each module.
source_bert: google-bert/bert-base-german-cased
target_bert: NbAiLab/nb-bert-base
alignment_bert: google-bert/bert-base-multilingual-cased
src_lang: de
tgt_lang: nb
data:
  train: {path_src: data/de-nb/it/train.de.gz, path_tgt: data/de-nb/it/train.nb.gz}
  valid: {path_src: data/de-nb/it/valid.de.gz, path_tgt: data/de-nb/it/valid.nb.gz}
save_model: runs/alignment/de-nb
train_steps: 20000
accum_count: 4
early_stopping: 4
keep_checkpoint: 2
gpu_ranks: [0]
