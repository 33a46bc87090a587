# The first stage reads params.yaml and writes each later stage's settings and versions into build/inputs.
stages:
  corpora:
    cmd: otnn stage corpora
    always_changed: true
    params:
      - params.yaml:
    outs: [build/corpora, build/inputs]
  splits:
    cmd: otnn stage splits
    deps: [build/inputs/splits.json, build/corpora]
    outs: [build/splits]
  neighbors:
    cmd: otnn stage neighbors
    deps: [build/inputs/neighbors.json, build/splits]
    outs: [build/neighbors]
  tune:
    cmd: otnn stage tune
    deps: [build/inputs/tune.json, build/splits, build/neighbors]
    outs: [build/tune]
  train:
    cmd: otnn stage train
    deps: [build/inputs/train.json, build/splits, build/neighbors, build/tune]
    outs: [build/runs]
  report:
    cmd: otnn stage report
    deps: [build/inputs/report.json, build/splits, build/tune, build/runs]
    outs: [build/report]
  register:
    cmd: otnn stage register
    always_changed: true
    deps: [build/report/results.txt]

metrics:
  - build/report/metrics.json

plots:
  - build/report/plots/scores.csv:
      title: Test macro-F1, mean over seeds
      template: build/report/plots/scores.vl.json
      x: macro_f1
      y: method
  - build/report/plots/curves.csv:
      title: Validation loss of each run
      template: build/report/plots/curves.vl.json
      x: step
      y: validation_loss
