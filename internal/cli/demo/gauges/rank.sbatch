#!/bin/sh
#SBATCH --job-name=rank --cpus-per-task=4 --time=10
sleep 1
sort -n levels.txt >ranked.txt
