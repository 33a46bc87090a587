#!/usr/bin/env bash
# Run and publish the experiments of docs/results.md. Each is an otnn project under WORK; they share one cache,
# and an interrupted one resumes.
# Usage: benchmarks/experiments.sh WORK CORPORA NAME...
set -euo pipefail
repository_directory=${REPOSITORY:-$(realpath "$(dirname "$0")/..")}
work_directory=$(realpath -m "$1") corpora_directory=$(realpath "$2")
shift 2

# run_experiment PRESET CORPUS_NAMES SETTING...
run_experiment() {
  local preset=$1 corpus_names=$2
  shift 2
  local settings=(tune.trials=0 compute.workers=2 analyses.timing=false 'registry.methods=[]' "$@")
  otnn init "$work_directory/$name" --preset "$preset" --force "${settings[@]/#/--set=}"
  cd "$work_directory/$name"
  mkdir -p .otnn "$work_directory/cache" "$repository_directory/results"
  ln -sfn "$work_directory/cache" .otnn/cache
  ln -sfn "$repository_directory/results" "$repository_directory/docs" .
  for corpus in $corpus_names; do
    [ -d "data/$corpus" ] || otnn data fetch "$corpus" --from "$corpora_directory"
  done
  dvc repro train
  otnn report --publish --as "$name"
}

format_auto_entry() { echo "{name: $1, method: auto, set: {$2}}"; }
format_pairs() { echo "pairs=[$(printf '{source: %s, target: %s}, ' "$@")]"; }

hate_corpora='ethos vidgen waseem'
no_source_entry=$(format_auto_entry no-source 'auto.source_share: 0')
ce_knn_entry='{name: ce-knn, set: {ce_knn.queries: 8, source_stage.max_steps: 50, train.max_steps: 50}}'
paper_settings=('seeds=[0]' analyses.voting=false analyses.examples=0 analyses.ablation=false
  analyses.{label_counts,ce_knn_ks}='[]')
tuned_space='{ot.k: {choices: [10, 30, 50, 70, 100, 200, 300, 400, 500]}, ot.alpha: {low: 0.005, high: 0.5, log: true},
  ot.beta: {low: 2, high: 50, log: true}, ot.epsilon: {low: 0.05, high: 1, log: true},
  ot.lambda: {low: 0.1, high: 2, log: true}, train.learning_rate: {low: 1.0e-5, high: 5.0e-4, log: true}}'
for name in "$@"; do
  case $name in
    1-auto)
      run_experiment cpu "$hate_corpora" "methods=[auto, $no_source_entry, otnn, target-ft]"
      ;;
    2-auto-best)
      run_experiment cpu "$hate_corpora" 'seeds=[0]' 'methods=[auto-best, auto]' 'registry.methods=[auto-best]' \
        analyses.reference=auto-best
      ;;
    3-auto-parts)
      run_experiment cpu "$hate_corpora" 'seeds=[0]' "methods=[auto, $no_source_entry,
        $(format_auto_entry no-averaging 'auto.source_share: 1'),
        $(format_auto_entry no-probe 'auto.probe: false'), $(format_auto_entry no-refit 'auto.refit: false'),
        $(format_auto_entry no-threshold 'auto.threshold: null'), auto-otnn,
        $(format_auto_entry half-the-labels 'split.size: 250')]"
      ;;
    5-hatecheck)
      run_experiment cpu "$hate_corpora hatecheck" 'seeds=[0]' "methods=[auto, auto-best, $no_source_entry]" \
        "$(format_pairs vidgen ethos)" 'registry.methods=[auto, auto-best]' \
        analyses.hatecheck=true analyses.significance=false
      ;;
    6-table-2)
      run_experiment cpu "$hate_corpora" 'seeds=[0]' "methods=[target-ft, seq-ft, mixed-ft, knn-ft, knn, weighted-knn,
        $ce_knn_entry, pretrand, ot, otnn, otnn-preselect, otnn-sloss, otnn-preselect-sloss, probe]"
      ;;
    7-ablation)
      run_experiment cpu "$hate_corpora" 'seeds=[0, 1]' 'methods=[otnn-sloss, otnn-preselect-sloss]' \
        "$(format_pairs ethos vidgen waseem ethos)" analyses.significance=false analyses.ablation=true \
        'analyses.label_counts=[300, 500, 700, 900]' 'analyses.label_count_methods=[target-ft, mixed-ft, otnn]'
      ;;
    8-fidelity)
      run_experiment paper "$hate_corpora" "${paper_settings[@]}" 'methods=[otnn, target-ft]' \
        "$(format_pairs ethos waseem ethos vidgen)"
      ;;
    8-fidelity-ethos)
      run_experiment paper "$hate_corpora" "${paper_settings[@]}" 'methods=[target-ft]' \
        "$(format_pairs vidgen ethos)" compute.workers=0
      ;;
    9-olid)
      run_experiment own 'toxcom olid' "$(format_pairs toxcom olid-a toxcom olid-b toxcom olid-c)" \
        'methods=[auto-best]' auto.threshold=macro_f1
      ;;
    9-olid-albert)
      run_experiment olid 'toxcom olid' train.encoder=albert/albert-base-v2
      ;;
    6-tuned)
      # The best trial always replaces the defaults, and the entries named *-default are not tuned.
      run_experiment cpu "$hate_corpora" tune.trials=30 tune.prune=false tune.confidence=0 \
        'tune.methods=[otnn, target-ft]' "tune.space=$tuned_space" analyses.reference=otnn \
        'methods=[{name: otnn, set: {train.learning_rate: 1.0e-4}}, {name: otnn-default, method: otnn},
          target-ft, {name: target-ft-default, method: target-ft}]'
      ;;
    *)
      echo "Unknown experiment NAME: $name. The names are 6-tuned and those of the records in results/." >&2
      exit 1
      ;;
  esac
done
