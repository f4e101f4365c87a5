name: Gauge check
tasks:
  - {script: rank.sbatch, sites: [gpu-lab], inputs: [levels.txt], outputs: [ranked.txt]}
  - {script: report.sbatch, sites: [gpu-lab], after: [rank], inputs: [ranked.txt], outputs: [report.txt]}
