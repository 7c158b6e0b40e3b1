#!/bin/bash
#SBATCH --job-name=align
#SBATCH --cpus-per-task=6
#SBATCH --mem-per-cpu=8G
#SBATCH --time=4:00:00
set -e
align --threads "$SLURM_CPUS_PER_TASK" reads.fastq > aligned.sam
