# The experiment's settings. After an edit, `dvc repro` reruns only the affected stages.

# The preset that these values are based on. Change it with `otnn init --preset NAME`.
preset: demo

# Corpora to transfer from and to. A source may be a list.
pairs:
  - {source: demo-forum, target: demo-chat}

# Each is a name, or {name, method, set} with setting overrides.
methods:
  - name: auto
    method: auto
    set: {source_stage.max_steps: 20}
  - otnn
  - target-ft
  - name: albert-da
    method: albert-da
    set:
      train.encoder: albert/albert-base-v2
      train.pooling: cls
      train.batch_size: 16
      train.max_steps: 30
      train.learning_rate: 3.0e-05
      source_stage.max_steps: 20
      source_stage.learning_rate: 3.0e-05
  - constant

# One run of each pair and method for each seed.
seeds: [0]

# standard (any language), otnn-paper, albert-paper or none. Saved with the model.
cleaning: standard

# windows (by sentence) or truncate. auto is windows, unless cleaning is a paper's style.
long_texts: auto

split:
  # Labeled target rows, training plus validation; null for all. The test rows do not change.
  size: null
  # Random seed of the split.
  seed: 0
  # Calibrate and score by cross-validation; auto for a small user corpus, if it is cheap for the method.
  out_of_fold: auto

train:
  # A Hugging Face name or a directory.
  encoder: sentence-transformers/all-MiniLM-L6-v2
  # Pooling of token embeddings: cls (the papers) or mean.
  pooling: mean
  # Maximum tokens of a training text; the rest is truncated.
  max_length: 128
  # Exclude longer texts from training. They are always scored.
  drop_overlong: false
  # Rows per step, from each corpus.
  batch_size: 32
  # Passes over the larger corpus.
  epochs: 10
  # Maximum training steps; null for no limit; auto for 130, or 3 passes over the target.
  max_steps: 60
  # Adam's peak learning rate.
  learning_rate: 0.0001
  # Fraction of the steps used for learning rate warmup.
  warmup: 0.1
  # Decay the learning rate linearly to zero after the warmup.
  decay: true
  # AdamW's weight decay, applied to every parameter.
  weight_decay: 0.0
  # Maximum gradient norm; null for no clipping.
  clip: null
  # Weight each class by the inverse of its row count.
  class_weights: true
  # Number of lowest encoder layers to freeze on the target, or all.
  freeze: 0
  # Validation metric that selects the best epoch: f1, macro_f1, auroc or loss.
  select: f1
  # auto, cpu, cuda, cuda:N or mps.
  device: auto
  # auto, fp32, bf16 or fp16. auto selects bf16 if the hardware supports it natively.
  precision: auto
  # On CUDA, replay each step as a graph where the method and encoder allow it.
  cuda_graphs: false

# The first stage of auto, seq-ft, pretrand, ce-knn and albert-da.
source_stage:
  # Passes over the source.
  epochs: 1
  # Maximum training steps; null for no limit.
  max_steps: 350
  # Adam's peak learning rate.
  learning_rate: 0.0001
  # Fraction of the source held out to select the best epoch by loss; 0 keeps the last.
  holdout: 0.0

auto:
  # Interpolation weight of each source's encoder against the pretrained one. 0 uses no source.
  source_share: 0.5
  # Initialize the head by logistic regression on the embeddings.
  probe: true
  # Retrain with the validation rows and average the weights. Up to 2,000 training rows.
  refit: true
  # What the threshold maximizes, also in albert-da: f1, macro_f1 or both; null for the most likely class.
  threshold: both

neighbors:
  # A sentence encoder's name or directory; null for train.encoder.
  encoder: null
  # The values of k that knn and weighted-knn search.
  grid: [10, 30, 50, 70, 100, 200, 300, 400, 500]

