#!/bin/sh
#SBATCH --job-name=report --time=5
sleep 1
echo "The river peaked at $(tail -1 ranked.txt) cm." >report.txt
