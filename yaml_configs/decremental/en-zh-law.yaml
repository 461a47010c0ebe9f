# The paper's experiment in small. First: python -m tools.data.build_law_pool data/en-zh runs/law-pool
src_lang: en
tgt_lang: zh
pool: {path_src: runs/law-pool/pool.en, path_tgt: runs/law-pool/pool.zh}
valid: {path_src: runs/law-pool/valid.en, path_tgt: runs/law-pool/valid.zh}
test: {path_src: data/en-zh/law/test.en.gz, path_tgt: data/en-zh/law/test.zh.gz}
domain:
  like_src: data/en-zh/law-terms/terms.en.gz
  like_tgt: data/en-zh/law-terms/terms.zh.gz
train:
  backbone: random
  hidden_size: 128
  heads: 4
  transformer_ff: 384
  layers: 2
  src_vocab_size: 8000
  dropout: 0
  label_smoothing: 0
epochs: 2
baseline: true
output: runs/decremental