# The transport plan and the loss of the methods that pair source and target batches.
ot:
  # Source neighbors per target row, also for knn-ft; capped at the source size.
  k: 100
  # Weight of the embedding distance.
  alpha: 0.05
  # Weight of label consistency. Below about 2, the neighborhood has no effect.
  beta: 10.0
  # Entropic regularization of the plan.
  epsilon: 0.2
  # Weight of the KL penalty on the plan's marginals.
  lambda: 0.5
  # Weight of the source loss, in the methods that have one.
  theta_s: 1.0
  # Weight of the target loss.
  theta_t: 10.0
  # Drop the distance or label term from the loss. The plan keeps both.
  without: null
  # Maximum plan mass dropped per step by skipping the lightest source rows.
  skip_mass: 0.002

ce_knn:
  # Neighbors paired with each text.
  k: 10
  # Query texts per step.
  queries: 50
  # Weight of the agreement loss; the class loss has 1 minus this.
  agreement: 0.7

pretrand:
  # BiLSTM units in each direction.
  units: 200
  # Learning rate of the random branch.
  learning_rate: 0.015
  # Initial epochs that train only the random branch.
  head_start: 0

cnn:
  # Dimension of the word embeddings.
  width: 300
  # Filters for each of the kernel sizes 3, 4 and 5.
  filters: 100
  # Adam's learning rate.
  learning_rate: 0.001

# Keyword arguments of `fit` in the project's own methods, by parameter name.
custom: {}

# With neither goal, a model keeps its method's threshold.
decision:
  # Store a threshold that meets this precision on validation.
  precision: null
  # Store a threshold that meets this recall on validation.
  recall: null

tune:
  # Total trials per study; 0 disables tuning.
  trials: 4
  # Entries to tune; null for each built-in one that reads a range.
  methods: [otnn]
  # Random seed of the search and of every trial.
  seed: 0
  # The validation metric to optimize: auroc, loss, macro_f1 or f1.
  objective: auroc
  # Score each trial on all labeled rows by 3-fold cross-validation, in place of the validation rows.
  cross_validate: false
  # Prune unpromising trials.
  prune: true
  # Fraction of validation resamples in which a trial must beat the defaults to replace them.
  confidence: 0.95
  # Any setting, with choices or with low, high and log. A method searches those that it reads.
  space:
    auto.source_share: {choices: [0.0, 0.25, 0.5, 0.75, 1.0]}
    ot.k: {choices: [10, 30, 50, 70, 100, 200, 300, 400, 500]}
    ot.alpha: {low: 0.005, high: 0.5, log: true}
    ot.beta: {low: 2.0, high: 50.0, log: true}
    ot.epsilon: {low: 0.05, high: 1.0, log: true}
    ot.lambda: {low: 0.1, high: 2.0, log: true}

analyses:
  # McNemar's exact test against seq-ft, and bootstrap intervals.
  significance: true
  # The entry whose paired gain over each other entry is tested for significance.
  reference: auto
  # HateCheck on each model that keeps its weights.
  hatecheck: false
  # F1 by class, confusion matrices and precision-recall curves.
  classes: true
  # Measure the time per epoch. Disable it on a shared machine.
  timing: true
  # Compare neighbor voting on sentence embeddings and on otnn's learned embeddings.
  voting: false
  # Test texts to show with their nearest source rows in both spaces.
  examples: 0
  # Train the sloss variants without the distance and without the label term.
  ablation: false
  # Values of split.size for a learning curve.
  label_counts: []
  # The curve's methods.
  label_count_methods: [target-ft, mixed-ft, otnn, otnn-preselect, otnn-sloss, otnn-preselect-sloss]
  # Values of ce_knn.k to compare.
  ce_knn_ks: []
  # Pairs that get the last three analyses' runs; null for all.
  pairs: null

registry:
  # Methods that compete for registration and keep weights; null for all, of which the best two keep them.
  methods: null
  # Prefix of each model's name, for a shared server.
  prefix: ''
  # Log your texts to MLflow: the report's examples, and a ce-knn model's source.
  texts: false

# Where the work runs.
compute:
  # Local Dask workers, each with a GPU or a share of the cores; 0 for one process.
  workers: 0
  # The address of a running Dask scheduler.
  scheduler: null
  # CPU threads for each run; null for the process's share of the cores.
  threads: null
  # Seconds between the checkpoints that a killed run resumes from.
  checkpoint_seconds: 120.0
